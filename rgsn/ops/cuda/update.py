"""Steps 2 to 4 of the four-step layer for one node type, with a tile of targets to a program.

`nn/layer.py` states the maths. A sum over the targets is left as a row for each program, and those
rows are added afterwards.
"""

from typing import Any, NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor
from torch.autograd.function import once_differentiable

from rgsn.ops.cuda.launch import launch
from rgsn.ops.cuda.tiles import (
    dots,
    inverse,
    load_rows,
    norms,
    row_of,
    standardize,
    standardize_backward,
    store_sum,
    tile_of,
    tiling,
)

SHARED = tl.constexpr(4)  # sums that come before β's gradients: bias, scale, gain and shift


class UpdateOptions(NamedTuple):
    """What `FusedUpdate` does besides summing, under the kernels' names."""

    UNIT: bool  # whether each relation's message is scaled to length 1
    RELATIONS: int  # in SIM's softmax; 0 for a plain sum
    SIM_EPS: float
    NORM_EPS: float


class FusedUpdate(torch.autograd.Function):
    """From the transformed means to the layer's output.

    `stack` is (1 + relations, targets, width): the own terms without their bias, then the means.
    `targets` counts those that are not padding. Without Norm the last three arguments are None.
    """

    @staticmethod
    def forward(
        ctx: Any,
        options: UpdateOptions,
        stack: Tensor,
        targets: Tensor,
        bias: Tensor,
        scale: Tensor | None,
        gain: Tensor | None,
        shift: Tensor | None,
    ) -> Tensor:
        stack, (count, rows, width) = stack.contiguous(), stack.shape
        programs, tile = tiling(rows, width)
        counts = {"COUNT": count - 1, "SLOTS": triton.next_power_of_2(count - 1)}
        ctx.programs, ctx.constants = programs, tile | counts | options._asdict()
        sums, out = stack.new_empty(0, width), stack.new_empty(rows, width)
        if options.RELATIONS:
            parts = stack.new_empty(programs, count - 1, width)
            launch(message_sums_kernel, programs, stack, parts, rows, **ctx.constants)
            sums = parts.sum(0)
        given = stack, bias, scale, gain, shift, sums, targets
        launch(update_kernel, programs, *given, None, None, out, rows, **ctx.constants)
        ctx.save_for_backward(*given)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> Any:
        stack, _, scale, _, _, sums, targets = given = ctx.saved_tensors
        (rows, width), stack_grad = grad.shape, torch.empty_like(stack)
        parts = stack.new_empty(ctx.programs, SHARED.value + len(sums), width)
        results = grad.contiguous(), parts, stack_grad, rows
        launch(update_kernel, ctx.programs, *given, *results, **ctx.constants)
        totals = parts.sum(0)
        given = stack, sums, targets, totals, stack_grad, rows
        launch(message_grads_kernel, ctx.programs, *given, **ctx.constants)
        of_norm = [None] * 3 if scale is None else [totals[1].sum(), totals[2], totals[3]]
        return None, stack_grad, None, totals[0], *of_norm


@triton.jit
def _count(targets: tl.tensor, like: tl.tensor) -> tl.tensor:
    return tl.maximum(tl.load(targets).to(like.dtype), 1)


@triton.jit
def _load_message(cells: tl.tensor, inside: tl.tensor, UNIT: tl.constexpr) -> tl.tensor:
    """One relation's g_r."""
    message = tl.load(cells, mask=inside, other=0)
    if UNIT:
        message *= inverse(norms(message))
    return message


@triton.jit
def _sim(
    p: tl.tensor, COUNT: tl.constexpr, RELATIONS: tl.constexpr, EPS: tl.constexpr
) -> tl.tensor:
    """`nn.Sim`: β, then the q and the cosines that its gradient needs."""
    q = tl.sum(p, 0)[None, :] / RELATIONS
    cosines = dots(p, q) / ((norms(p) + EPS) * (norms(q) + EPS))
    beta = tl.where(tl.arange(0, p.shape[0])[:, None] < COUNT, tl.exp(cosines), 0)
    return beta / (tl.sum(beta) + (RELATIONS - COUNT)), q, cosines


