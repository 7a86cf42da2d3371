"""Choosing the best epoch, and when to stop, from validation scores."""

import math


class EarlyStopping:
    """The best epoch has the highest merit and, among equals, the lowest loss.

    Args:
        patience: it is exhausted after this many evaluations below the best; a tie does not count.
            None never stops.
        patience_steps: it is exhausted sooner if two evaluations have been below the best, and
            this many optimiser steps have passed since the best.
    """

    def __init__(self, patience: int | None, patience_steps: int | None = None) -> None:
        self.patience, self.patience_steps = patience, patience_steps
        self.falls, self.best = 0, (-math.inf, -math.inf)
        self.steps = self.best_steps = 0

    def note(self, merit: float, loss: float, steps: int = 0) -> None:
        """Takes an epoch's validation scores, after `steps` steps in all."""
        self.steps = steps
        if (merit, -loss) > self.best:
            self.best, self.best_steps, self.falls = (merit, -loss), steps, 0
        else:
            self.falls += merit < self.best[0]

    @property
    def exhausted(self) -> bool:
        """Whether training should stop."""
        if self.patience is None:
            return False
        long_ago = self.steps - self.best_steps >= (self.patience_steps or math.inf)
        return self.falls >= self.patience or (self.falls >= 2 and long_ago)
