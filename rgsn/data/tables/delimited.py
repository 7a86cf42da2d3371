"""Delimited text as people save it: any usual separator, titles above the header, empty rows."""

import csv
import io
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray

from rgsn.errors import DataError

SEPARATORS = ",;\t|"
MOST_TITLE_LINES = 100
BLOCK = 2**24  # bytes parsed at a time, and so the longest row


class Header(NamedTuple):
    names: list[str]
    separator: str
    lines_above: int


def find_header(path: Path, encoding: str, share_named: Callable[[list[str]], float]) -> Header:
    """The first line that names all the wanted columns, or else the one that comes closest."""
    best, best_rank = Header([], ",", 0), (0.0, 0)
    with io.TextIOWrapper(pa.input_stream(path), encoding) as file:
        for above in range(MOST_TITLE_LINES + 1):
            line = file.readline(BLOCK).lstrip("\ufeff")
            for separator in SEPARATORS:
                names = _cells(line, separator)
                if (rank := (share_named(names), sum(map(bool, names)))) > best_rank:
                    best, best_rank = Header(names, separator, above), rank
            if best_rank > (1, 1):  # a line with one cell may be a title
                break
    return best


def _cells(line: str, separator: str) -> list[str]:
    try:
        return [
            cell.strip()
            for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
        ]
    except csv.Error:  # a cell too long to be a name
        return []


def read_cells(
    path: Path, encoding: str, header: Header, positions: list[int]
) -> tuple[list[pa.ChunkedArray], NDArray]:
    """Those columns as text, less the empty rows; and each row's number in a spreadsheet."""
    try:
        table, skipped = _parse(path, encoding, header), list[int]()
    except pa.ArrowInvalid:
        table, skipped = _parse_row_by_row(path, encoding, header)
    filled = np.concatenate([np.zeros(0, bool), *map(_filled, table.to_batches())])
    rows, first = np.flatnonzero(filled), header.lines_above + 2
    if skipped:
        rows += np.searchsorted(np.array(skipped) - first - np.arange(len(skipped)), rows, "right")
    rows += first
    last = table.columns[-1][-1].as_py() if len(rows) else ""
    if last.endswith("\n") and last.count("\n") > 1:
        raise DataError(f"{path}, row {rows[-1]}: a quotation mark is opened and never closed.")
    kept = table.select(positions)
    return (kept if filled.all() else kept.filter(filled)).columns, rows


def _schema(header: Header) -> pa.Schema:
    return pa.schema((str(index), pa.large_string()) for index in range(len(header.names)))


def _parse(
    path: Path, encoding: str, header: Header, on_ragged: Callable[..., str] | None = None
) -> pa.Table:
    return pyarrow.csv.read_csv(
        pa.input_stream(path),
        pyarrow.csv.ReadOptions(
            use_threads=on_ragged is None,  # Arrow counts rows only on one thread
            block_size=BLOCK,
            skip_rows=header.lines_above + 1,
            column_names=_schema(header).names,
            encoding=encoding,
        ),
        pyarrow.csv.ParseOptions(
            delimiter=header.separator,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=on_ragged,
        ),
        pyarrow.csv.ConvertOptions(column_types=_schema(header)),
    )


def _parse_row_by_row(path: Path, encoding: str, header: Header) -> tuple[pa.Table, list[int]]:
    """Skips short rows that hold nothing, and returns their numbers. Names any other fault."""
    skipped, ragged = list[int](), list[pyarrow.csv.InvalidRow]()

    def on_ragged(row: pyarrow.csv.InvalidRow) -> str:
        if row.text.replace(header.separator, "").strip():
            ragged.append(row)
            return "error"
        skipped.append(row.number)
        return "skip"

    try:
        return _parse(path, encoding, header, on_ragged), skipped
    except pa.ArrowInvalid as error:
        if ragged:
            raise DataError(
                f"{path}, row {ragged[0].number}: {ragged[0].actual_columns} cells under a header "
                f"of {len(header.names)}. A cell that holds {header.separator!r} needs quotes."
            ) from error
        if "UTF8" in str(error):
            raise UnicodeError from error
        if any(words in str(error) for words in ("Empty CSV", "Could not skip initial")):
            return _schema(header).empty_table(), []  # nothing follows the header
        raise


def _filled(batch: pa.RecordBatch) -> NDArray:
    """Which rows have something in some cell."""
    filled = np.zeros(len(batch), bool)
    for column in batch.columns:
        filled |= pc.binary_length(pc.utf8_trim_whitespace(column)).to_numpy() > 0
        if filled.all():
            break
    return filled
