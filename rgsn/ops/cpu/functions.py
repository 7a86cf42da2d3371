"""Autograd functions for the row-wise kernels and the matrix product."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd import Function
from torch.autograd.function import once_differentiable

from rgsn.ops.cpu import rowwise
from rgsn.ops.cpu.launch import Array, absent
from rgsn.ops.cpu.matmul import matmul, products
from rgsn.ops.cpu.memory import empty
from rgsn.ops.cpu.random import dropout_mask, new_seed
from rgsn.ops.cpu.rows import PARTS, count_parts


def gradient_for(like: Tensor, wanted: bool) -> Tensor | Array:
    """Room for the gradient of a matrix, if it is wanted."""
    return empty(like, *like.shape) if wanted else absent(like.dtype, 2)


def part_sums(like: Tensor, rows: int, count: int) -> Array:
    """Zeros in which each part of so many rows keeps `count` sums, each as wide as `like`."""
    return like.new_zeros(count_parts(rows), count, like.shape[-1]).numpy()


def returned(ctx: Any, *grads: Tensor | Array | None) -> tuple[Tensor | None, ...]:
    """What `backward` returns: the wanted ones of the first inputs' gradients, as tensors."""
    return tuple(
        None if not needed else torch.from_numpy(grad) if type(grad) is np.ndarray else grad
        for grad, needed in zip_longest(grads, ctx.needs_input_grad)
    )


class Linear(Function):
    """`ops.linear`."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(x, weight)
        return matmul(x, weight.T, bias)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> Any:
        (x, weight), (for_x, for_weight, for_bias) = ctx.saved_tensors, ctx.needs_input_grad
        grad = grad.contiguous()
        return (
            matmul(grad, weight) if for_x else None,
            matmul(grad.T, x) if for_weight else None,
            grad.sum(0) if for_bias else None,
        )


def stacked_linear(xs: Sequence[Tensor], weights: Sequence[Any]) -> Tensor:
    """`ops.stacked_linear`, without a gradient."""
    waiting = [at for at, weight in enumerate(weights) if weight is not None]
    rows, first = xs[0].shape[0], waiting[0] if waiting else None
    width = xs[0].shape[1] if first is None else weights[first].shape[0]
    stack = empty(xs[0], len(xs), rows, width)
    outs = stack.unbind()
    for x, weight, out in zip(xs, weights, outs, strict=True):
        if weight is None:
            out.copy_(x)
        elif not (  # the kernel would read past their ends
            weight.shape == weights[waiting[0]].shape == (width, x.shape[1])
            and (x.shape[0], x.dtype, weight.dtype) == (rows, stack.dtype, stack.dtype)
        ):
            raise RuntimeError(
                f"Rows of {x.dtype} {tuple(x.shape)} and a weight of {weight.dtype} "
                f"{tuple(weight.shape)} do not give {stack.dtype} {(rows, width)}."
            )
    left, right, results = ([each[at] for at in waiting] for each in (xs, weights, outs))
    products(left, False, right, True, results)
    return stack


def stacked_linear_backward(
    grads: Sequence[Tensor], xs: Sequence[Tensor], weights: Sequence[Any], wanted: Sequence[bool]
) -> list[Tensor | None]:
    """The gradients of `xs` and then of `weights`, from those of the stack's matrices."""
    count, found = len(xs), list[Any]([*grads, *[None] * len(xs)])
    waiting = [at for at, weight in enumerate(weights) if weight is not None]
    for first, turned, others, like in (0, False, weights, xs), (count, True, xs, weights):
        needed = [at for at in waiting if wanted[first + at]]
        outs = [empty(like[at], *like[at].shape) for at in needed]
        products([grads[at] for at in needed], turned, [others[at] for at in needed], False, outs)
        for at, out in zip(needed, outs, strict=True):
            found[first + at] = out
    return [grad if needed else None for grad, needed in zip(found, wanted, strict=True)]


