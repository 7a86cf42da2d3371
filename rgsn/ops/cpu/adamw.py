"""The kernel behind `ops.ReplayedAdamW`. An empty array stands for an absent argument."""

import numpy as np
from numba import prange

from rgsn.ops.cpu.intrinsics import prefetch
from rgsn.ops.cpu.launch import Array, kernel

LOOK_AHEAD = 3  # rows


@kernel
def adamw(
    table: Array,
    mean: Array,
    square: Array,
    row_steps: Array,
    steps: Array,
    corrections: Array,
    rows: Array,
    grad: Array,
    values: Array,
    keep: float,
    eps: float,
    beta1: float,
    beta2: float,
    horizon: int,
) -> None:
    """Replays the steps that `rows` missed; then applies `grad`, or copies them to `values`."""
    real, width, now, last = table.dtype.type, table.shape[1], steps[0], len(corrections) - 1
    for at in prange(len(rows)):
        ahead = rows[min(np.int64(at) + LOOK_AHEAD, len(rows) - 1)]
        prefetch(table, ahead)
        prefetch(mean, ahead)
        prefetch(square, ahead)
        row = rows[at]
        if row < 0:
            if len(values):
                values[at] = 0
            continue
        missed = now - row_steps[row]
        if missed:
            # While the loop runs, `square` holds its own root, and the scalars carry the fading.
            replayed, fade1, fade2 = min(missed, horizon), 1.0, 1.0
            for column in range(width):
                square[row, column] = np.sqrt(square[row, column])
            for step in range(now - missed, now - missed + replayed):
                fade1, fade2 = fade1 * beta1, fade2 * np.sqrt(beta2)
                rate = real(corrections[min(step, last), 0] * fade1)
                spread = real(corrections[min(step, last), 1] * fade2)
                for column in range(width):
                    move = rate * mean[row, column] / (square[row, column] * spread + real(eps))
                    table[row, column] = table[row, column] * real(keep) - move
            fade2 *= fade2
            decay = 1.0
            if missed > replayed:
                fade1, fade2, decay = 0.0, beta2**missed, keep ** (missed - replayed)
            for column in range(width):
                table[row, column] *= real(decay)
                mean[row, column] *= real(fade1)
                square[row, column] *= square[row, column] * real(fade2)
        row_steps[row] = now
        if len(grad):
            rate, spread = corrections[min(now, last), 0], corrections[min(now, last), 1]
            for column in range(width):
                g = grad[at, column]
                m = real(beta1) * mean[row, column] + real(1 - beta1) * g
                v = real(beta2) * square[row, column] + real(1 - beta2) * g * g
                move = rate * m / (np.sqrt(v) * spread + real(eps))
                table[row, column] = table[row, column] * real(keep) - move
                mean[row, column], square[row, column] = m, v
            row_steps[row] = now + 1
        if len(values):
            for column in range(width):
                values[at, column] = table[row, column]
