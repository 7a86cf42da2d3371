"""Sparse adjacency matrices, and weighted sums or means over each target's neighbours."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from rgsn.ops import backend
from rgsn.ops.cpu import narrow
from rgsn.ops.cpu.means import Means
from rgsn.ops.linear import linear
from rgsn.ops.rowwise import MIN_NORM, gather_rows
from rgsn.ops.scaled import Rows, materialize
from rgsn.ops.spmm_autograd import spmm_with_gradient

FEW_EDGES, FEW_PER_SOURCE = 2**17, 8


class Adjacency(NamedTuple):
    """A sparse matrix of in-edges, like CSR with a row for each target.

    Target t's neighbours are `sources[starts[t]:ends[t]]`, and a source of -1 is padding.
    Separate starts and ends let any selection of targets share one array of sources.
    """

    starts: Tensor  # int64 (targets,)
    ends: Tensor  # int64 (targets,)
    sources: Tensor  # int32 (edges,)
    weights: Tensor | None = None  # (edges,), constants
    matrix: Tensor | None = None  # the same weights as (targets, sources), where that is faster
    # Two far sparser adjacencies, whose sums one after the other give the same means on a CPU.
    halves: "tuple[Adjacency, Adjacency] | None" = None

    @staticmethod
    def of_offsets(offsets: Tensor, sources: Tensor, weights: Tensor | None = None) -> "Adjacency":
        """Builds one from CSR arrays: target t has `sources[offsets[t]:offsets[t + 1]]`."""
        offsets = offsets.long()
        return Adjacency(offsets[:-1], offsets[1:], sources.int(), weights)

    @staticmethod
    def of_grid(sources: Tensor) -> "Adjacency":
        """Builds one from a (targets, slots) matrix of sources."""
        rows, slots = sources.shape
        offsets = torch.arange(rows + 1, device=sources.device)
        offsets = offsets if slots == 1 else offsets * slots
        return Adjacency.of_offsets(offsets, sources.flatten())

    @property
    def degrees(self) -> Tensor:
        """The number of edges of each target, padding included."""
        return self.ends - self.starts

    def csr(self) -> tuple[Tensor, Tensor, Tensor]:
        """Returns `starts`, `ends` and `sources` as contiguous tensors, which kernels need."""
        return self.starts.contiguous(), self.ends.contiguous(), self.sources.contiguous()

    def select(self, targets: Tensor) -> "Adjacency":
        """Returns the rows of these targets, without copying edges. Target -1 has none."""
        rows = targets.clamp(min=0)
        starts = self.starts.index_select(0, rows)
        ends = torch.where(targets >= 0, self.ends.index_select(0, rows), starts)
        if self.halves is not None:
            halves = self.halves[0], self.halves[1].select(targets)
            return Adjacency(starts, ends, self.sources, self.weights, None, halves)
        matrix = self.matrix
        if matrix is not None:
            matrix = gather_rows(matrix, rows)
            if not backend.use_cpu_kernel(matrix) or (targets < 0).any():
                matrix.mul_(targets[:, None] >= 0)
        return Adjacency(starts, ends, self.sources, self.weights, matrix)

    def edge_list(self) -> tuple["Adjacency", Tensor]:
        """Returns a copy with just these targets' edges, in order, and each edge's target."""
        degrees = self.degrees
        offsets, targets = F.pad(degrees.cumsum(0), (1, 0)), torch.repeat_interleave(degrees)
        positions = (self.starts - offsets[:-1])[targets]
        positions += torch.arange(len(targets), device=targets.device)
        weights = None if self.weights is None else self.weights[positions]
        return Adjacency.of_offsets(offsets, self.sources[positions], weights), targets

    def compact(self) -> "Adjacency":
        """Like `edge_list()[0]`, but without a copy if the edges already lie end to end."""
        offsets = F.pad(self.ends, (1, 0))
        if not torch.equal(self.starts, offsets[:-1]):
            return self.edge_list()[0]
        count = int(offsets[-1])
        weights = None if self.weights is None else self.weights[:count]
        return Adjacency(self.starts, self.ends, self.sources[:count], weights)

    def to(self, device: torch.device) -> "Adjacency":
        """Moves every tensor to `device`."""
        parts: list[Any] = [None if part is None else part.to(device) for part in self[:5]]
        return Adjacency(*parts)._replace(halves=self.halves if parts[0].is_cpu else None)


def spmm(
    x: Tensor,
    adjacencies: Sequence[Adjacency],
    scores: Tensor | None = None,
    score_rows: Sequence[int] | None = None,
    *,
    mean: bool = True,
) -> tuple[Tensor, ...]:
    """Sparse-dense product: for each adjacency and target t, `Σ a(s,t) x[s]` over neighbours s.

    a(s,t) is the edge's weight (1 if it has none) times `exp(scores[row, s])`; with `mean` each
    target's a(s,t) are scaled to sum to 1. A target without neighbours gets zeros. No vector is
    stored per edge, and all the adjacencies add into one gradient for `x`.

    Args:
        x: (sources, width).
        adjacencies: edges out of the rows of `x`.
        scores: (any, sources). Needs `mean`: the softmax is what keeps the exponent in range.
        score_rows: the row of `scores` for each adjacency, -1 for none; by default 0, 1, 2…
    """
    if scores is None and any(map(_has_shortcut, adjacencies)):
        return tuple(_by_shortcut(x, edges, mean) for edges in adjacencies)
    return tuple(_sums(x, adjacencies, scores, score_rows, mean)[0])


def _has_shortcut(edges: Adjacency) -> bool:
    return edges.matrix is not None or edges.halves is not None


def _by_shortcut(x: Tensor, edges: Adjacency, mean: bool) -> Tensor:
    if edges.halves is not None and mean:
        return spmm(spmm(x, edges.halves[:1], mean=False)[0], edges.halves[1:], mean=False)[0]
    if edges.matrix is not None:
        return dense_spmm(edges.matrix.to(x), x, mean)
    return _sums(x, [edges], None, None, mean)[0][0]


def spmm_means(
    x: Rows,
    adjacencies: Sequence[Adjacency],
    scores: Tensor | None,
    score_rows: Sequence[int],
    directions: Tensor | None = None,
) -> list[Tensor]:
    """Like `spmm` with `mean=True`, but `x` may be `Scaled`.

    Give `directions` if the scores are `cosines(x, directions)`: a CPU then finds the gradients of
    both steps in one pass over `x`.
    """
    if any(map(_has_shortcut, adjacencies)):
        return list(spmm(materialize(x), adjacencies, scores, score_rows))
    rows, gain, bias = (x, None, None) if isinstance(x, Tensor) else (x.rows, x.gain, x.bias)
    fusable = backend.use_cpu_kernel(rows) and (scores is None or directions is not None)
    if fusable and (not rows.requires_grad or _worth_sorting(rows, adjacencies, scores)):
        scoring = (None, None) if scores is None else (directions, scores.detach())
        given = *scoring, score_rows, adjacencies, MIN_NORM
        return list(Means.apply(rows, gain, bias, *given))
    means, softmaxes = _sums(rows, adjacencies, scores, score_rows, True)
    if gain is None or bias is None:
        return means
    return [  # a target without neighbours gets no bias
        torch.addcmul((softmax[:, 1:] > 0) * bias, mean, gain)
        for mean, softmax in zip(means, softmaxes, strict=True)
    ]


def _worth_sorting(x: Tensor, adjacencies: Sequence[Adjacency], scores: Tensor | None) -> bool:
    """Whether sorting the edges by source costs less than the calls and passes that it spares."""
    edges = sum(each.sources.shape[0] for each in adjacencies)
    return edges <= FEW_EDGES or (scores is not None and edges <= FEW_PER_SOURCE * x.shape[0])


def _sums(
    x: Tensor,
    adjacencies: Sequence[Adjacency],
    scores: Tensor | None,
    score_rows: Sequence[int] | None,
    mean: bool,
) -> tuple[list[Tensor], Sequence[Tensor]]:
    """Returns each adjacency's sums, and its targets' softmax statistics."""
    if scores is None:
        score_rows = [-1] * len(adjacencies)
    elif not mean:
        raise ValueError("scores need mean=True")
    elif score_rows is None:
        score_rows = range(len(adjacencies))
    dtype = torch.promote_types(x.dtype, torch.float32)  # the kernels do not sum in half precision
    no_values = x.new_empty(0, dtype=dtype)
    results = spmm_with_gradient(
        x.to(dtype),
        no_values if scores is None else scores.to(dtype),
        [a.starts for a in adjacencies],
        [a.ends for a in adjacencies],
        [a.sources for a in adjacencies],
        [no_values if a.weights is None else a.weights.to(dtype) for a in adjacencies],
        list(score_rows),
        mean,
    )
    return [sums.to(x.dtype) for sums in results[: len(adjacencies)]], results[len(adjacencies) :]


def dense_spmm(matrix: Tensor, x: Tensor, mean: bool) -> Tensor:
    """`spmm` for weights that are a dense matrix."""
    is_narrow = x.shape[1] <= narrow.MOST_COLUMNS and not matrix.requires_grad
    if is_narrow and backend.use_cpu_kernel(x):
        sums = narrow.NarrowProduct.apply(matrix, x)
    else:
        sums = linear(matrix, x.T)
    if not mean:
        return sums
    totals = matrix.sum(1, keepdim=True)
    return sums / torch.where(totals > 0, totals, 1)
