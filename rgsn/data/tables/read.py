"""A user's table, whatever it is stored as. Every error names the file, row and column."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NoReturn
from uuid import UUID

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from rgsn.data.databases import engine_of
from rgsn.data.names import canonical
from rgsn.data.tables.columns import Cells, CompositeKey, Request, key_of, matching, quoted
from rgsn.data.tables.file import File, Part
from rgsn.data.tables.formats import read_database, read_file, read_frame
from rgsn.errors import DataError
from rgsn.outputs import mark_as_input

Source = File | Path | str | pd.DataFrame
SQL_NULL = r"\N"  # as MySQL, PostgreSQL and Hive write a gap


@dataclass(frozen=True, eq=False)
class Table(Cells):
    """The columns that were asked for. Their names match in any letter case and spacing."""

    parts: list[tuple[int, str]] = field(default_factory=list)  # each file's first row and title

    @staticmethod
    def read(
        source: Source,
        wanted: Sequence[str],
        optional: Sequence[str] = (),
        encoding: str = "utf-8",
        title: str = "The frame",
    ) -> "Table":
        """Reads some columns of a table, and drops the rows that are wholly empty.

        Args:
            source: a path or a frame; or a `File`, which also says how it is written.
            wanted: the columns that must be there. A name may hold `*`.
            optional: those to read if they are there.
            encoding: of a text file that is given by its path.
            title: names a frame in errors.
        """
        if not isinstance(source, File):
            given = Path(source) if isinstance(source, str) else source
            source = File(given, title, encoding=encoding)
        keys = [name for name in wanted if isinstance(name, CompositeKey)]
        plain = [column for name in wanted for column in getattr(name, "columns", [name])]
        table = concatenated(source.title, _read_parts(source, Request(plain, optional)))
        table.columns.update({key_of(key): composite(table, key) for key in keys})
        return table

    def __len__(self) -> int:
        return len(self.rows)

    def __contains__(self, column: str) -> bool:
        return bool(self.matching(column))

    def __getitem__(self, column: str) -> pa.ChunkedArray:
        return self.columns[column if column in self.columns else key_of(column)]

    def matching(self, name: str) -> list[str]:
        """The columns that a name with or without `*` stands for."""
        return matching(name, self.columns)

    def text(self, column: str, required: bool = False) -> pa.ChunkedArray:
        """The cells without surrounding spaces; "" for a blank, unless a value is `required`."""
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
            cell = self[column].slice(index, 1)
            self.refuse(index, column, why(quoted((cell if is_list(cell) else _as_text(cell))[0])))

    def place(self, index: int) -> str:
        """The file and the row of the table's `index`th row."""
        title = next(title for start, title in reversed(self.parts) if start <= index)
        return f"{title}, row {self.rows[index]}"

    def refuse(self, index: int, column: str, why: str) -> NoReturn:
        """Raises an error about one cell."""
        raise DataError(f"{self.place(index)}, column {column}: {why}.")


def is_list(column: pa.ChunkedArray) -> bool:
    """Whether each cell holds several values."""
    return hasattr(column.type, "value_field")


def parents_of(lists: pa.ChunkedArray) -> NDArray:
    """The row of each item of `pc.list_flatten(lists)`."""
    return np.repeat(np.arange(len(lists)), pc.list_value_length(lists).fill_null(0).to_numpy())


def _read_parts(file: File, request: Request) -> list[Cells]:
    if isinstance(file.source, pd.DataFrame):
        return [read_frame(file.source, file, request)]
    if not file.parts:
        raise DataError(f"{file.title} is missing.")
    if file.table or file.query or engine_of(file.source):
        return list(read_database(file.source, file, request))
    return [_read_part(part, file, request) for part in file.parts]


def composite(table: Table, key: str) -> pa.ChunkedArray:
    """Cells such as `7|2`. As in SQL, a key with a blank part is blank."""
    parts = []
    for column in getattr(key, "columns", [key]):
        text = canonical(table.text(column))
        text = pc.replace_substring(pc.replace_substring(text, "\\", "\\\\"), "|", "\\|")
        parts.append(pc.if_else(pc.equal(text, ""), None, text))
    return pa.chunked_array([pc.binary_join_element_wise(*parts, pa.scalar("|", parts[0].type))])


def _read_part(part: Part, file: File, request: Request) -> Cells:
    """A file's columns, and those that its folders' names hold."""
    mark_as_input(part.path)
    partition = {key_of(name): value for name, value in part.partition.items()}
    elsewhere = [name for name in request.wanted if matching(name, partition)]
    wanted = [name for name in request.wanted if name not in elsewhere]
    cells = read_file(part.path, file, Request(wanted, [*request.optional, *elsewhere]))
    constants = {
        key: pa.chunked_array([pa.repeat(partition[key], len(cells.rows))])
        for name in (*elsewhere, *request.optional)
        for key in matching(name, partition)
    }
    header = [*cells.header, *(name for name in part.partition if name not in cells.header)]
    return replace(cells, columns=constants | cells.columns, header=header)