@triton.jit
def _sim_backward(
    beta_grad: tl.tensor,
    p: tl.tensor,
    COUNT: tl.constexpr,
    RELATIONS: tl.constexpr,
    EPS: tl.constexpr,
) -> tl.tensor:
    """β, and the gradient of the p_r."""
    beta, q, cosines = _sim(p, COUNT, RELATIONS, EPS)
    pull, p_length, q_length = beta * (beta_grad - tl.sum(beta * beta_grad)), norms(p), norms(q)
    across = pull / ((p_length + EPS) * (q_length + EPS))
    p_grad = across * q - pull * cosines * p * inverse(p_length) / (p_length + EPS)
    q_grad = across * p - pull * cosines * q * inverse(q_length) / (q_length + EPS)
    return beta, p_grad + tl.sum(q_grad, 0)[None, :] / RELATIONS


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
) -> None:
    program, size = tl.program_id(0).to(tl.int64), rows.to(tl.int64) * WIDTH
    cells, inside = tile_of(program * ROWS, rows, ROWS, WIDTH, COLUMNS)
    for r in range(COUNT):
        message = _load_message(stack + (r + 1) * size + cells, inside, UNIT)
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
    SIM_EPS: tl.constexpr,
    NORM_EPS: tl.constexpr,
) -> None:
    """Writes the outputs. Given their `grad`, it goes on, and writes the gradients of z and g."""
    program, size = tl.program_id(0).to(tl.int64), rows.to(tl.int64) * WIDTH
    cells, inside = tile_of(program * ROWS, rows, ROWS, WIDTH, COLUMNS)
    z = tl.load(stack + cells, mask=inside, other=0) + load_rows(bias, 1, 1, WIDTH, COLUMNS)
    if RELATIONS:
        p = load_rows(sums, COUNT, SLOTS, WIDTH, COLUMNS) / _count(targets, z)
        beta, _, _ = _sim(p, COUNT, RELATIONS, SIM_EPS)
    g = tl.zeros_like(z)
    for r in range(COUNT):
        message = _load_message(stack + (r + 1) * size + cells, inside, UNIT)
        if RELATIONS:
            message *= row_of(beta, r)
        g += message
    if gain is None:
        result = z + g
    else:
        gamma, gains = tl.load(scale), load_rows(gain, 1, 1, WIDTH, COLUMNS)
        z_length, g_inverse = norms(z), inverse(norms(g))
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
            pulled = standardize_backward(incoming * gains, standard, factor, WIDTH)
            pulled = tl.where(inside, pulled, 0)
            along = dots(pulled, g)
            z_grad = pulled + gamma * along * inverse(z_length) * z
            g_grad = gamma * z_length * g_inverse * (pulled - along * g)
            store_sum(mine + WIDTH, pulled * g * z_length, WIDTH)
            store_sum(mine + 2 * WIDTH, incoming * standard, WIDTH)
            store_sum(mine + 3 * WIDTH, incoming, WIDTH)
        store_sum(mine, z_grad, WIDTH)
        tl.store(out + cells, z_grad, mask=inside)
        tl.store(out + size + cells, g_grad, mask=inside)
        if RELATIONS:
            for r in range(COUNT):
                message = _load_message(stack + (r + 1) * size + cells, inside, UNIT)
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
    SIM_EPS: tl.constexpr,
) -> None:
    """Replaces the gradient of g, which lies in the first relation's place, by each relation's."""
    size = rows.to(tl.int64) * WIDTH
    cells, inside = tile_of(tl.program_id(0).to(tl.int64) * ROWS, rows, ROWS, WIDTH, COLUMNS)
    g_grad = tl.load(stack_grad + size + cells, mask=inside, other=0)
    if RELATIONS:
        count = _count(targets, g_grad)
        p = load_rows(sums, COUNT, SLOTS, WIDTH, COLUMNS) / count
        beta_grad = tl.sum(load_rows(totals + SHARED * WIDTH, COUNT, SLOTS, WIDTH, COLUMNS), 1)
        beta, p_grad = _sim_backward(beta_grad[:, None], p, COUNT, RELATIONS, SIM_EPS)
    tl.debug_barrier()  # every thread has read `g_grad` before any overwrites it
    for r in range(COUNT):
        pulled = g_grad
        if RELATIONS:
            pulled = pulled * row_of(beta, r) + row_of(p_grad, r) / count
        if UNIT:
            message = tl.load(stack + (r + 1) * size + cells, mask=inside, other=0)
            factor = inverse(norms(message))
            message *= factor
            pulled = (pulled - dots(pulled, message) * message) * factor
        tl.store(stack_grad + (r + 1) * size + cells, pulled, mask=inside)
