"""Sparse products of which only a part is kept: each row's largest entries, or chosen ones.

SciPy would form the whole product, which for users and items is nearly the matrix of all pairs.
Numba is imported on first use: loading it takes longer than a few rows do in SciPy.
"""

from itertools import pairwise
from typing import TypeAlias

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor

KEPT = 200  # entries in a row of a pruned product
MOST_ENTRIES, MOST_TERMS = 2**26, 10**9  # of one; past the latter, hubs' rows are pruned first
FEW_ROWS = 1000  # of a product, for which Numba is not loaded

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
    """The matrix that a product leaves as it is."""
    return sparse.eye_array(size, dtype=np.float32, format="csr")


def pruned(matrix: Matrix, kept: int = KEPT) -> Matrix:
    """The largest entries of each row."""
    small = np.diff(matrix.indptr).max(initial=0) <= kept
    return matrix if small else product(matrix, identity(matrix.shape[1]), kept)


def product(left: Matrix, right: Matrix, kept: int = KEPT, rows: NDArray | None = None) -> Matrix:
    """The largest entries of each row of `left @ right`, which hold no negative number.

    Given `rows`, it finds just those, exactly as they are in the whole.
    """
    lengths = np.diff(right.indptr)
    longest = most = int(lengths.max(initial=1))
    if left.nnz * longest > MOST_TERMS:
        uses = np.bincount(left.indices, minlength=left.shape[1])
        while longest > 16 and uses @ np.minimum(lengths, longest) > MOST_TERMS:
            longest //= 2
    right = pruned(right, longest) if longest < most else right
    kept = min(kept, right.shape[1], max(MOST_ENTRIES // max(left.shape[0], 1), 16))
    left = left if rows is None else left[rows]
    columns = np.full((left.shape[0], kept), -1, np.int32)
    if rows is not None and len(rows) <= FEW_ROWS:
        values = fill_few_lists(columns, left, right)
    else:
        values = extend_lists(columns, kept, left, right, by_column=True)
    listed = columns >= 0
    starts = np.append(0, np.count_nonzero(listed, axis=1).cumsum()).astype(np.int32)
    found = Matrix((values[listed], columns[listed], starts), (len(columns), right.shape[1]))
    found.sort_indices()
    return found


def extend_lists(
    lists: NDArray,
    length: int,
    left: Matrix,
    right: Matrix,
    known: Matrix | None = None,
    by_column: bool = False,
) -> NDArray:
    """Fills each row of `lists` up to `length` with the best columns of `left @ right`.

    Columns that the row or `known` has are passed over. Of equal ones, that which the product
    reaches first is better. They are added best first, or else `by_column`. Returns their values.
    """
    from rgsn.links import kernels

    known = Matrix((len(lists), 1)) if known is None else known
    values, given = np.zeros(lists.shape, np.float32), (*_parts(left), *_parts(right))
    how = right.shape[1], length, by_column, _blocks()
    kernels.extend(*given, *_parts(known)[:2], *how, lists, values)
    return values


def fill_few_lists(
    lists: NDArray, left: Matrix, right: Matrix, known: Matrix | None = None
) -> NDArray:
    """What `extend_lists` makes of empty lists, by SciPy alone."""
    values, whole = np.zeros(lists.shape, np.float32), left @ right
    for row, (start, end) in enumerate(pairwise(whole.indptr.tolist())):
        # SciPy lists a row's columns in the reverse of the order in which it reached them.
        columns, sums = whole.indices[start:end][::-1], whole.data[start:end][::-1]
        if known is not None:
            sums = sums * ~np.isin(columns, known[[row]].indices)
        best = np.argsort(-sums, stable=True)[: min(np.count_nonzero(sums), lists.shape[1])]
        lists[row, : len(best)], values[row, : len(best)] = columns[best], sums[best]
    return values


def entries_at(left: Matrix, right: Matrix, lists: NDArray) -> NDArray:
    """The entries of `left @ right` in each row's distinct `lists`; 0 where those are -1."""
    from rgsn.links import kernels

    values = np.zeros(lists.shape, np.float32)
    right.sort_indices()
    kernels.entries(*_parts(left), *_parts(right), right.shape[1], _blocks(), lists, values)
    return values


def dots_at(mixes: Tensor, vectors: Tensor, lists: Tensor) -> Tensor:
    """The dot products of each row's mixes (rows, count, width) with the `vectors` that it lists.

    Returns (count, rows, length). `lists` has no padding.
    """
    if len(lists) == 1:
        return (mixes[0] @ vectors[lists[0]].T)[:, None]
    from rgsn.links import kernels

    scores = mixes.new_empty(mixes.shape[1], *lists.shape)
    kernels.dots(mixes.contiguous(), vectors.contiguous(), lists.int().contiguous(), scores)
    return scores


def times(matrix: Matrix, dense: Tensor) -> Tensor:
    """`matrix @ dense`, several times as fast as SciPy's and on all threads."""
    starts, columns, weights = map(torch.from_numpy, _parts(matrix))
    return F.embedding_bag(
        columns, dense, starts, mode="sum", per_sample_weights=weights, include_last_offset=True
    )


def _parts(matrix: Matrix) -> tuple[NDArray, NDArray, NDArray]:
    """In fixed types, so that a kernel is compiled once."""
    starts, columns = (np.asarray(part, np.int32) for part in (matrix.indptr, matrix.indices))
    return starts, columns, np.asarray(matrix.data, np.float32)


def _blocks() -> int:
    """Rows are dealt out to this many workers, each with a scratch row of its own."""
    return torch.get_num_threads()
