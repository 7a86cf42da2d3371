"""The loops of `products`, compiled by Numba. A matrix is the three arrays of its CSR form."""

import numpy as np
from numba import prange

from rgsn.ops.cpu.intrinsics import dot, prefetch
from rgsn.ops.cpu.launch import Array, helper, kernel

SEARCH_COST = 8  # of a binary search, in entries of a row that could be read instead
AHEAD = 4  # rows that are being fetched while one is summed
LINE, MOST_FETCHED = 16, 256  # entries: in a cache line; of a row, after which the CPU takes over


@helper
def _fetch_ahead(middles: Array, entry: int, starts: Array, columns: Array, weights: Array) -> None:
    """Starts loading the rows of the right factor that the next entries of the left one name."""
    last = len(middles) - 1
    prefetch(starts, middles[min(entry + 2 * AHEAD, last)])
    middle = middles[min(entry + AHEAD, last)]
    start = starts[middle]
    for other in range(start, min(starts[middle + 1] + LINE - 1, start + MOST_FETCHED), LINE):
        prefetch(columns, other)
        prefetch(weights, other)


@helper
def _count_from(bits: Array, count: int, least: int) -> int:
    found, bound = np.int32(0), np.int32(least)
    for entry in range(count):
        found = np.int32(found + np.int32(bits[entry] >= bound))
    return found  # type: ignore[return-value]


@helper
def _keep_largest(bits: Array, columns: Array, count: int, room: int) -> int:
    """Moves up to `room` of the largest positive values to the front, the earlier among equals.

    Positive floats are ordered as their bits are, so the least one that is kept is found by
    bisection. Each step is a count, which has no branch to mispredict. Returns how many are kept.
    """
    low, high, above = 1, 2**31 - 1, 0  # `above` values reach `high`; too many reach `low`
    found = _count_from(bits, count, low)
    while found > room and low + 1 < high:
        middle = (low + high) // 2
        reached = _count_from(bits, count, middle)
        if reached >= room:
            low, found = middle, reached
        else:
            high, above = middle, reached
    ties, kept = room - above if found > room else room, 0
    for entry in range(count):
        value, tied = bits[entry], bits[entry] == low
        bits[kept], columns[kept] = value, columns[entry]
        kept += (value > low) | (tied & (ties > 0))
        ties -= tied
    return kept


@kernel
def extend(
    starts: Array,
    middles: Array,
    weights: Array,
    right_starts: Array,
    columns: Array,
    right_weights: Array,
    known_starts: Array,
    known: Array,
    width: int,
    length: int,
    by_column: bool,
    blocks: int,
    lists: Array,
    values: Array,
) -> None:
    """See `products.extend_lists`. New entries go by falling value, or else `by_column`."""
    for block in prange(blocks):
        sums, touched = np.empty(width, np.float32), np.empty(width + 1, np.int32)
        marks = np.empty(width, np.int32)  # the latest row that touched each column
        found = np.empty(width, np.float32)  # the sums of the touched columns
        bits = found.view(np.int32)
        for place in range(width):
            sums[place], marks[place] = 0, -1
        for row in range(np.int64(block), len(lists), blocks):
            count = first = 0
            while first < length and lists[row, first] >= 0:
                first += 1
            if first == length:
                continue
            for entry in range(starts[row], starts[row + 1]):
                _fetch_ahead(middles, entry, right_starts, columns, right_weights)
                middle, weight = middles[entry], weights[entry]
                for other in range(
                    np.uint32(right_starts[middle]), np.uint32(right_starts[middle + 1])
                ):
                    column = np.uint32(columns[other])  # unsigned, it is not tested for a minus
                    touched[np.uint32(count)] = column
                    count += marks[column] != row
                    marks[column] = row
                    sums[column] += weight * right_weights[other]
            for entry in range(known_starts[row], known_starts[row + 1]):
                sums[known[entry]] = 0
            for place in range(first):
                sums[lists[row, place]] = 0
            for entry in range(count):
                column = np.uint32(touched[entry])
                found[entry], sums[column] = sums[column], 0
            kept = _keep_largest(bits, touched, count, length - first)
            for entry in range(kept):  # each one's place is the number that go before it
                if by_column:
                    place = kept - _count_from(touched, kept, touched[entry])
                else:
                    place = _count_from(bits, kept, bits[entry] + 1)
                    while lists[row, first + place] >= 0:  # an earlier one of the same value
                        place += 1
                lists[row, first + place] = touched[entry]
                values[row, first + place] = found[entry]


@kernel
def entries(
    starts: Array,
    middles: Array,
    weights: Array,
    right_starts: Array,
    columns: Array,
    right_weights: Array,
    width: int,
    blocks: int,
    lists: Array,
    values: Array,
) -> None:
    """See `products.entries_at`."""
    length = lists.shape[1]
    for block in prange(blocks):
        sums = np.empty(width, np.float32)  # only a row's listed columns mean anything
        for row in range(np.int64(block), len(lists), blocks):
            for place in range(length):
                sums[max(lists[row, place], 0)] = 0
            for entry in range(starts[row], starts[row + 1]):
                _fetch_ahead(middles, entry, right_starts, columns, right_weights)
                low, high = right_starts[middles[entry]], right_starts[middles[entry] + 1]
                weight = weights[entry]
                if high - low <= SEARCH_COST * length:
                    for other in range(np.uint32(low), np.uint32(high)):
                        sums[np.uint32(columns[other])] += weight * right_weights[other]
                    continue
                for place in range(length):
                    column = lists[row, place]
                    other = low + np.searchsorted(columns[low:high], column)
                    if other < high and columns[other] == column:
                        sums[column] += weight * right_weights[other]
            for place in range(length):
                values[row, place] = sums[lists[row, place]] if lists[row, place] >= 0 else 0


@kernel
def dots(mixes: Array, vectors: Array, lists: Array, scores: Array) -> None:
    """See `products.dots_at`."""
    for row in prange(len(lists)):
        own, following = mixes[row], min(np.int64(row) + 1, len(lists) - 1)
        for place in range(lists.shape[1]):
            prefetch(vectors, lists[following, place])
            for mix in range(len(own)):
                scores[mix, row, place] = dot(own, mix, vectors, lists[row, place])
