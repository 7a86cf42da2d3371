"""Kernels behind `ops.rowwise`, each one pass over memory. An empty array is absent."""

import numpy as np
from numba import prange

from rgsn.ops.cpu.launch import Array, kernel, routine
from rgsn.ops.cpu.random import bits, drop_row, dropout_factors, splitmix
from rgsn.ops.cpu.rows import (
    PARTS,
    add_up,
    apply_gain,
    inverse_length,
    inverse_norm,
    l2_normalize_row_backward,
    layer_norm_backward,
    msg_norm_row,
    msg_norm_row_backward,
    rows_of,
    standardize,
)
from rgsn.ops.cpu.vectors import (
    add_to,
    blocks,
    clear,
    inner,
    load,
    preload,
    preload_row,
    scale_into,
    store,
    total,
    zeros,
)

LOOK_AHEAD = 8  # rows


@kernel
def l2_normalize(x: Array, min_norm: float, out: Array, inverse: Array) -> None:
    for row in prange(len(x)):
        inverse[row] = inverse_norm(x[row], min_norm)
        scale_into(out[row], inverse[row], x[row])


@kernel
def l2_normalize_backward(grad: Array, out: Array, inverse: Array, x_grad: Array) -> None:
    for row in prange(len(out)):
        l2_normalize_row_backward(grad[row], out[row], inverse[row], x_grad[row])


@kernel
def cosines(
    x: Array,
    gain: Array,
    bias: Array,
    directions: Array,
    min_norm: float,
    out: Array,
    inverse: Array,
) -> None:
    last = len(directions) - 1
    for row in prange(len(x)):
        for k in range(0, len(directions), 3):  # three at a time, whose sums fit the registers
            second, third = min(k + 1, last), min(k + 2, last)
            squares = a = b = c = zeros(x)
            for column in blocks(x[row]):
                preload(x[np.int64(row) + LOOK_AHEAD], column)
                h = load(x[row], column)
                h = h * load(gain, column) + load(bias, column) if len(gain) else h
                squares, a = squares + h * h, a + h * load(directions[k], column)
                b += h * load(directions[second], column)
                c += h * load(directions[third], column)
            scale = inverse[row] = inverse_length(total(squares), min_norm)
            out[third, row], out[second, row] = total(c) * scale, total(b) * scale
            out[k, row] = total(a) * scale


@kernel
def cosines_backward(
    grad: Array,
    x: Array,
    gain: Array,
    bias: Array,
    directions: Array,
    out: Array,
    inverse: Array,
    x_grad: Array,
    sums: Array,
) -> None:
    """`sums[0]` gets the gradients of the gain, bias and directions. Two more rows are scratch."""
    for part in prange(len(sums)):
        mine, scaled, pushed = sums[part], sums[part, -1], sums[part, -2]
        for row in rows_of(part, len(x), len(sums)):
            apply_gain(scaled, x[row], gain, bias)
            lost = x.dtype.type(0)
            clear(pushed)
            for k in range(len(directions)):
                pull = grad[k, row] * inverse[row]
                if pull != 0:  # most sources feed one relation only
                    add_to(mine[2 + k], pull, scaled)
                    add_to(pushed, pull, directions[k])
                    lost += pull * out[k, row] * inverse[row]
            add_to(pushed, -lost, scaled)
            scale_into(x_grad[row], 1, pushed)
            for column in blocks(gain):
                back = load(pushed, column)
                store(mine[0], column, load(mine[0], column) + back * load(x[row], column))
                store(mine[1], column, load(mine[1], column) + back)
    add_up(sums, 2 + len(directions))


@kernel
def add_term(term: Array, weight: float, first: bool, out: Array) -> None:
    real = out.dtype.type
    for row in prange(len(out)):
        for column in range(out.shape[1]):
            before = real(0) if first else out[row, column]
            out[row, column] = before + real(weight) * term[row, column]


@kernel
def add_term_backward(
    grad: Array, term: Array, weight: float, term_grad: Array, sums: Array
) -> None:
    for part in prange(PARTS):
        summed = 0.0
        for row in rows_of(part, len(grad)):
            summed += inner(grad[row], term[row])
            scale_into(term_grad[row], weight, grad[row])
        sums[part] = summed


@kernel
def flag_ascent(shift: Array, gradient: Array, step_size: float) -> None:
    real = shift.dtype.type
    for row in prange(len(shift)):
        for column in range(shift.shape[1]):
            slope = gradient[row, column]
            shift[row, column] += real(step_size) * (real(slope > 0) - real(slope < 0))


@kernel
def msg_norm(own: Array, message: Array, scale: float, min_norm: float, out: Array) -> None:
    for row in prange(len(own)):
        msg_norm_row(own[row], message[row], scale, min_norm, out[row])


@kernel
def msg_norm_backward(
    grad: Array,
    own: Array,
    message: Array,
    scale: float,
    min_norm: float,
    own_grad: Array,
    message_grad: Array,
    scale_grads: Array,
) -> None:
    for row in prange(len(own)):
        scale_grads[row] = msg_norm_row_backward(
            grad[row], own[row], message[row], scale, min_norm, own_grad[row], message_grad[row]
        )


@routine
def _read(
    x: Array, rows: Array, shift: Array, seed: int, drop: float, row: int, out: Array
) -> None:
    source, ahead = row, row + LOOK_AHEAD
    if len(rows):
        source, ahead = max(rows[row], 0), max(rows[min(ahead, len(rows) - 1)], 0)
    for column in blocks(out):
        preload(x[ahead], column)
        values = load(x[source], column)
        values = values + load(shift[row], column) if len(shift) else values
        store(
            out, column, values * dropout_factors(out, seed, row, column, drop) if drop else values
        )


@kernel
def gather_rows(
    x: Array,
    rows: Array,
    shift: Array,
    gain: Array,
    seed: int,
    drop: float,
    eps: float,
    bias: Array,
    out: Array,
) -> None:
    """A negative `eps` stands for no LayerNorm."""
    for row in prange(len(out)):
        preload_row(out[np.int64(row) + LOOK_AHEAD])
        _read(x, rows, shift, seed, drop, np.int64(row), out[row])
        if eps >= 0:
            standardize(out[row], eps)
        if len(gain):
            apply_gain(out[row], out[row], gain, bias)


@kernel
def gather_rows_backward(
    x: Array,
    rows: Array,
    shift: Array,
    gain: Array,
    seed: int,
    drop: float,
    eps: float,
    grad: Array,
    x_grad: Array,
    sums: Array,
) -> None:
    """Reads and masks each row again, which is cheaper than having stored it.

    `sums[0]` gets the gradients of the gain and bias. A third row is scratch.
    """
    for part in prange(len(sums)):
        standard = sums[part, 2]
        for row in rows_of(part, len(grad), len(sums)):
            out = x_grad[row]
            preload_row(grad[row + LOOK_AHEAD])
            preload_row(x_grad[row + LOOK_AHEAD])
            if len(gain):
                _read(x, rows, shift, seed, drop, row, standard)
                scale = standardize(standard, eps)
                layer_norm_backward(grad[row], standard, scale, gain, sums[part], out)
            else:
                scale_into(out, 1, grad[row])
            if drop:
                drop_row(x_grad, row, seed, row, drop)
    add_up(sums, 2)


@kernel
def uniform(seed: int, bound: float, out: Array) -> None:
    real = out.dtype.type
    for row in prange(len(out)):
        stream, step = np.uint32(splitmix(seed, np.int64(row))), real(bound / 2**31)
        for column in range(out.shape[1]):
            out[row, column] = real(np.int32(bits(stream, np.uint32(column)))) * step
