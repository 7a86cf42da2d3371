"""The row-wise kernels and the matrix product as differentiable functions."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd import Function
from torch.autograd.function import once_differentiable

from rgsn.ops.cpu import rowwise
from rgsn.ops.cpu.memory import empty
from rgsn.ops.cpu.products import product


def seed() -> int:
    """From torch's generator, so that `torch.manual_seed` governs the kernels too."""
    return int(torch.randint(2**62, ()))


def _gradient_for(like: Tensor, wanted: bool) -> Tensor:
    return empty(like, len(like) if wanted else 0, like.shape[1])


def _wanted(ctx: Any, *grads: Tensor | None) -> tuple[Tensor | None, ...]:
    return tuple(
        g if needed else None for g, needed in zip(grads, ctx.needs_input_grad, strict=True)
    )


class Linear(Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(x, weight)
        return product(x, weight.T, bias)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> Any:
        (x, weight), (for_x, for_weight, for_bias) = ctx.saved_tensors, ctx.needs_input_grad
        grad = grad.contiguous()
        return (
            product(grad, weight) if for_x else None,
            product(grad.T, x) if for_weight else None,
            grad.sum(0) if for_bias else None,
        )


class WeightedSum(Function):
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
            rowwise.add_term_gradient(grad, term.contiguous(), *rest)
        return sums.sum(1), *grads


class CrossEntropy(Function):
    """The sum over the rows whose label is not negative, with half of torch's passes."""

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


class Unit(Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, shortest: float) -> Tensor:
        out, inverse = empty(x, *x.shape), empty(x, len(x))
        rowwise.unit(x.contiguous(), shortest, out, inverse)
        ctx.save_for_backward(out, inverse)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> Any:
        x_grad = empty(grad, *grad.shape)
        rowwise.unit_gradient(grad.contiguous(), *ctx.saved_tensors, x_grad)
        return x_grad, None


class Cosines(Function):
    """Of `x * gain + bias`, if those are given. `x` then gets no gradient."""

    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        directions: Tensor,
        gain: Tensor | None,
        bias: Tensor | None,
        shortest: float,
    ) -> Tensor:
        scaling = [x.new_empty(0) if part is None else part for part in (gain, bias)]
        inputs = x.contiguous(), *scaling, directions.contiguous()
        out, inverse = empty(x, len(directions), len(x)), empty(x, len(x))
        rowwise.cosines(*inputs, shortest, out, inverse)
        ctx.save_for_backward(*inputs, out, inverse)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> Any:
        saved, wanted = ctx.saved_tensors, ctx.needs_input_grad
        x_grad = _gradient_for(saved[0], wanted[0])
        parts = grad.new_zeros(rowwise.PARTS, len(grad) + 2, x_grad.shape[1])
        rowwise.cosines_gradient(grad.contiguous(), *saved, x_grad, parts)
        sums = parts.sum(0)
        return _wanted(ctx, x_grad, sums[:-2], *sums[-2:], None)


class AddMessage(Function):
    @staticmethod
    def forward(ctx: Any, own: Tensor, message: Tensor, scale: Tensor, shortest: float) -> Tensor:
        own, message, out = own.contiguous(), message.contiguous(), empty(own, *own.shape)
        ctx.scalars = scale.item(), shortest
        rowwise.add_message(own, message, *ctx.scalars, out)
        ctx.save_for_backward(own, message)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> Any:
        grads = empty(grad, *grad.shape), empty(grad, *grad.shape), empty(grad, len(grad))
        rowwise.add_message_gradient(grad.contiguous(), *ctx.saved_tensors, *ctx.scalars, *grads)
        return grads[0], grads[1], grads[2].sum(), None


class ReadRows(Function):
    """`x` gets a gradient only when `rows` is None."""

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
        ctx.mask = seed() if drop else 0, float(drop)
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
        rowwise.read_rows_gradient(
            *inputs, *ctx.mask, grad.contiguous(), moments, x_grad, sums, ones
        )
        return _wanted(ctx, x_grad, None, x_grad, *sums.sum(0), None, None)


def uniform(like: Tensor, rows: int, width: int, bound: float) -> Tensor:
    out = empty(like, rows, width)
    rowwise.uniform(seed(), float(bound), out)
    return out
