"""The kernel behind `ops.ReplayedAdamW`. An empty array stands for an absent argument."""

import numpy as np
from numba import prange

from rgsn.ops.cpu.intrinsics import prefetch
from rgsn.ops.cpu.launch import Array, kernel

LOOK_AHEAD = 3  # rows


@kernel
def adamw(
    table: Array,
    exp_avg: Array,
    exp_avg_sq: Array,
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
        prefetch(exp_avg, ahead)
        prefetch(exp_avg_sq, ahead)
        row = rows[at]
        if row < 0:
            if len(values):
                values[at] = 0
            continue
        missed = now - row_steps[row]
        if missed:
            # In this loop `exp_avg_sq` holds its own root, and two scalars carry the decay.
            replayed, decay1, decay2 = min(missed, horizon), 1.0, 1.0
            for column in range(width):
                exp_avg_sq[row, column] = np.sqrt(exp_avg_sq[row, column])
            for step in range(now - missed, now - missed + replayed):
                decay1, decay2 = decay1 * beta1, decay2 * np.sqrt(beta2)
                rate = real(corrections[min(step, last), 0] * decay1)
                correction = real(corrections[min(step, last), 1] * decay2)
                for column in range(width):
                    m, root = exp_avg[row, column], exp_avg_sq[row, column]
                    move = rate * m / (root * correction + real(eps))
                    table[row, column] = table[row, column] * real(keep) - move
            decay2 *= decay2
            decay = 1.0
            if missed > replayed:
                decay1, decay2, decay = 0.0, beta2**missed, keep ** (missed - replayed)
            for column in range(width):
                table[row, column] *= real(decay)
                exp_avg[row, column] *= real(decay1)
                exp_avg_sq[row, column] *= exp_avg_sq[row, column] * real(decay2)
        row_steps[row] = now
        if len(grad):
            rate, correction = corrections[min(now, last), 0], corrections[min(now, last), 1]
            for column in range(width):
                g = grad[at, column]
                m = real(beta1) * exp_avg[row, column] + real(1 - beta1) * g
                v = real(beta2) * exp_avg_sq[row, column] + real(1 - beta2) * g * g
                move = rate * m / (np.sqrt(v) * correction + real(eps))
                table[row, column] = table[row, column] * real(keep) - move
                exp_avg[row, column], exp_avg_sq[row, column] = m, v
            row_steps[row] = now + 1
        if len(values):
            for column in range(width):
                values[at, column] = table[row, column]
