"""Counter-based random numbers: any thread can compute any of them."""

from typing import Any

import numpy as np

from rgsn.ops.cpu.launch import helper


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
