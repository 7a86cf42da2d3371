"""Kernels behind `ops.temporal`."""

import numpy as np
from numba import prange

from rgsn.ops.cpu.launch import Array, kernel


@kernel
def sort_by_time(targets: Array, times: Array, free: Array, keys: Array, order: Array) -> None:
    """Fills `order`, and `keys` with the sorted times. `free` holds the offsets, and is used up.

    A counting sort by target, then a Shellsort of each target's edges by time and row. That needs
    no memory, and compiles in a fraction of the time that Numba's own stable sort takes.
    """
    for edge in range(len(targets)):
        place = free[targets[edge]]
        keys[place], order[place], free[targets[edge]] = times[edge], edge, place + 1
    for index in prange(len(free) - 1):
        target = np.int64(index)
        start, end, gap = free[target - 1] if target else 0, free[target], 1
        while gap * 5 < end - start:
            gap = gap * 9 // 4 + 1
        while gap:  # the same gaps downwards, to 1
            for position in range(start + gap, end):
                key, row, place = keys[position], order[position], position
                while place - gap >= start and (keys[place - gap], order[place - gap]) > (key, row):
                    keys[place], order[place] = keys[place - gap], order[place - gap]
                    place -= gap
                keys[place], order[place] = key, row
            gap = gap * 4 // 9


@kernel
def cut(times: Array, starts: Array, ends: Array, at: Array) -> None:
    """Lowers each of `ends` to just after the last time that is `at` or earlier."""
    for query in prange(len(at)):
        low, high = starts[query], ends[query]
        while low < high:
            middle = (low + high) // 2
            if times[middle] <= at[query]:
                low = middle + 1
            else:
                high = middle
        ends[query] = low


@kernel
def running(
    x: Array,
    rows: Array,
    times: Array,
    starts: Array,
    ends: Array,
    order: Array,
    groups: Array,
    decays: Array,
    mean: bool,
    out: Array,
) -> None:
    """Walks each target's edges once, and writes the state into `out` wherever a span ends."""
    width = x.shape[1]
    for group in prange(len(groups) - 1):
        sums = np.zeros((len(decays), width + 1))  # the last column sums the weights
        first = edge = starts[order[groups[group]]]
        for query in order[groups[group] : groups[group + 1]]:
            while edge < ends[query]:
                is_later, row = edge > first and times[edge] != times[edge - 1], rows[edge]
                for scale in range(len(decays)):
                    kept = decays[scale] if is_later else 1.0
                    for column in range(width):
                        sums[scale, column] = sums[scale, column] * kept + x[row, column]
                    sums[scale, width] = sums[scale, width] * kept + 1
                edge += 1
            for scale in range(len(decays)):
                total = sums[scale, width] if mean else 1.0
                for column in range(width):
                    out[query, scale, column] = sums[scale, column] / total


@kernel
def running_maxima(
    x: Array, rows: Array, starts: Array, ends: Array, order: Array, groups: Array, out: Array
) -> None:
    """As `running`, for maxima."""
    for group in prange(len(groups) - 1):
        edge = starts[order[groups[group]]]
        maxima = x[rows[edge]].copy()
        for query in order[groups[group] : groups[group + 1]]:
            while edge < ends[query]:
                for column in range(len(maxima)):
                    maxima[column] = max(maxima[column], x[rows[edge], column])
                edge += 1
            for column in range(len(maxima)):
                out[query, column] = maxima[column]
