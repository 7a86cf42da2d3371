"""Telling which of a description's tables are as they were, and which rows the others have gained.

Every byte is hashed each time, so no edit is missed, whatever the files' names and time stamps.
"""

import hashlib
import io
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields, replace
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from rgsn.data.databases import engine_of
from rgsn.data.source import reading
from rgsn.data.tables.columns import CompositeKey
from rgsn.data.tables.file import File, Part
from rgsn.data.tables.read import Table
from rgsn.data.tables.spec import Spec
from rgsn.outputs import mark_as_input

BLOCK = 2**20  # bytes that are hashed at a time
HEAD_LINES = 128  # more than the reader looks at to find the header and the separator
TEXT = (".csv", ".tsv", ".txt", ".tab", ".dat", ".psv")  # formats that rows can be appended to


class Content(NamedTuple):
    """What one file held."""

    form: str  # what its path says of how it is read
    size: int
    digest: str


class Version(NamedTuple):
    """What a description said, and what each of its tables' files held."""

    description: str
    tables: list[list[Content]]  # in the order of `files_of`

    def to_plain(self) -> tuple[Any, ...]:
        """As plain data."""
        return self.description, [list(map(tuple, parts)) for parts in self.tables]

    @staticmethod
    def from_plain(plain: tuple[Any, ...]) -> "Version":
        """The inverse of `to_plain`."""
        return Version(plain[0], [[Content(*part) for part in parts] for parts in plain[1]])


class Gain(NamedTuple):
    """What follows a table's earlier rows, which are all still there."""

    extended: Part | None  # the last of the earlier files, if rows were appended to it
    start: int  # the first byte of those rows
    parts: list[Part]  # further files


class Comparison(NamedTuple):
    """The tables now, and those that differ from an earlier version of the same description."""

    version: Version
    changed: dict[File, Gain | None] | None  # None for a table that was edited, or for all
    stamps: dict[Path, tuple[int, ...]]  # from before the files were hashed

    def is_current(self) -> bool:
        """Whether no file has been written to since, so that what was read is what was hashed."""
        return all(path.exists() and _stamp(path) == stamp for path, stamp in self.stamps.items())


def files_of(spec: Spec) -> list[File]:
    """The tables that make the graph."""
    files = [nodes.file for nodes in spec.nodes.values()] + [edges.file for edges in spec.edges]
    return [file for file in dict.fromkeys(files) if file]


def compare(spec: Spec, earlier: Version | None = None) -> Comparison | None:
    """Hashes the tables. None if any is a frame or in a database, whose views may read anything."""
    files = files_of(spec)
    if not all(f.parts and not (f.table or f.query or engine_of(f.parts[0].path)) for f in files):
        return None
    description = _in_words(spec, files)
    stamps = {part.path: _stamp(part.path) for file in files for part in file.parts}
    is_same = earlier is not None and earlier.description == description
    before = earlier.tables if earlier and is_same else [[] for _ in files]
    with ThreadPoolExecutor() as threads:
        tables, gains = zip(*threads.map(_compare_table, files, before), strict=True)
    found = zip(files, tables, before, gains, strict=True)
    changed = {file: gain for file, now, old, gain in found if now != old}
    return Comparison(Version(description, list(tables)), changed if is_same else None, stamps)


def read_gain(file: File, gain: Gain, columns: list[str]) -> tuple[Table, int] | None:
    """A table that ends in the new rows, and their number. None if they cannot be told apart.

    Appended rows are read below the file's first lines, so that they are read as the file would be.
    """
    if gain.extended is None:
        table = Table.read(_with_parts(file, gain.parts), columns)
        return table, len(table)
    with reading(gain.extended.path), gain.extended.path.open("rb") as source:
        head = b"".join(islice(source, (file.skip or 0) + HEAD_LINES))[: gain.start]
        source.seek(gain.start)
        tail = source.read()
        if head.count(b'"') % 2 or not _are_independent(source, gain.start, tail):
            return None
    with TemporaryDirectory() as folder:
        part = gain.extended._replace(path=Path(folder) / gain.extended.path.name)
        part.path.write_bytes(head)
        before = Table.read(_with_parts(file, [part]), columns)
        part.path.write_bytes(head + tail)
        after = Table.read(_with_parts(file, [part, *gain.parts]), columns)
    is_alike = all(after[c][: len(before)].equals(before[c]) for c in before.columns)
    return (after, len(after) - len(before)) if is_alike and after.notes == before.notes else None


def _are_independent(source: io.BufferedReader, start: int, tail: bytes) -> bool:
    """Whether the `tail` starts a row, and leaves the meaning of the file's quotes as it was."""
    source.seek(max(start - BLOCK, 0))
    last = source.read(min(start, BLOCK))
    if not last.endswith(b"\n") or b'\\"' in tail:
        return False
    if any(line.count(b'"') % 2 for line in (last + tail).splitlines()[-tail.count(b"\n") - 2 :]):
        return False
    if b'"' not in tail and b"\\" not in tail:
        return True
    source.seek(0)
    return not any(b"\\" in block for block in _blocks(source, start))


def _compare_table(file: File, before: list[Content]) -> tuple[list[Content], Gain | None]:
    now, grew = list[Content](), False
    for index, part in enumerate(file.parts):
        mark_as_input(part.path)
        old = before[index] if index == len(before) - 1 else None
        form = repr(("".join(part.path.suffixes[-1:]).lower(), part.partition))
        with reading(part.path), part.path.open("rb") as source:
            digest, size = hashlib.sha256(), part.path.stat().st_size
            for block in _blocks(source, min(old.size, size) if old else 0):
                digest.update(block)
            grew |= old == Content(form, source.tell(), digest.hexdigest())
            for block in _blocks(source, size - source.tell()):
                digest.update(block)
        now.append(Content(form, size, digest.hexdigest()))
    if not grew or now[: len(before) - 1] != before[:-1]:
        return now, None
    last, further = file.parts[len(before) - 1], file.parts[len(before) :]
    if now[len(before) - 1] == before[-1]:
        return now, Gain(None, 0, further)
    is_text = last.path.suffix.lower() in TEXT and "\n".encode(file.encoding) == b"\n"
    return now, Gain(last, before[-1].size, further) if is_text else None


def _stamp(path: Path) -> tuple[int, ...]:
    found = path.stat()
    return found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns


def _blocks(source: io.BufferedReader, count: int) -> Iterator[bytes]:
    """The next `count` bytes."""
    while count > 0 and (block := source.read(min(count, BLOCK))):
        count -= len(block)
        yield block


def _with_parts(file: File, parts: list[Part]) -> File:
    some = replace(file)
    vars(some)["parts"] = parts
    return some


def _in_words(spec: Spec, files: list[File]) -> str:
    """All that decides how the tables are read, but not where they are."""

    def plain(value: Any) -> Any:
        if isinstance(value, File):
            options = [f.name for f in fields(File) if f.name not in ("source", "title")]
            return value in files and files.index(value), [getattr(value, o) for o in options]
        if isinstance(value, CompositeKey):
            return list(value.columns)
        if isinstance(value, dict):
            return plain(list(value.items()))
        return list(map(plain, value)) if isinstance(value, list | tuple) else value

    return repr(plain(spec[1:]))
