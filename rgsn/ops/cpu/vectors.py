"""`Vector`: `LANES` neighbouring values of a row, which a kernel holds in registers.

Numba vectorises a plain loop over a row, but checks its length and overlaps on each entry, and
keeps running sums in memory. For rows of 64 or 128 values that costs more than the arithmetic.

    for column in blocks(row):
        store(out, column, load(row, column) * 2 + load(bias, column))
"""

import operator
from typing import Any

import torch
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from rgsn.ops.cpu.intrinsics import CACHE_LINE, emit_prefetch
from rgsn.ops.cpu.launch import Array, routine

# Four registers of float32, so that four additions are under way at once.
LANES = {"AVX512": 64, "AVX2": 32}.get(torch.backends.cpu.get_cpu_capability(), 16)
INT32 = ir.IntType(32)
OPERATORS = {
    "fadd": (operator.add, operator.iadd),
    "fsub": (operator.sub, operator.isub),
    "fmul": (operator.mul, operator.imul),
    "fdiv": (operator.truediv, operator.itruediv),
}


class Vector(types.Type):
    """Numba's type of `LANES` floats. `+ - * /` work lane by lane, also with a number."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Vector({dtype})")


@register_model(Vector)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        element = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, LANES))


def repeat(builder: Any, value: Any, lanes: int) -> Any:
    """Emits a vector with `value` in every lane."""
    blank = ir.VectorType(value.type, lanes)(None)
    one = builder.insert_element(blank, value, INT32(0))
    return builder.shuffle_vector(one, blank, ir.VectorType(INT32, lanes)(None))


def first_lanes(builder: Any, count: Any, lanes: int) -> Any:
    """Emits the mask of the first `count` lanes."""
    numbers = ir.VectorType(INT32, lanes)(list(range(lanes)))
    return builder.icmp_signed("<", numbers, repeat(builder, builder.trunc(count, INT32), lanes))


def call(builder: Any, name: str, vector: Any, *arguments: Any) -> Any:
    """Emits a call of LLVM's intrinsic `name` for vectors of the type `vector`."""
    result = ir.VoidType() if name == "masked.store" else vector
    suffix = f"v{vector.count}{vector.element.intrinsic_name}" + ".p0" * ("masked" in name)
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.{suffix}")
    return builder.call(function, arguments)


def _convert(context: Any, builder: Any, value: Any, kind: Any, wanted: Vector) -> Any:
    """Emits a number or a vector as a vector of the `wanted` precision."""
    if not isinstance(kind, Vector):
        return repeat(builder, context.cast(builder, value, kind, wanted.dtype), LANES)
    change = builder.fpext if kind.dtype.bitwidth < wanted.dtype.bitwidth else builder.fptrunc
    return change(value, context.get_value_type(wanted))


def _define(function: Any, instruction: str) -> None:
    def result(*kinds: Any) -> Any:
        vectors = [kind for kind in kinds if isinstance(kind, Vector)]
        return max(vectors, key=lambda kind: kind.dtype.bitwidth, default=None)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pairs = zip(arguments, signature.args, strict=True)
        operands = [_convert(context, builder, *pair, signature.return_type) for pair in pairs]
        return getattr(builder, instruction)(*operands)

    type_callable(function)(lambda _: lambda left, right: result(left, right))
    for kinds in (Vector, Vector), (Vector, types.Number), (types.Number, Vector):
        lower_builtin(function, *kinds)(generate)


for _instruction, _functions in OPERATORS.items():
    for _function in _functions:
        _define(_function, _instruction)


def _place(context: Any, builder: Any, signature: Any, arguments: Any) -> tuple[Any, Any, Any]:
    """The pointer to `row[column]`, the number of values from there on, and whether they fill."""
    # Loops over vectors turn a few times, so unrolling them only costs time, also to compile.
    builder.function.attributes.add("optsize")
    row, column = (
        context.make_array(signature.args[0])(context, builder, arguments[0]),
        arguments[1],
    )
    vector = context.get_value_type(Vector(signature.args[0].dtype))
    left = builder.sub(builder.extract_value(row.shape, 0), column)
    pointer = builder.bitcast(builder.gep(row.data, [column]), vector.as_pointer())
    return pointer, left, builder.icmp_signed(">=", left, left.type(LANES))


