"""What kernels need and Numba cannot say: a prefetch, and a vector sum in fixed order."""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from rgsn.ops.cpu.launch import Array, helper

CACHE_LINE = 64  # bytes
LANES = 16


@helper
def address(matrix: Array, row: int) -> int:
    return np.intp(matrix.ctypes.data) + np.intp(row) * matrix.strides[0]


@helper
def prefetch(matrix: Array, row: int) -> None:
    """Starts loading a row that is needed soon. Harmless for a row that does not exist."""
    first = address(matrix, row)
    for offset in range(0, matrix.strides[0], CACHE_LINE):
        _prefetch(first + offset)


@helper
def dot(a: Array, row_a: int, b: Array, row_b: int) -> Any:
    """⟨a[row_a], b[row_b]⟩ for C-ordered matrices.

    A plain loop vectorises only under `fastmath`, and then a kernel that was just compiled and the
    same kernel read from Numba's cache add in different orders.
    """
    blocks = a.shape[1] // LANES
    total = _dot_blocks(address(a, row_a), address(b, row_b), blocks, a.dtype.type(0))
    for column in range(blocks * LANES, a.shape[1]):
        total += a[row_a, column] * b[row_b, column]
    return total


@intrinsic
def _prefetch(_: Any, place: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer, int32 = ir.IntType(8).as_pointer(), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer, int32, int32, int32])
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind)
        read, keep_close, data = int32(0), int32(3), int32(1)
        builder.call(function, [builder.inttoptr(arguments[0], pointer), read, keep_close, data])

    return numba.void(numba.intp), generate


@intrinsic
def _dot_blocks(_: Any, a: Any, b: Any, blocks: Any, real: Any) -> Any:
    """Sums the products lane by lane, then folds the lanes in halves. `real` gives the type."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector, int32 = ir.VectorType(arguments[3].type, LANES), ir.IntType(32)
        rows = [builder.inttoptr(first, vector.as_pointer()) for first in arguments[:2]]
        sums = cgutils.alloca_once_value(builder, vector(None))
        with cgutils.for_range(builder, arguments[2]) as loop:
            left, right = (builder.load(builder.gep(row, [loop.index]), align=4) for row in rows)
            builder.store(builder.fadd(builder.load(sums), builder.fmul(left, right)), sums)
        lanes, half = builder.load(sums), LANES // 2
        while half:
            upper = ir.VectorType(int32, LANES)([half + lane % half for lane in range(LANES)])
            lanes = builder.fadd(lanes, builder.shuffle_vector(lanes, lanes, upper))
            half //= 2
        return builder.extract_element(lanes, int32(0))

    return real(numba.intp, numba.intp, numba.intp, real), generate
