"""A user's table, whatever it is stored as. Every error names the file, row and column."""

import difflib
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet
from numpy.typing import NDArray

from rgsn.data.source import reading
from rgsn.data.tables import delimited
from rgsn.errors import DataError

Source = Path | str | pd.DataFrame
PARQUET = (".parquet", ".pq")
WORKBOOKS = (".xls", ".xlsx", ".ods")
SHOWN_COLUMNS = 30


@dataclass(frozen=True, eq=False)
class Table:
    """The columns that were asked for. Their names match in any letter case and spacing."""

    title: str
    columns: dict[str, pa.ChunkedArray]  # by `key_of` their names, or as spelt where two share that
    rows: NDArray  # each row's number, as a spreadsheet shows it
    separator: str | None = None  # of a text file

    @staticmethod
    def read(
        source: Source,
        wanted: Sequence[str],
        optional: Sequence[str] = (),
        encoding: str = "utf-8",
        title: str = "The frame",
    ) -> "Table":
        """A name may hold `*`. Empty rows are dropped. `title` names a frame in errors."""
        if isinstance(source, pd.DataFrame):
            frame = source.reset_index([n for n in source.index.names if n and n not in source])
            chosen = _choose(title, [str(name) for name in frame.columns], wanted, optional)
            columns = {key: _arrow(frame.iloc[:, at]) for key, at in chosen.items()}
            return _without_empty(title, columns, frame.notna().any(axis=1).to_numpy())
        with reading(Path(source).expanduser()) as path:
            if path.suffix.lower() in WORKBOOKS:
                raise DataError(f"{path} is a workbook. Save the sheet as CSV UTF-8.")
            if path.suffix.lower() in PARQUET:
                return _read_parquet(path, wanted, optional)
            try:
                return _read_text(path, wanted, optional, encoding)
            except UnicodeError as error:
                raise DataError(
                    f"{path} is not {encoding} text. Save it as CSV UTF-8, or name its "
                    "`encoding`, such as cp1252 or utf-16."
                ) from error

    def __len__(self) -> int:
        return len(self.rows)

    def __contains__(self, column: str) -> bool:
        return bool(self.matching(column))

    def __getitem__(self, column: str) -> pa.ChunkedArray:
        return self.columns[column if column in self.columns else key_of(column)]

    def matching(self, name: str) -> list[str]:
        """The columns that a name with or without `*` stands for."""
        return _matching(name, self.columns)

    def text(self, column: str, required: bool = False) -> pa.ChunkedArray:
        """Without surrounding spaces; "" where a cell is blank, unless a value is `required`."""
        if is_list(self[column]):
            raise DataError(f"{self.title}, column {column}: the cells are lists, not text.")
        text = _as_text(self[column])
        if required:
            self.check(column, pc.not_equal(text, ""), lambda _: "the cell is blank")
        return text

    def items(self, column: str, separator: str | None) -> tuple[pa.ChunkedArray, NDArray]:
        """The items in each cell that are not blank, and the index of each one's row."""
        if is_list(self[column]) or separator:
            cells = self[column]
            lists = cells if is_list(cells) else pc.split_pattern(self.text(column), separator)
            items, rows = _as_text(pc.list_flatten(lists)), parents_of(lists)
        else:
            items, rows = self.text(column), np.arange(len(self))
        filled = pc.not_equal(items, "").to_numpy()
        return (items, rows) if filled.all() else (items.filter(filled), rows[filled])

    def check(
        self, column: str, fine: NDArray | pa.ChunkedArray, why: Callable[[str], str]
    ) -> None:
        """Refuses the first row that is not `fine`. `why` is given its cell, quoted."""
        if not (fine := np.asarray(fine)).all():
            index = int(fine.argmin())
            self.refuse(index, column, why(quoted(self[column][index].as_py())))

    def refuse(self, index: int, column: str, why: str) -> NoReturn:
        raise DataError(f"{self.title}, row {self.rows[index]}, column {column}: {why}.")


def key_of(name: str) -> str:
    """`Movie ID`, `movie-id` and `movie_id` are one column."""
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


def quoted(value: object) -> str:
    text = str(value).strip()
    return repr(text if len(text) <= 60 else f"{text[:60]}…")


def is_list(column: pa.ChunkedArray) -> bool:
    return hasattr(column.type, "value_field")


def parents_of(lists: pa.ChunkedArray) -> NDArray:
    """The row of each item of `pc.list_flatten(lists)`."""
    return np.repeat(np.arange(len(lists)), pc.list_value_length(lists).fill_null(0).to_numpy())


