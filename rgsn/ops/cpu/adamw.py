"""The kernel behind `ops.ReplayedAdamW`. An empty array stands for an absent argument."""

import numpy as np
from numba import prange

from rgsn.ops.cpu.launch import Array, kernel, routine
from rgsn.ops.cpu.vectors import blocks, clear, load, preload_row, scale_into, sqrt, store

LOOK_AHEAD = 4  # rows
State = tuple[Array, Array, Array]  # a row's values and its two moments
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
    for at in prange(len(rows)):
        ahead, row = max(rows[min(np.int64(at) + LOOK_AHEAD, len(rows) - 1)], 0), rows[at]
        preload_row(table[ahead])
        preload_row(exp_avg[ahead])
        preload_row(exp_avg_sq[ahead])
        if row < 0:
            if len(values):
                clear(values[at])
            continue
        state, constants = (table[row], exp_avg[row], exp_avg_sq[row]), (keep, eps, beta1, beta2)
        if row_steps[row] != steps[0]:
            _replay(state, row_steps[row], steps[0], horizon, corrections, constants)
        row_steps[row] = steps[0] + (len(grad) > 0)
        if len(grad):
            _step(state, grad[at], corrections[min(steps[0], len(corrections) - 1)], constants)
        if len(values):
            scale_into(values[at], 1, table[row])


@routine
def _replay(
    state: State, since: int, now: int, horizon: int, corrections: Array, constants: Constants
) -> None:
    """Takes the steps without a gradient. Past the `horizon` only weight decay is left."""
    (values, exp_avg, exp_avg_sq), (keep, eps, beta1, beta2) = state, constants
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
def _step(state: State, grad: Array, corrections: Array, constants: Constants) -> None:
    (values, exp_avg, exp_avg_sq), (keep, eps, beta1, beta2) = state, constants
    for column in blocks(values):
        g = load(grad, column)
        m = beta1 * load(exp_avg, column) + (1 - beta1) * g
        v = beta2 * load(exp_avg_sq, column) + (1 - beta2) * g * g
        move = corrections[0] * m / (sqrt(v) * corrections[1] + eps)
        store(values, column, load(values, column) * keep - move)
        store(exp_avg, column, m)
        store(exp_avg_sq, column, v)
