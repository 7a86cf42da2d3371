"""The kernels behind `ops.ReplayedAdamW` and `train.Adam`. An empty array is an absent argument."""

import numpy as np
from numba import prange

from rgsn.ops.cpu.intrinsics import array_at
from rgsn.ops.cpu.launch import Array, Arrays, kernel, routine
from rgsn.ops.cpu.vectors import LANES, blocks, clear, load, preload_row, scale_into, sqrt, store

LOOK_AHEAD = 4  # rows
PARTS = 16  # of each tensor, which threads share
Constants = tuple[float, float, float, float]  # keep, eps, beta1, beta2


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
    last = len(corrections) - 1
    for at in prange(len(rows)):
        ahead, row = max(rows[min(np.int64(at) + LOOK_AHEAD, len(rows) - 1)], 0), rows[at]
        preload_row(table[ahead])
        preload_row(exp_avg[ahead])
        preload_row(exp_avg_sq[ahead])
        if row < 0:
            if len(values):
                clear(values[at])
            continue
        value, m, v = table[row], exp_avg[row], exp_avg_sq[row]
        constants = keep, eps, beta1, beta2
        if row_steps[row] != steps[0]:
            _replay(value, m, v, row_steps[row], steps[0], horizon, corrections, constants)
        row_steps[row] = steps[0] + (len(grad) > 0)
        if len(grad):
            rate, correction = (
                corrections[min(steps[0], last), 0],
                corrections[min(steps[0], last), 1],
            )
            _step(value, m, v, grad[at], 0.0, rate, correction, constants)
        if len(values):
            scale_into(values[at], 1, table[row])


@kernel
def adam(
    parameters: Arrays,
    grads: Arrays,
    exp_avgs: Arrays,
    exp_avg_sqs: Arrays,
    steps: Arrays,
    like: Array,
    lr: float,
    penalty: float,
    constants: Constants,
) -> None:
    """One step of Adam for whole tensors, which have the dtype of `like`."""
    corrections = np.empty((len(steps), 2))
    for k in range(len(steps)):
        step = array_at(steps, k, np.float32)
        step[0] += 1
        corrections[k, 0] = lr / (1 - constants[2] ** step[0])
        corrections[k, 1] = 1 / np.sqrt(1 - constants[3] ** step[0])
    for part in prange(PARTS):
        for k in range(len(parameters)):
            size = -(-parameters[k, 1] // (PARTS * LANES)) * LANES
            span = slice(np.int64(part) * size, (np.int64(part) + 1) * size)
            _step(
                array_at(parameters, k, like.dtype)[span],
                array_at(exp_avgs, k, like.dtype)[span],
                array_at(exp_avg_sqs, k, like.dtype)[span],
                array_at(grads, k, like.dtype)[span],
                penalty,
                corrections[k, 0],
                corrections[k, 1],
                constants,
            )


@routine
def _replay(
    values: Array,
    exp_avg: Array,
    exp_avg_sq: Array,
    since: int,
    now: int,
    horizon: int,
    corrections: Array,
    constants: Constants,
) -> None:
    """Takes the steps without a gradient. Past the `horizon` only weight decay is left."""
    keep, eps, beta1, beta2 = constants
    replayed, root_beta2 = min(now - since, horizon), np.sqrt(beta2)
    for column in blocks(values):
        value, m, v = load(values, column), load(exp_avg, column), load(exp_avg_sq, column)
        root, decay1, decay2 = sqrt(v), 1.0, 1.0  # two scalars carry the moments' decay
        for step in range(since, since + replayed):
            decay1, decay2 = decay1 * beta1, decay2 * root_beta2
            known = corrections[min(max(step, 0), len(corrections) - 1)]
            value = value * keep - (known[0] * decay1) * m / (root * (known[1] * decay2) + eps)
        decay, decay2 = 1.0, decay2 * decay2
        if now - since > replayed:
            decay, decay1, decay2 = keep ** (now - since - replayed), 0.0, beta2 ** (now - since)
        store(values, column, value * decay)
        store(exp_avg, column, m * decay1)
        store(exp_avg_sq, column, v * decay2)


@routine
def _step(
    values: Array,
    exp_avg: Array,
    exp_avg_sq: Array,
    grad: Array,
    penalty: float,
    rate: float,
    correction: float,
    constants: Constants,
) -> None:
    """One step. `rate` and `correction` hold the bias corrections; `penalty` is an L2 one."""
    keep, eps, beta1, beta2 = constants
    for column in blocks(values):
        g = load(grad, column)
        g = g + penalty * load(values, column) if penalty else g
        m = beta1 * load(exp_avg, column) + (1 - beta1) * g
        v = beta2 * load(exp_avg_sq, column) + (1 - beta2) * g * g
        move = rate * m / (sqrt(v) * correction + eps)
        store(values, column, load(values, column) * keep - move)
        store(exp_avg, column, m)
        store(exp_avg_sq, column, v)
