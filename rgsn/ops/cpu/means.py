"""`ops.spmm_means`, whose gradient is one pass over the sources.

The edges are sorted by source. A source then gathers its gradient from its targets, and passes it
through its scores and its gain at once, so no matrix of the sources' size is read twice.
"""

from collections.abc import Sequence
from typing import Any

import numba
import numpy as np
import torch
from numba import prange
from torch import Tensor
from torch.autograd import Function
from torch.autograd.function import once_differentiable

from rgsn.ops.cpu.functions import part_sums
from rgsn.ops.cpu.intrinsics import array_at, longest, matrix_at, row_at
from rgsn.ops.cpu.launch import OPTIONS, Array, Arrays, kernel, routine
from rgsn.ops.cpu.memory import empty
from rgsn.ops.cpu.rowwise import add_up, apply_gain, finish_row, inverse_norm, pull_cosine, rows_of
from rgsn.ops.cpu.sparse import edge_lists, spmm_many
from rgsn.ops.cpu.vectors import blocks, inner, load, preload, preload_row, store, total, zeros

LOOK_AHEAD = 12  # edges
ROWS_AHEAD = 6


class Means(Function):
    """The means of `x`, or of `x * gain + bias`, in which case `x` gets no gradient.

    `scores` are those rows' cosines with `directions`, which get the scores' gradient.
    """

    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        gain: Tensor | None,
        bias: Tensor | None,
        directions: Tensor | None,
        scores: Tensor | None,
        score_rows: Sequence[int],
        adjacencies: Sequence[Any],
        min_norm: float,
    ) -> tuple[Tensor, ...]:
        x, absent = x.contiguous(), x.new_empty(0)
        scaling = (absent, absent) if gain is None else (gain, bias)
        if scores is None or directions is None:
            scores = directions = absent[None]
            score_rows = [-1] * len(adjacencies)
        edges: Any = np.array(score_rows, np.int64), *edge_lists(adjacencies, x.dtype)
        means = [empty(x, starts.shape[0], x.shape[1]) for starts in edges[1]]
        softmaxes = [x.new_empty(starts.shape[0], 2) for starts in edges[1]]
        inputs = x, *scaling, scores.contiguous()
        spmm_many(torch.get_num_threads(), *inputs, *edges, True, means, softmaxes)
        ctx.save_for_backward(directions.contiguous(), *inputs, *means)
        ctx.edges, ctx.softmaxes, ctx.min_norm = edges, softmaxes, min_norm
        return tuple(means)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, *grads: Tensor) -> Any:
        directions, x, gain, bias, scores, *means = ctx.saved_tensors
        (sources, width), wanted = x.shape, ctx.needs_input_grad
        x_grad = empty(x, sources if wanted[0] else 0, width)
        sums = part_sums(x, sources, directions.shape[0] + 4)
        results = [grad.contiguous() for grad in grads], means, ctx.softmaxes
        given = x, gain, bias, directions, scores, ctx.min_norm
        _backward(*given, *ctx.edges, *results, x_grad, sums)
        found = x_grad, sums[0, 0], sums[0, 1], sums[0, 2:-2]
        return *(grad if wanted[at] else None for at, grad in enumerate(found)), *[None] * 4


@kernel
def _backward(
    x: Array,
    gain: Array,
    bias: Array,
    directions: Array,
    scores: Array,
    min_norm: float,
    score_rows: Array,
    starts: Arrays,
    ends: Arrays,
    sources: Arrays,
    weights: Arrays,
    grads: Arrays,
    means: Arrays,
    softmaxes: Arrays,
    x_grad: Array,
    sums: Array,
) -> None:
    """`sums[0]` gets the gradients of the gain, bias and directions. Two more rows are scratch."""
    offsets, edges, factors = _by_source(x, starts, ends, sources, weights)
    # For each target: its largest score, its scale, and ⟨its gradient, its mean⟩.
    targets = np.empty((len(starts), longest(starts), 3), x.dtype)
    for part in prange(len(sums)):
        _describe(part, len(sums), x, score_rows, grads, means, softmaxes, targets)
    for part in prange(len(sums)):
        mine, scaled, pushed = sums[part], sums[part, -1], sums[part, -2]
        for source in rows_of(part, len(x), len(sums)):
            inverse, along, at = x.dtype.type(0), x.dtype.type(0), offsets[source]
            if directions.size or len(gain):
                preload_row(x[source + ROWS_AHEAD])
            if directions.size:
                apply_gain(scaled, x[source], gain, bias)
                inverse = inverse_norm(scaled, min_norm)
            while at < offsets[source + 1]:
                k = edges[at, 0]
                row = score_rows[k]
                score = scores[row, source] if row >= 0 else x.dtype.type(0)
                run = at, offsets[source + 1], row >= 0, score
                at, score_grad = _gather(run, edges, factors, targets[k], grads, scaled, pushed)
                if row >= 0:
                    pull = score_grad * inverse
                    pull_cosine(pull, scaled, directions[row], mine[2 + row], pushed)
                    along += pull * score * inverse
            result = x_grad[source] if len(x_grad) else gain[:0]
            finish_row(pushed, along, scaled, x[source], gain, mine, result)
    add_up(sums)


