"""Counter-based random numbers: any thread can compute any of them."""

from typing import Any

import numpy as np
import torch

from rgsn.ops.cpu.launch import Array, helper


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


@helper
def bits(stream: Any, index: Any) -> Any:
    """32 random bits from MurmurHash3's finaliser, which vectorises twice as wide as SplitMix64."""
    z = np.uint32(np.uint32(stream) + np.uint32(np.uint32(index) * np.uint32(0x9E3779B9)))
    z = np.uint32(np.uint32(z ^ (z >> np.uint32(16))) * np.uint32(0x85EBCA6B))
    z = np.uint32(np.uint32(z ^ (z >> np.uint32(13))) * np.uint32(0xC2B2AE35))
    return np.uint32(z ^ (z >> np.uint32(16)))


@helper
def drop_row(values: Array, at: int, seed: int, row: int, drop: float) -> None:
    """Dropout on `values[at]`, with the mask that `seed` and `row` stand for."""
    real, stream = values.dtype.type, splitmix(seed, row)
    threshold, boost = np.uint32(drop * 2**32), real(1 / (1 - drop))
    for column in range(values.shape[1]):
        values[at, column] *= boost if bits(stream, column) >= threshold else real(0)