def concatenated(title: str, parts: Sequence[Cells]) -> Table:
    """The parts' rows, one after another. A column whose type varies among them becomes text."""
    parts = [part for part in parts if len(part.rows)] or parts[:1]
    first, columns = parts[0], {}
    for part in parts:
        if differing := sorted(part.columns.keys() ^ first.columns.keys()):
            raise DataError(f"Only one of {first.title} and {part.title} has {differing[0]}.")
    for key in first.columns:
        pieces = [_plain(part.columns[key], f"{part.title}, column {key}") for part in parts]
        try:
            tables = [pa.table([piece], [key]) for piece in pieces]
            columns[key] = pa.concat_tables(tables, promote_options="permissive")[0]
        except (pa.ArrowInvalid, pa.ArrowTypeError):
            if any(map(is_list, pieces)):
                raise DataError(
                    f"{title}, column {key}: its type differs among the parts."
                ) from None
            columns[key] = pa.chunked_array([c for piece in pieces for c in _as_text(piece).chunks])
    starts = np.cumsum([0, *(len(part.rows) for part in parts)]).tolist()
    return Table(
        title if len(parts) > 1 else first.title,
        columns,
        np.concatenate([part.rows for part in parts]) if len(parts) > 1 else first.rows,
        first.separator if len({part.separator for part in parts}) == 1 else None,
        [note for part in parts for note in part.notes],
        list(zip(starts, (part.title for part in parts), strict=False)),
        header=first.header,
    )


def _plain(column: pa.ChunkedArray, place: str) -> pa.ChunkedArray:
    """As numbers, times, text, or flat lists of those. Refuses structs and maps."""
    kind = column.type
    if pa.types.is_struct(kind) or pa.types.is_map(kind) or pa.types.is_union(kind):
        raise DataError(f"{place}: its cells are {kind}. Give each field a column of its own.")
    if pa.types.is_dictionary(kind):
        return _plain(column.cast(kind.value_type), place)
    if pa.types.is_string_view(kind):  # as Polars writes text; few of Arrow's functions take it
        return column.cast(pa.large_string())
    if isinstance(kind, pa.BaseExtensionType):
        if kind.extension_name.startswith("pandas."):  # periods and intervals
            return pa.chunked_array([pa.array(column.to_pandas().astype("string"))])
        stored = pa.chunked_array([chunk.storage for chunk in column.chunks], kind.storage_type)
        return _of_bytes(stored, True) if kind == pa.uuid() else _plain(stored, place)
    if "binary" in str(kind) and not is_list(column):
        return _of_bytes(column, False)
    if not is_list(column):
        return column
    items, rows = _plain(pc.list_flatten(column), place), parents_of(column)
    if items.type == kind.value_type and not is_list(items):
        return column
    if is_list(items):  # a matrix in each cell
        items, rows = pc.list_flatten(items), rows[parents_of(items)]
    offsets = np.searchsorted(rows, np.arange(len(column) + 1))
    return pa.chunked_array([pa.LargeListArray.from_arrays(offsets, items.combine_chunks())])


def _of_bytes(column: pa.ChunkedArray, uuids: bool) -> pa.ChunkedArray:
    """Bytes that are readable text stay that. Others are spelt in hexadecimal."""

    def spelt(value: bytes) -> str:
        if uuids:
            return str(UUID(bytes=value))
        text = value.decode(errors="surrogateescape")
        return text if text.isprintable() and text == text.strip() else value.hex()

    encoded = column.cast(pa.large_binary()).combine_chunks().dictionary_encode()
    text = pa.array([spelt(value) for value in encoded.dictionary.to_pylist()], pa.large_string())
    return pa.chunked_array([text.take(encoded.indices)])


def _as_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_floating(column.type):  # as pandas holds whole numbers with gaps
        values = column.to_numpy()
        known = values[~np.isnan(values)]
        column = pa.chunked_array([pa.array(values, from_pandas=True)])
        if (known == known.round()).all() and (abs(known) <= 2**53).all():
            column = column.cast(pa.int64())
    if pa.types.is_decimal(column.type):
        with suppress(pa.ArrowInvalid):  # unless some have a fraction
            column = column.cast(pa.decimal256(76))
    text = column.cast(pa.large_string()).fill_null("")
    return pa.chunked_array(map(_trimmed, text.chunks), text.type)


def _trimmed(text: pa.Array) -> pa.Array:
    """Without surrounding spaces, and blank for `\\N`. Text that needs neither is not copied."""
    trimmed = pc.utf8_trim_whitespace(text)
    text = text if trimmed.nbytes == text.nbytes else trimmed
    gaps = pc.equal(text, SQL_NULL)
    return pc.if_else(gaps, "", text) if gaps.true_count else text
