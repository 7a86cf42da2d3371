"""`ops.spmm_means`, whose gradient is one pass over the sources.

The edges are sorted into tiles of neighbouring sources. A tile gathers its gradients from the
targets while it is in the cache, and passes them on through its scores and its gain at once. So
no matrix of the sources' size is read twice, or filled with zeros first.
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

from rgsn.ops.cpu.functions import gradient_for, part_sums, returned
from rgsn.ops.cpu.intrinsics import array_at, longest, matrix_at, row_at
from rgsn.ops.cpu.launch import OPTIONS, Array, Arrays, absent, addresses, kernel, routine
from rgsn.ops.cpu.memory import empty
from rgsn.ops.cpu.rowwise import add_up, apply_gain, finish_row, inverse_norm, rows_of
from rgsn.ops.cpu.sparse import edge_lists, spmm_many
from rgsn.ops.cpu.vectors import blocks, inner, load, preload, preload_row, store, total, zeros

TILE = 16  # sources
LOOK_AHEAD = 8  # edges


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
        x, width = x.contiguous(), x.shape[1]
        ctx.lists, ctx.min_norm = edge_lists(adjacencies, x.dtype), min_norm
        ctx.edges = np.array(score_rows, np.int64), *map(addresses, ctx.lists)
        sizes = ctx.edges[1][:, 1].tolist()
        if scores is None:
            ctx.edges[0][:] = -1
        means = [empty(x, size, width) for size in sizes]
        ctx.softmaxes = np.empty((len(sizes), max(sizes), 2), absent(x.dtype).dtype)
        inputs = _arrays(x, gain, bias, scores)
        spmm_many(torch.get_num_threads(), *inputs, *ctx.edges, True, means, ctx.softmaxes)
        ctx.save_for_backward(x, gain, bias, scores, directions, *means)
        return tuple(means)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, *grads: Tensor) -> Any:
        x, gain, bias, scores, directions, *means = ctx.saved_tensors
        directions = absent(x.dtype, 2) if scores is None else directions.contiguous()
        x_grad = gradient_for(x, ctx.needs_input_grad[0])
        sums = part_sums(x, x.shape[0] // 4, 2 + directions.shape[0] + 2 * TILE)
        given = *_arrays(x, gain, bias, scores), directions, ctx.min_norm, *ctx.edges
        _backward(*given, [g.contiguous() for g in grads], means, ctx.softmaxes, x_grad, sums)
        return returned(ctx, x_grad, sums[0, 0], sums[0, 1], sums[0, 2 : -2 * TILE])


def _arrays(x: Tensor, gain: Any, bias: Any, scores: Any) -> tuple[Any, ...]:
    scaling = (absent(x.dtype),) * 2 if gain is None else (gain, bias)
    return x, *scaling, absent(x.dtype, 2) if scores is None else scores.contiguous()


@kernel
def _backward(
    x: Array,
    gain: Array,
    bias: Array,
    scores: Array,
    directions: Array,
    min_norm: float,
    score_rows: Array,
    starts: Arrays,
    ends: Arrays,
    sources: Arrays,
    weights: Arrays,
    grads: Arrays,
    means: Arrays,
    softmaxes: Array,
    x_grad: Array,
    sums: Array,
) -> None:
    """`sums[0]` gets the gradients of the gain, bias and directions. Two more tiles are scratch."""
    offsets, edges, factors = _by_tile(x, starts, ends, sources, weights)
    baselines, parts = np.empty(softmaxes.shape[:2], x.dtype), len(sums)
    for part in prange(parts):
        for k in range(len(grads)):
            pushes, outs = (
                matrix_at(grads, k, x.dtype, x.shape[1]),
                matrix_at(means, k, x.dtype, x.shape[1]),
            )
            for target in rows_of(part, len(outs) if score_rows[k] >= 0 else 0, parts):
                baselines[k, target] = inner(pushes[target], outs[target])
    for part in prange(parts):
        mine, scalars = sums[part], np.empty((2, TILE), x.dtype)
        scaled, pushed = mine[-2 * TILE : -TILE], mine[-TILE:]
        for tile in rows_of(part, len(offsets) - 2, parts):
            rows = x[tile * TILE : (tile + 1) * TILE]
            for at in range(len(rows)):
                scalars[1, at] = 0
                if len(directions):
                    apply_gain(scaled[at], rows[at], gain, bias)
                    scalars[0, at] = inverse_norm(scaled[at], min_norm)
            for edge in range(offsets[tile], offsets[tile + 1]):
                of_targets = grads, softmaxes, baselines
                of_scores = score_rows, scores, directions, mine[2:]
                _pull(edges, factors, edge, of_targets, of_scores, scaled, pushed, scalars)
            for at in range(len(rows)):
                if len(directions) or len(gain):
                    preload_row(x[(tile + 1) * TILE + at])
                result = x_grad[tile * TILE + at] if len(x_grad) else gain[:0]
                finish_row(pushed[at], scalars[1, at], scaled[at], rows[at], gain, mine, result)
    add_up(sums, sums.shape[1] - 2 * TILE)


@numba.njit(**OPTIONS)
def _by_tile(
    x: Array, starts: Arrays, ends: Arrays, sources: Arrays, weights: Arrays
) -> tuple[Array, Array, Array]:
    """A counting sort: the tiles' offsets, each edge's (adjacency, target, source), its weight."""
    offsets = np.zeros(-(-len(x) // TILE) + 2, np.int64)
    for k in range(len(starts)):
        listed, lasts = array_at(sources, k, np.int32), array_at(ends, k, np.int64)
        for target, start in enumerate(array_at(starts, k, np.int64)):
            for source in listed[start : lasts[target]]:
                if source >= 0:
                    offsets[source // TILE + 2] += 1
    for tile in range(1, len(offsets)):
        offsets[tile] += offsets[tile - 1]
    edges = np.empty((offsets[-1] + LOOK_AHEAD, 3), np.int32)
    factors = np.empty(offsets[-1] if longest(weights) else 0, x.dtype)
    for at in range(offsets[-1], len(edges)):
        edges[at, 0] = edges[at, 1] = 0
    for k in range(len(starts)):
        listed, lasts = array_at(sources, k, np.int32), array_at(ends, k, np.int64)
        given = array_at(weights, k, x.dtype)
        for target, start in enumerate(array_at(starts, k, np.int64)):
            for edge, source in enumerate(listed[start : lasts[target]]):
                if source >= 0:
                    at = max(offsets[source // TILE + 1], 0)
                    offsets[source // TILE + 1] = at + 1
                    edges[at, 0], edges[at, 1], edges[at, 2] = k, target, source
                    if len(factors):
                        factors[at] = given[start + edge] if len(given) else 1
    return offsets, edges, factors


@routine
def _pull(
    edges: Array,
    factors: Array,
    edge: int,
    of_targets: tuple[Arrays, Array, Array],
    of_scores: tuple[Array, Array, Array, Array],
    scaled: Array,
    pushed: Array,
    scalars: Array,
) -> None:
    """Adds what comes back along one edge to its source's row of `pushed`, and to its direction.

    `scalars` holds each source's 1/length, and the multiple of itself that its gradient loses.
    """
    (grads, softmaxes, baselines), (score_rows, scores, directions, sums) = of_targets, of_scores
    k, target, source = max(edges[edge, 0], 0), max(edges[edge, 1], 0), max(edges[edge, 2], 0)
    at, row, later = source % TILE, score_rows[k], edges[edge + LOOK_AHEAD]
    into, own = pushed[at], scaled[at]
    grad, ahead = row_at(grads, k, target, into), row_at(grads, later[0], later[1], into)
    share = softmaxes[k, target, 1] * factors[edge] if len(factors) else softmaxes[k, target, 1]
    if row < 0:
        for column in blocks(into):
            preload(ahead, column)
            store(into, column, load(into, column) + share * load(grad, column))
        return
    share *= np.exp(scores[row, source] - softmaxes[k, target, 0])
    products = zeros(into)
    for column in blocks(into):
        preload(ahead, column)
        products += load(grad, column) * load(own, column)
    pull = share * (total(products) - baselines[k, target]) * scalars[0, at]
    scalars[1, at] += pull * scores[row, source] * scalars[0, at]
    for column in blocks(into):
        back = share * load(grad, column) + pull * load(directions[row], column)
        store(into, column, load(into, column) + back)
        store(sums[row], column, load(sums[row], column) + pull * load(own, column))
