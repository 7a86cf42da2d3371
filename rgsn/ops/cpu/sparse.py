"""Kernels behind `ops.spmm` and `ops.edgewise`. An empty array is an absent argument."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor

from rgsn.ops.cpu.intrinsics import array_at, matrix_at, prefetch_one
from rgsn.ops.cpu.launch import Array, Arrays, absent, kernel, routine
from rgsn.ops.cpu.vectors import (
    add_to,
    blocks,
    inner,
    load,
    preload,
    preload_row,
    scale_into,
    store,
    zeros,
)

LOOK_AHEAD = 24  # edges
BATCH = 128  # edges whose rows are summed a vector at a time
TURN = 32  # targets that a thread takes at a time, so that each gets its share of the hubs
EDGE_BUFFER = 2048  # edges that a thread picks out at a time


@routine
def edge_weight(scores: Array, weights: Array, edge: int, source: int, top: Any) -> Any:
    """An edge's weight times its source's term in the softmax."""
    weight = weights[edge] if len(weights) else weights.dtype.type(1)
    return weight * np.exp(scores[source] - top) if len(scores) else weight


@routine
def sum_neighbours(
    out: Array,
    x: Array,
    scores: Array,
    sources: Array,
    weights: Array,
    start: int,
    end: int,
    shares: Array,
) -> tuple[Any, float]:
    """Writes the weighted sum along one target's edges to the row `out`.

    Returns their largest score and total weight. `shares` is room for `BATCH` weights.
    """
    top, total = x.dtype.type(-np.inf), 0.0
    for source in sources[start : end if len(scores) else start]:
        if source >= 0:
            top = max(top, scores[source])
    for first in range(start, max(end, start + 1), BATCH):
        batch = sources[first : min(first + BATCH, end)]
        later = sources[min(first + LOOK_AHEAD, len(sources) - len(batch)) :]
        if weighted := len(scores) or len(weights):  # first, since `exp` empties the registers
            for at, source in enumerate(batch):
                prefetch_one(scores, later[at] if len(scores) else 0)
                if source >= 0:
                    shares[at] = edge_weight(scores, weights, first + at, source, top)
        for column in blocks(out):
            summed, weight = load(out, column) if first > start else zeros(out), x.dtype.type(0)
            for at, source in enumerate(batch):
                preload(x[max(later[at], 0)], column)
                if source >= 0:
                    share = shares[at] if weighted else x.dtype.type(1)
                    summed, weight = summed + share * load(x[source], column), weight + share
            store(out, column, summed)
            total += weight if column == 0 else 0
    return top, total


def edge_lists(adjacencies: Sequence[Any], dtype: torch.dtype) -> tuple[list[Any], ...]:
    """The adjacencies' starts, ends, sources and weights, as kernels read them from lists."""
    return (
        [each.starts.long().contiguous() for each in adjacencies],
        [each.ends.long().contiguous() for each in adjacencies],
        [each.sources.int().contiguous() for each in adjacencies],
        [None if e.weights is None else e.weights.to(dtype).contiguous() for e in adjacencies],
    )


def spmm(
    x: Tensor,
    scores: Tensor,
    starts: Tensor,
    ends: Tensor,
    sources: Tensor,
    weights: Tensor,
    mean: bool,
    out: Tensor,
    softmax: Tensor,
) -> None:
    """Writes each target's sum to `out`, and its (largest score, scale) to `softmax`."""
    edges, unscaled = ([starts.long()], [ends.long()], [sources.int()], [weights]), absent(x.dtype)
    given = x, unscaled, unscaled, scores[None], np.zeros(1, np.int64), *edges, mean
    spmm_many(torch.get_num_threads(), *given, [out], softmax[None])


