"""Choosing the best epoch, and when to stop, from validation scores."""

import math


class EarlyStopping:
    """The best epoch has the highest accuracy and then the lowest loss, or just the lowest loss.

    Patience runs out after that many evaluations below the best; a tie does not count.
    """

    def __init__(self, patience: int | None, by_loss: bool = False) -> None:
        self.patience, self.by_loss = patience, by_loss
        self.falls, self.best = 0, (-math.inf, -math.inf)

    def is_best(self, accuracy: float, loss: float) -> bool:
        """Notes an epoch's scores."""
        merit = -loss if self.by_loss else accuracy, -loss
        if merit > self.best:
            self.best, self.falls = merit, 0
            return True
        self.falls += merit[0] < self.best[0]
        return False

    @property
    def exhausted(self) -> bool:
        return self.patience is not None and self.falls >= self.patience
