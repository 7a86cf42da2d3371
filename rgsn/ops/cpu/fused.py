"""The row-wise kernels as differentiable functions."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd import Function
from torch.autograd.function import once_differentiable

from rgsn.ops.cpu import rowwise
from rgsn.ops.cpu.memory import empty


def seed() -> int:
    """From torch's generator, so that `torch.manual_seed` governs the kernels too."""
    return int(torch.randint(2**62, ()))


def _gradient_for(like: Tensor, wanted: bool) -> Tensor:
    return empty(like, len(like) if wanted else 0, like.shape[1])


class Broadcast(Function):
    @staticmethod
    def forward(ctx: Any, scalar: Tensor, shape: torch.Size) -> Tensor:
        return scalar.expand(shape)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> Any:
        threads = torch.get_num_threads()
        torch.set_num_threads(1)
        try:
            return grad.sum(), None
        finally:
            torch.set_num_threads(threads)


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
    @staticmethod
    def forward(ctx: Any, x: Tensor, directions: Tensor, shortest: float) -> Tensor:
        x, directions = x.contiguous(), directions.contiguous()
        out, inverse = empty(x, len(directions), len(x)), empty(x, len(x))
        rowwise.cosines(x, directions, shortest, out, inverse)
        ctx.save_for_backward(x, directions, out, inverse)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> Any:
        x, directions, *results = ctx.saved_tensors
        for_x = ctx.needs_input_grad[0]
        x_grad, sums = _gradient_for(x, for_x), x.new_zeros(rowwise.PARTS, *directions.shape)
        rowwise.cosines_gradient(grad.contiguous(), x, directions, *results, x_grad, sums)
        return x_grad if for_x else None, sums.sum(0), None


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
        rowwise.read_rows(*inputs, *ctx.mask, bias, eps, out, moments, x.new_ones(1, width))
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
        grads = x_grad, None, x_grad, *sums.sum(0), None, None
        return tuple(g if needed else None for g, needed in zip(grads, wanted, strict=True))


def uniform(like: Tensor, rows: int, width: int, bound: float) -> Tensor:
    out = empty(like, rows, width)
    rowwise.uniform(seed(), float(bound), out)
    return out
