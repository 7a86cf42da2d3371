"""Kernels behind `ops.sample_positions`, `ops.take_edges`, `ops.induced_edges` and `ops.unique`."""

import numpy as np
import torch
from numba import prange
from torch import Tensor

from rgsn.ops.cpu.launch import Array, helper, kernel
from rgsn.ops.cpu.random import splitmix


@kernel
def sample_positions(degrees: Array, streams: Array, key: Array, picks: Array) -> None:
    """Fills `picks` by Floyd's algorithm."""
    count = picks.shape[1]
    for row in prange(len(degrees)):
        degree, state = degrees[row], splitmix(key[0], streams[row])
        for slot in range(count):
            if degree <= count:
                picks[row, slot] = slot if slot < degree else -1
                continue
            top = degree - count + slot
            pick = np.int64(splitmix(state, slot) >> np.uint64(32)) * (top + 1) >> 32
            taken = False
            for earlier in range(slot):
                taken |= picks[row, earlier] == pick
            picks[row, slot] = top if taken else pick


def take_edges(
    starts: Tensor, ends: Tensor, sources: Tensor, picks: Tensor, skipped: Tensor
) -> tuple[Tensor, Tensor]:
    """Returns the picked edges' offsets and sources."""
    offsets = starts.new_zeros(len(starts) + 1)
    return offsets, torch.from_numpy(_take_edges(starts, ends, sources, picks, skipped, offsets))


@kernel
def _take_edges(
    starts: Array, ends: Array, sources: Array, picks: Array, skipped: Array, offsets: Array
) -> Array:
    positions, count = np.empty(picks.size + 1, np.int64), 0
    for row in range(len(starts)):
        for slot in range(picks.shape[1]):  # without a branch, which could not be predicted
            positions[count] = starts[row] + picks[row, slot] - skipped[row]
            count += (positions[count] >= starts[row]) & (positions[count] < ends[row])
        offsets[row + 1] = count
    taken = np.empty(count, np.int32)
    for at in prange(count):
        taken[at] = sources[positions[at]]
    return taken


def induced_edges(
    starts: Tensor, ends: Tensor, sources: Tensor, places: Tensor
) -> tuple[Tensor, Tensor]:
    """Returns the kept edges' offsets and renumbered sources."""
    offsets = starts.new_zeros(len(starts) + 1)
    return offsets, torch.from_numpy(_induced_edges(starts, ends, sources, places, offsets))


@kernel
def _induced_edges(
    starts: Array, ends: Array, sources: Array, places: Array, offsets: Array
) -> Array:
    for row in prange(len(starts)):
        for edge in range(starts[row], ends[row]):
            offsets[row + 1] += places[sources[edge]] >= 0
    for row in range(len(starts)):
        offsets[row + 1] += offsets[row]
    kept = np.empty(offsets[-1], np.int32)
    for row in prange(len(starts)):
        at, edge = offsets[row], starts[row]
        while at < offsets[row + 1]:  # without a branch, which could not be predicted
            kept[at] = places[sources[edge]]
            at, edge = at + (kept[at] >= 0), edge + 1
    return kept


def unique(ids: Tensor, bound: int) -> tuple[Tensor, Tensor, Tensor]:
    """Returns what `ops.unique` does without a size."""
    places = torch.empty_like(ids)
    found = torch.from_numpy(_unique(ids.contiguous(), bound, places))
    return found, places, torch.tensor(len(found))


@helper
def _popcount(word: np.uint64) -> int:
    count = 0
    while word:  # compiles to one instruction
        word &= word - np.uint64(1)
        count += 1
    return count


@kernel
def _unique(ids: Array, bound: int, places: Array) -> Array:
    """Marks the ids in a bit set; an id's place is the number of bits set before its own."""
    one = np.uint64(1)
    words = np.zeros(bound // 64 + 1, np.uint64)
    for node in ids:
        if node >= 0:
            words[node >> 6] |= one << np.uint64(node & 63)
    before, total = np.empty(len(words), np.int32), 0
    for word in range(len(words)):
        before[word] = total
        total += _popcount(words[word])
    found = np.empty(total, np.int32)
    for at, node in enumerate(ids):
        places[at] = -1
        if node >= 0:
            lower = words[node >> 6] & ((one << np.uint64(node & 63)) - one)
            places[at] = before[node >> 6] + _popcount(lower)
            found[places[at]] = node
    return found
