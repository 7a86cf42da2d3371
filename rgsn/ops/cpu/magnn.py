"""MAGNN's step within one meta-path on a CPU, as one call forward and one backward.

An instance is the mean of its nodes' rows, each rotated by its position. A target's heads each
weigh its instances by a softmax of their scores.
"""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor
from torch.autograd import Function
from torch.autograd.function import once_differentiable

from rgsn.ops.cpu.intrinsics import matrix_at
from rgsn.ops.cpu.launch import Array, Arrays, kernel, routine
from rgsn.ops.cpu.matmul import matmul
from rgsn.ops.cpu.memory import empty, zeros
from rgsn.ops.cpu.vectors import add_to, inner


class InstanceAttention(Function):
    """(targets, heads × width), from the input rows at each position of the meta-path.

    `turns` is (positions, width) and `attention` (heads, width); they and the rows are complex
    numbers, with the real part first. `kept` is dropout's factor for each head and instance, or
    empty. The targets' instances must follow each other in `instances`, from `starts` to `ends`.
    """

    @staticmethod
    def forward(
        ctx: Any,
        turns: Tensor,
        attention: Tensor,
        kept: Tensor,
        edges: tuple[Tensor, Tensor, Tensor],
        slope: float,
        *rows: Tensor,
    ) -> Tensor:
        (instances, starts, _), (heads, width) = edges, attention.shape
        given = [each.contiguous() for each in rows], turns.contiguous(), attention.contiguous()
        encoded = empty(turns, len(instances), width)
        scores, shares = (empty(turns, len(instances), heads) for _ in range(2))
        out = zeros(turns, len(starts), heads, width)
        _forward(*given, kept, *edges, slope, encoded, scores, shares, out)
        ctx.save_for_backward(*given[1:], kept, encoded, scores, shares, out, *given[0])
        ctx.edges, ctx.slope = edges, slope
        return out.flatten(1)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> Any:
        turns, attention, kept, encoded, scores, shares, out, *rows = ctx.saved_tensors
        encoded_grad, scores_grad = zeros(encoded, *encoded.shape), empty(scores, *scores.shape)
        turns_grad, rows_grad = torch.zeros_like(turns), [zeros(x, *x.shape) for x in rows]
        _backward(
            *(rows, turns, attention, kept, *ctx.edges, ctx.slope),
            (encoded.numpy(), scores.numpy(), shares.numpy(), out.numpy(force=True)),
            *(grad.contiguous().view(out.shape), encoded_grad, scores_grad, turns_grad, rows_grad),
        )
        return turns_grad, matmul(scores_grad.T, encoded), None, None, None, *rows_grad


@routine
def _add_product(out: Array, a: Array, b: Array, sign: Any, scale: Any) -> None:
    """out += scale · a · b, of complex numbers. With a `sign` of -1, b is conjugated."""
    for pair in range(len(out) // 2):
        at = np.uint64(2 * pair)  # unsigned, so that no index is checked for being negative
        to = at + np.uint64(1)
        real, imaginary = b[at] * scale, b[to] * scale * sign
        out[at] += a[at] * real - a[to] * imaginary
        out[to] += a[at] * imaginary + a[to] * real


@kernel
def _forward(
    rows: Arrays,
    turns: Array,
    attention: Array,
    kept: Array,
    instances: Array,
    starts: Array,
    ends: Array,
    slope: float,
    encoded: Array,
    scores: Array,
    shares: Array,
    out: Array,
) -> None:
    for instance in prange(len(instances)):
        _encode(rows, turns, instances[instance], encoded[instance])
        for head in range(len(attention)):
            scores[instance, head] = inner(attention[head], encoded[instance])
    for target in prange(len(starts)):
        _attend(starts[target], ends[target], slope, scores, kept, encoded, shares, out[target])


@routine
def _encode(rows: Arrays, turns: Array, nodes: Array, out: Array) -> None:
    real = out.dtype.type
    for column in range(len(out)):
        out[column] = 0
    for at, node in enumerate(nodes):
        row = matrix_at(rows, at, out.dtype, len(out))[node]
        _add_product(out, row, turns[at], real(1), real(1 / len(nodes)))


@routine
def _attend(
    start: int,
    end: int,
    slope: float,
    scores: Array,
    kept: Array,
    encoded: Array,
    shares: Array,
    out: Array,
) -> None:
    real = out.dtype.type
    for head in range(len(out)):
        top, total = real(-np.inf), real(0)
        for instance in range(start, end):
            score = scores[instance, head]
            shares[instance, head] = max(score, score * real(slope))
            top = max(top, shares[instance, head])
        for instance in range(start, end):
            shares[instance, head] = np.exp(shares[instance, head] - top)
            total += shares[instance, head]
        for instance in range(start, end):
            share = shares[instance, head] = shares[instance, head] / total
            share *= kept[head, instance] if kept.size else real(1)
            add_to(out[head], share, encoded[instance])


@kernel
def _backward(
    rows: Arrays,
    turns: Array,
    attention: Array,
    kept: Array,
    instances: Array,
    starts: Array,
    ends: Array,
    slope: float,
    saved: tuple[Array, ...],
    grad: Array,
    encoded_grad: Array,
    scores_grad: Array,
    turns_grad: Array,
    rows_grad: Arrays,
) -> None:
    """Each position has gradients of its own, so threads that share them out need no atomics."""
    for target in prange(len(starts)):
        given = starts[target], ends[target], slope, attention, kept, saved, target, grad[target]
        _attend_backward(*given, encoded_grad, scores_grad)
    for at in prange(len(turns)):
        x = matrix_at(rows, at, turns.dtype, turns.shape[1])
        x_grad = matrix_at(rows_grad, at, turns.dtype, turns.shape[1])
        _encode_backward(x, turns[at], instances, at, encoded_grad, turns_grad[at], x_grad)


@routine
def _attend_backward(
    start: int,
    end: int,
    slope: float,
    attention: Array,
    kept: Array,
    saved: tuple[Array, ...],
    target: int,
    grad: Array,
    encoded_grad: Array,
    scores_grad: Array,
) -> None:
    (encoded, scores, shares, out), real = saved, grad.dtype.type
    for head in range(len(grad)):
        baseline = inner(grad[head], out[target, head])
        for instance in range(start, end):
            share, factor = shares[instance, head], kept[head, instance] if kept.size else real(1)
            pull = share * (factor * inner(grad[head], encoded[instance]) - baseline)
            pull *= real(1 if scores[instance, head] > 0 else slope)
            scores_grad[instance, head] = pull
            add_to(encoded_grad[instance], share * factor, grad[head])
            add_to(encoded_grad[instance], pull, attention[head])


@routine
def _encode_backward(
    x: Array, turn: Array, instances: Array, at: int, grad: Array, turn_grad: Array, x_grad: Array
) -> None:
    real = x.dtype.type
    scale = real(1 / instances.shape[1])
    for instance in range(len(instances)):
        node = instances[instance, at]
        _add_product(x_grad[node], grad[instance], turn, real(-1), scale)
        _add_product(turn_grad, grad[instance], x[node], real(-1), scale)
