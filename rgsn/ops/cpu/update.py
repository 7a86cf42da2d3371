"""The four-step layer from its neighbours' means on, as one autograd function for a node type.

`nn/layer.py` states the maths. Run op by op it is some fifty small calls, which on a small graph
take longer than their arithmetic.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import prange
from torch import Tensor
from torch.autograd import Function
from torch.autograd.function import once_differentiable

from rgsn.ops.cpu.functions import part_sums, returned, stacked_linear, stacked_linear_backward
from rgsn.ops.cpu.launch import Array, absent, kernel, routine
from rgsn.ops.cpu.memory import empty
from rgsn.ops.cpu.rows import (
    add_up,
    apply_gain,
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
    preload_row,
    scale_into,
    store,
    zeros,
)

TILE = 8  # targets


class Options(NamedTuple):
    """What `FusedUpdate` does besides summing."""

    unit_length: bool  # whether each relation's message is scaled to length 1
    min_norm: float
    relations: int  # in SIM's softmax; 0 for a plain sum
    targets: int  # that SIM's means are taken over
    sim_eps: float
    norm_eps: float


class FusedUpdate(Function):
    """Transforms, normalises and combines a node type's means, and updates its own rows by them.

    MsgNorm's `scale` and the LayerNorm's `gain` and `shift` come all three or not at all. `inputs`
    are the own rows and each relation's means, then their matrices, as for `stacked_linear`.
    """

    @staticmethod
    def forward(
        ctx: Any,
        options: Options,
        bias: Tensor,
        scale: Tensor | None,
        gain: Tensor | None,
        shift: Tensor | None,
        *inputs: Any,
    ) -> Tensor:
        stack = stacked_linear(inputs[: len(inputs) // 2], inputs[len(inputs) // 2 :])
        count, rows, width = stack.shape
        norm = (absent(stack.dtype),) * 2 if gain is None else (gain, shift)
        out, sums = empty(stack, rows, width), part_sums(stack, rows, count + 1)
        ctx.scalars = *options, 0.0 if scale is None else scale.item()
        ctx.found = _forward(*ctx.scalars, stack, *norm, bias, sums, out)
        ctx.save_for_backward(stack, gain, *inputs)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> Any:
        stack, gain, *inputs = ctx.saved_tensors
        (count, rows, width), wanted = stack.shape, ctx.needs_input_grad
        unit_length, _, relations, *_ = ctx.scalars
        # In a plain sum of plain messages, all relations have the same gradient.
        grads = empty(stack, count if unit_length or relations else 2, rows, width)
        sums, gain = part_sums(stack, rows, 4), absent(stack.dtype) if gain is None else gain
        _backward(*ctx.scalars, stack, gain, *ctx.found, grad.contiguous(), sums, grads)
        each = grads.unbind()
        each += each[-1:] * (count - len(each))
        found = stacked_linear_backward(each, inputs[:count], inputs[count:], wanted[5:])
        return returned(ctx, None, sums[0, 2], sums[0, 3, 0, ...], sums[0, 0], sums[0, 1], *found)


@kernel
def _forward(
    unit_length: bool,
    min_norm: float,
    relations: int,
    targets: int,
    sim_eps: float,
    norm_eps: float,
    scale: float,
    stack: Array,
    gain: Array,
    shift: Array,
    bias: Array,
    sums: Array,
    out: Array,
) -> tuple[Array, Array, Array]:
    """Leaves z and the g_r in `stack`. Returns the g_r's 1/lengths, SIM's p_r and q, and β."""
    messages, parts = stack[1:], len(sums)
    inverses = np.empty(messages.shape[:2], stack.dtype)
    for part in prange(parts if unit_length or relations else 0):
        for r in range(len(messages)):
            for row in rows_of(part, len(out), parts):
                if unit_length:
                    inverses[r, row] = inverse_norm(messages[r, row], min_norm)
                    scale_into(messages[r, row], inverses[r, row], messages[r, row])
                add_to(sums[part, r], 1, messages[r, row])
    add_up(sums, len(messages))
    centres, beta = (
        np.empty((len(stack), out.shape[1]), stack.dtype),
        np.empty(len(messages), stack.dtype),
    )
    _sim(sums[0], relations, targets, sim_eps, centres, beta)
    for part in prange(parts):
        for row in rows_of(part, len(out), parts):
            _preload_rows(stack, row + TILE)
            add_to(stack[0, row], 1, bias)
            _update(stack, row, beta, len(gain) > 0, scale, min_norm, sums[part, -1], out[row])
        for row in rows_of(part, len(out) if len(gain) else 0, parts):
            standardize(out[row], norm_eps)
            apply_gain(out[row], out[row], gain, shift)
    return inverses, centres, beta


@kernel
def _backward(
    unit_length: bool,
    min_norm: float,
    relations: int,
    targets: int,
    sim_eps: float,
    norm_eps: float,
    scale: float,
    stack: Array,
    gain: Array,
    inverses: Array,
    centres: Array,
    beta: Array,
    grad: Array,
    sums: Array,
    grads: Array,
) -> None:
    """`sums[0]` gets the gradients of the gain, shift and bias, and `sums[0, 3, 0]` the scale's."""
    messages, parts, count = stack[1:], len(sums), len(beta)
    scalars = np.empty((parts, count + 16), np.float64)  # β's gradient, the scale's, and a gap
    for part in prange(parts):
        mine, factors = scalars[part], np.empty(TILE, stack.dtype)
        clear(mine)
        for tile in rows_of(part, -(-len(grad) // TILE), parts):
            # Step by step over a tile, since each step of one row would wait for the one before.
            rows = range(tile * TILE, min((tile + 1) * TILE, len(grad)))
            for row in rows:
                _preload_rows(stack, row + TILE)
                _preload_rows(grads[:2], row + TILE)
                preload_row(grad[row + TILE])
                if len(gain):
                    _update(stack, row, beta, True, scale, min_norm, grads[1, row], grads[0, row])
                else:
                    scale_into(grads[0, row], 1, grad[row])
                    scale_into(grads[1, row], 1, grad[row])
            if len(gain):
                for row in rows:
                    factors[row % TILE] = standardize(grads[0, row], norm_eps)
                for row in rows:
                    own = grads[0, row]
                    layer_norm_backward(grad[row], own, factors[row % TILE], gain, sums[part], own)
                for row in rows:
                    own, combined = grads[0, row], grads[1, row]
                    mine[count] += msg_norm_row_backward(
                        own, stack[0, row], combined, scale, min_norm, own, combined
                    )
            for row in rows:
                add_to(sums[part, 2], 1, grads[0, row])
                for r in range(count if relations else 0):
                    mine[r] += inner(grads[1, row], messages[r, row])
    add_up(sums, 3)
    for other in range(1, parts):
        add_to(scalars[0], 1, scalars[other])
    centres_grad = np.empty_like(centres)
    _sim_backward(scalars[0], relations, targets, sim_eps, centres, beta, centres_grad)
    for row in prange(len(grad) if unit_length or relations else 0):
        _preload_rows(messages, np.int64(row) + TILE)
        _preload_rows(grads[1:], np.int64(row) + TILE)
        for r in range(count - 1, -1, -1):  # the first relation's place holds the gradient of g
            out = grads[1 + r, row]
            _mix(out, beta[r], grads[1, row], 1, centres_grad[r])
            if unit_length:
                l2_normalize_row_backward(out, messages[r, row], inverses[r, row], out)
    sums[0, 3, 0] = scalars[0, count]


@routine
def _preload_rows(stack: Array, row: int) -> None:
    for index in range(len(stack)):
        preload_row(stack[index, row])


@routine
def _mix(out: Array, first_weight: Any, first: Array, second_weight: Any, second: Array) -> None:
    for column in blocks(out):
        store(
            out, column, first_weight * load(first, column) + second_weight * load(second, column)
        )


@routine
def _update(
    stack: Array,
    row: int,
    beta: Array,
    norm: bool,
    scale: float,
    min_norm: float,
    combined: Array,
    out: Array,
) -> None:
    """Writes one target's g to `combined`, and to `out` its update before the LayerNorm."""
    for column in blocks(out):
        summed = zeros(out)
        for r in range(len(beta)):
            summed += beta[r] * load(stack[1 + r, row], column)
        store(combined, column, summed)
    if norm:
        msg_norm_row(stack[0, row], combined, scale, min_norm, out)
    else:
        _mix(out, 1, stack[0, row], 1, combined)


@routine
def _cosine(p: Array, q: Array, eps: float) -> tuple[float, float, float]:
    """SIM's cosine, and the two lengths."""
    p_length, q_length = np.sqrt(inner(p, p)), np.sqrt(inner(q, q))
    return inner(p, q) / ((p_length + eps) * (q_length + eps)), p_length, q_length


@routine
def _sim(
    sums: Array, relations: int, targets: int, eps: float, centres: Array, beta: Array
) -> None:
    """`nn.Sim`. `centres` gets each p_r, then q."""
    q, total = centres[-1], float(relations - len(beta))
    clear(q)
    for r in range(len(beta)):
        scale_into(centres[r], 1 / targets, sums[r])
        add_to(q, 1 / max(relations, 1), centres[r])
    for r in range(len(beta)):
        beta[r] = np.exp(_cosine(centres[r], q, eps)[0])
        total += beta[r]
    for r in range(len(beta)):
        beta[r] = beta[r] / total if relations else 1


@routine
def _sim_backward(
    beta_grad: Array,
    relations: int,
    targets: int,
    eps: float,
    centres: Array,
    beta: Array,
    out: Array,
) -> None:
    """Writes to `out[r]` what each target's g_r gets through β."""
    q, q_grad, level = centres[-1], out[-1], 0.0
    for r in range(len(out)):
        clear(out[r])
    if not relations:
        return
    for r in range(len(beta)):
        level += beta[r] * beta_grad[r]
    for r in range(len(beta)):
        p, pull = centres[r], beta[r] * (beta_grad[r] - level) / targets
        cosine, p_length, q_length = _cosine(p, q, eps)
        across = pull / ((p_length + eps) * (q_length + eps))
        for grad, own, length, other in (out[r], p, p_length, q), (q_grad, q, q_length, p):
            add_to(grad, across, other)
            add_to(grad, -pull * cosine / (length * (length + eps)) if length else 0.0, own)
    for r in range(len(beta)):
        add_to(out[r], 1 / relations, q_grad)
