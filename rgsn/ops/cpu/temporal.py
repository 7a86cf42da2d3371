"""Kernels behind `ops.temporal`."""

import numpy as np
from numba import prange

from rgsn.ops.cpu.launch import Array, kernel

SHORT = 32  # edges of one target, up to which an insertion sort is the quickest


@kernel
def sort_by_time(targets: Array, times: Array, offsets: Array, order: Array) -> None:
    """Fills `order`: a counting sort by target, then a stable sort of each target's edges."""
    free = offsets[:-1].copy()
    for edge in range(len(targets)):
        order[free[targets[edge]]] = edge
        free[targets[edge]] += 1
    for target in prange(len(offsets) - 1):
        start, end = offsets[target], offsets[target + 1]
        if end - start > SHORT:
            edges = order[start:end].copy()
            keys = times[edges]
            if (keys[1:] < keys[:-1]).any():
                order[start:end] = edges[np.argsort(keys, kind="mergesort")]
            continue
        for position in range(start + 1, end):
            moved, place = order[position], position
            while place > start and times[order[place - 1]] > times[moved]:
                order[place] = order[place - 1]
                place -= 1
            order[place] = moved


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
