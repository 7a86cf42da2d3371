"""The gradient of `ops.spmm_means` for `Scaled` rows, which need none of their own.

Only the gain, bias and directions learn. Their gradients are sums over the edges, so they are
gathered target by target as the means were, with no sort and nothing written for a source.
"""

from typing import Any

import numpy as np
from numba import prange

from rgsn.ops.cpu.intrinsics import array_at, matrix_at, prefetch_one
from rgsn.ops.cpu.launch import Array, Arrays, kernel, routine
from rgsn.ops.cpu.rows import add_up, inverse_length, rows_of
from rgsn.ops.cpu.sparse import BATCH, edge_weight
from rgsn.ops.cpu.vectors import blocks, inner, load, preload_row, store, total, zeros

LOOK_AHEAD = 12  # edges


@kernel
def scaled_backward(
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
    sums: Array,
) -> None:
    """`sums[0]` gets the gradients of the gain, the bias and the directions."""
    for part in prange(len(sums)):
        factors = np.empty((BATCH, 3), x.dtype)
        for k in range(len(grads)):
            _sum_targets(
                rows_of(part, starts[k, 1], len(sums)),
                x,
                gain,
                bias,
                scores,
                directions,
                min_norm,
                score_rows[k],
                array_at(starts, k, np.int64),
                array_at(ends, k, np.int64),
                array_at(sources, k, np.int32),
                array_at(weights, k, x.dtype),
                matrix_at(grads, k, x.dtype, x.shape[1]),
                matrix_at(means, k, x.dtype, x.shape[1]),
                softmaxes[k],
                sums[part],
                factors,
            )
    add_up(sums, sums.shape[1])


@routine
def _sum_targets(
    targets: range,
    x: Array,
    gain: Array,
    bias: Array,
    all_scores: Array,
    directions: Array,
    min_norm: float,
    row: int,
    starts: Array,
    ends: Array,
    sources: Array,
    weights: Array,
    grads: Array,
    means: Array,
    softmax: Array,
    sums: Array,
    factors: Array,
) -> None:
    """An edge hands its source h = x · gain + bias the gradient share · grad + pull · u - lost · h.

    `factors` holds those three numbers for a batch of edges.
    """
    real, scores = x.dtype.type, all_scores[row] if row >= 0 else gain[:0]
    for target in targets:
        grad, top, scale = grads[target], softmax[target, 0], softmax[target, 1]
        baseline = inner(grad, means[target]) if row >= 0 else real(0)
        for first in range(starts[target], ends[target], BATCH):
            batch = sources[first : min(first + BATCH, ends[target])]
            later = sources[min(first + LOOK_AHEAD, len(sources) - len(batch)) :]
            for at, source in enumerate(batch):
                preload_row(x[max(later[at], 0)])
                prefetch_one(scores, later[at] if row >= 0 else 0)
                share, pull, lost = real(0), real(0), real(0)
                if source >= 0:
                    share = scale * edge_weight(scores, weights, first + at, source, top)
                if source >= 0 and row >= 0:
                    product, inverse = _measure(x[source], gain, bias, grad, min_norm)
                    pull = share * (product - baseline) * inverse
                    lost = pull * scores[source] * inverse
                factors[at, 0], factors[at, 1], factors[at, 2] = share, pull, lost
            _add_batch(x, gain, bias, directions, row, batch, factors, grad, sums)


@routine
def _measure(row: Array, gain: Array, bias: Array, grad: Array, min_norm: float) -> tuple[Any, Any]:
    """⟨grad, h⟩ and 1/‖h‖, which is 0 for a zero row."""
    products = squares = zeros(row)
    for column in blocks(row):
        h = load(row, column) * load(gain, column) + load(bias, column)
        products, squares = products + h * load(grad, column), squares + h * h
    return total(products), inverse_length(total(squares), min_norm)


@routine
def _add_batch(
    x: Array,
    gain: Array,
    bias: Array,
    directions: Array,
    row: int,
    batch: Array,
    factors: Array,
    grad: Array,
    sums: Array,
) -> None:
    for column in blocks(grad):
        shared = pulled = lost = lost_squares = zeros(grad)
        share = pull = loss = x.dtype.type(0)
        for at, source in enumerate(batch):
            if source >= 0:
                values = load(x[source], column)
                a, b, c = factors[at, 0], factors[at, 1], factors[at, 2]
                shared, pulled, lost = shared + a * values, pulled + b * values, lost + c * values
                lost_squares += c * values * values
                share, pull, loss = share + a, pull + b, loss + c
        gain_grad = load(sums[0], column) + shared * load(grad, column)
        bias_grad = load(sums[1], column) + share * load(grad, column)
        if row >= 0:
            u, gains, biases = load(directions[row], column), load(gain, column), load(bias, column)
            gain_grad += pulled * u - lost_squares * gains - lost * biases
            bias_grad += pull * u - lost * gains - loss * biases
            u_grad = pulled * gains + pull * biases
            store(sums[2 + row], column, load(sums[2 + row], column) + u_grad)
        store(sums[0], column, gain_grad)
        store(sums[1], column, bias_grad)
