"""Edges sorted by time: finding those that existed at a moment, and running sums along them.

A CPU runs Numba kernels. Any other device runs the `_in_torch` formulas, which give the same
results. No result depends on an edge after its cut, not even in its rounding.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from rgsn.ops.backend import empty
from rgsn.ops.cpu import temporal as kernels

SCANNED_VALUES = 2**25


class Span(NamedTuple):
    """For each query, the positions from a target's first edge to its last that had happened."""

    starts: Tensor  # int64 (queries,)
    ends: Tensor  # int64 (queries,), exclusive

    @property
    def counts(self) -> Tensor:
        """The number of edges in each span."""
        return self.ends - self.starts

    @property
    def last(self) -> Tensor:
        """The position of each span's last edge, or -1."""
        return (self.ends - 1).where(self.ends > self.starts, -1)


class Timeline(NamedTuple):
    """One relation's in-edges as CSR, with each target's sorted by time."""

    offsets: Tensor  # int64 (targets + 1,)
    times: Tensor  # float64 (edges,)
    sources: Tensor  # int32 (edges,)
    rows: Tensor  # int32 (edges,): each edge's row in the table that it came from

    @staticmethod
    def of(sources: Tensor, targets: Tensor, times: Tensor, count: int) -> "Timeline":
        """Sorts an edge list for `count` targets. Edges of equal time keep their order."""
        offsets = F.pad(targets.bincount(minlength=count).cumsum(0), (1, 0))
        if times.is_cpu:
            keys, order = empty(times, len(times)), empty(offsets[:0].int(), len(times))
            given = targets.contiguous(), times.contiguous(), offsets.clone()
            kernels.sort_by_time(*given, keys, order)
        else:
            keys = times[order := order_in_torch(targets, times)]
        return Timeline(offsets, keys, sources.int().index_select(0, order), order)

    def until(self, targets: Tensor, at: Tensor) -> Span:
        """The edges of each of `targets` with a time of its `at` or earlier. Target -1 has none."""
        starts = self.offsets[targets.clamp(min=0)]
        ends = torch.where(targets >= 0, self.offsets[targets + 1], starts)
        return self.cut(Span(starts, ends), at)

    def cut(self, span: Span, at: Tensor) -> Span:
        """Ends each span after its last edge with a time of `at` or earlier, by binary search."""
        if not at.is_cpu:
            return Span(span.starts, cut_in_torch(self.times, span, at))
        ends = span.ends.clone()
        kernels.cut(self.times, span.starts, ends, at.contiguous())
        return Span(span.starts, ends)

    def latest(self, span: Span, most: int) -> tuple[Tensor, Tensor]:
        """Up to `most` of each span's last edges, as CSR offsets and positions."""
        counts = span.counts.clamp(max=most)
        offsets = F.pad(counts.cumsum(0), (1, 0))
        firsts = (span.ends - offsets[1:]).repeat_interleave(counts)
        return offsets, firsts + torch.arange(len(firsts), device=firsts.device)

    def in_parts(
        self, targets: Tensor, at: Tensor, size: int
    ) -> Iterator[tuple[Tensor, "Timeline", Span]]:
        """`until`, for a few whole targets at a time, which have about `size` edges and queries.

        Yields some queries' numbers, a copy of just the edges that they see, and their spans in it.
        """
        order = torch.arange(len(targets), device=targets.device)
        if (targets[1:] < targets[:-1]).any():
            targets, order = targets.sort(stable=True)
        distinct, counts = targets.unique_consecutive(return_counts=True)
        costs = (self.offsets[distinct + 1] - self.offsets[distinct.clamp(min=0)] + counts).cumsum(
            0
        )
        sizes = (costs // size).unique_consecutive(return_counts=True)[1].tolist() or [0]
        done = 0
        for own, repeats in zip(distinct.split(sizes), counts.split(sizes), strict=True):
            groups = torch.repeat_interleave(repeats)
            queries, done = order[done : done + len(groups)], done + len(groups)
            seen = self.until(own[groups], at[queries]).counts
            starts = self.offsets[own.clamp(min=0)]
            most = torch.zeros_like(starts).scatter_reduce_(0, groups, seen, "amax")
            offsets, positions = self.latest(Span(starts, starts + most), len(self.times))
            part = Timeline(offsets, *(each.index_select(0, positions) for each in self[1:]))
            yield queries, part, Span(offsets[groups], offsets[groups] + seen)

    def to(self, device: torch.device) -> "Timeline":
        """Moves every tensor to `device`."""
        return Timeline(*(part.to(device) for part in self))


def running_means(
    x: Tensor, rows: Tensor, times: Tensor, span: Span, decays: Sequence[float]
) -> Tensor:
    """Exponentially weighted means of `x[rows[edge]]` over each span; NaN for an empty one.

    An edge weighs `decay ** k`, where k counts the distinct later times in the span, so the order
    of simultaneous edges does not matter. A decay of 0 gives the latest time's mean, and 1 the
    plain mean. Each target's edges are read once, however many spans it has.

    Returns:
        (spans, decays, width), of `x`'s type.
    """
    return _running(x, rows, times, span, decays, True, x.dtype)


def running_sums(x: Tensor, rows: Tensor, times: Tensor, span: Span) -> Tensor:
    """The sum of `x[rows[edge]]` over each span, as float64 (spans, width)."""
    return _running(x, rows, times, span, [1.0], False, torch.float64)[:, 0]


def running_maxima(x: Tensor, rows: Tensor, span: Span) -> Tensor:
    """The maximum of `x[rows[edge]]` over each span, as (spans, width); NaN for an empty one."""
    if not x.is_cpu:
        return torch.cat([maxima_in_torch(part, rows, span) for part in _parts(x, rows)], dim=1)
    out = x.new_full((len(span.ends), x.shape[1]), torch.nan)
    kernels.running_maxima(x.contiguous(), rows, *span, *_by_target(span), out)
    return out


def _running(
    x: Tensor,
    rows: Tensor,
    times: Tensor,
    span: Span,
    decays: Sequence[float],
    mean: bool,
    dtype: torch.dtype,
) -> Tensor:
    if not x.is_cpu:
        parts = (
            running_in_torch(part, rows, times, span, decays, mean) for part in _parts(x, rows)
        )
        return torch.cat([part.to(dtype) for part in parts], dim=2)
    shape = len(span.ends), len(decays), x.shape[1]
    out, rates = x.new_full(shape, torch.nan if mean else 0, dtype=dtype), times.new_tensor(decays)
    kernels.running(x.contiguous(), rows, times, *span, *_by_target(span), rates, mean, out)
    return out


def _parts(x: Tensor, rows: Tensor) -> tuple[Tensor, ...]:
    """A few columns at a time, since the torch formulas hold a row for every edge."""
    return x.split(max(SCANNED_VALUES // max(len(rows), 1), 1), dim=1)


def _by_target(span: Span) -> tuple[Tensor, Tensor]:
    """The spans that are not empty in the order of their ends, and where each target's begin."""
    order = span.counts.nonzero()[:, 0]
    ends = span.ends[order]
    if (ends[1:] < ends[:-1]).any():
        order = order[ends.argsort()]
    sizes = span.starts[order].unique_consecutive(return_counts=True)[1]
    return order, F.pad(sizes.cumsum(0), (1, 0))


def order_in_torch(targets: Tensor, times: Tensor) -> Tensor:
    """The order of `Timeline.of`, on any device."""
    order = times.argsort(stable=True)
    return order[targets[order].argsort(stable=True)].int()


def cut_in_torch(times: Tensor, span: Span, at: Tensor) -> Tensor:
    """The ends of `Timeline.cut`, on any device: all spans are halved together."""
    low, high = span
    for _ in range(len(times).bit_length()):
        middle = (low + high) // 2
        happened = (low < high) & (times[middle.clamp(max=len(times) - 1)] <= at)
        low, high = torch.where(happened, middle + 1, low), torch.where(happened, high, middle)
    return low


def running_in_torch(
    x: Tensor, rows: Tensor, times: Tensor, span: Span, decays: Sequence[float], mean: bool
) -> Tensor:
    """`running_means` or the sums behind them, on any device."""
    edges, depths, lasts = _histories(span)
    values = F.pad(x[rows[edges]].double(), (0, 1), value=1)  # the last column sums the weights
    moments = F.pad(times[edges][1:] != times[edges][:-1], (1, 0)).cumsum(0)
    results = []
    for decay in decays:

        def add(earlier: Tensor, later: Tensor, step: int, decay: float = decay) -> Tensor:
            return later + earlier * decay ** (moments[step:] - moments[:-step]).double()[:, None]

        sums = F.pad(_scan(values, depths, add), (0, 0, 0, 1))[lasts]
        results.append(sums[:, :-1] / sums[:, -1:] if mean else sums[:, :-1])
    return torch.stack(results, dim=1)


def maxima_in_torch(x: Tensor, rows: Tensor, span: Span) -> Tensor:
    """`running_maxima`, on any device."""
    edges, depths, lasts = _histories(span)
    maxima = _scan(x[rows[edges]], depths, lambda earlier, later, _: earlier.maximum(later))
    return F.pad(maxima, (0, 0, 0, 1), value=torch.nan)[lasts]


def _histories(span: Span) -> tuple[Tensor, Tensor, Tensor]:
    """The edges that any span covers, and each one's rank at its target.

    The third result is the index among them of each span's last edge, or -1.
    """
    starts, groups = span.starts.unique(return_inverse=True)
    lengths = torch.zeros_like(starts).scatter_reduce(0, groups, span.counts, "amax")
    firsts, owners = lengths.cumsum(0) - lengths, torch.repeat_interleave(lengths)
    depths = torch.arange(len(owners), device=owners.device) - firsts[owners]
    lasts = torch.where(span.counts > 0, firsts[groups] + span.counts - 1, -1)
    return starts[owners] + depths, depths, lasts


def _scan(
    values: Tensor, depths: Tensor, combine: Callable[[Tensor, Tensor, int], Tensor]
) -> Tensor:
    """An inclusive scan within each target's edges, in doubling steps (Hillis and Steele)."""
    for power in range(int(F.pad(depths, (0, 1)).max()).bit_length()):
        step = 2**power
        combined = combine(values[:-step], values[step:], step)
        later = torch.where(depths[step:, None] >= step, combined, values[step:])
        values = torch.cat([values[:step], later])
    return values
