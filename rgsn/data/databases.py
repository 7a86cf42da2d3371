"""SQLite and DuckDB files, opened so that nothing is written, installed or downloaded."""

import shutil
import sqlite3
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from itertools import chain, groupby, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from rgsn.errors import DataError

CELLS = 2**16  # that are held as Python objects at a time
MANY_CELLS = 2**18  # from which a SQLite table is read without them
PATIENCE = 10.0  # seconds to wait for a writer's lock
LOGS = {"sqlite": "-wal", "duckdb": ".wal"}  # hold the changes that are not yet in the main file
SHADOWS = "config content data docsize idx node parent rowid segdir segments stat"  # FTS, R*Tree
ADVICE = {
    "database is locked": "Another program is writing to it. Try again when that has finished.",
    "readonly database": "A write was cut short. Open it once in SQLite, which repairs it.",
    "Could not set lock": "Another program has it open for writing. Close it there.",
    "different configuration": "Close your own connection to it first.",
    "disabled by configuration": "A query or view may read only the database's own tables.",
    " extension": "rgsn loads no DuckDB extension.",
}


class ForeignKey(NamedTuple):
    """Columns whose values name a row of another table, or of their own."""

    columns: tuple[str, ...]
    table: str
    key: tuple[str, ...]  # the columns of `table`; none for its primary key


def engine_of(path: Path) -> str | None:
    """`sqlite` or `duckdb` if a file starts as those do, whatever its name."""
    if not path.is_file():
        return None
    with path.open("rb") as file:
        start = file.read(16)
    is_duckdb = start[8:12] == b"DUCK" and start.endswith(b"\0")  # which no text has
    return "sqlite" if start == b"SQLite format 3\0" else "duckdb" if is_duckdb else None


def logs_of(path: Path) -> list[Path]:
    """A database's write-ahead log, if it has one that holds something."""
    logs = [Path(f"{path.resolve()}{LOGS[engine]}")] if (engine := engine_of(path)) else []
    return [log for log in logs if log.exists() and log.stat().st_size]


def identifier(name: str) -> str:
    """A name as SQL spells it, whatever characters it holds."""
    return '"' + name.replace('"', '""') + '"'


class Database(ABC):
    """An open database. `tables` and `views` give each one's name in SQL, by its plain name."""

    tables: dict[str, str]
    views: dict[str, str]

    def __init__(self, path: Path, connection: Any) -> None:
        self.path, self.connection = path, connection

    def source(self, table: str | None, query: str | None) -> str:
        """What follows FROM, for a query or for a table or view in any letter case."""
        if query:  # as a subquery, it can be nothing but one SELECT
            return f"(\n{query.strip().rstrip(';')}\n)"
        known = self.tables | self.views
        for name in sorted(known, key=lambda name: name != table):
            if name.casefold() == (table or "").casefold().removeprefix("main."):
                return known[name]
        why = f"has no table {table}" if table else "is a database, so it needs `table` or `query`"
        raise DataError(f"{self.path} {why}. Choose from: {', '.join(known) or 'nothing'}.")

    def columns(self, source: str) -> list[str]:
        """The names of a source's columns."""
        found = self.connection.execute(f"SELECT * FROM {source} LIMIT 0").description
        return [column[0] for column in found]

    @abstractmethod
    def read(self, source: str, columns: Sequence[str]) -> Iterator[pa.Table]:
        """Some columns, in one or more batches of rows. Their types may differ among batches."""

    @abstractmethod
    def keys(self, table: str) -> tuple[tuple[str, ...], list[ForeignKey]]:
        """The primary key and the foreign keys that a table declares."""

    def _rows(self, sql: str, *parameters: str) -> list[Any]:
        return self.connection.execute(sql, parameters).fetchall()


