"""`ops.spmm_means`, whose gradient is one pass over the sources.

The edges are sorted into tiles of neighbouring sources. A tile gathers its gradient from the
targets, through the means and the scores at once, while it is in the cache.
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

from rgsn.ops.cpu.functions import part_sums, returned
from rgsn.ops.cpu.intrinsics import array_at, longest, matrix_at, row_at
from rgsn.ops.cpu.launch import OPTIONS, Array, Arrays, absent, addresses, kernel, routine
from rgsn.ops.cpu.memory import empty
from rgsn.ops.cpu.rows import add_up, inverse_norm, rows_of
from rgsn.ops.cpu.scaled_means import scaled_backward
from rgsn.ops.cpu.sparse import edge_lists, spmm_many
from rgsn.ops.cpu.vectors import add_to, blocks, clear, inner, load, preload_row, store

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
        scaling = (absent(x.dtype),) * 2 if gain is None else (gain, bias)
        inputs = x, *scaling, absent(x.dtype, 2) if scores is None else scores.contiguous()
        spmm_many(torch.get_num_threads(), *inputs, *ctx.edges, True, means, ctx.softmaxes)
        ctx.save_for_backward(x, gain, bias, scores, directions, *means)
        return tuple(means)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, *grads: Tensor) -> Any:
        x, gain, bias, scores, directions, *means = ctx.saved_tensors
        directions = absent(x.dtype, 2) if scores is None else directions.contiguous()
        scoring = absent(x.dtype, 2) if scores is None else scores.contiguous(), directions
        results = [grad.contiguous() for grad in grads], means, ctx.softmaxes
        given, count = (*scoring, ctx.min_norm, *ctx.edges, *results), directions.shape[0]
        if not ctx.needs_input_grad[0]:
            plain = gain is None
            scaling = (x.new_ones(x.shape[1]), x.new_zeros(x.shape[1])) if plain else (gain, bias)
            sums = part_sums(x, ctx.softmaxes.shape[1], 2 + count)
            scaled_backward(x, *scaling, *given, sums)
            return returned(ctx, None, sums[0, 0], sums[0, 1], sums[0, 2:])
        x_grad, sums = empty(x, *x.shape), part_sums(x, x.shape[0], count)
        _backward(x, *given, x_grad, sums)
        return returned(ctx, x_grad, None, None, sums[0])


@kernel
def _backward(
    x: Array,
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
    """`sums[0]` gets the directions' gradient."""
    offsets, edges, factors = _by_tile(x, starts, ends, sources, weights)
    # A target's baseline is ⟨its gradient, its mean⟩, which the softmax takes from each edge's.
    baselines, parts = np.empty(softmaxes.shape[:2], x.dtype), len(sums)
    for part in prange(parts if len(directions) else 0):
        for k in range(len(grads)):
            pushes = matrix_at(grads, k, x.dtype, x.shape[1])
            for target in rows_of(part, len(pushes) if score_rows[k] >= 0 else 0, parts):
                baselines[k, target] = inner(pushes[target], row_at(means, k, target, pushes[0]))
    for part in prange(parts):
        _gather_tiles(
            rows_of(part, len(offsets) - 2, parts),
            x,
            scores,
            directions,
            min_norm,
            score_rows,
            offsets,
            edges,
            factors,
            grads,
            softmaxes,
            baselines,
            x_grad,
            sums[part],
            np.empty((2, TILE), x.dtype),
        )
    add_up(sums, len(directions))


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
def _gather_tiles(
    tiles: range,
    x: Array,
    scores: Array,
    directions: Array,
    min_norm: float,
    score_rows: Array,
    offsets: Array,
    edges: Array,
    factors: Array,
    grads: Arrays,
    softmaxes: Array,
    baselines: Array,
    x_grad: Array,
    sums: Array,
    scratch: Array,
) -> None:
    """An edge hands its source h the gradient share · grad + pull · u - lost · h."""
    inverses, lost = scratch[0], scratch[1]
    for tile in tiles:
        members = range(tile * TILE, min((tile + 1) * TILE, len(x)))
        for at, source in enumerate(members):
            preload_row(x_grad[source + TILE])
            clear(x_grad[source])
            if len(directions):
                preload_row(x[source + TILE])
                inverses[at], lost[at] = inverse_norm(x[source], min_norm), 0
        for edge in range(max(offsets[tile], 0), offsets[tile + 1]):
            k, target, source = (
                max(edges[edge, 0], 0),
                max(edges[edge, 1], 0),
                max(edges[edge, 2], 0),
            )
            into, row, later = x_grad[source], score_rows[k], edges[edge + LOOK_AHEAD]
            grad, share = row_at(grads, k, target, into), softmaxes[k, target, 1]
            preload_row(row_at(grads, later[0], later[1], into))
            share *= factors[edge] if len(factors) else x.dtype.type(1)
            if row < 0:
                add_to(into, share, grad)
                continue
            own, score, inverse = x[source], scores[row, source], inverses[source % TILE]
            share *= np.exp(score - softmaxes[k, target, 0])
            pull = share * (inner(grad, own) - baselines[k, target]) * inverse
            lost[source % TILE] += pull * score * inverse
            for column in blocks(into):
                back = share * load(grad, column) + pull * load(directions[row], column)
                store(into, column, load(into, column) + back)
                store(sums[row], column, load(sums[row], column) + pull * load(own, column))
        if len(directions):
            for at, source in enumerate(members):
                add_to(x_grad[source], -lost[at], x[source])
