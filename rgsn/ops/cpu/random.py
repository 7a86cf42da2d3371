"""Counter-based random numbers: any thread can compute any of them."""

from typing import Any

import numpy as np
import torch
from numba import types
from numba.extending import intrinsic

from rgsn.ops.cpu.launch import Array, helper, routine
from rgsn.ops.cpu.vectors import LANES, Vector, blocks, load, repeat, store


def new_seed() -> int:
    """Draws a kernel's seed from torch's generator, so that `torch.manual_seed` governs it."""
    return int(torch.randint(2**62, ()))


def dropout_mask(drop: float) -> tuple[int, float]:
    """Returns the seed and probability from which `drop_row` computes a new mask."""
    return new_seed() if drop else 0, float(drop)


@helper
def splitmix(state: Any, index: Any) -> Any:
    """Output number `index` of the SplitMix64 generator that starts at `state`."""
    z = np.uint64(state) + np.uint64(index + 1) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@intrinsic
def bits(_: Any, stream: Any, index: Any) -> Any:
    """32 random bits from MurmurHash3's finaliser, which vectorises twice as wide as SplitMix64."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _murmur(builder, *arguments)

    return types.uint32(types.uint32, types.uint32), generate


def _murmur(builder: Any, stream: Any, index: Any) -> Any:
    """Emits `bits`, for numbers or vectors of them."""
    z = builder.add(stream, builder.mul(index, index.type(0x9E3779B9)))
    for shift, factor in (16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1):
        z = builder.mul(builder.xor(z, builder.lshr(z, z.type(shift))), z.type(factor))
    return z


@intrinsic
def _unless_below(_: Any, stream: Any, first: Any, threshold: Any, value: Any) -> Any:
    """A vector of `value`, with 0 wherever `bits(stream, first + lane) < threshold`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        stream, first, threshold, value = (repeat(builder, each, LANES) for each in arguments)
        drawn = _murmur(builder, stream, builder.add(first, first.type(list(range(LANES)))))
        return builder.select(builder.icmp_unsigned("<", drawn, threshold), value.type(None), value)

    return Vector(value)(*[types.uint32] * 3, value), generate


@routine
def dropout_factors(like: Array, seed: int, row: int, column: int, drop: float) -> Any:
    """A vector of the mask that `seed` and `row` stand for, with the dtype of `like`."""
    stream, boost = np.uint32(splitmix(seed, row)), like.dtype.type(1 / (1 - drop))
    return _unless_below(stream, np.uint32(column), np.uint32(drop * 2**32), boost)


@routine
def drop_row(values: Array, at: int, seed: int, row: int, drop: float) -> None:
    """Dropout on `values[at]`."""
    out = values[at]
    for column in blocks(out):
        store(out, column, load(out, column) * dropout_factors(out, seed, row, column, drop))