class StackedLinear(Function):
    """`ops.stacked_linear`, of the matrices and then their weights."""

    @staticmethod
    def forward(ctx: Any, *inputs: Any) -> Tensor:
        ctx.save_for_backward(*inputs)
        return stacked_linear(inputs[: len(inputs) // 2], inputs[len(inputs) // 2 :])

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> Any:
        inputs, count = ctx.saved_tensors, len(grad)
        given = grad.unbind(), inputs[:count], inputs[count:], ctx.needs_input_grad
        return tuple(stacked_linear_backward(*given))


class WeightedSum(Function):
    """`ops.weighted_sum`."""

    @staticmethod
    def forward(ctx: Any, weights: Tensor | None, *terms: Tensor) -> Tensor:
        out = empty(terms[0], *terms[0].shape)
        ctx.weights = [1.0] * len(terms) if weights is None else weights.tolist()
        for index, (weight, term) in enumerate(zip(ctx.weights, terms, strict=True)):
            rowwise.add_term(term.contiguous(), weight, index == 0, out)
        ctx.save_for_backward(*[] if weights is None else terms)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> Any:
        if not (terms := ctx.saved_tensors):
            return None, *[grad] * len(ctx.weights)
        grad, sums = grad.contiguous(), grad.new_zeros(len(terms), PARTS)
        grads = [empty(grad, *grad.shape) for _ in terms]
        for term, *rest in zip(terms, ctx.weights, grads, sums, strict=True):
            rowwise.add_term_backward(grad, term.contiguous(), *rest)
        return sums.sum(1), *grads


class CrossEntropy(Function):
    """`ops.cross_entropy`, with half of torch's passes over memory."""

    @staticmethod
    def forward(ctx: Any, logits: Tensor, labels: Tensor) -> Tensor:
        logs = torch.log_softmax(logits, 1, out=empty(logits, *logits.shape))
        known, columns = labels[:, None] >= 0, labels.clamp(min=0)[:, None]
        ctx.save_for_backward(logs, known, columns)
        return -torch.where(known, logs.gather(1, columns), 0).sum()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> Any:
        logs, known, columns = ctx.saved_tensors
        shares = grad * known
        chances = torch.exp(logs, out=empty(logs, *logs.shape)).mul_(shares)
        return chances.scatter_add_(1, columns, -shares), None


class L2Normalize(Function):
    """`ops.l2_normalize`."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, min_norm: float) -> Tensor:
        out, inverse = empty(x, *x.shape), empty(x, len(x))
        rowwise.l2_normalize(x.contiguous(), min_norm, out, inverse)
        ctx.save_for_backward(out, inverse)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> Any:
        x_grad = empty(grad, *grad.shape)
        rowwise.l2_normalize_backward(grad.contiguous(), *ctx.saved_tensors, x_grad)
        return x_grad, None


class Cosines(Function):
    """`ops.cosines` of `x`, or of `x * gain + bias`, in which case `x` gets no gradient."""

    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        directions: Tensor,
        gain: Tensor | None,
        bias: Tensor | None,
        min_norm: float,
    ) -> Tensor:
        x, directions, rows = x.contiguous(), directions.contiguous(), x.shape[0]
        out, inverse = empty(x, directions.shape[0], rows), empty(x, rows)
        scaling = (absent(x.dtype),) * 2 if gain is None else (gain, bias)
        rowwise.cosines(x, *scaling, directions, min_norm, out, inverse)
        ctx.save_for_backward(x, gain, bias, directions, out, inverse)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> Any:
        x, gain, bias, *rest = ctx.saved_tensors
        scaling = (absent(x.dtype),) * 2 if gain is None else (gain, bias)
        x_grad, sums = gradient_for(x, ctx.needs_input_grad[0]), part_sums(x, len(x), len(grad) + 4)
        rowwise.cosines_backward(grad.contiguous(), x, *scaling, *rest, x_grad, sums)
        return returned(ctx, x_grad, sums[0, 2:-2], sums[0, 0], sums[0, 1])


class MsgNorm(Function):
    """`ops.msg_norm`."""

    @staticmethod
    def forward(ctx: Any, own: Tensor, message: Tensor, scale: Tensor, min_norm: float) -> Tensor:
        own, message, out = own.contiguous(), message.contiguous(), empty(own, *own.shape)
        ctx.scalars = scale.item(), min_norm
        rowwise.msg_norm(own, message, *ctx.scalars, out)
        ctx.save_for_backward(own, message)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> Any:
        grads = empty(grad, *grad.shape), empty(grad, *grad.shape), empty(grad, len(grad))
        rowwise.msg_norm_backward(grad.contiguous(), *ctx.saved_tensors, *ctx.scalars, *grads)
        return grads[0], grads[1], grads[2].sum(), None


def _read_from(x: Tensor, rows: Any, shift: Any, gain: Any) -> tuple[Any, ...]:
    return (
        x.contiguous(),
        absent(torch.int32) if rows is None else rows.int().contiguous(),
        absent(x.dtype, 2) if shift is None else shift.contiguous(),
        absent(x.dtype) if gain is None else gain,
    )


def gather_rows(
    x: Tensor,
    rows: Tensor | None,
    shift: Tensor | None,
    gain: Tensor | None,
    bias: Tensor | None,
    eps: float | None,
    drop: float,
) -> tuple[Tensor, tuple[int, float, float]]:
    """`ops.gather_rows`, and the scalars that its gradient needs. No `eps` means no LayerNorm."""
    scalars = *dropout_mask(drop), -1.0 if eps is None else eps
    out = empty(x, (x if rows is None else rows).shape[0], x.shape[1])
    inputs = _read_from(x, rows, shift, gain)
    rowwise.gather_rows(*inputs, *scalars, absent(x.dtype) if bias is None else bias, out)
    return out, scalars


class GatherRows(Function):
    """`gather_rows`. `x` gets a gradient only when `rows` is None."""

    @staticmethod
    def forward(ctx: Any, *arguments: Any) -> Tensor:
        out, ctx.scalars = gather_rows(*arguments)
        ctx.save_for_backward(*arguments[:4])
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> Any:
        inputs, wanted = ctx.saved_tensors, ctx.needs_input_grad
        if inputs[3] is None and not ctx.scalars[1]:  # neither a norm nor dropout
            return returned(ctx, grad, None, grad)
        x_grad, sums = gradient_for(grad, wanted[0] or wanted[2]), part_sums(grad, len(grad), 3)
        given = *_read_from(*inputs), *ctx.scalars, grad.contiguous()
        rowwise.gather_rows_backward(*given, x_grad, sums)
        return returned(ctx, x_grad, None, x_grad, sums[0, 0], sums[0, 1])


def uniform(like: Tensor, rows: int, width: int, bound: float) -> Tensor:
    out = empty(like, rows, width)
    rowwise.uniform(new_seed(), float(bound), out)
    return out