def _as_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_floating(column.type):  # as pandas holds whole numbers with gaps
        values = column.to_numpy()
        known = values[~np.isnan(values)]
        column = pa.chunked_array([pa.array(values, from_pandas=True)])
        if (known == known.round()).all() and (abs(known) <= 2**53).all():
            column = column.cast(pa.int64())
    text = column.cast(pa.large_string()).fill_null("")
    return pa.chunked_array(map(_trimmed, text.chunks), text.type)


def _trimmed(text: pa.Array) -> pa.Array:
    """No copy is kept of text that had no stray spaces."""
    trimmed = pc.utf8_trim_whitespace(text)
    return text if trimmed.nbytes == text.nbytes else trimmed


def _matcher(name: str) -> Callable[[str], object]:
    return re.compile(".*".join(map(re.escape, key_of(name).split("*")))).fullmatch


def _matching(name: str, keys: Collection[str]) -> list[str]:
    if "*" in name:
        matches = _matcher(name)
        return [key for key in keys if matches(key_of(key))]
    return [key for key in (name, key_of(name)) if key in keys][:1]


def _choose(
    title: str, names: list[str], wanted: Iterable[str], optional: Iterable[str]
) -> dict[str, int]:
    """The position of each column that is asked for."""
    alike = Counter(map(key_of, names))
    keys = [key_of(name) if alike[key_of(name)] == 1 else name.strip() for name in names]
    positions, repeats, chosen = {k: at for at, k in enumerate(keys) if k}, Counter(keys), {}
    for name, required in (dict.fromkeys(optional, False) | dict.fromkeys(wanted, True)).items():
        found = _matching(name, positions)
        if required and not found:
            near = difflib.get_close_matches(name, names, 1)
            listed = ", ".join(names[:SHOWN_COLUMNS]) + "…" * (len(names) > SHOWN_COLUMNS)
            raise DataError(
                f"{title} has no column {name} in its header row, which holds: "
                f"{listed[:1000] or 'nothing'}." + "".join(f" Did you mean {n}?" for n in near)
            )
        for key in found:
            if repeats[key] > 1:
                raise DataError(
                    f"{title} has {repeats[key]} columns named {key} in its header row."
                )
            chosen[key] = positions[key]
    return dict(sorted(chosen.items(), key=lambda item: item[1]))


def _read_text(path: Path, wanted: Sequence[str], optional: Sequence[str], encoding: str) -> Table:
    plain = {key_of(name) for name in wanted if "*" not in name}
    patterns = [_matcher(name) for name in wanted if "*" in name]

    def share_named(names: list[str]) -> float:
        keys = set(map(key_of, names)) - {""}
        named = len(plain & keys) + sum(any(map(match, keys)) for match in patterns)
        return named / (len(plain) + len(patterns)) if wanted else 1

    header = delimited.find_header(path, encoding, share_named)
    chosen = _choose(str(path), header.names, wanted, optional)
    columns, rows = delimited.read_cells(path, encoding, header, list(chosen.values()))
    return Table(str(path), dict(zip(chosen, columns, strict=True)), rows, header.separator)


def _read_parquet(path: Path, wanted: Sequence[str], optional: Sequence[str]) -> Table:
    with pyarrow.parquet.ParquetFile(path) as file:
        names = file.schema_arrow.names
        chosen = _choose(str(path), names, wanted, optional)
        table = file.read([names[at] for at in chosen.values()])
        filled = np.zeros(file.metadata.num_rows, bool)
        for name in dict.fromkeys([*table.column_names, *names]):
            if not filled.all() and not name.startswith("__index_level_"):
                column = (table if name in table.column_names else file.read([name]))[name]
                filled |= column.is_valid().to_numpy()
    return _without_empty(str(path), dict(zip(chosen, table.columns, strict=True)), filled)


def _without_empty(title: str, columns: dict[str, pa.ChunkedArray], filled: NDArray) -> Table:
    if not filled.all():
        columns = {key: column.filter(filled) for key, column in columns.items()}
    return Table(title, columns, np.flatnonzero(filled) + 1)


def _arrow(series: pd.Series) -> pa.ChunkedArray:
    try:
        values = pa.array(series)
    except (pa.ArrowException, OverflowError):  # numbers and text in one column
        values = pa.array(series.astype("string"))
    return values if isinstance(values, pa.ChunkedArray) else pa.chunked_array([values])
