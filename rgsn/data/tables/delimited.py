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
    skipped, ragged = list[int](), list[pyarrow.csv.InvalidRow]()

    def on_ragged(row: pyarrow.csv.InvalidRow) -> str:
        if row.text.replace(header.separator, "").strip():
            ragged.append(row)
            return "error"
        skipped.append(row.number)
        return "skip"

    keys, first = [str(index) for index in range(len(header.names))], header.lines_above + 2
    types = dict.fromkeys(keys, pa.large_string())
    try:
        table = pyarrow.csv.read_csv(
            pa.input_stream(path),
            # One thread: only then does Arrow count rows.
            pyarrow.csv.ReadOptions(
                use_threads=False,
                block_size=BLOCK,
                skip_rows=first - 1,
                column_names=keys,
                encoding=encoding,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=header.separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=on_ragged,
            ),
            pyarrow.csv.ConvertOptions(column_types=types),
        )
    except pa.ArrowInvalid as error:
        if ragged:
            raise DataError(
                f"{path}, row {ragged[0].number}: {ragged[0].actual_columns} cells under a header "
                f"of {len(keys)}. A cell that holds {header.separator!r} needs quotes around it."
            ) from error
        if "UTF8" in str(error):
            raise UnicodeError from error
        if not any(words in str(error) for words in ("Empty CSV", "Could not skip initial")):
            raise  # those two mean that nothing follows the header
        table = pa.schema(types).empty_table()
    kept_rows = np.flatnonzero(filled := _filled(table))
    shifts = np.array(skipped, np.int64) - first - np.arange(len(skipped))
    rows = kept_rows + first + np.searchsorted(shifts, kept_rows, "right")
    last = table.columns[-1][-1].as_py() if len(kept_rows) else ""
    if last.endswith("\n") and last.count("\n") > 1:
        raise DataError(f"{path}, row {rows[-1]}: a quotation mark is opened and never closed.")
    kept = table.select(positions)
    return (kept if filled.all() else kept.filter(filled)).columns, rows


def _filled(table: pa.Table) -> NDArray:
    """Which rows have something in some cell."""
    filled = np.zeros(len(table), bool)
    for column in table.columns:
        filled |= pc.binary_length(pc.utf8_trim_whitespace(column)).to_numpy() > 0
        if filled.all():
            break
    return filled
