"""Where a table is stored, and how it is written."""

import glob
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from textwrap import shorten
from typing import NamedTuple
from urllib.parse import unquote

import pandas as pd

from rgsn.data.databases import logs_of
from rgsn.errors import DataError

HIVE_GAP = "__HIVE_DEFAULT_PARTITION__"
CATALOGUES = ("_delta_log", ".hoodie")  # which say that some of a folder's files are outdated


class Part(NamedTuple):
    """One of a table's files."""

    path: Path
    partition: dict[str, str]  # the columns that its folders' names hold, as in year=2024/


@dataclass(eq=False)
class File:
    """A table's source, with the options that `graph.yaml` may give beside `file`.

    An option that is None is settled from the contents, and refused where they are ambiguous.

    Args:
        source: a file, a folder of parts, a pattern such as `visits-*.csv`, or a frame.
        title: names a frame in errors.
        header: whether a row names the columns. If not, they are named 0, 1, 2 and so on.
        skip: the number of lines above the header, or above the first row if there is none.
        delimiter: what separates cells. A space also stands for any run of spaces and tabs.
        comment: what starts a line that is not data; "" if every line is.
        quote: True if a quoted cell may hold whole rows; False if `"` is an ordinary character.
        encoding: of a text file.
        sheet: of a workbook.
        table: of a database; or a view.
        query: in place of `table`, a SELECT.
    """

    source: Path | pd.DataFrame
    title: str = "The frame"
    header: bool | None = None
    skip: int | None = None
    delimiter: str | None = None
    comment: str | None = None
    quote: bool | None = None
    encoding: str = "utf-8"
    sheet: str | None = None
    table: str | None = None
    query: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.source, pd.DataFrame):
            self.source = Path(self.source).expanduser()
            query = self.query and repr(shorten(self.query, 60, placeholder="…"))
            within = {"sheet": self.sheet, "table": self.table, "query": query}
            self.title = str(self.source) + "".join(f", {k} {v}" for k, v in within.items() if v)

    @property
    def paths(self) -> list[Path]:
        """Every file whose contents decide the table's."""
        logs = logs_of(self.parts[0].path) if self.parts and (self.table or self.query) else []
        return [part.path for part in self.parts] + logs

    @cached_property
    def parts(self) -> list[Part]:
        """The files that hold the table, in the order of their names. A frame has none."""
        path = self.source
        if isinstance(path, pd.DataFrame):
            return []
        if path.exists() and not path.is_dir():
            return [Part(path, {})]
        root = next(folder for folder in (path, *path.parents) if folder.is_dir())
        found = glob.glob(str(path.relative_to(root)), root_dir=root, recursive=True)  # noqa: PTH207
        files = {file for name in found for file in _files_in(root / name) if file.stat().st_size}
        names = sorted(file.relative_to(root) for file in files)
        return [Part(root / name, _partition(name)) for name in names if _is_data(name)]


def _files_in(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    if any((path / name).exists() for name in CATALOGUES):
        raise DataError(f"{path} is a Delta or Hudi table, which keeps old rows. Export it first.")
    return [file for file in path.rglob("*") if file.is_file()]


def _is_data(name: Path) -> bool:
    """Not Spark's _SUCCESS, _temporary/ and .crc files, nor an open workbook's lock."""
    return not any(part.startswith((".", "_", "~$")) and "=" not in part for part in name.parts)


def _partition(name: Path) -> dict[str, str]:
    pairs = [folder.split("=", 1) for folder in name.parent.parts if "=" in folder]
    return {unquote(key): "" if value == HIVE_GAP else unquote(value) for key, value in pairs}
