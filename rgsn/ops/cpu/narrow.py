"""A large constant matrix times a few columns, at the speed at which the matrix can be read.

A general product works on tiles of many columns, so four cost as much as sixty-four.
"""

from typing import Any

from numba import prange
from torch import Tensor
from torch.autograd import Function
from torch.autograd.function import once_differentiable

from rgsn.ops.cpu.launch import Array, kernel
from rgsn.ops.cpu.rows import rows_of
from rgsn.ops.cpu.vectors import add_to, inner

MOST_COLUMNS = 8
PARTS = 16  # of the gradient's sum, so that it is the same with any threads


class NarrowProduct(Function):
    """`matrix @ x`, in which only `x` gets a gradient."""

    @staticmethod
    def forward(ctx: Any, matrix: Tensor, x: Tensor) -> Tensor:
        ctx.matrix, out = matrix.contiguous(), x.new_empty(len(matrix), x.shape[1])
        _forward(ctx.matrix, x.T.contiguous(), out)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> Any:
        parts = grad.new_zeros(PARTS, grad.shape[1], ctx.matrix.shape[1])
        _backward(ctx.matrix, grad.contiguous(), parts)
        return None, parts.sum(0).T


@kernel
def _forward(matrix: Array, columns: Array, out: Array) -> None:
    for row in prange(len(matrix)):
        for column in range(len(columns)):
            out[row, column] = inner(matrix[row], columns[column])


@kernel
def _backward(matrix: Array, grad: Array, parts: Array) -> None:
    for part in prange(len(parts)):
        for row in rows_of(part, len(matrix), len(parts)):
            for column in range(grad.shape[1]):
                add_to(parts[part, column], grad[row, column], matrix[row])
