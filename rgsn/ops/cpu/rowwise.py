"""Kernels behind `ops.rowwise`, each one pass over memory. An empty array is an absent argument.

A sum over rows is made in a fixed number of parts, so that it is the same with any threads.
"""

from typing import Any

import numpy as np
from numba import prange

from rgsn.ops.cpu.intrinsics import dot, prefetch
from rgsn.ops.cpu.launch import Array, helper, kernel
from rgsn.ops.cpu.random import bits, drop_row, splitmix

PARTS = 64
LOOK_AHEAD = 6  # rows


@helper
def rows_of(part: int, rows: int) -> range:
    """Returns the rows of one of `PARTS` equal parts."""
    return range(rows * np.int64(part) // PARTS, rows * (np.int64(part) + 1) // PARTS)


@helper
def _inverse_norm(x: Array, row: int, min_norm: float) -> Any:
    real, length = x.dtype.type, np.sqrt(dot(x, row, x, row))
    return real(0) if length == 0 else real(1) / max(length, real(min_norm))


@kernel
def l2_normalize(x: Array, min_norm: float, out: Array, inverse: Array) -> None:
    for row in prange(len(x)):
        scale = inverse[row] = _inverse_norm(x, row, min_norm)
        for column in range(x.shape[1]):
            out[row, column] = x[row, column] * scale


@kernel
def l2_normalize_backward(grad: Array, out: Array, inverse: Array, x_grad: Array) -> None:
    for row in prange(len(out)):
        along, scale = dot(grad, row, out, row), inverse[row]
        for column in range(out.shape[1]):
            x_grad[row, column] = (grad[row, column] - along * out[row, column]) * scale


@helper
def _scale(x: Array, row: int, gain: Array, bias: Array, into: Array) -> None:
    if len(gain):
        for column in range(x.shape[1]):
            into[0, column] = x[row, column] * gain[column] + bias[column]
    else:
        for column in range(x.shape[1]):
            into[0, column] = x[row, column]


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
    for part in prange(PARTS):
        scaled = np.empty((1, x.shape[1]), x.dtype)
        for row in rows_of(part, len(x)):
            _scale(x, row, gain, bias, scaled)
            scale = inverse[row] = _inverse_norm(scaled, 0, min_norm)
            for k in range(len(directions)):
                out[k, row] = dot(scaled, 0, directions, k) * scale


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
    """Each part of `sums` gets the gradients of the directions, then of the gain and bias."""
    count, width = directions.shape
    for part in prange(PARTS):
        scaled, pushed = np.empty((1, width), x.dtype), np.empty(width, x.dtype)
        for row in rows_of(part, len(x)):
            _scale(x, row, gain, bias, scaled)
            along = x.dtype.type(0)
            for k in range(count):
                along += grad[k, row] * out[k, row]
            along = along * inverse[row] * inverse[row]
            for column in range(width):
                pushed[column] = -along * scaled[0, column]
            for k in range(count):
                pull = grad[k, row] * inverse[row]
                if pull != 0:  # most sources of a batch feed one relation only
                    for column in range(width):
                        sums[part, k, column] += pull * scaled[0, column]
                    for column in range(width):
                        pushed[column] += pull * directions[k, column]
            if len(x_grad):
                for column in range(width):
                    x_grad[row, column] = pushed[column]
            if len(gain):
                for column in range(width):
                    sums[part, count, column] += pushed[column] * x[row, column]
                for column in range(width):
                    sums[part, count + 1, column] += pushed[column]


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
        total = 0.0
        for row in rows_of(part, len(grad)):
            total += dot(grad, row, term, row)
            for column in range(grad.shape[1]):
                term_grad[row, column] = grad.dtype.type(weight) * grad[row, column]
        sums[part] = total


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
        length = np.sqrt(dot(own, row, own, row))
        factor = own.dtype.type(scale) * length * _inverse_norm(message, row, min_norm)
        for column in range(own.shape[1]):
            out[row, column] = own[row, column] + factor * message[row, column]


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
    real = own.dtype.type
    for row in prange(len(own)):
        length, inverse = np.sqrt(dot(own, row, own, row)), _inverse_norm(message, row, min_norm)
        along = dot(grad, row, message, row) * inverse
        stretch = real(scale) * along / length if length > 0 else real(0)
        factor, back = real(scale) * length * inverse, along * inverse
        scale_grads[row] = along * length
        for column in range(own.shape[1]):
            own_grad[row, column] = grad[row, column] + stretch * own[row, column]
            message_grad[row, column] = factor * (grad[row, column] - back * message[row, column])


@helper
def _read(x: Array, rows: Array, shift: Array, row: int, into: Array, at: int) -> None:
    source = row
    if len(rows):
        prefetch(x, rows[min(row + LOOK_AHEAD, len(rows) - 1)])
        source = max(rows[row], 0)
    for column in range(x.shape[1]):
        into[at, column] = x[source, column]
    if len(shift):
        for column in range(x.shape[1]):
            into[at, column] += shift[row, column]


@kernel
def gather_rows(
    x: Array,
    rows: Array,
    shift: Array,
    gain: Array,
    seed: int,
    drop: float,
    bias: Array,
    eps: float,
    out: Array,
    moments: Array,
    ones: Array,
) -> None:
    real, width = x.dtype.type, x.shape[1]
    for part in prange(PARTS):
        for row in rows_of(part, len(out)):
            _read(x, rows, shift, row, out, row)
            if drop:
                drop_row(out, row, seed, row, drop)
            if len(gain):
                centre = dot(out, row, ones, 0) / real(width)
                for column in range(width):
                    out[row, column] -= centre
                scale = real(1) / np.sqrt(dot(out, row, out, row) / real(width) + real(eps))
                moments[row, 0], moments[row, 1] = centre, scale
                for column in range(width):
                    out[row, column] = out[row, column] * scale * gain[column] + bias[column]


@kernel
def gather_rows_backward(
    x: Array,
    rows: Array,
    shift: Array,
    gain: Array,
    seed: int,
    drop: float,
    grad: Array,
    moments: Array,
    x_grad: Array,
    sums: Array,
    ones: Array,
) -> None:
    """Reads and masks each row again, which is cheaper than having stored it."""
    real, width = x.dtype.type, x.shape[1]
    for part in prange(PARTS):
        standard = np.empty((1, width), x.dtype)
        for row in rows_of(part, len(grad)):
            if len(gain):
                _read(x, rows, shift, row, standard, 0)
                if drop:
                    drop_row(standard, 0, seed, row, drop)
                centre, scale = moments[row, 0], moments[row, 1]
                for column in range(width):
                    standard[0, column] = (standard[0, column] - centre) * scale
                    sums[part, 0, column] += grad[row, column] * standard[0, column]
                    sums[part, 1, column] += grad[row, column]
                if len(x_grad):
                    for column in range(width):
                        x_grad[row, column] = grad[row, column] * gain[column]
                    level = dot(x_grad, row, ones, 0) / real(width)
                    along = dot(x_grad, row, standard, 0) / real(width)
                    for column in range(width):
                        lost = level + along * standard[0, column]
                        x_grad[row, column] = (x_grad[row, column] - lost) * scale
            else:
                for column in range(width):
                    x_grad[row, column] = grad[row, column]
            if drop and len(x_grad):
                drop_row(x_grad, row, seed, row, drop)


@kernel
def uniform(seed: int, bound: float, out: Array) -> None:
    real = out.dtype.type
    for row in prange(len(out)):
        stream, step = splitmix(seed, np.int64(row)), real(bound / 2**31)
        for column in range(out.shape[1]):
            out[row, column] = real(np.int32(bits(stream, column))) * step
