"""Scaling of numbers into features, for the columns of tables and the tensors of graphs alike.

What is fitted is plain data. It is saved with the graph and applied unchanged to newer data.
"""

import functools
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse

from rgsn.graph import Features, SparseRows

Encoder = dict[str, Any]  # `kind`, `column`, and what that kind fits
Matrix: TypeAlias = NDArray | sparse.csr_array

DENSE_SHARE = 1 / 4  # of values that are not zero, from which features are kept as a matrix
CHUNK_VALUES = 2**20  # scaled at a time, in float64
PARAMETERS = ("centre", "spread", "scale")
# An integer column may hold codes if its matrix is narrow, and its values are few and recur.
MOST_CODE_COLUMNS, MOST_CODES, FEWEST_NODES_PER_CODE = 32, 100, 20


def fit_numbers(x: NDArray) -> dict[str, Any]:
    """Fits `scale_numbers` to one column, in which NaN is a gap.

    The centre is the median, so a column that is mostly zero keeps its zeros and stays sparse.
    """
    known = x[~np.isnan(x)]
    centre = float(np.median(known)) if len(known) else 0.0
    away = np.abs(known[known != centre] - centre)
    spread = float(np.median(away)) if len(away) else 1.0
    scale = float(np.sqrt(np.mean(np.arcsinh(away / spread) ** 2))) if len(away) else 1.0
    return {"centre": centre, "spread": spread, "scale": scale, "gaps": len(known) < len(x)}


def scale_numbers(x: NDArray, centre: Any, spread: Any, scale: Any) -> NDArray:
    """Centres and scales through asinh, which tames heavy tails. A gap reads as the centre."""
    return np.nan_to_num(np.arcsinh((x - centre) / spread) / scale, copy=False).astype(np.float32)


def fit_matrix(x: Matrix) -> dict[str, Any]:
    """Fits `apply_matrix`: each column is treated as a numeric column of a table is."""
    columns = list(_fit_columns(x))
    # Columns that are missing together, as an embedding's are, share one marker.
    gaps: dict[bytes, int] = {}
    for index in (index for index, fitted in enumerate(columns) if fitted["gaps"]):
        gaps.setdefault(np.packbits(np.isnan(_dense_columns(x, [index]))).tobytes(), index)
    fitted = {name: [column[name] for column in columns] for name in PARAMETERS}
    return fitted | {"gaps": list(gaps.values()), "codes": list(_find_codes(x))}


def apply_matrix(x: Matrix, fitted: Encoder) -> list[Matrix]:
    """The scaled columns, then the markers of gaps, then each column of codes one-hot."""
    parameters = [np.array(fitted[name]) for name in PARAMETERS]
    if x.shape[1] != len(parameters[0]):
        raise ValueError(f"it has {x.shape[1]:,} columns; in training {len(parameters[0]):,}")
    scale = _scale_dense if isinstance(x, np.ndarray) else _scale_sparse
    markers = [np.isnan(_dense_columns(x, fitted["gaps"]))] if fitted["gaps"] else []
    markers += [_dense_columns(x, [index]) == codes for index, codes in fitted["codes"]]
    return [scale(x, *parameters), *(marker.astype(np.float32) for marker in markers)]


def join_columns(blocks: Sequence[Matrix]) -> Features:
    """The blocks side by side: as sparse rows if most values are zero, else as one tensor."""
    filled = sum(np.count_nonzero(b) if isinstance(b, np.ndarray) else b.nnz for b in blocks)
    if filled >= DENSE_SHARE * sum(block.shape[0] * block.shape[1] for block in blocks):
        dense = [block if isinstance(block, np.ndarray) else block.toarray() for block in blocks]
        return torch.from_numpy(np.ascontiguousarray(np.hstack(dense) if dense[1:] else dense[0]))
    return SparseRows.of(sparse.hstack([sparse.csc_array(block) for block in blocks]))


def _fit_columns(x: Matrix) -> Iterator[dict[str, Any]]:
    if isinstance(x, np.ndarray):
        yield from (fit_numbers(column.astype(np.float64)) for column in x.T)
        return

    @functools.cache  # the columns of a wide one-hot matrix are all alike
    def fit(stored: bytes) -> dict[str, Any]:
        values = np.frombuffer(stored)
        # Once zeros are the majority they are the median, and more of them change nothing.
        zeros = min(x.shape[0] - len(values), len(values) + 1)
        return fit_numbers(np.append(values, np.zeros(zeros)))

    columns = sparse.csc_array(x, dtype=np.float64)
    yield from (fit(columns.data[start:end].tobytes()) for start, end in pairwise(columns.indptr))


def _find_codes(x: Matrix) -> Iterator[tuple[int, list[int]]]:
    """The integer columns that may be categories, with their values. Their order is kept too."""
    if x.dtype.kind in "iu" and x.shape[1] <= MOST_CODE_COLUMNS:
        for index in range(x.shape[1]):
            codes = np.unique(_dense_columns(x, [index]))
            if 2 < len(codes) <= min(MOST_CODES, x.shape[0] / FEWEST_NODES_PER_CODE):
                yield index, codes.tolist()


def _dense_columns(x: Matrix, indices: Sequence[int] | NDArray) -> NDArray:
    return x[:, indices] if isinstance(x, np.ndarray) else x[:, indices].toarray()


def _scale_dense(x: Matrix, *parameters: NDArray) -> Matrix:
    scaled, rows = np.empty(x.shape, np.float32), CHUNK_VALUES // max(x.shape[1], 1) + 1
    for start in range(0, len(scaled), rows):
        scaled[start : start + rows] = scale_numbers(x[start : start + rows], *parameters)
    return scaled


def _scale_sparse(x: Matrix, *parameters: NDArray) -> Matrix:
    """Zeros stay zeros, except in the columns whose centre is another number."""
    shifted, kept = np.flatnonzero(parameters[0]), np.flatnonzero(parameters[0] == 0)
    filled = _scale_dense(_dense_columns(x, shifted), *(p[shifted] for p in parameters))
    rest = sparse.csr_array(x[:, kept])
    rest.data = scale_numbers(rest.data, *(p[kept][rest.indices] for p in parameters))
    both = sparse.hstack([sparse.csr_array(filled), rest], format="csr")
    return both[:, np.argsort(np.append(shifted, kept))]
