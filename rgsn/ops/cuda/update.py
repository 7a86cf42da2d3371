"""Kernels behind `ops.fused_update`: steps 2 to 4 of the layer, a tile of targets to a program.

`stack` is (1 + relations, targets, width): the own terms, then each relation's messages. A sum over
the targets is left as a row for each program, and those rows are added in a fixed order.
"""

from typing import Any

import triton
import triton.language as tl
from torch import Tensor

from rgsn.ops.cuda.launch import launch
from rgsn.ops.cuda.update_rows import (
    dots,
    inverse,
    load_message,
    load_rows,
    norms,
    row_of,
    sim,
    sim_backward,
    standardize,
    store_sum,
    tile_of,
)

TILE = 1024  # values that one program holds of each matrix
SHARED = tl.constexpr(4)  # sums that come before β's gradients: bias, scale, gain and shift


def update(
    stack: Tensor, parameters: list[Tensor], targets: Tensor, *options: Any
) -> tuple[Tensor, Tensor]:
    """Returns the outputs, and for SIM each relation's sum of messages."""
    programs, constants = _plan(stack, *options)
    count, rows, width = stack.shape
    parts = stack.new_empty(programs, count - 1 if constants["RELATIONS"] else 0, width)
    if parts.numel():
        launch(message_sums_kernel, programs, stack, parts, rows, **constants)
    sums, out = parts.sum(0), stack.new_empty(rows, width)
    given = stack, *parameters, sums, targets, None, None, out, rows
    launch(update_kernel, programs, *given, **constants)
    return out, sums


def update_backward(
    grad: Tensor,
    stack: Tensor,
    parameters: list[Tensor],
    targets: Tensor,
    sums: Tensor,
    *options: Any,
) -> tuple[Tensor, Tensor]:
    """Returns the gradient of `stack`, and rows for those of the bias, scale, gain and shift."""
    programs, constants = _plan(stack, *options)
    (_, rows, width), stack_grad = stack.shape, stack.new_empty(stack.shape)
    parts = stack.new_empty(programs, SHARED.value + len(sums), width)
    given = stack, *parameters, sums, targets, grad, parts, stack_grad, rows
    launch(update_kernel, programs, *given, **constants)
    totals = parts.sum(0)
    given = stack, sums, targets, totals, stack_grad, rows
    launch(message_grads_kernel, programs, *given, **constants)
    return stack_grad, totals


