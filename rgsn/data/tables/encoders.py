"""Columns to features. What is fitted is plain data, which is saved and applied to newer tables."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from numpy.typing import NDArray
from scipy import sparse

from rgsn.data.tables import values
from rgsn.data.tables.read import Table, parents_of
from rgsn.graph import Features, SparseRows

Encoder = dict[str, Any]  # `kind`, `column`, and what that kind fits
Matrix: TypeAlias = NDArray | sparse.csr_array
Items = tuple[pa.ChunkedArray, NDArray, int]  # the items, each one's row, the number of rows

DENSE_SHARE = 1 / 4  # of values that are not zero, from which features are kept as a matrix
UNSPACED = r"([\p{Han}\p{Hiragana}\p{Katakana}])"  # scripts in which a character counts as a word


class Kind(NamedTuple):
    read: Callable[[Table, str, str | None], Any]
    fit: Callable[[Any, int], dict[str, Any]]  # from the cells and the largest vocabulary
    apply: Callable[[Any, Encoder], Matrix]


def _fit_numbers(x: NDArray, _: int) -> dict[str, Any]:
    """asinh tames heavy tails. A column that is mostly zero keeps its zeros, so it stays sparse."""
    known = x[~np.isnan(x)]
    centre = float(np.median(known)) if len(known) else 0.0
    away = np.abs(known[known != centre] - centre)
    spread = float(np.median(away)) if len(away) else 1.0
    scale = float(np.sqrt(np.mean(np.arcsinh(away / spread) ** 2))) if len(away) else 1.0
    return {"centre": centre, "spread": spread, "scale": scale, "gaps": len(known) < len(x)}


def _apply_numbers(x: NDArray, fitted: Encoder) -> Matrix:
    scaled = np.arcsinh((x - fitted["centre"]) / fitted["spread"]) / fitted["scale"]
    return _with_gaps(scaled[:, None].astype(np.float32), fitted)


def _fit_vectors(x: NDArray, _: int) -> dict[str, Any]:
    """One scale for all dimensions, which keeps an embedding's distances."""
    gaps = np.isnan(x[:, :1]).any(axis=1)
    known = x[~gaps] if gaps.any() else x
    if not known.size:
        return {"centre": [], "scale": 1.0, "gaps": False}
    centre = known.mean(axis=0, dtype=np.float64)
    scale = float(np.sqrt(known.var(axis=0, dtype=np.float64).mean()))
    return {"centre": centre.tolist(), "scale": scale or 1.0, "gaps": bool(gaps.any())}


def _apply_vectors(x: NDArray, fitted: Encoder) -> Matrix:
    centre = np.array(fitted["centre"], np.float32)
    if not x.shape[1]:  # every cell is blank
        x = np.full((len(x), len(centre)), np.nan, np.float32)
    if x.shape[1] != len(centre):
        raise ValueError(f"the vectors have {x.shape[1]} numbers; in training {len(centre)}")
    return _with_gaps((x - centre) / np.float32(fitted["scale"]), fitted)


def _with_gaps(x: NDArray, fitted: Encoder) -> NDArray:
    """A gap reads as the centre. If training had gaps, one more feature marks them."""
    gaps = np.isnan(x[:, :1]).any(axis=1)
    x[gaps] = 0
    return np.column_stack([x, gaps]) if fitted["gaps"] else x


def _plain(text: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.utf8_lower(pc.utf8_normalize(text, "NFKC"))


def _read_categories(table: Table, column: str, _: object) -> Items:
    items, rows = table.items(column, None)
    return pc.utf8_rtrim(_plain(items), "."), rows, len(table)


def _read_words(table: Table, column: str, _: object) -> Items:
    text, rows = table.items(column, None)
    text = _plain(text)
    if not pc.all(pc.string_is_ascii(text)).as_py():
        text = pc.replace_substring_regex(text, UNSPACED, r" \1 ")
    lists = pc.split_pattern_regex(text, r"[^\pL\pM\pN]+")
    words = pc.list_flatten(lists)
    filled = pc.not_equal(words, "").to_numpy()
    return words.filter(filled), rows[parents_of(lists)][filled], len(table)


def _fit_vocabulary(cells: Items, most: int) -> dict[str, Any]:
    """The commonest values. One that occurs once says nothing about any other node."""
    counts = pa.Table.from_struct_array(pc.value_counts(cells[0]))
    repeated = counts.filter(pc.field("counts") > 1)
    ranked = repeated.sort_by([("counts", "descending"), ("values", "ascending")])
    return {"vocabulary": ranked["values"][:most].to_pylist()}


def _counts(cells: Items, vocabulary: list[str]) -> sparse.csr_array:
    """The last column counts all that is not in the vocabulary."""
    items, rows, size = cells
    columns = pc.index_in(items, pa.array(vocabulary, items.type)).fill_null(len(vocabulary))
    ones = np.ones(len(rows), np.float32)
    return sparse.csr_array((ones, (rows, columns.to_numpy())), (size, len(vocabulary) + 1))


def _fit_words(cells: Items, most: int) -> dict[str, Any]:
    fitted = _fit_vocabulary(cells, most)
    counts = _counts(cells, fitted["vocabulary"])
    documents = np.bincount(counts.indices, minlength=counts.shape[1])
    return fitted | {"idf": (np.log((1 + cells[2]) / (1 + documents)) + 1).tolist()}


def _apply_words(cells: Items, fitted: Encoder) -> Matrix:
    """tf-idf, with each row of length 1."""
    x = _counts(cells, fitted["vocabulary"])
    x.data = (1 + np.log(x.data)) * np.array(fitted["idf"], np.float32)[x.indices]
    x.data /= np.repeat(np.sqrt(x.power(2).sum(axis=1)), np.diff(x.indptr))
    return x


KINDS = {
    "numeric": Kind(values.numbers, _fit_numbers, _apply_numbers),
    "vector": Kind(
        lambda table, name, _: values.vectors(table, name), _fit_vectors, _apply_vectors
    ),
    "categorical": Kind(
        _read_categories, _fit_vocabulary, lambda x, e: _counts(x, e["vocabulary"])
    ),
    "text": Kind(_read_words, _fit_words, _apply_words),
}


def encode(
    table: Table, encoders: Sequence[Encoder], decimal: str | None = None, fit: int | None = None
) -> tuple[Features, list[Encoder]]:
    """With `fit`, the largest vocabulary, each encoder's kind and column are all it starts with."""
    blocks, fitted = [], []
    for encoder in encoders:
        kind = KINDS[encoder["kind"]]
        cells = kind.read(table, encoder["column"], decimal)
        fitted.append(encoder | kind.fit(cells, fit) if fit else encoder)
        try:
            blocks.append(kind.apply(cells, fitted[-1]))
        except ValueError as error:
            table.refuse(0, encoder["column"], str(error))
    filled = sum(np.count_nonzero(b) if isinstance(b, np.ndarray) else b.nnz for b in blocks)
    if filled >= DENSE_SHARE * len(table) * sum(block.shape[1] for block in blocks):
        dense = [block if isinstance(block, np.ndarray) else block.toarray() for block in blocks]
        return torch.from_numpy(np.ascontiguousarray(np.hstack(dense))), fitted
    return SparseRows.of(sparse.hstack([sparse.csc_array(block) for block in blocks])), fitted
