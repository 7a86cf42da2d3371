"""Inputs that join the target type after the last layer, so that no neighbour can pass them on."""

import torch
from torch import Tensor, nn

from rgsn.errors import RgsnError
from rgsn.nn.linear import Linear


class Side(nn.Module):
    known: Tensor | None  # the labels that are propagated, pseudo-labels included; -1 rows for none
    values: Tensor | None  # follow from the graph and `known`, so they are not saved

    def __init__(self, in_width: int, out_width: int, known: tuple[int, int] | None) -> None:
        super().__init__()
        self.linear = Linear(in_width, out_width, bias=False)
        self.register_buffer("known", known and torch.full(known, -1, dtype=torch.float16))
        self.register_buffer("values", None, persistent=False)

    def forward(self, ids: Tensor | None) -> Tensor:
        """For those target nodes, or all. Padding reads the last."""
        if self.values is None:
            raise RgsnError(
                "This network has inputs from its graph. Use it through rgsn.Predictor."
            )
        rows = (self.values if ids is None else self.values[ids]).to(self.linear.weight.dtype)
        return self.linear(rows)