def _plan(
    stack: Tensor, unit: bool, min_norm: float, relations: int, sim_eps: float, norm_eps: float
) -> tuple[int, dict[str, Any]]:
    count, rows, width = stack.shape
    columns = triton.next_power_of_2(width)
    tile = {"ROWS": max(TILE // columns, 1), "WIDTH": width, "COLUMNS": columns}
    counts = {
        "COUNT": count - 1,
        "SLOTS": triton.next_power_of_2(count - 1),
        "RELATIONS": relations,
    }
    options = {"UNIT": unit, "MIN_NORM": min_norm, "SIM_EPS": sim_eps, "NORM_EPS": norm_eps}
    return triton.cdiv(rows, tile["ROWS"]), tile | counts | options


@triton.jit(do_not_specialize=["rows"])
def message_sums_kernel(
    stack: tl.tensor,
    parts: tl.tensor,
    rows: tl.tensor,
    ROWS: tl.constexpr,
    WIDTH: tl.constexpr,
    COLUMNS: tl.constexpr,
    COUNT: tl.constexpr,
    UNIT: tl.constexpr,
    MIN_NORM: tl.constexpr,
) -> None:
    program, size = tl.program_id(0).to(tl.int64), rows.to(tl.int64) * WIDTH
    cells, inside = tile_of(program * ROWS, rows, ROWS, WIDTH, COLUMNS)
    for r in range(COUNT):
        message = load_message(stack + (r + 1) * size + cells, inside, UNIT, MIN_NORM)
        store_sum(parts + (program * COUNT + r) * WIDTH, message, WIDTH)


@triton.jit(do_not_specialize=["rows"])
def update_kernel(
    stack: tl.tensor,
    bias: tl.tensor,
    scale: tl.tensor,
    gain: tl.tensor,
    shift: tl.tensor,
    sums: tl.tensor,
    targets: tl.tensor,
    grad: tl.tensor,
    parts: tl.tensor,
    out: tl.tensor,
    rows: tl.tensor,
    ROWS: tl.constexpr,
    WIDTH: tl.constexpr,
    COLUMNS: tl.constexpr,
    COUNT: tl.constexpr,
    SLOTS: tl.constexpr,
    RELATIONS: tl.constexpr,
    UNIT: tl.constexpr,
    MIN_NORM: tl.constexpr,
    SIM_EPS: tl.constexpr,
    NORM_EPS: tl.constexpr,
) -> None:
    """Writes the outputs. Given their `grad`, it goes on, and writes the gradients of z and g."""
    program, size = tl.program_id(0).to(tl.int64), rows.to(tl.int64) * WIDTH
    cells, inside = tile_of(program * ROWS, rows, ROWS, WIDTH, COLUMNS)
    z = tl.load(stack + cells, mask=inside, other=0) + load_rows(bias, 1, 1, WIDTH, COLUMNS)
    if RELATIONS:
        p = load_rows(sums, COUNT, SLOTS, WIDTH, COLUMNS) / tl.load(targets).to(z.dtype)
        beta, _, _ = sim(p, COUNT, RELATIONS, SIM_EPS)
    g = tl.zeros_like(z)
    for r in range(COUNT):
        message = load_message(stack + (r + 1) * size + cells, inside, UNIT, MIN_NORM)
        if RELATIONS:
            message *= row_of(beta, r)
        g += message
    if gain is None:
        result = z + g
    else:
        gamma, gains = tl.load(scale), load_rows(gain, 1, 1, WIDTH, COLUMNS)
        z_length, g_inverse = norms(z), inverse(norms(g), MIN_NORM)
        g *= g_inverse
        standard, factor = standardize(z + gamma * z_length * g, inside, WIDTH, NORM_EPS)
        result = standard * gains + load_rows(shift, 1, 1, WIDTH, COLUMNS)
    if grad is None:
        tl.store(out + cells, result, mask=inside)
    else:
        mine = parts + program * (SHARED + (COUNT if RELATIONS else 0)) * WIDTH
        incoming = tl.load(grad + cells, mask=inside, other=0)
        z_grad, g_grad = incoming, incoming
        if gain is not None:
            pulled = incoming * gains
            lost = (tl.sum(pulled, 1)[:, None] + standard * dots(pulled, standard)) / WIDTH
            pulled = tl.where(inside, (pulled - lost) * factor, 0)
            along = dots(pulled, g)
            z_grad = pulled + gamma * along * inverse(z_length, 1e-30) * z
            g_grad = gamma * z_length * g_inverse * (pulled - along * g)
            store_sum(mine + WIDTH, pulled * g * z_length, WIDTH)
            store_sum(mine + 2 * WIDTH, incoming * standard, WIDTH)
            store_sum(mine + 3 * WIDTH, incoming, WIDTH)
        store_sum(mine, z_grad, WIDTH)
        tl.store(out + cells, z_grad, mask=inside)
        tl.store(out + size + cells, g_grad, mask=inside)
        if RELATIONS:
            for r in range(COUNT):
                message = load_message(stack + (r + 1) * size + cells, inside, UNIT, MIN_NORM)
                store_sum(mine + (SHARED + r) * WIDTH, g_grad * message, WIDTH)


@triton.jit(do_not_specialize=["rows"])
def message_grads_kernel(
    stack: tl.tensor,
    sums: tl.tensor,
    targets: tl.tensor,
    totals: tl.tensor,
    stack_grad: tl.tensor,
    rows: tl.tensor,
    ROWS: tl.constexpr,
    WIDTH: tl.constexpr,
    COLUMNS: tl.constexpr,
    COUNT: tl.constexpr,
    SLOTS: tl.constexpr,
    RELATIONS: tl.constexpr,
    UNIT: tl.constexpr,
    MIN_NORM: tl.constexpr,
    SIM_EPS: tl.constexpr,
) -> None:
    """Replaces the gradient of g, which lies in the first relation's place, by each relation's."""
    size = rows.to(tl.int64) * WIDTH
    cells, inside = tile_of(tl.program_id(0).to(tl.int64) * ROWS, rows, ROWS, WIDTH, COLUMNS)
    g_grad = tl.load(stack_grad + size + cells, mask=inside, other=0)
    if RELATIONS:
        count = tl.load(targets).to(g_grad.dtype)
        p = load_rows(sums, COUNT, SLOTS, WIDTH, COLUMNS) / count
        beta_grad = tl.sum(load_rows(totals + SHARED * WIDTH, COUNT, SLOTS, WIDTH, COLUMNS), 1)
        beta, p_grad = sim_backward(beta_grad[:, None], p, COUNT, RELATIONS, SIM_EPS)
    tl.debug_barrier()  # every thread has read `g_grad` before any overwrites it
    for r in range(COUNT):
        pulled = g_grad
        if RELATIONS:
            pulled = pulled * row_of(beta, r) + row_of(p_grad, r) / count
        if UNIT:
            message = tl.load(stack + (r + 1) * size + cells, mask=inside, other=0)
            factor = inverse(norms(message), MIN_NORM)
            message *= factor
            pulled = (pulled - dots(pulled, message) * message) * factor
        tl.store(stack_grad + (r + 1) * size + cells, pulled, mask=inside)