def _is_row(kind: Any) -> bool:
    return isinstance(kind, types.Array) and (kind.ndim, kind.layout) == (1, "C")


@intrinsic
def load(_: Any, row: Any, column: Any) -> Any:
    """The vector that starts at `row[column]`, with zeros past the row's end."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer, left, full = _place(context, builder, signature, arguments)
        vector = context.get_value_type(signature.return_type)
        result = cgutils.alloca_once(builder, vector)
        with builder.if_else(full, likely=True) as (whole, part):
            with whole:
                builder.store(builder.load(pointer, align=4), result)
            with part:
                how = pointer, INT32(4), first_lanes(builder, left, LANES), vector(None)
                builder.store(call(builder, "masked.load", vector, *how), result)
        return builder.load(result)

    return (Vector(row.dtype)(row, types.intp), generate) if _is_row(row) else None


@intrinsic
def store(_: Any, row: Any, column: Any, vector: Any) -> Any:
    """Writes a vector from `row[column]` on, but nothing past the row's end."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer, left, full = _place(context, builder, signature, arguments)
        vector = _convert(context, builder, arguments[2], signature.args[2], Vector(row.dtype))
        with builder.if_else(full, likely=True) as (whole, part):
            with whole:
                builder.store(vector, pointer, align=4)
            with part:
                mask = first_lanes(builder, left, LANES)
                call(builder, "masked.store", vector.type, vector, pointer, INT32(4), mask)

    return (types.void(row, types.intp, vector), generate) if _is_row(row) else None


@intrinsic
def preload(_: Any, row: Any, column: Any) -> Any:
    """Starts fetching what `load` will soon need. Harmless for a row that does not exist."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer, _, full = _place(context, builder, signature, arguments)
        first, size = builder.bitcast(pointer, cgutils.voidptr_t), LANES * row.dtype.bitwidth // 8
        for offset in range(0, size, CACHE_LINE):
            emit_prefetch(builder, builder.gep(first, [INT32(offset)]))
        with builder.if_then(builder.not_(full)):  # such rows seldom start on a cache line
            emit_prefetch(builder, builder.gep(first, [INT32(size - 1)]))

    return (types.void(row, types.intp), generate) if _is_row(row) else None


@intrinsic
def zeros(_: Any, like: Any) -> Any:
    """A vector of zeros, with the dtype of the array `like`."""
    kind = Vector(like.dtype)
    return kind(like), lambda context, *_: context.get_value_type(kind)(None)


@intrinsic
def sqrt(_: Any, vector: Any) -> Any:
    """Each lane's square root."""
    return vector(vector), lambda _, builder, __, given: call(
        builder, "sqrt", given[0].type, *given
    )


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """The sum of the lanes. They are folded in halves, so the order is always the same."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (lanes,) = arguments
        while half := lanes.type.count // 2:
            picks = (ir.VectorType(INT32, half)(list(range(n, n + half))) for n in (0, half))
            lanes = builder.fadd(*(builder.shuffle_vector(lanes, lanes, pick) for pick in picks))
        return builder.extract_element(lanes, INT32(0))

    return vector.dtype(vector), generate


@routine
def blocks(row: Array) -> range:
    """The columns at which a row's vectors start."""
    return range(0, len(row), LANES)


@routine
def preload_row(row: Array) -> None:
    """`preload` for a whole row."""
    for column in blocks(row):
        preload(row, column)


@routine
def inner(a: Array, b: Array) -> Any:
    """⟨a, b⟩ of two rows."""
    products = zeros(a)
    for column in blocks(a):
        products += load(a, column) * load(b, column)
    return total(products)


@routine
def add_to(row: Array, factor: Any, other: Array) -> None:
    """row += factor · other."""
    for column in blocks(row):
        store(row, column, load(row, column) + factor * load(other, column))


@routine
def scale_into(row: Array, factor: Any, other: Array) -> None:
    """row = factor · other."""
    for column in blocks(row):
        store(row, column, factor * load(other, column))


@routine
def clear(row: Array) -> None:
    """row = 0."""
    for column in blocks(row):
        store(row, column, zeros(row))
