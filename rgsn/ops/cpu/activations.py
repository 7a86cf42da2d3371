"""An activation and the dropout after it, in one pass over memory."""

from typing import Any

import numpy as np
from numba import prange
from torch import Tensor
from torch.autograd import Function
from torch.autograd.function import once_differentiable

from rgsn.ops.cpu.intrinsics import dot
from rgsn.ops.cpu.launch import Array, kernel
from rgsn.ops.cpu.memory import empty
from rgsn.ops.cpu.random import drop_row, dropout_mask
from rgsn.ops.cpu.rows import PARTS, rows_of


class ReluDropout(Function):
    """dropout(ReLU(x)). The output's zeros are the mask for the backward pass."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, drop: float) -> Tensor:
        out, ctx.drop = empty(x, *x.shape), float(drop)
        _relu(x.contiguous(), *dropout_mask(drop), out)
        ctx.save_for_backward(out)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> Any:
        x_grad = empty(grad, *grad.shape)
        _relu_backward(grad.contiguous(), *ctx.saved_tensors, ctx.drop, x_grad)
        return x_grad, None


class PreluDropout(Function):
    """dropout(PReLU(x)), with one slope for all columns."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, slope: Tensor, drop: float) -> Tensor:
        x, out = x.contiguous(), empty(x, *x.shape)
        ctx.scalars = slope.item(), *dropout_mask(drop)
        _prelu(x, *ctx.scalars, out)
        ctx.save_for_backward(x)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> Any:
        x_grad, sums = empty(grad, *grad.shape), grad.new_empty(PARTS)
        _prelu_backward(grad.contiguous(), *ctx.saved_tensors, *ctx.scalars, x_grad, sums)
        return x_grad, sums.sum(0, keepdim=True), None


@kernel
def _relu(x: Array, seed: int, drop: float, out: Array) -> None:
    for row in prange(len(x)):
        for column in range(x.shape[1]):  # a NaN stays one
            out[row, column] = x.dtype.type(0) if x[row, column] < 0 else x[row, column]
        if drop:
            drop_row(out, row, seed, np.int64(row), drop)


@kernel
def _relu_backward(grad: Array, out: Array, drop: float, x_grad: Array) -> None:
    real = out.dtype.type
    for row in prange(len(out)):
        for column in range(out.shape[1]):
            boost = real(1 / (1 - drop)) if out[row, column] > 0 else real(0)
            x_grad[row, column] = grad[row, column] * boost


@kernel
def _prelu(x: Array, slope: float, seed: int, drop: float, out: Array) -> None:
    real = x.dtype.type
    for row in prange(len(x)):
        for column in range(x.shape[1]):
            out[row, column] = x[row, column] * (real(1) if x[row, column] > 0 else real(slope))
        if drop:
            drop_row(out, row, seed, np.int64(row), drop)


@kernel
def _prelu_backward(
    grad: Array, x: Array, slope: float, seed: int, drop: float, x_grad: Array, sums: Array
) -> None:
    real, width = x.dtype.type, x.shape[1]
    for part in prange(PARTS):
        total, below = 0.0, np.empty((1, width), x.dtype)
        for row in rows_of(part, len(x)):
            for column in range(width):
                x_grad[row, column] = grad[row, column]
                below[0, column] = real(0) if x[row, column] > 0 else x[row, column]
            if drop:
                drop_row(x_grad, row, seed, row, drop)
            total += dot(x_grad, row, below, 0)
            for column in range(width):
                x_grad[row, column] *= real(1) if x[row, column] > 0 else real(slope)
        sums[part] = total