@kernel
def spmm_many(
    threads: int,
    x: Array,
    gain: Array,
    bias: Array,
    scores: Array,
    score_rows: Array,
    starts: Arrays,
    ends: Arrays,
    sources: Arrays,
    weights: Arrays,
    mean: bool,
    outs: Arrays,
    softmaxes: Array,
) -> None:
    """`spmm` along several adjacencies. With a `gain`, the means are those of `x * gain + bias`."""
    for thread in prange(threads):
        shares = np.empty(BATCH, x.dtype)
        for k in range(len(outs)):
            _take_turns(
                range(np.int64(thread) * TURN, starts[k, 1], threads * TURN),
                x,
                gain,
                bias,
                scores[score_rows[k]] if score_rows[k] >= 0 else shares[:0],
                array_at(starts, k, np.int64),
                array_at(ends, k, np.int64),
                array_at(sources, k, np.int32),
                array_at(weights, k, x.dtype),
                mean,
                matrix_at(outs, k, x.dtype, x.shape[1]),
                softmaxes[k],
                shares,
            )


@routine
def _take_turns(
    turns: range,
    x: Array,
    gain: Array,
    bias: Array,
    scores: Array,
    starts: Array,
    ends: Array,
    sources: Array,
    weights: Array,
    mean: bool,
    out: Array,
    softmax: Array,
    shares: Array,
) -> None:
    for turn in turns:
        for target in range(turn, min(turn + TURN, len(starts))):
            row, start, end = out[target], starts[target], ends[target]
            top, total = sum_neighbours(row, x, scores, sources, weights, start, end, shares)
            scale = (1 / total if total > 0 else 0.0) if mean else 1.0
            softmax[target, 0], softmax[target, 1] = top, scale
            if len(gain) and total > 0:
                for column in blocks(row):
                    scaled = load(row, column) * scale * load(gain, column)
                    store(row, column, scaled + load(bias, column))
            elif mean:
                scale_into(row, scale, row)


def spmm_backward(*arguments: Any) -> None:
    """Adds the gradients of `spmm` to its last two arguments, `x_grad` and `scores_grad`."""
    _spmm_backward(torch.get_num_threads(), *arguments)


@kernel
def _spmm_backward(
    threads: int,
    x: Array,
    scores: Array,
    starts: Array,
    ends: Array,
    sources: Array,
    weights: Array,
    grad: Array,
    out: Array,
    softmax: Array,
    x_grad: Array,
    scores_grad: Array,
) -> None:
    """Each thread owns a range of sources and adds to them in edge order: no atomics, same bits."""
    for thread in prange(threads):
        low, high = len(x) * thread // threads, len(x) * (thread + 1) // threads
        edges, targets = np.empty(EDGE_BUFFER, np.int64), np.empty(EDGE_BUFFER, np.int64)
        reached, passed, latest, baseline = 0, 0, -1, x.dtype.type(0)
        while reached < len(starts):
            count = 0
            while reached < len(starts) and count < EDGE_BUFFER:
                first = starts[reached] + passed
                last = min(ends[reached], first + EDGE_BUFFER - count)
                for edge in range(first, last):  # without a branch, which could not be predicted
                    edges[count], targets[count] = edge, reached
                    count += (sources[edge] >= low) & (sources[edge] < high)
                passed = 0 if last == ends[reached] else last - starts[reached]
                reached += passed == 0
            for at in range(count):
                ahead = sources[edges[min(at + LOOK_AHEAD, count - 1)]]
                edge, target = edges[at], targets[at]
                source = sources[edge]
                share = (
                    edge_weight(scores, weights, edge, source, softmax[target, 0])
                    * softmax[target, 1]
                )
                if len(x_grad):
                    preload_row(x_grad[ahead])
                    add_to(x_grad[source], share, grad[target])
                if len(scores):
                    preload_row(x[ahead])
                    if target != latest:
                        latest, baseline = target, inner(grad[target], out[target])
                    scores_grad[source] += share * (inner(grad[target], x[source]) - baseline)


@kernel
def sddmm(a: Array, b: Array, starts: Array, ends: Array, sources: Array, out: Array) -> None:
    """Writes ⟨a[target], b[source]⟩ for each edge to `out`."""
    for target in prange(len(starts)):
        for edge in range(starts[target], ends[target]):
            preload_row(b[sources[min(edge + LOOK_AHEAD, len(sources) - 1)]])
            if sources[edge] >= 0:
                out[edge] = inner(a[target], b[sources[edge]])
