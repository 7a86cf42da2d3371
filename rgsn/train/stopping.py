"""Choosing the best epoch, and when to stop, from validation scores."""

import math


class EarlyStopping:
    """The best epoch has the highest accuracy and then the lowest loss, or just the lowest loss.

    Patience runs out after that many evaluations below the best; a tie does not count. It runs out
    sooner if two have been below it, and `patience_steps` optimiser steps have passed since.
    """

    def __init__(
        self, patience: int | None, by_loss: bool = False, patience_steps: int | None = None
    ) -> None:
        self.patience, self.by_loss, self.patience_steps = patience, by_loss, patience_steps
        self.falls, self.best = 0, (-math.inf, -math.inf)
        self.steps = self.best_steps = 0

    def is_best(self, accuracy: float, loss: float, steps: int = 0) -> bool:
        """Notes an epoch's scores, after `steps` steps in all."""
        merit, self.steps = (-loss if self.by_loss else accuracy, -loss), steps
        if merit > self.best:
            self.best, self.best_steps, self.falls = merit, steps, 0
            return True
        self.falls += merit[0] < self.best[0]
        return False

    @property
    def exhausted(self) -> bool:
        if self.patience is None:
            return False
        long_ago = self.steps - self.best_steps >= (self.patience_steps or math.inf)
        return self.falls >= self.patience or (self.falls >= 2 and long_ago)
