"""Aggregation within a relation: how much each neighbour counts."""

import math

import torch
from torch import Tensor, nn

from rgsn import ops


class Within(nn.Module):
    """Scores the nodes of one type, once for each relation that leaves it.

    A target takes the mean of its neighbours, weighted by the softmax of their scores.
    """

    unit_length = False  # whether messages are scaled to length 1 even without Norm

    def __init__(self, width: int, relations: int) -> None:
        super().__init__()

    def forward(self, x: Tensor) -> Tensor | None:
        """(sources, width) → (relations, sources), or None for equal weights."""
        raise NotImplementedError


class Mean(Within):
    """R-GCN's plain mean (Schlichtkrull et al., 2018)."""

    def forward(self, x: Tensor) -> None:
        return None


class SimAttention(Within):
    """SIM-ATTN (Wu et al., 2021, eq. 10-12): e(s,t) = ⟨u, n(h_s)⟩ + ⟨v, n(Σ_j h_j)⟩.

    The second term is the same for all of t's neighbours, so the softmax cancels it and it is
    never computed. `v` exists because the paper's parameter counts include it.
    """

    unit_length = True

    def __init__(self, width: int, relations: int) -> None:
        super().__init__(width, relations)
        bound = math.sqrt(6 / (width + 1))
        self.u = nn.Parameter(torch.empty(relations, width).uniform_(-bound, bound))
        self.v = nn.Parameter(torch.empty(relations, width).uniform_(-bound, bound))

    def forward(self, x: Tensor) -> Tensor:
        return ops.cosines(x, self.u)


WITHIN: dict[str, type[Within]] = {"mean": Mean, "sim_attn": SimAttention}
