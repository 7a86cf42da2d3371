"""Choosing the best epoch, and when to stop, from validation scores."""

import math


class EarlyStopping:
    """The best epoch has the highest accuracy, and among those the lowest loss.

    Patience runs out after that many epochs below the best accuracy; a tie does not count.
    """

    def __init__(self, patience: int | None) -> None:
        self.patience, self.falls, self.best = patience, 0, (-math.inf, -math.inf)

    def is_best(self, accuracy: float, loss: float) -> bool:
        """Notes an epoch's scores."""
        if (accuracy, -loss) > self.best:
            self.best, self.falls = (accuracy, -loss), 0
            return True
        self.falls += accuracy < self.best[0]
        return False

    @property
    def exhausted(self) -> bool:
        return self.patience is not None and self.falls >= self.patience
