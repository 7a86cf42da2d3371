"""The kernel behind `ops.ReplayedAdamW`: one warp for each row."""

import math

import triton
import triton.language as tl
from torch import Tensor

from rgsn.ops.cuda.launch import launch


def adamw(
    table: Tensor,
    exp_avg: Tensor,
    exp_avg_sq: Tensor,
    row_steps: Tensor,
    steps: Tensor,
    corrections: Tensor,
    rows: Tensor,
    grad: Tensor,
    values: Tensor,
    keep: float,
    eps: float,
    beta1: float,
    beta2: float,
    horizon: int,
) -> None:
    """Replays the steps that `rows` missed; then applies `grad`, or copies them to `values`."""
    launch(
        adamw_kernel,
        len(rows),
        *(table, exp_avg, exp_avg_sq, row_steps, steps, corrections, rows, grad, values),
        KEEP=keep,
        LOG_KEEP=math.log(keep),
        EPS=eps,
        BETA1=beta1,
        BETA2=beta2,
        ROOT_BETA2=math.sqrt(beta2),
        LOG_BETA2=math.log(beta2),
        HORIZON=horizon,
        LAST=len(corrections) - 1,
        WIDTH=table.shape[1],
        COLUMNS=triton.next_power_of_2(table.shape[1]),
        num_warps=1,  # a second warp could read `row_steps` after the first has written it
    )


@triton.jit
def adamw_kernel(
    table: tl.tensor,
    exp_avg: tl.tensor,
    exp_avg_sq: tl.tensor,
    row_steps: tl.tensor,
    steps: tl.tensor,
    corrections: tl.tensor,
    rows: tl.tensor,
    grad: tl.tensor,
    values: tl.tensor,
    KEEP: tl.constexpr,
    LOG_KEEP: tl.constexpr,
    EPS: tl.constexpr,
    BETA1: tl.constexpr,
    BETA2: tl.constexpr,
    ROOT_BETA2: tl.constexpr,
    LOG_BETA2: tl.constexpr,
    HORIZON: tl.constexpr,
    LAST: tl.constexpr,
    WIDTH: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    at, columns = tl.program_id(0).to(tl.int64), tl.arange(0, COLUMNS)
    row, now = tl.load(rows + at).to(tl.int64), tl.load(steps)
    cells, inside = row * WIDTH + columns, (columns < WIDTH) & (row >= 0)
    p = tl.load(table + cells, mask=inside, other=0)
    m = tl.load(exp_avg + cells, mask=inside, other=0)
    v = tl.load(exp_avg_sq + cells, mask=inside, other=0)

    step = tl.where(row >= 0, tl.load(row_steps + row, mask=row >= 0, other=0), now)
    stop = tl.minimum(now, step + HORIZON)
    root = tl.sqrt(v)
    v *= tl.exp((now - step).to(v.dtype) * LOG_BETA2)
    while step < stop:
        correction = corrections + 2 * tl.minimum(step, LAST)
        m *= BETA1
        root *= ROOT_BETA2
        p = p * KEEP - tl.load(correction) * m / (root * tl.load(correction + 1) + EPS)
        step += 1
    p *= tl.exp((now - stop).to(p.dtype) * LOG_KEEP)
    m *= (now == stop).to(m.dtype)

    if grad is not None:
        correction = corrections + 2 * tl.minimum(now, LAST)
        g = tl.load(grad + at * WIDTH + columns, mask=inside, other=0)
        m = m * BETA1 + g * (1 - BETA1)
        v = v * BETA2 + g * g * (1 - BETA2)
        p = p * KEEP - tl.load(correction) * m / (tl.sqrt(v) * tl.load(correction + 1) + EPS)
        now += 1
    if values is not None:
        tl.store(values + at * WIDTH + columns, p, mask=columns < WIDTH)
    tl.store(table + cells, p, mask=inside)
    tl.store(exp_avg + cells, m, mask=inside)
    tl.store(exp_avg_sq + cells, v, mask=inside)
    tl.store(row_steps + row, now, mask=row >= 0)
