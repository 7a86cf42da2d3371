"""What kernels need and Numba cannot say: addresses, a prefetch, and a sum in fixed order."""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from rgsn.ops.cpu.launch import Array, Arrays, helper, routine

CACHE_LINE = 64  # bytes
LANES = 16


@helper
def address(matrix: Array, row: int) -> int:
    return np.intp(matrix.ctypes.data) + np.intp(row) * matrix.strides[0]


@helper
def array_at(arrays: Arrays, index: int, dtype: Any) -> Array:
    """One of a list of tensors, flattened; empty for None. Nothing checks the `dtype`."""
    return _array(arrays[index, 0], (arrays[index, 1],), dtype)


@helper
def matrix_at(arrays: Arrays, index: int, dtype: Any, width: int) -> Array:
    """Like `array_at`, as rows of this width."""
    return _array(arrays[index, 0], (arrays[index, 1] // width, width), dtype)


@helper
def row_at(arrays: Arrays, index: int, row: int, like: Array) -> Array:
    """`matrix_at(…)[row]` for rows like the row `like`, without a division."""
    first = arrays[index, 0] + row * len(like) * like.itemsize
    return _array(first, (len(like),), like.dtype)


@helper
def floats_at(first: int, count: int) -> Array:
    """The row of float32 at an address."""
    return _array(first, (count,), np.float32)


@routine
def longest(arrays: Arrays) -> int:
    """The size of a list's largest tensor."""
    size = 0
    for index in range(len(arrays)):
        size = max(size, arrays[index, 1])
    return size


@helper
def prefetch_one(values: Array, index: int) -> None:
    """Starts loading one value."""
    _prefetch(address(values, index))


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
def _array(_: Any, place: Any, shape: Any, dtype: Any) -> Any:
    """The C-ordered array at an address. Unlike `numba.carray`, a `routine` may call this."""
    kind = numba.types.Array(dtype.dtype, len(shape), "C")

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array, sizes = (
            context.make_array(kind)(context, builder),
            cgutils.unpack_tuple(builder, arguments[1]),
        )
        strides = [item := context.get_constant(numba.intp, kind.dtype.bitwidth // 8)]
        for size in sizes[:0:-1]:
            strides.insert(0, builder.mul(strides[0], size))
        data = builder.inttoptr(arguments[0], array.data.type)
        context.populate_array(
            array, data=data, shape=sizes, strides=strides, itemsize=item, meminfo=None
        )
        return array._getvalue()

    return kind(numba.intp, shape, dtype), generate


def emit_prefetch(builder: Any, pointer: Any) -> None:
    """Emits the instruction that starts loading a cache line."""
    bytes_, int32 = cgutils.voidptr_t, ir.IntType(32)
    kind = ir.FunctionType(ir.VoidType(), [bytes_, int32, int32, int32])
    function = builder.module.declare_intrinsic("llvm.prefetch", [bytes_], kind)
    read, keep_close, data = int32(0), int32(3), int32(1)
    builder.call(function, [builder.bitcast(pointer, bytes_), read, keep_close, data])


@intrinsic
def _prefetch(_: Any, place: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        emit_prefetch(builder, builder.inttoptr(arguments[0], cgutils.voidptr_t))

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
