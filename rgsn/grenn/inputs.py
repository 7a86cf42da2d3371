"""The recommender's tables, and the scale of their strengths."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rgsn.data.names import Names, lookalikes
from rgsn.data.tables import file, values
from rgsn.data.tables.columns import Request, key_of
from rgsn.data.tables.read import Source, Table
from rgsn.data.tables.task import named_splits
from rgsn.errors import DataError, SettingError
from rgsn.grenn.model import Scale
from rgsn.settings import check_choice
from rgsn.tasks import SPLITS

ITEM = "item"  # the column of posts, in a table that has no `post`
FEWEST_RESPELT = 3  # new ids that look like known ones, for that to be more than chance


@dataclass(eq=False)
class File(file.File):
    """A table with the options that `graph.yaml` may give beside a file, and one more.

    Args:
        names: those of the columns, in order, for a table without a header. With just
            `header=False`, its first columns are the required ones.
    """

    names: Sequence[str] = ()


@dataclass
class Columns:
    """What the tables call their columns, and how they are written.

    Args:
        user, post, author, strength, split: the columns' names, in any letter case.
        encoding: of text files.
        decimal: the decimal mark, for numbers such as 1,234 that read both ways.
    """

    user: str = "user"
    post: str = "post"
    author: str = "author"
    strength: str = "strength"
    split: str = "split"
    encoding: str = "utf-8"
    decimal: str | None = None

    def __post_init__(self) -> None:
        check_choice("columns.decimal", self.decimal or ".", (".", ","))
        if len({key_of(name) for name in (self.user, self.post, self.strength)}) < 3:
            raise SettingError("The user, post and strength must be three different columns.")

    def read(self, source: Source, title: str, wanted: list[str], optional: list[str]) -> Table:
        """Reads the `wanted` columns, and the `optional` ones that are there.

        Without a header or `names`, a table has the wanted ones, then any strength or author.
        """
        if isinstance(source, File) and (source.names or source.header is False):
            third = self.strength, self.author if title == "posts" else None
            names = list(source.names or wanted + [n for n in optional[:1] if n in third])
            places = {
                k: str(at)
                for k, at in Request(wanted, optional).positions(source.title, names).items()
            }
            needed = [places[key_of(name)] for name in wanted]
            table = Table.read(replace(source, header=False), needed, list(places.values()))
            return replace(table, columns={k: table[at] for k, at in places.items() if at in table})
        how = self.encoding, f"The frame of {title}"
        if self.post == Columns.post and self.post in wanted:
            others = [name for name in wanted if name != self.post]
            table = Table.read(source, others, [self.post, ITEM, *optional], *how)
            if found := [name for name in (self.post, ITEM) if name in table]:
                return replace(table, columns={**table.columns, self.post: table[found[0]]})
        return Table.read(source, wanted, optional, *how)

    def read_posts(self, source: Source | None) -> Table | None:
        """Reads posts, with their authors if they have any."""
        wanted, optional = self._named([self.post], "author")
        return None if source is None else self.read(source, "posts", wanted, optional)

    def _named(self, wanted: list[str], *options: str) -> tuple[list[str], list[str]]:
        """An optional column that was given a name must be there, or a slip would go unnoticed."""
        named = [getattr(self, o) for o in options if getattr(self, o) != o]
        return wanted + named, [option for option in options if getattr(self, option) == option]

    def read_engagements(self, source: "Source | Engagements") -> "Engagements":
        """Reads engagements, unless that is done. Refuses a blank strength or an unknown split."""
        if isinstance(source, Engagements):
            return source
        wanted, optional = self._named([self.user, self.post], "strength", "split")
        table = self.read(source, "engagements", wanted, [*optional, self.author])
        strengths = np.ones(len(table))
        if self.strength in table:
            strengths = values.numbers(table, self.strength, self.decimal)
            table.check(self.strength, ~np.isnan(strengths), lambda _: "the strength is missing")
        if self.split not in table:
            return Engagements(table, strengths, {"train": np.arange(len(table))})
        parts = named_splits(table, self.split)
        splits = {name: np.flatnonzero(parts == index) for index, name in enumerate(SPLITS)}
        return Engagements(table, strengths, splits)


class Engagements(NamedTuple):
    """A table of engagements, with its strengths and splits parsed."""

    table: Table
    strengths: NDArray
    splits: dict[str, NDArray]  # rows; without a split column, all are for training

    def scale(self) -> Scale:
        """The range of the training rows' strengths."""
        strengths = self.strengths[self.splits["train"]]
        if not len(strengths):
            raise DataError(f"{self.table.title} has no rows to train on.")
        return Scale(float(strengths.min()), float(strengths.max()))

    def validation(self) -> tuple[NDArray, NDArray]:
        """The rows to fit while a shrinkage is chosen, and those to choose it on."""
        train = self.splits["train"]
        if len(valid := self.splits.get("valid", train[:0])):
            return train, valid
        held = np.random.default_rng(0).permutation(len(train)) < len(train) // 10
        return train[~held], train[held]


def check_spelling(table: Table, column: str, known: Names) -> int:
    """Returns the number of new ids. Refuses them if most are known ones that were rewritten."""
    ids = table.text(column, required=True).unique()
    numbers = known.find(ids)
    if len(new := ids.filter(numbers < 0)) >= FEWEST_RESPELT:
        absent = np.delete(np.array(known.names, object), numbers[numbers >= 0])
        alike = lookalikes(new, [name for name in absent if name])
        if len(alike) >= FEWEST_RESPELT and len(alike) > len(new) / 2:
            now, before = next(iter(alike.items()))
            raise DataError(
                f"{table.title}, column {column}: {len(alike):,} new ids differ from known ones "
                f"only in form, as {now!r} from {before!r}. Write them as they were first given."
            )
    return len(new)
