"""The matrix product behind `ops.linear`: torch's, except on AMD processors with AVX-512.

There MKL and OpenBLAS run at half speed, and oneDNN builds a new kernel for each shape, which
every sampled batch has. In the kernel here, the order of the sums depends on the shapes alone.
"""

from typing import Any

import numba
import numpy as np
import torch
from llvmlite import ir
from numba import prange
from numba.core import cgutils
from numba.extending import intrinsic
from torch import Tensor

from rgsn.ops.cpu.intrinsics import address
from rgsn.ops.cpu.launch import Array, kernel
from rgsn.ops.cpu.memory import empty

ROWS, COLUMNS = 6, 64  # of a tile of the result, which fills 24 of the 32 vector registers
DEPTH = 128  # rows of the right matrix that stay in the first-level cache
CHUNK = 64 * ROWS  # rows of the result in one piece of work
PIECES = 16  # at least, where a long sum can be split to make them
ITEM = 4  # bytes
USE_KERNEL = torch.backends.cpu.get_cpu_capability() == "AVX512" and "AMD" in str(
    torch.cpu.get_capabilities().get("cpu_name")
)


def matmul(a: Tensor, b: Tensor, bias: Tensor | None = None) -> Tensor:
    """Returns `a @ b + bias`, in recycled memory."""
    if not (USE_KERNEL and a.dtype == torch.float32):
        out = empty(a, len(a), b.shape[1])
        return torch.mm(a, b, out=out) if bias is None else torch.addmm(bias, a, b, out=out)
    parts = max(min(PIECES * CHUNK // max(len(a), CHUNK), len(b) // (4 * DEPTH)), 1)
    out = empty(a, parts * len(a), b.shape[1])
    transposed = not a.is_contiguous() and a.T.is_contiguous()
    bias = b.new_zeros(b.shape[1]) if bias is None else bias.contiguous()
    pieces = out.view(parts, len(a), -1)
    _multiply(a.T if transposed else a.contiguous(), transposed, b.contiguous(), bias, pieces)
    return out if parts == 1 else pieces.sum(0)


@kernel
def _multiply(a: Array, transposed: bool, b: Array, bias: Array, out: Array) -> None:
    parts, rows, width = out.shape
    chunks, panels = -(-rows // CHUNK), -(-width // COLUMNS)
    down, along = (ITEM, ITEM * rows) if transposed else (ITEM * len(b), ITEM)
    for piece in prange(parts * chunks * panels):
        part, place = divmod(np.int64(piece), chunks * panels)
        chunk, left = place // panels, place % panels * COLUMNS
        top, bottom = rows * chunk // chunks, rows * (chunk + 1) // chunks
        first, last = len(b) * part // parts, len(b) * (part + 1) // parts
        buffer, columns = np.empty((DEPTH + 1, COLUMNS), np.float32), min(COLUMNS, width - left)
        for k in range(first, last, DEPTH):
            # On a cache line. Inside the loop, because Numba frees `buffer` after its last mention.
            panel = address(buffer, 0) + -address(buffer, 0) % 64
            depth = min(DEPTH, last - k)
            _pack(address(b, k) + left * ITEM, b.strides[0], depth, columns, panel)
            for row in range(top, bottom, ROWS):
                target = address(out, part) + row * out.strides[1] + left * ITEM
                start, stride = target, out.strides[1]
                if k == first:  # the first part starts from the bias, the others from zeros
                    start = address(bias, left) if part == 0 else np.intp(0)
                    stride = 0
                factors = address(a, 0) + row * down + k * along, down, along, panel, depth
                result = start, stride, target, out.strides[1], min(ROWS, bottom - row), columns
                _tile(factors, result)


class _Vectors:
    """Emits loads and stores of the first `columns` of `COLUMNS` floats."""

    KIND = ir.VectorType(ir.FloatType(), COLUMNS)

    def __init__(self, builder: Any, columns: Any) -> None:
        self.builder, self.zeros = builder, self.KIND(None)
        lanes = ir.VectorType(ir.IntType(32), COLUMNS)(list(range(COLUMNS)))
        bound = self.repeat(builder.trunc(columns, ir.IntType(32)))
        self.mask = builder.icmp_signed("<", lanes, bound)

    def repeat(self, value: Any) -> Any:
        blank, int32 = ir.VectorType(value.type, COLUMNS)(None), ir.IntType(32)
        one = self.builder.insert_element(blank, value, int32(0))
        return self.builder.shuffle_vector(one, blank, ir.VectorType(int32, COLUMNS)(None))

    def pointer(self, first: Any, index: Any, stride: Any, kind: Any = KIND) -> Any:
        builder = self.builder
        return builder.inttoptr(builder.add(first, builder.mul(index, stride)), kind.as_pointer())

    def load(self, pointer: Any) -> Any:
        arguments = pointer, ir.IntType(32)(ITEM), self.mask, self.zeros
        return self.call("masked.load.v64f32.p0", self.KIND, *arguments)

    def store(self, value: Any, pointer: Any) -> None:
        arguments = value, pointer, ir.IntType(32)(ITEM), self.mask
        self.call("masked.store.v64f32.p0", ir.VoidType(), *arguments)

    def call(self, name: str, result: Any, *arguments: Any) -> Any:
        kind = ir.FunctionType(result, [argument.type for argument in arguments])
        function = cgutils.get_or_insert_function(self.builder.module, kind, f"llvm.{name}")
        return self.builder.call(function, arguments)


@intrinsic
def _pack(_: Any, first: Any, stride: Any, depth: Any, columns: Any, panel: Any) -> Any:
    """Copies rows of the right matrix side by side, filled up with zeros."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        first, stride, depth, columns, panel = arguments
        vectors, packed = _Vectors(builder, columns), depth.type(COLUMNS * ITEM)
        with cgutils.for_range(builder, depth) as loop:
            row = vectors.load(vectors.pointer(first, loop.index, stride))
            builder.store(row, vectors.pointer(panel, loop.index, packed), align=ITEM)

    return numba.void(*[numba.intp] * 5), generate


@intrinsic
def _tile(_: Any, factors: Any, result: Any) -> Any:
    """target = start + a · panel. A short tile repeats its last row; a start of 0 is zeros."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        a, down, along, panel, depth = cgutils.unpack_tuple(builder, arguments[0])
        start, step, target, stride, count, columns = cgutils.unpack_tuple(builder, arguments[1])
        vectors, number = _Vectors(builder, columns), depth.type
        last = builder.sub(count, number(1))
        rows = [
            builder.select(builder.icmp_signed("<", number(row), last), number(row), last)
            for row in range(ROWS)
        ]
        sums = [cgutils.alloca_once_value(builder, vectors.zeros) for _ in rows]
        with builder.if_then(builder.icmp_signed("!=", start, number(0))):
            for row, total in zip(rows, sums, strict=True):
                builder.store(vectors.load(vectors.pointer(start, row, step)), total)
        with cgutils.for_range(builder, depth) as loop:
            right = vectors.pointer(panel, loop.index, number(COLUMNS * ITEM))
            right = builder.load(right, align=ITEM)
            column = builder.add(a, builder.mul(loop.index, along))
            for row, total in zip(rows, sums, strict=True):
                left = builder.load(vectors.pointer(column, row, down, ir.FloatType()))
                terms = vectors.repeat(left), right, builder.load(total)
                builder.store(vectors.call("fmuladd.v64f32", vectors.KIND, *terms), total)
        for row, total in zip(rows, sums, strict=True):
            vectors.store(builder.load(total), vectors.pointer(target, row, stride))

    return numba.void(
        numba.types.UniTuple(numba.intp, 5), numba.types.UniTuple(numba.intp, 6)
    ), generate
