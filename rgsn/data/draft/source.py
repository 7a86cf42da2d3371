"""The tables of a database, a workbook or a folder, and what is guessed about each."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from numpy.typing import NDArray

from rgsn.data.databases import ForeignKey, engine_of, open_database
from rgsn.data.draft.kinds import Kind, kind_of
from rgsn.data.source import reading
from rgsn.data.tables.file import File
from rgsn.data.tables.formats import PARQUET, WORKBOOKS
from rgsn.data.tables.read import Table
from rgsn.errors import DataError
from rgsn.outputs import OverwriteError, check_output

SUFFIXES = (".csv", ".tsv", ".tab", ".psv", ".txt", ".dat", *PARQUET, *WORKBOOKS)
COMPRESSED = (".gz", ".bz2", ".zst")
NOT_TABLES = ("readme", "license.txt", "licence.txt", "requirements.txt")


@dataclass(eq=False)
class Link:
    """A foreign key, which becomes a relation."""

    columns: tuple[str, ...]
    node: str  # the type that it names
    evidence: str
    parent: "Source | None" = None  # that type's table, if it has one
    key: tuple[str, ...] = ()  # the parent's columns that it names
    rows: NDArray | None = None  # for each row, its parent's row or -1
    dangling: int = 0  # cells that name no row
    separator: str | None = None


@dataclass(eq=False)
class Source:
    """A table, with what has been decided about it so far."""

    name: str
    file: File
    cells: Table
    kinds: dict[str, Kind]  # of the columns that have no other job
    key: tuple[str, ...] = ()
    declared: list[ForeignKey] = field(default_factory=list)
    links: list[Link] = field(default_factory=list)
    is_junction: bool = False  # its rows are edges, and not nodes
    time: tuple[str, ...] | Link = ()  # its columns, or the link to the row whose time it has
    times: NDArray | None = None  # in seconds

    def column(self, name: str) -> str | None:
        """A column as the table spells it, from its name in any letter case."""
        alike = [column for column in self.cells.header if column.casefold() == name.casefold()]
        return name if name in alike else next(iter(alike), None)

    def features(self, key: str | None = None) -> list[str]:
        """The columns of one kind, or of any."""
        return [c for c, kind in self.kinds.items() if kind.key and key in (None, kind.key)]


def read_sources(path: Path, asked: str = "") -> tuple[list[Source], dict[str, str]]:
    """The tables at `path`; and the names of those that are left out, with the reasons.

    A view counts only if there is no table, or if `asked` is it or one of its columns.
    """
    if not path.exists():
        raise DataError(f"{path} is missing.")
    sources, left_out = dict[str, Source](), dict[str, str]()
    for name, file, key, declared in list(_files(path, asked, left_out)):
        try:
            cells, kinds = _read(file)
        except DataError as error:
            left_out[name] = str(error).rstrip(".")
            continue
        if not len(cells):
            left_out[name] = "no rows"
        elif (name := name.replace("/", "_")) in sources:
            raise DataError(f"{sources[name].file.title} and {file.title} are both {name}.")
        else:
            sources[name] = Source(name, file, cells, kinds, key, declared)
    if not sources:
        reasons = "".join(f"\n  {name}: {why}" for name, why in left_out.items())
        raise DataError(f"{path} holds no table that can be read.{reasons}")
    return list(sources.values()), left_out


def _files(
    path: Path, asked: str, left_out: dict[str, str]
) -> Iterator[tuple[str, File, tuple[str, ...], list[ForeignKey]]]:
    """Each table's name and file, and the keys that it declares."""
    if engine_of(path):
        with open_database(path) as database:
            for name in database.tables:
                yield name, File(path, table=name), *database.keys(name)
            for name in database.views:
                if not database.tables or f"{asked}.".casefold().startswith(f"{name}.".casefold()):
                    yield name, File(path, table=name), (), []
                else:
                    left_out[name] = "a view"
    elif path.suffix.lower() in WORKBOOKS:
        sheets = _sheets(path)
        for sheet in sheets:
            yield sheet if sheets[1:] else path.stem, File(path, sheet=sheet), (), []
    elif path.is_file():
        yield _stem(path), File(path), (), []
    else:
        entries = sorted(p for p in path.iterdir() if not p.name.startswith((".", "_", "~$")))
        tables = [entry for entry in entries if _is_table(entry)]
        for entry in tables or [entry for entry in entries if engine_of(entry)]:
            if entry.is_dir():
                yield entry.name, File(entry), (), []
            else:
                yield from _files(entry, asked, left_out)


def _sheets(path: Path) -> list[str]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with reading(path), CalamineWorkbook.from_path(path) as book:
            return book.sheet_names
    except CalamineError as error:
        raise DataError(f"{path} cannot be read as a workbook: {error}.") from error


def _uncompressed(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() in COMPRESSED else path


def _stem(path: Path) -> str:
    return _uncompressed(path).stem


def _is_table(path: Path) -> bool:
    """A table's file or a folder of its parts; but not rgsn's own output, such as predictions."""
    if path.is_dir():
        parts = [part.path for part in File(path).parts]
        return bool(parts) and all(map(_is_table, parts))
    if _uncompressed(path).suffix.lower() not in SUFFIXES or path.name.lower().startswith(
        NOT_TABLES
    ):
        return False
    try:
        check_output(path)
    except OverwriteError:
        return True
    return False


def _read(file: File) -> tuple[Table, dict[str, Kind]]:
    """All columns but those that cannot be read, such as structs; and their kinds."""
    try:
        cells = Table.read(file, ["*"])
    except DataError:
        cells = Table.read(file, [])
        for name in filter(None, cells.header):
            with suppress(DataError):
                cells.columns.update(Table.read(file, [name]).columns)
        if not cells.columns:
            raise
    names = [name for name in cells.header if name.strip()]
    kinds = {n: kind_of(cells, n) if n in cells else Kind(None, "cannot be read") for n in names}
    return replace(cells, header=[name for name in names if name in cells]), kinds
