"""A recommender for users' own tables. All that it learns and predicts, it does by rules."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rgsn.data.names import Names, forgetting_on_error
from rgsn.data.tables.read import Source, Table
from rgsn.errors import DataError, SettingError
from rgsn.graph.store import opening, save_plain
from rgsn.grenn.inputs import Columns, Engagements, Scale
from rgsn.grenn.literal import Literal
from rgsn.grenn.model import Model
from rgsn.grenn.offsets import Offsets, Shrinkage
from rgsn.rewrite import Graph
from rgsn.settings import check_choice, check_range

FORMAT = 1
MODELS: dict[str, type[Model]] = {"offsets": Offsets, "literal": Literal}
STRANGER = 0  # the node of a user with no engagements, who stands for all that are unknown
FEWEST_HELD_OUT = 100  # engagements, for a shrinkage to be chosen on


class Prior(NamedTuple):
    """What a full fit learns from all authors together, and `add` leaves as it is."""

    scale: Scale
    mean: float  # on the inner scale, like the bases
    shrinkage: Shrinkage | None  # this and the bases are the offsets model's
    bases: dict[str, float]


class Added(NamedTuple):
    users: int
    posts: int
    engagements: int
    retrained: list[str]  # authors
    left_out: int  # engagements that a split column keeps from training


class Recommender:
    """Predicts how strongly a user will engage with a post. Authors are users too.

    A table is a CSV, TSV or Parquet file, or a pandas frame. Start with `fit` or `load`.
    """

    def __init__(self, rules: str, model: Model, scale: Scale, columns: Columns) -> None:
        self.rules, self.model, self.columns = rules, model, columns
        self.scale = self.range = scale  # of the strengths at the last full fit, and of all
        self.users, self.posts = Names([""]), Names([])

    @staticmethod
    def fit(
        engagements: Source,
        posts: Source | None = None,
        *,
        rules: str = "offsets",
        shrinkage: Shrinkage | None = None,
        prior: Prior | None = None,
        columns: Columns | None = None,
    ) -> "Recommender":
        """
        Args:
            engagements: user, post, strength. With a split column, only `train` rows are learned.
            posts: post, author. It may be left out if the engagements have an author column.
            shrinkage: by default chosen on the `valid` rows, or on a tenth that is held out.
            prior: another recommender's, to use instead of learning one.
        """
        check_choice("rules", rules, MODELS)
        if shrinkage and (rules != "offsets" or prior):
            raise SettingError("A shrinkage is for rules=offsets, when it learns its own prior.")
        columns = columns or Columns()
        read, listed = columns.read_engagements(engagements), columns.read_posts(posts)
        train = read.splits["train"]
        if listed is None and columns.author not in read.table:
            raise DataError(f"{read.table.title} has no column {columns.author}. Give the posts.")
        scale = prior.scale if prior else read.scale()

        def filled(rows: NDArray) -> Recommender:
            self = Recommender(rules, MODELS[rules](), scale, columns)
            self.model.start(prior.mean if prior else scale.inward(read.strengths[rows]).mean())
            self.model.add_users(1)
            self._take(None, listed, read, rows)
            return self

        self = filled(train)
        if isinstance(model := self.model, Offsets) and prior and prior.shrinkage:
            model.shrinkage = prior.shrinkage
            model.graph.set(
                "User", "base", [prior.bases.get(u, prior.mean) for u in self.users.names]
            )
        elif isinstance(model, Offsets):
            fitted, held = read.validation()
            if shrinkage is None and len(held) >= FEWEST_HELD_OUT:
                shrinkage = (self if fitted is train else filled(fitted))._choose(read, held)
            model.shrinkage = shrinkage or Shrinkage()
            model.renew()
        model.train()
        return self

    def add(
        self,
        engagements: Source | None = None,
        posts: Source | None = None,
        users: Source | None = None,
    ) -> Added:
        """Takes in new rows, and retrains just the authors whose posts they engage with."""
        columns, before = self.columns, (len(self.users), len(self.posts))
        read = None if engagements is None else columns.read_engagements(engagements)
        people = None if users is None else columns.read(users, "users", [columns.user], [])
        rows = read.splits["train"] if read else np.arange(0)
        with self._transaction():
            self._take(people, columns.read_posts(posts), read, rows)
            flagged = self.model.graph.get("User", "upd").nonzero()[:, 0].tolist()
            self.model.train()
        return Added(
            users=len(self.users) - before[0],
            posts=len(self.posts) - before[1],
            engagements=len(rows),
            retrained=[self.users.names[author] for author in flagged],
            left_out=len(read.table) - len(rows) if read else 0,
        )

    def refit(self) -> None:
        """Learns the prior from all the engagements so far, and retrains every author."""
        graph = self.model.graph
        with self._transaction():
            if self.scale != self.range:
                strengths = self.scale.outward(graph.get("Engagement", "strength").numpy())
                graph.set("Engagement", "strength", self.range.inward(strengths))
                self.scale = self.range
            self.model.renew()
            self.model.train()

    def top(self, user: str | int, count: int = 10) -> pd.DataFrame:
        """The best posts, less the user's own and those that the user has engaged with."""
        check_range("count", count, 1)
        reader = self.users.numbers.get(str(user).strip(), STRANGER)
        if reader == STRANGER:
            raise SettingError(f"There is no user {user}. Add new users first.")
        found = self.model.unseen.matches(self.model.graph, reader=reader)
        posts, authors = found["post"].numpy(), found["author"].numpy()
        scores = self.model.predict(np.array([reader]), posts)
        best = np.argsort(-scores.round(12), stable=True)[:count]  # ties: the older post first
        return pd.DataFrame(
            {
                "post": pd.array([self.posts.names[post] for post in posts[best]], "str"),
                "author": pd.array([self.users.names[user] for user in authors[best]], "str"),
                "score": self._rated(scores[best]),
            }
        )

    def predict(self, pairs: Source) -> pd.DataFrame:
        """A score for each row's user and post. An unknown user counts as a new one."""
        user, post = self.columns.user, self.columns.post
        table = self.columns.read(pairs, "pairs", [user, post], [])
        scores = self._rated(self.model.predict(*self._pairs(table)))
        ids = {"user": table.text(user).to_pandas(), "post": table.text(post).to_pandas()}
        return pd.DataFrame(ids | {"score": scores})

    def score(self, engagements: Source) -> pd.DataFrame:
        """The error of the predictions: a row for each split, or one for all the engagements."""
        read = self.columns.read_engagements(engagements)
        if not len(read.table):
            raise DataError(f"{read.table.title} has no rows.")
        errors = self._rated(self.model.predict(*self._pairs(read.table))) - read.strengths
        parts = read.splits if self.columns.split in read.table else {"all": read.splits["train"]}
        lines = {
            name: (len(rows), np.sqrt(np.mean(errors[rows] ** 2)), np.abs(errors[rows]).mean())
            for name, rows in parts.items()
            if len(rows)
        }
        return pd.DataFrame.from_dict(lines, "index", columns=["engagements", "rmse", "mae"])

    @property
    def prior(self) -> Prior:
        graph = self.model.graph
        mean = float(graph.get("Prior", "mean"))
        if not isinstance(self.model, Offsets):
            return Prior(self.scale, mean, None, {})
        bases = dict(zip(self.users.names, graph.get("User", "base").tolist(), strict=True))
        return Prior(self.scale, mean, self.model.shrinkage, bases)

    def save(self, path: Path | str) -> None:
        """The file holds the engagements too, which retraining needs."""
        stored = {
            "rules": self.rules,
            "columns": asdict(self.columns),
            "scale": tuple(self.scale),
            "range": tuple(self.range),
            "users": self.users.names,
            "posts": self.posts.names,
            "graph": self.model.graph.to_plain(),
        }
        save_plain(Path(path), FORMAT, stored)

    @staticmethod
    def load(path: Path | str) -> "Recommender":
        with opening(Path(path), FORMAT, "a recommender") as stored:
            model = MODELS[stored["rules"]](Graph.from_plain(stored["graph"]))
            columns = Columns(**stored["columns"])
            self = Recommender(stored["rules"], model, Scale(*stored["scale"]), columns)
            self.range = Scale(*stored["range"])
            self.users, self.posts = Names(stored["users"]), Names(stored["posts"])
            return self

    def __repr__(self) -> str:
        engagements = len(self.model.graph.nodes("Engagement"))
        counts = (
            f"{len(self.users) - 1:,} users, {len(self.posts):,} posts, {engagements:,} engagements"
        )
        shrinkage = f", {self.model.shrinkage}" if isinstance(self.model, Offsets) else ""
        return f"Recommender({self.rules} rules, {counts}{shrinkage})"

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        scales = self.scale, self.range
        try:
            with self.model.graph.transaction(), forgetting_on_error(self.users, self.posts):
                yield
        except BaseException:
            self.scale, self.range = scales
            raise

    def _take(
        self, users: Table | None, posts: Table | None, read: Engagements | None, rows: NDArray
    ) -> None:
        if users is not None:
            self._take_users(users, self.columns.user)
        if posts is not None:
            self._take_posts(posts)
        if read is None:
            return
        if self.columns.author in read.table:
            self._take_posts(read.table)
        self._take_users(read.table, self.columns.user)
        (readers, engaged), strengths = self._pairs(read.table), read.strengths[rows]
        self.model.add_engagements(readers[rows], engaged[rows], self.scale.inward(strengths))
        low, high = strengths.min(initial=self.range.low), strengths.max(initial=self.range.high)
        self.range = Scale(float(low), float(high))

    def _take_users(self, table: Table, column: str) -> NDArray:
        known, numbers = len(self.users), self.users.number(table.text(column, required=True))
        if len(self.users) > known:
            self.model.add_users(len(self.users) - known)
        return numbers

    def _take_posts(self, table: Table) -> None:
        """A post may be listed again, but keeps its author."""
        known, text = len(self.posts), table.text(self.columns.post, required=True)
        authors, posts = self._take_users(table, self.columns.author), self.posts.number(text)
        numbers, first = np.unique(posts, return_index=True)
        self.model.add_posts(authors[first[numbers >= known]])
        _, written_by = self.model.graph.edges("by")  # in the order of the posts
        same = written_by.numpy()[posts] == authors
        why = "is not the author that this post was first given; a post has only one"
        table.check(self.columns.author, same, lambda cell: f"{cell} {why}")

    def _pairs(self, table: Table) -> tuple[NDArray, NDArray]:
        user, post = self.columns.user, self.columns.post
        posts = self.posts.find(table.text(post, required=True))
        table.check(post, posts >= 0, lambda cell: f"{cell} is not among the posts")
        return self.users.find(table.text(user, required=True), STRANGER), posts

    def _rated(self, scores: NDArray) -> NDArray:
        return self.scale.outward(scores).clip(*self.range)

    def _choose(self, read: Engagements, held: NDArray) -> Shrinkage:
        assert isinstance(self.model, Offsets)
        readers, posts = (ids[held] for ids in self._pairs(read.table))

        def error() -> float:
            errors = self._rated(self.model.predict(readers, posts)) - read.strengths[held]
            return float(np.linalg.norm(errors))

        return self.model.choose_shrinkage(error)
