"""Kernels behind `ops.sampling`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor

from rgsn.ops.cpu.intrinsics import array_at, longest, prefetch_one
from rgsn.ops.cpu.launch import Array, Arrays, helper, kernel, routine
from rgsn.ops.cpu.random import splitmix
from rgsn.ops.cpu.sparse import edge_lists

LOOK_AHEAD = 8  # targets


@routine
def _floyd(degree: int, state: Any, picks: Array) -> None:
    """Fills the row `picks` with distinct positions below `degree`, by Floyd's algorithm."""
    for slot in range(len(picks)):
        if degree <= len(picks):
            picks[slot] = slot if slot < degree else -1
            continue
        top = degree - len(picks) + slot
        pick = np.int64(splitmix(state, slot) >> np.uint64(32)) * (top + 1) >> 32
        taken = False
        for earlier in range(slot):
            taken |= picks[earlier] == np.int32(pick)
        picks[slot] = top if taken else pick


@kernel
def sample_positions(degrees: Array, streams: Array, key: Array, picks: Array) -> None:
    """Fills `picks`."""
    for row in prange(len(degrees)):
        _floyd(degrees[row], splitmix(key[0], streams[row]), picks[row])


def draw_edges(
    pool: Sequence[Any], ids: Tensor, key: Tensor, count: int, streams: tuple[int, int]
) -> list[tuple[Any, ...]]:
    """Returns the starts, ends, sources and weights of what `ops.draw_edges` draws, unpadded."""
    ids = ids.int().contiguous()
    offsets, sources, weights, fits = _draw_edges(
        *edge_lists(pool, torch.float32), ids, key, count, *streams
    )
    if not fits:
        raise IndexError("An id is past the last node.")
    drawn, first = [], 0
    for edges, bounds in zip(pool, offsets, strict=True):
        span = slice(first, first := first + bounds[-1])
        parts = map(torch.from_numpy, (bounds[:-1], bounds[1:], sources[span]))
        drawn.append((*parts, None if edges.weights is None else torch.from_numpy(weights[span])))
    return drawn


@kernel
def _draw_edges(
    starts: Arrays,
    ends: Arrays,
    sources: Arrays,
    weights: Arrays,
    ids: Array,
    key: Array,
    count: int,
    stream_step: int,
    first_stream: int,
) -> tuple[Array, Array, Array, bool]:
    """Returns each relation's offsets, then all sources and weights, and whether the ids exist."""
    relations, fits = len(starts), True
    for node in ids:
        fits &= node < starts[0, 1]
    rows = len(ids) * fits
    offsets = np.zeros((relations, rows + 1), np.int64)
    # For each relation: the target's edges in those before it, and where its own start, less those.
    spans = np.empty((rows, relations + 1, 2), np.int64)
    picks, owners = np.empty((rows, count), np.int32), np.empty((rows, count), np.int32)
    for row in prange(rows):
        _locate(starts, ends, ids, np.int64(row), spans[row])
        stream = np.int64(ids[row]) * stream_step + first_stream
        _floyd(spans[row, -1, 0], splitmix(key[0], stream), picks[row])
        for slot in range(min(spans[row, -1, 0], count)):
            owner = 0
            for later in range(1, relations):  # without a branch, which could not be predicted
                owner += picks[row, slot] >= spans[row, later, 0]
            owners[row, slot] = owner
            offsets[owner, row + 1] += 1
    firsts = np.zeros(relations + 1, np.int64)
    for k in range(relations):
        for place in range(rows):
            offsets[k, place + 1] += offsets[k, place]
        firsts[k + 1] = firsts[k] + offsets[k, -1]
    taken = np.empty(firsts[-1], np.int32)
    factors = np.empty(firsts[-1] if longest(weights) else 0, np.float32)
    for row in prange(rows):
        degree, ahead = spans[row, -1, 0], np.minimum(np.int64(row) + 2, rows - 1)
        for slot in range(min(spans[ahead, -1, 0], count)):
            k = owners[ahead, slot]
            prefetch_one(array_at(sources, k, np.int32), spans[ahead, k, 1] + picks[ahead, slot])
        for k in range(relations):
            spans[row, k, 0] = firsts[k] + offsets[k, row]  # now where its next edge goes
        for slot in range(min(degree, count)):
            k = owners[row, slot]
            at, edge = spans[row, k, 0], spans[row, k, 1] + picks[row, slot]
            spans[row, k, 0], taken[at] = at + 1, array_at(sources, k, np.int32)[edge]
            if weights[k, 1]:
                boost = max(np.float32(degree) / np.float32(count), np.float32(1))
                factors[at] = array_at(weights, k, np.float32)[edge] * boost
    return offsets, taken, factors, fits


@routine
def _locate(starts: Arrays, ends: Arrays, ids: Array, row: int, spans: Array) -> None:
    node, ahead, passed = ids[row], ids[min(row + LOOK_AHEAD, len(ids) - 1)], 0
    for k in range(len(starts)):
        firsts, lasts = array_at(starts, k, np.int64), array_at(ends, k, np.int64)
        prefetch_one(firsts, ahead)
        spans[k, 0] = passed
        if node >= 0:
            spans[k, 1] = firsts[node] - passed
            passed += lasts[node] - firsts[node]
    spans[-1, 0] = passed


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
