"""Reading delimited text so that every line is a row, part of one, the header or a reported note.

Arrow reads a file in which each line is one row. The csv module reads any other, record by record.
"""

import csv
import io
import re
from array import array
from collections.abc import Iterator
from itertools import islice
from typing import NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray

from rgsn.data.tables.columns import Cells, Request, quoted
from rgsn.data.tables.file import File
from rgsn.data.tables.header import UNIT, Header, comment_marks, dialect, find_header, is_comment
from rgsn.errors import DataError

MOST_TITLE_LINES = 100
BLOCK = 2**24  # bytes parsed at a time, and so the longest row
BATCH = 2**17  # cells that are held as Python strings
SHOWN_LINES = 5


def read_delimited(title: str, data: bytes, file: File, request: Request) -> Cells:
    """The requested columns of UTF-8 text, as text."""
    csv.field_size_limit(max(BLOCK, csv.field_size_limit()))
    data = data.removeprefix("\ufeff".encode())
    lines = list(islice(_lines(data), (file.skip or 0) + MOST_TITLE_LINES + 2))
    header = find_header(title, lines, file, request)
    chosen = request.positions(title, header.names)
    body = _Body(title, data, len("".join(lines[: header.start]).encode()), file, header)
    body.skipped += [(n, line) for n, line in enumerate(lines[: header.above], 1) if line.strip()]
    columns, rows = body.read(list(chosen.values()))
    if file.header is None and len(columns) > 1:
        _check_header_is_not_repeated(
            title, [header.names[i] for i in chosen.values()], columns, rows
        )
    named = dict(zip(chosen, columns, strict=True))
    notes = _notes(title, body.skipped)
    return Cells(title, named, rows, header.separator, notes, header=header.names)


