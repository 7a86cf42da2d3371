"""Finding the columns that were asked for, by names in any letter case and spacing."""

import difflib
import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

import pyarrow as pa
from numpy.typing import NDArray

from rgsn.errors import DataError

SHOWN_COLUMNS = 30
INDEX = "index"  # names a pandas index or R's row names, which are saved without a name


@lru_cache(4096)
def key_of(name: str) -> str:
    """The name under which a column is kept: `Movie ID`, `movie-id` and `movie_id` are one."""
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


def matching(name: str, keys: Collection[str]) -> list[str]:
    """The keys that a name stands for. `*` stands for any characters."""
    if "*" in name:
        pattern = re.compile(".*".join(map(re.escape, key_of(name).split("*"))))
        return [key for key in keys if pattern.fullmatch(key_of(key))]
    return [key for key in (name, key_of(name)) if key in keys][:1]


class CompositeKey(str):
    """The name of a column that is made of several, whose cells together are an id."""

    columns: tuple[str, ...]

    @staticmethod
    def of(columns: Sequence[str]) -> str:
        """The name to read these columns by. One column is just itself."""
        key = CompositeKey(f"({', '.join(columns)})")
        key.columns = tuple(columns)
        return key if len(columns) > 1 else columns[0]


class Request(NamedTuple):
    """The columns to read from a table."""

    wanted: Sequence[str]
    optional: Sequence[str] = ()

    def share_in(self, names: list[str]) -> float:
        """The share of the wanted columns that a header with these names would have."""
        keys = {key_of(name) or INDEX for name in names} if any(names) else set()
        wanted = set(self.wanted)
        return sum(bool(matching(name, keys)) for name in wanted) / len(wanted) if wanted else 1

    def positions(self, title: str, names: list[str]) -> dict[str, int]:
        """Each requested column's position in a header, by its key.

        Columns whose keys would be equal, such as `w_a` and `w_A`, go by their exact names.
        """
        alike = Counter(map(key_of, names))
        keys = [key_of(name) if alike[key_of(name)] == 1 else name.strip() for name in names]
        if "" in keys and INDEX not in keys and INDEX in map(key_of, self.wanted):
            keys[keys.index("")] = INDEX
        found, repeats = {key: at for at, key in enumerate(keys) if key}, Counter(keys)
        for name in self.wanted:
            if not matching(name, found):
                near = difflib.get_close_matches(name, names, 1)
                listed = ", ".join(names[:SHOWN_COLUMNS]) + "…" * (len(names) > SHOWN_COLUMNS)
                hints = [f" Did you mean {other}?" for other in near]
                hints += [" Without a header row, set `header: false`."] * name.isdecimal()
                raise DataError(
                    f"{title} has no column {name} in its header row, which holds: "
                    f"{listed[:1000] or 'nothing'}.{''.join(hints)}"
                )
        chosen = {key for name in (*self.wanted, *self.optional) for key in matching(name, found)}
        for key in sorted(key for key in chosen if repeats[key] > 1):
            raise DataError(f"{title} has {repeats[key]} columns named {key} in its header row.")
        return {key: at for key, at in found.items() if key in chosen}


@dataclass(frozen=True, eq=False)
class Cells:
    """What a reader returns: the requested columns, less the rows that are wholly empty."""

    title: str
    columns: dict[str, pa.ChunkedArray]  # by key
    rows: NDArray  # each row's number, as a spreadsheet shows it
    separator: str | None = None  # of a text file
    notes: list[str] = field(default_factory=list)  # about the lines that are not data
    header: Sequence[str] = field(default=(), kw_only=True)  # all columns, as they are spelt


def quoted(value: object) -> str:
    """A cell as errors show it."""
    text = str(value).strip()
    return repr(text if len(text) <= 60 else f"{text[:60]}…")
