"""Aggregation within a relation: how much each neighbour counts."""

import math

import torch
from torch import Tensor, nn

from rgsn import ops
from rgsn.ops import Adjacency

MESSAGE_VALUES = 2**24
EXACT_SUM = 4  # the total weight up to which a sum is exact


class Within(nn.Module):
    """Scores the nodes of one type, once for each relation that leaves it.

    A target takes the mean of its neighbours, weighted by the softmax of their scores. Where a
    weight depends on the target too, set `per_edge` and write `aggregate` instead of `forward`.
    """

    unit_length = False  # whether messages are scaled to length 1 even without Norm
    per_edge = False
    sums = False  # whether the mean is multiplied by `bounded` of the edges' total weight
    linear = True  # whether the relation's transform may wait until after the aggregation

    def __init__(self, width: int, relations: int) -> None:
        super().__init__()

    def forward(self, x: Tensor) -> Tensor | None:
        """(sources, width) → (relations, sources), or None for equal weights."""
        return None

    def aggregate(self, x: Tensor, values: Tensor, edges: Adjacency) -> Tensor:
        """Each target's weighted mean of `values`, which are `x` or a linear map of it."""
        raise NotImplementedError


class Reduction(Within):
    """Any function of each target's transformed messages, such as their maximum."""

    per_edge, linear = True, False

    def reduce(self, messages: Tensor, targets: Tensor, count: int) -> Tensor:
        """(edges, width), and each edge's target, ascending → (count, width). Some get no edge."""
        raise NotImplementedError

    def aggregate(self, x: Tensor, values: Tensor, edges: Adjacency) -> Tensor:
        """In runs of targets, so that a pass over a whole graph never holds a vector per edge."""
        degrees, parts = edges.degrees, []
        runs = degrees.cumsum(0) // max(MESSAGE_VALUES // values.shape[1], 1)
        sizes = runs.unique_consecutive(return_counts=True)[1].tolist() or [0]
        for ids in torch.arange(len(degrees), device=degrees.device).split(sizes):
            listed, targets = edges._replace(matrix=None).select(ids).edge_list()
            real = listed.sources >= 0
            messages = values.index_select(0, listed.sources[real])
            parts.append(self.reduce(messages, targets[real], len(ids)))
        return torch.cat(parts)


class Mean(Within):
    """R-GCN's plain mean (Schlichtkrull et al., 2018). An edge with a weight counts that often."""


class NeighbourSum(Within):
    """The weighted sum, which tells ten neighbours from twenty. At a hub it is `bounded`."""

    sums = True


def bounded(totals: Tensor) -> Tensor:
    """The totals up to `EXACT_SUM`. Beyond it they grow as their logarithm: a million gives 54."""
    return totals.clamp(max=EXACT_SUM) * (1 + (totals / EXACT_SUM).clamp(min=1).log())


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


class SimNeighbours(Within):
    """M-GSN's Sim: e(s,t) = ⟨n(h_s), n(mean_j h_j)⟩. Unlike SIM-ATTN's, this does not cancel."""

    per_edge = True

    def aggregate(self, x: Tensor, values: Tensor, edges: Adjacency) -> Tensor:
        (centres,) = ops.spmm(x, [edges])
        return ops.similarity_mean(ops.l2_normalize(centres), ops.l2_normalize(x), values, edges)


WITHIN: dict[str, type[Within]] = {
    "mean": Mean,
    "sum": NeighbourSum,
    "sim_attn": SimAttention,
    "sim": SimNeighbours,
}
