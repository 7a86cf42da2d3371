"""Dense AdamW at sparse cost, for embedding tables."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from rgsn.ops import backend
from rgsn.ops.cpu.memory import lasting_zeros

BETA1, BETA2 = 0.9, 0.999
# From this step on both bias corrections are 1, even in float64.
CORRECTED_STEPS = 40_000


class Constants(NamedTuple):
    """AdamW's constants, as the kernels take them."""

    keep: float  # what weight decay leaves of a value in one step
    eps: float
    beta1: float
    beta2: float
    horizon: int  # steps without a gradient after which momentum is below rounding error


class ReplayedAdamW:
    """AdamW for a table of which each step reads a few rows.

    Dense AdamW decays every row and moves it by its momentum at every step. Here a row replays
    the steps it missed when it is next needed, which gives the same values without a dense
    gradient or a pass over the table. Call `catch_up()` before using the table as a whole.
    """

    def __init__(self, table: Tensor, lr: float, eps: float, weight_decay: float) -> None:
        self.table = table.detach()
        self.exp_avg, self.exp_avg_sq = (lasting_zeros(table, *table.shape) for _ in range(2))
        self.steps = torch.zeros(1, dtype=torch.int32, device=table.device)
        self.row_steps = torch.zeros(len(table), dtype=torch.int32, device=table.device)
        step = torch.arange(1, CORRECTED_STEPS + 1, dtype=torch.float64)
        corrections = lr / (1 - BETA1**step), (1 - BETA2**step).rsqrt()
        self.corrections = torch.stack(corrections, dim=1).to(self.table)
        fading = BETA1 / math.sqrt(BETA2)
        horizon = math.ceil(math.log(torch.finfo(table.dtype).eps * (1 - fading), fading))
        self.constants = Constants(1 - lr * weight_decay, eps, BETA1, BETA2, horizon)

    @property
    def state(self) -> list[Tensor]:
        """The optimiser's tensors, for saving and restoring. The table is not among them."""
        return [self.exp_avg, self.exp_avg_sq, self.row_steps, self.steps]

    def read(self, rows: Tensor | None = None) -> Tensor:
        """Returns the current values of distinct int32 `rows` (default: all); row -1 is zeros."""
        if rows is None:
            self.catch_up()
            return self.table.detach()
        values = backend.empty(self.table, len(rows), self.table.shape[1])
        self._advance(rows, values=values)
        return values

    def step(self, rows: Tensor | None, grad: Tensor) -> None:
        """Takes one AdamW step for the whole table, whose gradient is zero outside `rows`."""
        self._advance(rows, grad=grad.to(self.table.device).contiguous())
        self.steps += 1

    def catch_up(self) -> None:
        """Replays every row's missed steps, so that the table is up to date."""
        self._advance(None)

    def _advance(
        self, rows: Tensor | None, grad: Tensor | None = None, values: Tensor | None = None
    ) -> None:
        if rows is None:
            rows = torch.arange(len(self.table), dtype=torch.int32, device=self.table.device)
        absent = self.table.new_empty(0, self.table.shape[1])
        backend.kernels(self.table).adamw(
            *(self.table, *self.state, self.corrections),
            rows.to(self.table.device).contiguous(),
            absent if grad is None else grad,
            absent if values is None else values,
            *self.constants,
        )
