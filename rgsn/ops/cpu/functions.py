"""Autograd functions for the row-wise kernels and the matrix product."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd import Function
from torch.autograd.function import once_differentiable

from rgsn.ops.cpu import rowwise
from rgsn.ops.cpu.matmul import matmul
from rgsn.ops.cpu.memory import empty
from rgsn.ops.cpu.random import dropout_mask, new_seed


def _gradient_for(like: Tensor, wanted: bool) -> Tensor:
    return empty(like, len(like) if wanted else 0, like.shape[1])


def _wanted(ctx: Any, *grads: Tensor | None) -> tuple[Tensor | None, ...]:
    return tuple(
        g if needed else None for g, needed in zip(grads, ctx.needs_input_grad, strict=True)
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
        grad, sums = grad.contiguous(), grad.new_zeros(len(terms), rowwise.PARTS)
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
        scaling = [x.new_empty(0) if part is None else part for part in (gain, bias)]
        inputs = x.contiguous(), *scaling, directions.contiguous()
        out, inverse = empty(x, len(directions), len(x)), empty(x, len(x))
        rowwise.cosines(*inputs, min_norm, out, inverse)
        ctx.save_for_backward(*inputs, out, inverse)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> Any:
        saved, wanted = ctx.saved_tensors, ctx.needs_input_grad
        x_grad = _gradient_for(saved[0], wanted[0])
        parts = grad.new_zeros(rowwise.PARTS, len(grad) + 2, x_grad.shape[1])
        rowwise.cosines_backward(grad.contiguous(), *saved, x_grad, parts)
        sums = parts.sum(0)
        return _wanted(ctx, x_grad, sums[:-2], *sums[-2:], None)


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


class GatherRows(Function):
    """`ops.gather_rows`. `x` gets a gradient only when `rows` is None."""

    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        rows: Tensor | None,
        shift: Tensor | None,
        gain: Tensor | None,
        bias: Tensor | None,
        eps: float,
        drop: float,
    ) -> Tensor:
        count, width = len(x if rows is None else rows), x.shape[1]
        inputs = (
            x.contiguous(),
            torch.empty(0, dtype=torch.int32) if rows is None else rows.int().contiguous(),
            x.new_empty(0, width) if shift is None else shift.contiguous(),
            x.new_empty(0) if gain is None else gain,
        )
        ctx.mask = dropout_mask(drop)
        out, moments = empty(x, count, width), empty(x, count, 2)
        bias = x.new_empty(0) if bias is None else bias
        rowwise.gather_rows(*inputs, *ctx.mask, bias, eps, out, moments, x.new_ones(1, width))
        ctx.save_for_backward(*inputs, moments)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> Any:
        *inputs, moments = ctx.saved_tensors
        wanted = ctx.needs_input_grad
        x_grad = _gradient_for(grad, wanted[0] or wanted[2])
        sums = grad.new_zeros(rowwise.PARTS, 2, grad.shape[1])
        ones = grad.new_ones(1, grad.shape[1])
        rowwise.gather_rows_backward(
            *inputs, *ctx.mask, grad.contiguous(), moments, x_grad, sums, ones
        )
        return _wanted(ctx, x_grad, None, x_grad, *sums.sum(0), None, None)


def uniform(like: Tensor, rows: int, width: int, bound: float) -> Tensor:
    out = empty(like, rows, width)
    rowwise.uniform(new_seed(), float(bound), out)
    return out
