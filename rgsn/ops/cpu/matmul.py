"""The matrix product behind `ops.linear`: torch's, except on AMD processors with AVX-512.

There MKL and OpenBLAS run at half speed, and oneDNN builds a new kernel for each shape, which
every sampled batch has. In the kernel here, the order of the sums depends on the shapes alone.
"""

from collections.abc import Sequence
from typing import Any

import numba
import numpy as np
import torch
from llvmlite import ir
from numba import prange
from numba.core import cgutils
from numba.extending import intrinsic
from torch import Tensor

from rgsn.ops.cpu.intrinsics import CACHE_LINE, address, floats_at, matrix_at, row_at
from rgsn.ops.cpu.launch import Array, Arrays, kernel, routine
from rgsn.ops.cpu.memory import empty
from rgsn.ops.cpu.vectors import add_to, call, first_lanes, preload_row, repeat

ROWS, COLUMNS = 6, 64  # of a tile of the result, which fills 24 of the 32 vector registers
DEPTH = 128  # rows of the right matrix that stay in the first-level cache
CHUNK = 64 * ROWS  # rows of the result in one piece of work
PIECES = 16  # at least, where a long sum can be split to make them
# A small result's long sums are split further, so that each part's factors stay in the cache.
SMALL_RESULT, MOST_PARTS = 2**14, 32
ITEM = 4  # bytes
NO_BIAS = np.empty(0, np.float32)
USE_KERNEL = torch.backends.cpu.get_cpu_capability() == "AVX512" and "AMD" in str(
    torch.cpu.get_capabilities().get("cpu_name")
)


def matmul(a: Tensor, b: Tensor, bias: Tensor | None = None) -> Tensor:
    """Returns `a @ b + bias`, in recycled memory."""
    turned = [not each.is_contiguous() and each.T.is_contiguous() for each in (a, b)]
    out = empty(a, a.shape[0], b.shape[1])
    products(
        [a.T if turned[0] else a], turned[0], [b.T if turned[1] else b], turned[1], [out], bias
    )
    return out


