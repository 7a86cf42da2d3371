"""Columns to features. What is fitted is plain data, which is saved and applied to newer tables."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy import sparse

from rgsn.data.scaling import PARAMETERS, Matrix, fit_numbers, join_columns, scale_numbers
from rgsn.data.scaling import Encoder as Encoder
from rgsn.data.tables import values
from rgsn.data.tables.read import Table, parents_of
from rgsn.graph import Features

Items = tuple[pa.ChunkedArray, NDArray, int]  # the items, each one's row, the number of rows

UNSPACED = r"([\p{Han}\p{Hiragana}\p{Katakana}])"  # scripts in which a character counts as a word
CYCLES = {"year": 365 * 86_400, "week": 7 * 86_400, "day": 86_400}  # in seconds


class Kind(NamedTuple):
    """How one kind of column becomes features."""

    read: Callable[..., Any]  # from the table, the column, and the options named in `options`
    fit: Callable[[Any, int], dict[str, Any]]  # from the cells and the largest vocabulary
    apply: Callable[[Any, Encoder], Matrix]
    options: tuple[str, ...] = ()


def _apply_numbers(x: NDArray, fitted: Encoder) -> NDArray:
    scaled = scale_numbers(x, *(fitted[name] for name in PARAMETERS))
    return np.column_stack([scaled, np.isnan(x)]) if fitted["gaps"] else scaled[:, None]


def _phases(seconds: NDArray, cycle: str) -> NDArray:
    """How far each time is through its calendar year, its week or its day, from 0 to 1."""
    seconds = np.nan_to_num(seconds)
    if cycle != "year":
        return seconds / CYCLES[cycle] % 1
    years = np.floor(seconds).astype("datetime64[s]").astype("datetime64[Y]")
    start, end = ((years + step).astype("datetime64[s]").astype(np.int64) for step in (0, 1))
    return (seconds - start) / (end - start)


def _fit_dates(seconds: NDArray, _: int) -> dict[str, Any]:
    """A cycle is used if the dates cover it once and vary within it; plain dates have no hours."""
    known = seconds[~np.isnan(seconds)]
    # Without the extremes, which are often placeholders such as 9999-12-31.
    span = np.ptp(np.quantile(known, [0.01, 0.99], method="nearest")) if len(known) else 0
    covered = [cycle for cycle, length in CYCLES.items() if span >= 0.8 * length]
    return fit_numbers(seconds) | {"cycles": [c for c in covered if np.ptp(_phases(known, c)) > 0]}


def _apply_dates(seconds: NDArray, fitted: Encoder) -> Matrix:
    """The scaled time, then the sine and cosine of each cycle, which are 0 in a gap."""
    angles = [2 * np.pi * _phases(seconds, cycle) for cycle in fitted["cycles"]]
    waves = [wave(angle) * ~np.isnan(seconds) for angle in angles for wave in (np.sin, np.cos)]
    return np.column_stack([_apply_numbers(seconds, fitted), *waves]).astype(np.float32)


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
    scaled, gaps = (x - centre) / np.float32(fitted["scale"]), np.isnan(x[:, :1]).any(axis=1)
    scaled[gaps] = 0
    return np.column_stack([scaled, gaps]) if fitted["gaps"] else scaled


def _folded(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """In lower case, with one spelling of each character."""
    return pc.utf8_lower(pc.utf8_normalize(text, "NFKC"))


def _read_categories(table: Table, column: str) -> Items:
    items, rows = table.items(column, None)
    return pc.utf8_rtrim(_folded(items), "."), rows, len(table)


def _read_words(table: Table, column: str) -> Items:
    text, rows = table.items(column, None)
    text = _folded(text)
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
    """How often each row holds each value. The last column counts all other values."""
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
    "numeric": Kind(values.numbers, lambda x, _: fit_numbers(x), _apply_numbers, ("decimal",)),
    "date": Kind(values.times, _fit_dates, _apply_dates, ("format",)),
    "vector": Kind(values.vectors, _fit_vectors, _apply_vectors),
    "categorical": Kind(
        _read_categories, _fit_vocabulary, lambda x, e: _counts(x, e["vocabulary"])
    ),
    "text": Kind(_read_words, _fit_words, _apply_words),
}


def _rows_of(cells: NDArray | Items, mask: NDArray | None) -> NDArray | Items:
    if mask is None or mask.all():
        return cells
    if isinstance(cells, np.ndarray):
        return cells[mask]
    items, rows, _ = cells
    return items.filter(mask[rows]), (mask.cumsum() - 1)[rows[mask[rows]]], int(mask.sum())


def encode(
    table: Table,
    encoders: Sequence[Encoder],
    decimal: str | None = None,
    fit: int | None = None,
    fit_on: NDArray | None = None,
) -> tuple[Features, list[Encoder]]:
    """Turns a table's columns into features, and returns those with the fitted encoders.

    Args:
        table: holds each encoder's column.
        encoders: fitted ones or, with `fit`, just the `kind` and `column` of each.
        decimal: the decimal mark, where the cells leave it open.
        fit: the size of the largest vocabulary. If given, the encoders are fitted to this table.
        fit_on: a mask of the rows that they are fitted on; by default all.
    """
    blocks, fitted = [], []
    for encoder in encoders:
        kind, options = KINDS[encoder["kind"]], encoder | {"decimal": decimal}
        cells = kind.read(table, encoder["column"], *map(options.get, kind.options))
        fitted.append(encoder | kind.fit(_rows_of(cells, fit_on), fit) if fit else encoder)
        try:
            blocks.append(kind.apply(cells, fitted[-1]))
        except ValueError as error:
            table.refuse(0, encoder["column"], str(error))
    return join_columns(blocks), fitted