class _SQLite(Database):
    def __init__(self, path: Path, connection: sqlite3.Connection) -> None:
        super().__init__(path, connection)
        connection.text_factory = lambda text: text.decode("utf-8", "backslashreplace")
        found = self._rows(
            "SELECT name, type = 'view' OR rootpage = 0 FROM sqlite_master "
            "WHERE type IN ('table', 'view') AND name NOT GLOB 'sqlite_*' ORDER BY name"
        )
        # A virtual table, such as a search index, counts as a view. So do the tables behind it.
        virtual = self._rows("SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage = 0")
        behind = {f"{name}_{part}" for (name,) in virtual for part in SHADOWS.split()}
        self.views = {n: identifier(n) for n, is_view in found if is_view or n in behind}
        # Through an index, the rows' order would depend on which columns are read.
        self.tables = {n: f"{identifier(n)} NOT INDEXED" for n, _ in found if n not in self.views}

    def read(self, source: str, columns: Sequence[str]) -> Iterator[pa.Table]:
        chosen, width = ", ".join(map(identifier, columns)) or "NULL", max(len(columns), 1)
        whole = self._at_once(source, columns) if columns else None
        if whole is not None:
            yield whole
            return
        cursor, cells = self.connection.execute(f"SELECT {chosen} FROM {source}"), [None]
        while cells:
            cells = list(chain.from_iterable(islice(cursor, CELLS // width + 1)))
            yield pa.table({str(at): _loosely_typed(cells[at::width]) for at in range(width)})

    def _at_once(self, source: str, columns: Sequence[str]) -> pa.Table | None:
        """A large table through ADBC, which makes no Python objects; or None if that is unsafe.

        ADBC has its own copy of SQLite, and two copies in one process do not see each other's
        locks. So it takes none, and reads under ours. That rules out a write-ahead log in use.
        """
        if source not in self.tables.values() or self._rows("PRAGMA journal_mode") == [("wal",)]:
            return None
        with self.connection, ExitStack() as stack:
            self.connection.execute("BEGIN")
            ((count,),) = self._rows(f"SELECT count(*) FROM {source}")
            if count * len(columns) < MANY_CELLS:
                return None
            names = list(map(identifier, columns))
            sql = f"SELECT {', '.join(names)} FROM {source}"
            if (table := _through_adbc(self.path, sql, count, stack)) is None:
                return None
            # ADBC rounds a number that shares its column with text, or a huge one with fractions.
            mixed = []
            for name, cells in zip(names, table.columns, strict=True):
                if pa.types.is_floating(cells.type) and pc.max(pc.abs(cells)).as_py() >= 2**53:
                    return None
                if not pa.types.is_floating(cells.type) and not pa.types.is_integer(cells.type):
                    least = (
                        "''" if pa.types.is_string(cells.type) else "x''"
                    )  # numbers < text < blobs
                    mixed.append(f"WHEN {name} < {least} COLLATE BINARY THEN 1")
            sql = f"SELECT 1 FROM {source} WHERE CASE {' '.join(mixed)} END LIMIT 1"
            return None if mixed and self._rows(sql) else table

    def keys(self, table: str) -> tuple[tuple[str, ...], list[ForeignKey]]:
        own = self._rows("SELECT name FROM pragma_table_info(?) WHERE pk ORDER BY pk", table)
        sql = 'SELECT id, "table", "from", "to" FROM pragma_foreign_key_list(?) ORDER BY id, seq'
        foreign = []
        for (_, other), rows in groupby(self._rows(sql, table), lambda row: row[:2]):
            columns, key = zip(*(row[2:] for row in rows), strict=True)
            foreign.append(ForeignKey(columns, other, key if all(key) else ()))
        return tuple(name for (name,) in own), foreign


def _through_adbc(path: Path, sql: str, count: int, stack: ExitStack) -> pa.Table | None:
    """The `count` rows of a query; None if it fails, or if some text is not UTF-8."""
    import adbc_driver_manager as adbc
    import adbc_driver_sqlite

    try:
        uri = f"{path.resolve().as_uri()}?mode=ro&immutable=1"
        database = stack.enter_context(adbc_driver_sqlite.connect(uri))
        connection = stack.enter_context(adbc.AdbcConnection(database))
        statement = stack.enter_context(adbc.AdbcStatement(connection))
        # In one batch, since the first decides the columns' types.
        statement.set_options(**{"adbc.sqlite.query.batch_rows": str(count)})
        statement.set_sql_query(sql)
        table = pa.table(statement.execute_query()[0])
        table.validate(full=True)
    except (adbc.Error, pa.ArrowException, OSError):
        return None
    return table if len(table) == count else None


def _loosely_typed(cells: list[Any]) -> pa.Array:
    """SQLite lets one column hold numbers, text and bytes. Such a column becomes text."""
    try:
        return pa.array(cells)
    except (pa.ArrowInvalid, pa.ArrowTypeError):
        spelt = [c.hex() if isinstance(c, bytes) else "" if c is None else str(c) for c in cells]
        return pa.array(spelt, pa.large_string())


class _DuckDB(Database):
    def __init__(self, path: Path, connection: Any) -> None:
        super().__init__(path, connection)
        self.tables, self.views, self.places = {}, {}, dict[str, tuple[str, str]]()
        for catalog, schema, table, kind in self._rows(
            "SELECT table_catalog, table_schema, table_name, table_type "
            "FROM information_schema.tables ORDER BY ALL"
        ):
            name = _qualified(schema, table)
            spelt = ".".join(map(identifier, (catalog, schema, table)))
            (self.views if kind == "VIEW" else self.tables)[name] = spelt
            self.places[name] = schema, table

    def read(self, source: str, columns: Sequence[str]) -> Iterator[pa.Table]:
        kinds = {name: kind for name, kind, *_ in self._rows(f"DESCRIBE SELECT * FROM {source}")}
        chosen = ", ".join(_portable(identifier(name), kinds[name]) for name in columns) or "NULL"
        yield pa.table(self.connection.sql(f"SELECT {chosen} FROM {source}"))

    def keys(self, table: str) -> tuple[tuple[str, ...], list[ForeignKey]]:
        schema, name = self.places[table]
        found = self._rows(
            "SELECT constraint_column_names, referenced_table, referenced_column_names "
            "FROM duckdb_constraints() WHERE schema_name = ? AND table_name = ? "
            "AND constraint_type IN ('PRIMARY KEY', 'FOREIGN KEY') ORDER BY constraint_index",
            schema,
            name,
        )
        own = next((tuple(columns) for columns, other, _ in found if not other), ())
        return own, [
            ForeignKey(tuple(c), _qualified(schema, t), tuple(k)) for c, t, k in found if t
        ]


def _qualified(schema: str, table: str) -> str:
    return table if schema == "main" else f"{schema}.{table}"


def _portable(column: str, kind: str) -> str:
    """An expression for a column, in a type that Arrow can make text or numbers of."""
    if kind.startswith(("DATE", "TIMESTAMP")) and "[" not in kind:
        return f"CASE WHEN isfinite({column}) THEN {column} END"
    if kind in ("BIT", "BIGNUM", "VARINT", "UHUGEINT", "TIME WITH TIME ZONE"):
        return f"{column}::VARCHAR"
    return f"epoch({column})" if kind == "INTERVAL" else column


@contextmanager
def open_database(path: Path, title: str | None = None) -> Iterator[Database]:
    """Opens a database for reading. Its errors become `DataError`s that start with `title`."""
    errors: type[Exception] = sqlite3.Error
    try:
        with ExitStack() as stack:
            if (engine := engine_of(path)) == "sqlite":
                yield _SQLite(path, _connect_sqlite(path.resolve(), stack))
            elif engine == "duckdb":
                import duckdb

                errors = duckdb.Error
                yield _DuckDB(path, stack.enter_context(offline_duckdb(path)))
            else:
                raise DataError(f"{path} is not a SQLite or DuckDB file, so it has no tables.")
    except errors as error:
        why = " ".join(str(error).partition("\n\n")[0].split()).rstrip(".")
        advice = next((f" {ADVICE[words]}" for words in ADVICE if words in why), "")
        raise DataError(f"{title or path} cannot be read: {why}.{advice}") from error


@contextmanager
def offline_duckdb(path: Path | None = None) -> Iterator[Any]:
    """A connection to a DuckDB file, or to none, that can reach no extension and no other file.

    So a cache has only the database to watch. With one thread, rows always come in one order.
    """
    import duckdb

    with TemporaryDirectory() as spill:
        options: dict[str, Any] = {"temp_directory": spill, "threads": 1}
        options |= {f"auto{verb}_known_extensions": False for verb in ("install", "load")}
        with duckdb.connect(path.resolve() if path else "", bool(path), options) as connection:
            yield connection.execute("SET TimeZone = 'UTC'; SET enable_external_access = false")


def _connect_sqlite(path: Path, stack: ExitStack) -> sqlite3.Connection:
    """Even a reader of a database in WAL mode makes files beside it, unless they are there."""
    log, options = Path(f"{path}-wal"), "mode=ro"
    with path.open("rb") as file:
        is_wal = file.read(20)[18:] == b"\2\2"
    if is_wal and not (log.exists() and Path(f"{path}-shm").exists()):  # so nobody has it open
        stack.enter_context(_unchanged(path))
        if logs_of(path):
            folder = stack.enter_context(TemporaryDirectory())
            _, path = (Path(shutil.copy(file, folder)) for file in (log, path))
        else:
            options += "&immutable=1"
    connection = sqlite3.connect(f"{path.as_uri()}?{options}", PATIENCE, uri=True)
    return stack.enter_context(closing(connection))


@contextmanager
def _unchanged(path: Path) -> Iterator[None]:
    """For a file that is read without a lock."""
    before = path.stat().st_mtime_ns
    yield
    if path.stat().st_mtime_ns != before:
        raise DataError(f"{path} changed while it was read. Try again.")