def products(
    a: Sequence[Tensor],
    turn_a: bool,
    b: Sequence[Tensor],
    turn_b: bool,
    out: Sequence[Tensor],
    bias: Tensor | None = None,
) -> None:
    """Writes `a[k] @ b[k] + bias` to `out[k]`, with `a[k].T` if `turn_a`, and likewise for `b`.

    All the products must have the same shapes.
    """
    if not (USE_KERNEL and out and out[0].dtype == torch.float32 and a[0].numel()):
        for left, right, result in zip(a, b, out, strict=True):
            factors = left.T if turn_a else left, right.T if turn_b else right
            torch.mm(*factors, out=result) if bias is None else torch.addmm(
                bias, *factors, out=result
            )
        return
    (rows, width), depth = out[0].shape, a[0].shape[not turn_a]
    pieces = len(out) * -(-rows // CHUNK) * -(-width // COLUMNS)
    most = MOST_PARTS if rows * width <= SMALL_RESULT else PIECES // pieces
    parts = max(min(most, depth // (4 * DEPTH)), 1)
    a, b = ([each.contiguous() for each in side] for side in (a, b))
    start = NO_BIAS if bias is None else bias.contiguous()
    _multiply(a, turn_a, b, turn_b, start, list(out), rows, depth, width, parts)


@kernel
def _multiply(
    a: Arrays,
    turn_a: bool,
    b: Arrays,
    turn_b: bool,
    bias: Array,
    out: Arrays,
    rows: int,
    depth: int,
    width: int,
    parts: int,
) -> None:
    """Each sum is made in `parts`, of which all but the first go to `rest` and are added last."""
    chunks, panels, count = -(-rows // CHUNK), -(-width // COLUMNS), len(out)
    turned = np.empty((count * turn_b, depth, width), np.float32)
    rest = np.empty((count, parts - 1, rows, width), np.float32)
    for band in prange(len(turned) * panels):
        k, left = np.int64(band) // panels, np.int64(band) % panels * COLUMNS
        _transpose(matrix_at(b, k, np.float32, depth), left, turned[k])
    for piece in prange(count * parts * chunks * panels):
        whole, place = divmod(np.int64(piece), chunks * panels)
        (k, part), (chunk, panel) = divmod(whole, parts), divmod(place, panels)
        _multiply_piece(
            (a[k, 0], ITEM, ITEM * rows) if turn_a else (a[k, 0], ITEM * depth, ITEM),
            turned[k] if turn_b else matrix_at(b, k, np.float32, width),
            bias[: 0 if part else len(bias)],
            rest[k, part - 1] if part else matrix_at(out, k, np.float32, width),
            (rows * chunk // chunks, rows * (chunk + 1) // chunks, panel * COLUMNS),
            (depth * part // parts, depth * (part + 1) // parts),
            np.empty((DEPTH + 1, COLUMNS), np.float32),
        )
    for line in prange(count * rows * (parts > 1)):
        k, row = divmod(np.int64(line), rows)
        for other in range(parts - 1):
            add_to(row_at(out, k, row, rest[k, other, row]), 1, rest[k, other, row])


@routine
def _transpose(matrix: Array, left: int, out: Array) -> None:
    """Writes `COLUMNS` columns of `matrix.T` to `out`."""
    band = matrix[left : left + COLUMNS]
    for row in range(len(out)):
        written = out[row, left:]
        for column in range(len(band)):
            written[column] = band[column, row]


@routine
def _multiply_piece(
    a: tuple[int, int, int],
    b: Array,
    bias: Array,
    out: Array,
    place: tuple[int, int, int],
    terms: tuple[int, int],
    buffer: Array,
) -> None:
    """Sums some `terms` for a chunk of rows and a panel of columns. `a`: address, strides."""
    (origin, down, along), (top, bottom, left), (first, last) = a, place, terms
    panel = address(buffer, 0) + -address(buffer, 0) % CACHE_LINE
    columns = min(COLUMNS, out.shape[1] - left)
    for k in range(first, last, DEPTH):
        depth = min(DEPTH, last - k)
        _pack(address(b, k) + left * ITEM, b.strides[0], depth, columns, panel)
        tiles = -(-(bottom - top) // ROWS)
        share = -(-min(DEPTH, len(b) - k - depth) // max(tiles, 1))
        for row in range(top, bottom, ROWS):
            # While this tile is summed, what later ones read is fetched.
            later = k + depth + (row - top) // ROWS * share
            _fetch(address(b, later) + left * ITEM, b.strides[0], share, columns)
            if down == ITEM:
                _fetch(origin + top * down + later * along, along, share, bottom - top)
            else:
                _fetch(origin + (row + ROWS) * down + k * along, down, ROWS, depth)
            _fetch(
                address(out, row + ROWS) + left * ITEM, out.strides[0], ROWS * (k == first), columns
            )
            start = target = address(out, row) + left * ITEM
            stride = out.strides[0]
            if k == first:
                start, stride = address(bias, left) if len(bias) else np.intp(0), 0
            factors = origin + row * down + k * along, down, along, panel, depth
            _tile(
                factors, (start, stride, target, out.strides[0], min(ROWS, bottom - row), columns)
            )


@routine
def _fetch(first: int, stride: int, rows: int, columns: int) -> None:
    for row in range(rows):
        preload_row(floats_at(first + row * stride, columns))


class _Vectors:
    """Emits loads and stores of the first `columns` of `COLUMNS` floats."""

    KIND = ir.VectorType(ir.FloatType(), COLUMNS)

    def __init__(self, builder: Any, columns: Any) -> None:
        self.builder, self.zeros = builder, self.KIND(None)
        self.how = ir.IntType(32)(ITEM), first_lanes(builder, columns, COLUMNS)

    def pointer(self, first: Any, index: Any, stride: Any, kind: Any = KIND) -> Any:
        builder = self.builder
        return builder.inttoptr(builder.add(first, builder.mul(index, stride)), kind.as_pointer())

    def load(self, pointer: Any) -> Any:
        return call(self.builder, "masked.load", self.KIND, pointer, *self.how, self.zeros)

    def store(self, value: Any, pointer: Any) -> None:
        call(self.builder, "masked.store", self.KIND, value, pointer, *self.how)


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
                terms = repeat(builder, left, COLUMNS), right, builder.load(total)
                builder.store(call(builder, "fmuladd", vectors.KIND, *terms), total)
        for row, total in zip(rows, sums, strict=True):
            vectors.store(builder.load(total), vectors.pointer(target, row, stride))

    return numba.void(
        numba.types.UniTuple(numba.intp, 5), numba.types.UniTuple(numba.intp, 6)
    ), generate
