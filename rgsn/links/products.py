"""Sparse products of which only a part is kept: each row's largest entries, or chosen ones.

SciPy would form the whole product, which for users and items is nearly the matrix of all pairs.
"""

from typing import TypeAlias

import numpy as np
import torch
from numba import prange
from numpy.typing import NDArray
from scipy import sparse

from rgsn.ops.cpu.launch import Array, kernel

KEPT = 200  # entries in a row of a pruned product
MOST_ENTRIES, MOST_TERMS = 2**26, 10**9  # of one; past the latter, hubs' rows are pruned first
SEARCH_COST = 8  # of a binary search, in entries of a row that could be read instead

Matrix: TypeAlias = sparse.csr_array


def normalized(matrix: Matrix, power: float = 1.0) -> Matrix:
    """Each row divided by a power of its sum. By default that makes a step of a random walk."""
    sums = np.asarray(matrix.sum(axis=1), np.float32)
    return scaled(matrix, rows=np.where(sums > 0, sums, 1) ** -power)


def scaled(matrix: Matrix, rows: NDArray | None = None, columns: NDArray | None = None) -> Matrix:
    """With each row and each column multiplied by its factor."""
    values = matrix.data.astype(np.float32)
    values *= 1 if rows is None else rows.astype(np.float32).repeat(np.diff(matrix.indptr))
    values *= 1 if columns is None else columns.astype(np.float32)[matrix.indices]
    return Matrix((values, matrix.indices, matrix.indptr), matrix.shape)


def identity(size: int) -> Matrix:
    return sparse.eye_array(size, dtype=np.float32, format="csr")


def pruned(matrix: Matrix, kept: int = KEPT) -> Matrix:
    """The largest entries of each row."""
    small = np.diff(matrix.indptr).max(initial=0) <= kept
    return matrix if small else product(matrix, identity(matrix.shape[1]), kept)


def product(left: Matrix, right: Matrix, kept: int = KEPT) -> Matrix:
    """The largest entries of each row of `left @ right`, which hold no negative number."""
    uses, lengths = np.bincount(left.indices, minlength=left.shape[1]), np.diff(right.indptr)
    longest = most = int(lengths.max(initial=1))
    while longest > 16 and uses @ np.minimum(lengths, longest) > MOST_TERMS:
        longest //= 2
    right = pruned(right, longest) if longest < most else right
    kept = min(kept, right.shape[1], max(MOST_ENTRIES // max(left.shape[0], 1), 16))
    columns = np.full((left.shape[0], kept), -1, np.int32)
    values = extend_lists(columns, kept, left, right)
    starts = np.append(0, (columns >= 0).sum(1).cumsum()).astype(np.int32)
    found = Matrix(
        (values[columns >= 0], columns[columns >= 0], starts), (len(columns), right.shape[1])
    )
    found.sort_indices()
    return found


def extend_lists(
    lists: NDArray, length: int, left: Matrix, right: Matrix, known: Matrix | None = None
) -> NDArray:
    """Fills each row of `lists` up to `length` with the best columns of `left @ right`.

    Columns that the row or `known` has are passed over. Returns the new entries' values.
    """
    known = Matrix((len(lists), 1)) if known is None else known
    values, width = np.zeros(lists.shape, np.float32), right.shape[1]
    _extend(
        *_parts(left), *_parts(right), *_parts(known)[:2], width, length, _blocks(), lists, values
    )
    return values


def entries_at(left: Matrix, right: Matrix, lists: NDArray) -> NDArray:
    """The entries of `left @ right` in each row's distinct `lists`; 0 where those are -1."""
    values = np.zeros(lists.shape, np.float32)
    right.sort_indices()
    _entries(*_parts(left), *_parts(right), right.shape[1], _blocks(), lists, values)
    return values


def _parts(matrix: Matrix) -> tuple[NDArray, NDArray, NDArray]:
    """In fixed types, so that a kernel is compiled once."""
    starts, columns = (np.asarray(part, np.int32) for part in (matrix.indptr, matrix.indices))
    return starts, columns, np.asarray(matrix.data, np.float32)


def _blocks() -> int:
    """Rows are dealt out to this many workers, each with a scratch row of its own."""
    return torch.get_num_threads()


@kernel
def _extend(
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
    blocks: int,
    lists: Array,
    values: Array,
) -> None:
    for block in prange(blocks):
        sums, touched = np.empty(width, np.float32), np.empty(width + 1, np.int32)
        marks = np.empty(width, np.int32)  # the latest row that touched each column
        for column in range(width):
            sums[column], marks[column] = 0, -1
        for row in range(np.int64(block), len(lists), blocks):
            count = first = 0
            for entry in range(starts[row], starts[row + 1]):
                middle, weight = middles[entry], weights[entry]
                for other in range(right_starts[middle], right_starts[middle + 1]):
                    column = columns[other]
                    touched[count] = column
                    count += marks[column] != row
                    marks[column] = row
                    sums[column] += weight * right_weights[other]
            for entry in range(known_starts[row], known_starts[row + 1]):
                sums[known[entry]] = 0
            while first < length and lists[row, first] >= 0:
                sums[lists[row, first]] = 0
                first += 1
            end = first
            for entry in range(count):  # an insertion sort, in which most fail the first test
                column = touched[entry]
                value, sums[column] = sums[column], 0
                if first < length and value > values[row, length - 1]:
                    place, end = min(end, length - 1), end + 1
                    while place > first and values[row, place - 1] < value:
                        values[row, place] = values[row, place - 1]
                        lists[row, place] = lists[row, place - 1]
                        place -= 1
                    values[row, place], lists[row, place] = value, column


@kernel
def _entries(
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
    length = lists.shape[1]
    for block in prange(blocks):
        sums = np.empty(width, np.float32)  # only a row's listed columns mean anything
        for row in range(np.int64(block), len(lists), blocks):
            for place in range(length):
                sums[max(lists[row, place], 0)] = 0
            for entry in range(starts[row], starts[row + 1]):
                low, high = right_starts[middles[entry]], right_starts[middles[entry] + 1]
                if high - low <= SEARCH_COST * length:
                    for other in range(low, high):
                        sums[columns[other]] += weights[entry] * right_weights[other]
                    continue
                for place in range(length):
                    column = lists[row, place]
                    other = low + np.searchsorted(columns[low:high], column)
                    if other < high and columns[other] == column:
                        sums[column] += weights[entry] * right_weights[other]
            for place in range(length):
                values[row, place] = sums[lists[row, place]] if lists[row, place] >= 0 else 0