@numba.njit(**OPTIONS)
def _by_source(
    x: Array, starts: Arrays, ends: Arrays, sources: Arrays, weights: Arrays
) -> tuple[Array, Array, Array]:
    """Counting sort. Returns each source's offset, each edge's (adjacency, target), its weight."""
    offsets = np.zeros(len(x) + 2, np.int64)
    for k in range(len(starts)):
        listed, lasts = array_at(sources, k, np.int32), array_at(ends, k, np.int64)
        for target, start in enumerate(array_at(starts, k, np.int64)):
            for source in listed[start : lasts[target]]:
                if source >= 0:
                    offsets[source + 2] += 1
    for source in range(len(x)):
        offsets[source + 2] += offsets[source + 1]
    edges = np.empty((offsets[-1] + LOOK_AHEAD, 2), np.int32)
    factors = np.empty(offsets[-1] if longest(weights) else 0, x.dtype)
    for at in range(offsets[-1], len(edges)):
        edges[at, 0] = edges[at, 1] = 0
    for k in range(len(starts)):
        listed, lasts = array_at(sources, k, np.int32), array_at(ends, k, np.int64)
        given = array_at(weights, k, x.dtype)
        for target, start in enumerate(array_at(starts, k, np.int64)):
            for edge, source in enumerate(listed[start : lasts[target]]):
                if source >= 0:
                    at = max(offsets[source + 1], 0)
                    offsets[source + 1], edges[at, 0], edges[at, 1] = at + 1, k, target
                    if len(factors):
                        factors[at] = given[start + edge] if len(given) else 1
    return offsets, edges, factors


@routine
def _describe(
    part: int,
    parts: int,
    x: Array,
    score_rows: Array,
    grads: Arrays,
    means: Arrays,
    softmaxes: Arrays,
    targets: Array,
) -> None:
    for k in range(len(grads)):
        softmax = matrix_at(softmaxes, k, x.dtype, 2)
        for target in rows_of(part, len(softmax), parts):
            known = targets[k, target]
            known[0], known[1], known[2] = softmax[target, 0], softmax[target, 1], 0
            if score_rows[k] >= 0:
                known[2] = inner(row_at(grads, k, target, x[0]), row_at(means, k, target, x[0]))


@routine
def _gather(
    run: tuple[int, int, bool, Any],
    edges: Array,
    factors: Array,
    targets: Array,
    grads: Arrays,
    scaled: Array,
    pushed: Array,
) -> tuple[int, Any]:
    """Adds to `pushed` what comes back along a source's edges in one adjacency.

    Returns where those edges end, and the gradient of the source's score.
    """
    at, end, scored, score = run
    k, products, baseline = edges[at, 0], zeros(pushed), pushed.dtype.type(0)
    while at < end and edges[at, 0] == k:
        target, later = max(edges[at, 1], 0), edges[at + LOOK_AHEAD]
        share = targets[target, 1] * factors[at] if len(factors) else targets[target, 1]
        if scored:
            share *= np.exp(score - targets[target, 0])
            baseline += share * targets[target, 2]
        grad, ahead = row_at(grads, k, target, pushed), row_at(grads, later[0], later[1], pushed)
        for column in blocks(pushed):
            preload(ahead, column)
            back = share * load(grad, column)
            store(pushed, column, load(pushed, column) + back)
            products += back * load(scaled, column)
        at += 1
    return at, total(products) - baseline