class _Body:
    """The lines below the header, which are `data` from the byte `start` on."""

    def __init__(self, title: str, data: bytes, start: int, file: File, header: Header) -> None:
        self.title, self.file, self.header, self.width = title, file, header, len(header.names)
        self.separator = header.separator if len(header.separator.encode()) == 1 else UNIT
        self.skipped: list[tuple[int, str]] = []  # titles and comments, with their rows' numbers
        if self.separator == UNIT:
            data, start = data[start:].replace(header.separator.encode(), UNIT.encode()), 0
        self.data = data.replace(b"\t", b" ") if self.separator == " " else data
        self.start = start
        self.quoted = file.quote is not False and self._has(b'"')
        # RFC 4180, with spaces allowed around a quoted cell and quotes inside an unquoted one.
        ends = re.escape(self.separator) + r"\r\n"
        pad = "" if self.separator == " " else " *+"
        cell = rf'{pad}(?:"(?:[^"]++|"")*+"{pad}|(?!")[^{ends}]*+)'
        self.well_quoted = re.compile(rf"(?:{cell}[{ends}])*+{cell}".encode()).fullmatch
        if self.quoted and self._has(b'\\"') and not self.well_quoted(self.data, start):
            # Spark and R's write.table escape a quote with a backslash.
            doubled = re.sub(rb'\\([\\"])', lambda m: m[1].replace(b'"', b'""'), self.data[start:])
            if self.well_quoted(doubled):
                self.data, self.start = doubled, 0

    def _has(self, text: bytes) -> bool:
        return self.data.find(text, self.start) >= 0

    def read(self, positions: list[int]) -> tuple[list[pa.ChunkedArray], NDArray]:
        """Those columns, less the empty rows; and each row's number in a spreadsheet."""
        columns, rows = self._by_arrow(positions) or self._by_records(positions)
        if self.separator == UNIT and self.quoted:
            columns = [pc.replace_substring(c, UNIT, self.header.separator) for c in columns]
        return columns, rows

    def _by_arrow(self, positions: list[int]) -> tuple[list[pa.ChunkedArray], NDArray] | None:
        """None unless each line is exactly one row."""
        data, names = self.data, [str(number) for number in range(self.width)]
        for mark in map(str.encode, comment_marks(self.file)):
            if self._has(mark) and (data.startswith(mark, self.start) or self._has(b"\n" + mark)):
                return None
        if self.quoted and self.separator != " " and self._has(b' "'):
            padded = rb'(?m)(^|%b) +"' % re.escape(self.separator).encode()
            if pc.match_substring_regex(pa.scalar(data, pa.large_binary()), padded).as_py():
                return None
        try:
            table = pyarrow.csv.read_csv(
                pa.py_buffer(data)[self.start :],
                pyarrow.csv.ReadOptions(block_size=BLOCK, column_names=names),
                pyarrow.csv.ParseOptions(
                    delimiter=self.separator,
                    quote_char=self.quoted and '"',
                    ignore_empty_lines=False,
                ),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
            )
        except pa.ArrowInvalid:
            return None
        if len(table) != data.count(b"\n", self.start) + (not data.endswith(b"\n")):
            return None
        filled = np.concatenate([_filled(batch) for batch in table.to_batches()])
        table = table.select(positions)
        rows = np.arange(self.header.start + 1, self.header.start + 1 + len(table), dtype=np.uint32)
        return (
            (table.columns, rows) if filled.all() else (table.filter(filled).columns, rows[filled])
        )

    def _by_records(self, positions: list[int]) -> tuple[list[pa.ChunkedArray], NDArray]:
        records, rows, batches = self._records(), array("I"), list[pa.Array]()
        while not batches or len(batches[-1]):
            flat: list[str] = []  # a list for each row would keep the garbage collector busy
            for row, cells in islice(records, BATCH // max(self.width, 1) + 1):
                rows.append(row)
                flat += cells
            batches.append(pa.array(flat, pa.large_string()))
        columns = [
            pa.chunked_array([b.take(np.arange(at, len(b), self.width)) for b in batches])
            for at in positions
        ]
        return columns, np.asarray(rows)

    def _records(self) -> Iterator[tuple[int, list[str]]]:
        """Each row that holds something, with its number."""
        row, marks, record = self.header.start, comment_marks(self.file), list[str]()
        doubtful, sure = list[tuple[int, int]](), 0  # records of several lines

        def lines() -> Iterator[str]:
            nonlocal row
            for line in _lines(self.data[self.start :]):
                if not record:
                    row += 1
                    if line.startswith(marks) and self._is_comment(row, line):
                        self.skipped.append((row, line.replace(UNIT, self.header.separator)))
                        continue
                record.append(line)
                yield line

        try:
            for cells in csv.reader(lines(), **dialect(self.separator, self.file)):
                if len(record) > 1 and not self.well_quoted("".join(record).encode()):
                    self._refuse_quote(row, "is opened and never closed at the end of a cell")
                elif len(record) > 1 and self._look_like_rows(record):
                    doubtful.append((row, len(record)))
                elif len(record) > 1:
                    sure += 1
                record.clear()
                if "".join(cells).strip():
                    yield row, cells if len(cells) == self.width else self._fitted(row, cells)
        except csv.Error:  # a cell above the limit
            self._refuse_quote(row, "is opened and never closed")
        # Where cells of several lines are common, a few look like rows by chance.
        if self.file.quote is None and len(doubtful) > sure / 2:
            row, count = doubtful[0]
            why = f"joins {count:,} lines that look like rows"
            self._refuse_quote(row, f"{why}. If they are one cell, set `quote: true`")

    def _is_comment(self, row: int, line: str) -> bool:
        """Unless `comment` is set, `#ff0000,red` is a row if it has the shape of one."""
        cells = next(csv.reader([line], **dialect(self.separator, self.file)))
        if self.file.comment or len(cells) == 1 < self.width:
            return True
        if not is_comment(line, self.file):
            return False
        if len(cells) == self.width and all(
            not above.startswith(line[0]) for _, above in self.skipped
        ):
            why = f"{quoted(line)} may be a comment or a row. Set `comment: '{line[0]}'` or `false`"
            self._refuse(row, why)
        return True

    def _fitted(self, row: int, cells: list[str]) -> list[str]:
        """Blank cells beyond the last column do no harm."""
        if len(cells) < self.width or "".join(cells[self.width :]).strip():
            under = "in a table" if self.file.header is False else "under a header"
            self._refuse(
                row,
                f"{len(cells)} cells {under} of {self.width}. "
                f"A cell that holds {self.header.separator!r} needs quotes",
            )
        return cells[: self.width]

    def _look_like_rows(self, lines: list[str]) -> bool:
        """Whether a record's lines would each be a row without two stray quotes that pair up."""
        separator, marks = self.separator.strip(" ") or None, comment_marks(self.file)
        data = [line for line in lines if line.strip() and not line.startswith(marks)]
        widths = [len(line.split(separator)) for line in data]
        # The first and the last may have separators inside quotes.
        plain = set(widths[1:-1] or [min(widths, default=0)])
        return len(data) > 1 and min(widths) >= self.width and plain <= {self.width}

    def _refuse_quote(self, row: int, why: str) -> NoReturn:
        self._refuse(
            row, f"a quotation mark {why}. If quotes are plain text here, set `quote: false`"
        )

    def _refuse(self, row: int, why: str) -> NoReturn:
        raise DataError(f"{self.title}, row {row}: {why}.")


def _lines(data: bytes) -> Iterator[str]:
    return io.TextIOWrapper(io.BytesIO(data), "utf-8", newline="")


def _filled(batch: pa.RecordBatch) -> NDArray:
    """Which rows have something in some cell."""
    filled = np.zeros(len(batch), bool)
    for column in batch.columns:
        filled |= pc.binary_length(pc.utf8_trim_whitespace(column)).to_numpy() > 0
        if filled.all():
            break
    return filled


def _check_header_is_not_repeated(
    title: str, names: list[str], columns: list[pa.ChunkedArray], rows: NDArray
) -> None:
    """Files that were joined end to end would gain a node named after each column."""
    same = np.flatnonzero(pc.equal(columns[0], names[0]))
    for name, column in zip(names[1:], columns[1:], strict=True):
        same = same[np.asarray(pc.equal(column.take(same), name))] if len(same) else same
    if len(same):
        raise DataError(
            f"{title}, row {rows[same[0]]}: the header is repeated. Delete the row, or set "
            "`header: true` if it is data."
        )


def _notes(title: str, skipped: list[tuple[int, str]]) -> list[str]:
    notes = [f"{title}, row {row}: skipped {quoted(line)}" for row, line in skipped[:SHOWN_LINES]]
    more = len(skipped) - len(notes)
    return notes + [f"{title}: skipped {more:,} more titles and comments"] * bool(more)
