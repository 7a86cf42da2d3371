"""What kernels share: cutting rows into parts, and norms of one row with their gradients.

A sum over rows is made in parts that the shapes fix, so that it is the same with any threads.
"""

from typing import Any

import numpy as np

from rgsn.ops.cpu.launch import Array, helper, routine
from rgsn.ops.cpu.vectors import add_to, blocks, inner, load, scale_into, store, total, zeros

PARTS = 64
PART_ROWS = 128  # at least, where the rows decide the number of parts


def count_parts(rows: int) -> int:
    """The number of parts for so many rows. It is even, so that two threads share them fairly."""
    return min(2 + rows // (2 * PART_ROWS) * 2, PARTS)


@helper
def rows_of(part: int, rows: int, parts: int = PARTS) -> range:
    """Returns the rows of one of so many equal parts."""
    return range(rows * np.int64(part) // parts, rows * (np.int64(part) + 1) // parts)


@routine
def add_up(sums: Array, rows: int) -> None:
    """Adds each part's first `rows` of `sums` to the first part's."""
    for part in range(1, len(sums)):
        for row in range(rows):
            add_to(sums[0, row], 1, sums[part, row])


@routine
def inverse_length(squares: Any, min_norm: float) -> Any:
    """1/√squares, but 0 for 0."""
    real = type(squares)
    return real(0) if squares == 0 else real(1) / max(np.sqrt(squares), real(min_norm))


@routine
def inverse_norm(row: Array, min_norm: float) -> Any:
    """1/‖row‖, but 0 for a zero row."""
    return inverse_length(inner(row, row), min_norm)


@routine
def apply_gain(out: Array, row: Array, gain: Array, bias: Array) -> None:
    """out = row · gain + bias, or without a gain a copy of `row`."""
    for column in blocks(row):
        values = load(row, column)
        store(
            out, column, values * load(gain, column) + load(bias, column) if len(gain) else values
        )


@routine
def standardize(row: Array, eps: float) -> Any:
    """LayerNorm without its gain and bias, in place. Returns the factor that it applied."""
    real, summed = row.dtype.type, zeros(row)
    for column in blocks(row):
        summed += load(row, column)
    centre = total(summed) / real(len(row))
    for column in blocks(row):
        store(row, column, load(row, column) - centre)
    scale = real(1) / np.sqrt(inner(row, row) / real(len(row)) + real(eps))
    scale_into(row, scale, row)
    return scale


@routine
def layer_norm_backward(
    grad: Array, standard: Array, scale: Any, gain: Array, sums: Array, out: Array
) -> None:
    """Adds the gain's and bias's gradients to `sums[0]` and `[1]`; writes the row's to `out`."""
    levels, alongs, real = zeros(grad), zeros(grad), grad.dtype.type
    for column in blocks(grad):
        pushed, values = load(grad, column), load(standard, column)
        store(sums[0], column, load(sums[0], column) + pushed * values)
        store(sums[1], column, load(sums[1], column) + pushed)
        pushed *= load(gain, column)
        levels, alongs = levels + pushed, alongs + pushed * values
    level, along = total(levels) / real(len(grad)), total(alongs) / real(len(grad))
    for column in blocks(out):
        lost = level + along * load(standard, column)
        store(out, column, (load(grad, column) * load(gain, column) - lost) * scale)


@routine
def l2_normalize_row_backward(grad: Array, unit: Array, inverse: Any, out: Array) -> None:
    """The gradient of a row, from that of `unit` = row · `inverse`. `out` may be `grad`."""
    along = inner(grad, unit)
    for column in blocks(grad):
        store(out, column, (load(grad, column) - along * load(unit, column)) * inverse)


@routine
def msg_norm_row(own: Array, message: Array, scale: float, min_norm: float, out: Array) -> None:
    """MsgNorm of one row."""
    factor = own.dtype.type(scale) * np.sqrt(inner(own, own)) * inverse_norm(message, min_norm)
    for column in blocks(own):
        store(out, column, load(own, column) + factor * load(message, column))


@routine
def msg_norm_row_backward(
    grad: Array,
    own: Array,
    message: Array,
    scale: float,
    min_norm: float,
    own_grad: Array,
    message_grad: Array,
) -> Any:
    """Writes two gradients, either of which may be `grad`, and returns the scale's."""
    real, length, inverse = (
        own.dtype.type,
        np.sqrt(inner(own, own)),
        inverse_norm(message, min_norm),
    )
    along = inner(grad, message) * inverse
    stretch = real(scale) * along / length if length > 0 else real(0)
    factor, back = real(scale) * length * inverse, along * inverse
    for column in blocks(own):
        pushed = load(grad, column)
        store(own_grad, column, pushed + stretch * load(own, column))
        store(message_grad, column, factor * (pushed - back * load(message, column)))
    return along * length
