"""The readers of frames, Parquet files, workbooks and databases, and the choice among them."""

import codecs
import csv
import io
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
from numpy.typing import NDArray

from rgsn.data.databases import open_database
from rgsn.data.source import reading
from rgsn.data.tables.columns import Cells, Request
from rgsn.data.tables.delimited import read_delimited
from rgsn.data.tables.file import File
from rgsn.errors import DataError

PARQUET = (".parquet", ".pq")
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def read_file(path: Path, file: File, request: Request) -> Cells:
    """One part of a table, by the reader that its name asks for."""
    with reading(path):
        if path.suffix.lower() in WORKBOOKS:
            return _read_workbook(path, file, request)
        if file.sheet:
            raise DataError(f"{path} is not a workbook, so it has no sheet {file.sheet}.")
        if path.suffix.lower() in PARQUET:
            return _read_parquet(path, file, request)
        with pa.input_stream(path) as stream:
            data = stream.read()
        if data.startswith(b"PAR1") and data.endswith(b"PAR1"):  # Hive's parts have no suffix
            return _read_parquet(path, file, request)
        if len(file.parts) > 1 and (not data or data.isspace()):
            return Cells(str(path), {}, np.zeros(0, int))
        try:
            if codecs.lookup(file.encoding).name != "utf-8":
                data = data.decode(file.encoding).encode()
            return read_delimited(str(path), data, file, request)
        except UnicodeError as error:
            raise DataError(
                f"{path} is not {file.encoding} text. Save it as CSV UTF-8, or name its "
                "`encoding`, such as cp1252 or utf-16."
            ) from error


def read_database(path: Path, file: File, request: Request) -> Iterator[Cells]:
    """A database's table or query, in batches of rows."""
    with reading(path), open_database(path, file.title) as database:
        source, start = database.source(file.table, file.query), 1
        chosen = request.positions(file.title, names := database.columns(source))
        for batch in database.read(source, [names[at] for at in chosen.values()]):
            rows = np.arange(start, start := start + len(batch))
            columns = dict(zip(chosen, batch.columns, strict=False))
            yield Cells(file.title, columns, rows, header=names)


def read_frame(frame: pd.DataFrame, file: File, request: Request) -> Cells:
    """A frame's columns, and its index as further ones."""
    series = [column for _, column in frame.items()]
    names = _names([str(name) for name in frame.columns], file)
    filled = frame.notna().any(axis=1).to_numpy()
    for level, name in enumerate(frame.index.names):
        if name is None or str(name) not in names:
            series.append(pd.Series(frame.index.get_level_values(level)))
            names.append("" if name is None else str(name))
            filled = filled | (series[-1].notna().to_numpy() & (name is not None))
    chosen = request.positions(file.title, names)
    columns = {key: _arrow(series[at]) for key, at in chosen.items()}
    return _without_empty(file.title, columns, filled, names)


def _read_parquet(path: Path, file: File, request: Request) -> Cells:
    # Spark's times would be read as nanoseconds, in which 9999-12-31 wraps round to 1816.
    options = {"coerce_int96_timestamp_unit": "us", "arrow_extensions_enabled": True}
    with pyarrow.parquet.ParquetFile(path, **options) as parquet:
        stored, schema = parquet.schema_arrow.names, parquet.schema_arrow
        names = _names(["" if n.startswith("__index_level_") else n for n in stored], file)
        # pandas stores an index that is a range as its bounds, and not as a column.
        indexes = (schema.pandas_metadata or {}).get("index_columns", [])
        ranges = [i for i in indexes if isinstance(i, dict) and i["name"] not in stored]
        chosen = request.positions(str(path), names + [str(r["name"] or "") for r in ranges])
        table = parquet.read([stored[at] for at in chosen.values() if at < len(stored)])
        columns = list(table.columns)
        if len(columns) < len(chosen):
            index = np.arange(*(ranges[0][key] for key in ("start", "stop", "step")))
            if len(index) != parquet.metadata.num_rows:
                raise DataError(f"{path}: its pandas index does not fit its rows.")
            columns.append(pa.chunked_array([index]))
        filled = np.zeros(parquet.metadata.num_rows, bool)
        for column in columns:
            filled |= column.is_valid().to_numpy()
        for name, other in zip(names, stored, strict=True):
            if name and not filled.all():
                filled |= parquet.read([other])[0].is_valid().to_numpy()
    return _without_empty(str(path), dict(zip(chosen, columns, strict=True)), filled, names)


def _read_workbook(path: Path, file: File, request: Request) -> Cells:
    """The sheet that is named, or else the only one that has the requested columns.

    A sheet is read as the text that it would be saved as, so that both get the same checks.
    """
    from python_calamine import CalamineError, CalamineWorkbook

    found, errors = {}, []
    as_text = replace(file, delimiter=",", quote=True)
    try:
        with CalamineWorkbook.from_path(path) as book:
            names = [n for n in book.sheet_names if (file.sheet or n).casefold() == n.casefold()]
            if not names:
                listed = ", ".join(book.sheet_names)
                raise DataError(f"{path} has no sheet {file.sheet}. Choose from: {listed}.")
            for name in names:
                sheet = book.get_sheet_by_name(name, load_merged_cells=False)
                text = _as_csv(sheet.to_python(skip_empty_area=False))
                try:
                    found[name] = read_delimited(f"{path}, sheet {name}", text, as_text, request)
                except DataError as error:
                    errors.append(str(error))
    except CalamineError as error:
        raise DataError(f"{path} cannot be read as a workbook: {error}.") from error
    faults = [error for error in errors if " has no column " not in error]
    if faults or not found:
        raise DataError("\n".join(faults or errors))
    if len(found) > 1:
        raise DataError(
            f"{path} has the columns on several sheets. Set `sheet`: {', '.join(found)}."
        )
    return found.popitem()[1]


def _as_csv(rows: list[list]) -> bytes:
    """A workbook holds every number as a float, so whole ones lose their `.0`."""
    text = io.StringIO()
    csv.writer(text).writerows(
        [int(c) if type(c) is float and c.is_integer() else c for c in row]
        for row in (row if row.count("") < len(row) else [] for row in rows)
    )
    return text.getvalue().encode()


def _names(names: list[str], file: File) -> list[str]:
    return [str(number) for number in range(len(names))] if file.header is False else names


def _without_empty(
    title: str, columns: dict[str, pa.ChunkedArray], filled: NDArray, names: list[str]
) -> Cells:
    if not filled.all():
        columns = {key: column.filter(filled) for key, column in columns.items()}
    return Cells(title, columns, np.flatnonzero(filled) + 1, header=names)


def _arrow(series: pd.Series) -> pa.ChunkedArray:
    try:
        values = pa.array(series)
    except (pa.ArrowException, OverflowError):  # numbers and text in one column
        values = pa.array(series.astype("string"))
    return values if isinstance(values, pa.ChunkedArray) else pa.chunked_array([values])
