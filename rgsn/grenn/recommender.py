"""A recommender for users' own tables, which learns and predicts by rewrite rules."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.linalg import norm
from numpy.typing import NDArray

from rgsn.data.names import forgetting_on_error
from rgsn.data.tables.read import Source, Table
from rgsn.errors import DataError, SettingError
from rgsn.graph.arrays import ranked
from rgsn.grenn.fitted import MODELS, NO_AUTHOR, UNKNOWN_USER, Fitted, Prior
from rgsn.grenn.inputs import Columns, Engagements, check_spelling
from rgsn.grenn.model import HELD_OUT, Scale
from rgsn.grenn.offsets import Offsets, Shrinkage
from rgsn.settings import check_choice

FEWEST_HELD_OUT = 100  # engagements, for a shrinkage to be chosen on


class Added(NamedTuple):
    """The numbers of what `add` found new."""

    users: int
    posts: int
    engagements: int
    retrained: list[str]  # authors
    left_out: int  # engagements that a split column keeps from training


class Recommender(Fitted):
    """Predicts how strongly a user will engage with a post. Start with `fit` or `load`.

    A table is a path, a frame, or a `File` that says how it is written. After each call that reads
    tables, `notes` lists the lines that were not data, and counts the ids that were new.
    """

    columns: Columns
    _columns_of = Columns

    @staticmethod
    def fit(
        engagements: Source | Engagements,
        posts: Source | None = None,
        *,
        rules: str = "offsets",
        shrinkage: Shrinkage | None = None,
        prior: Prior | None = None,
        columns: Columns | None = None,
    ) -> "Recommender":
        """Trains a recommender.

        Args:
            engagements: user, post or item, and any strength and author. With a split column,
                only `train` rows are learned.
            posts: post, and any author. Without it, the posts are those of the engagements.
            rules: `offsets`, or `literal` for the paper's own.
            shrinkage: by default chosen on the `valid` rows, or on a tenth that is held out.
            prior: another recommender's, to use instead of learning one.
            columns: other names for the columns, which later calls use too.
        """
        check_choice("rules", rules, MODELS)
        if shrinkage and (rules != "offsets" or prior):
            raise SettingError("A shrinkage is for rules=offsets, when it learns its own prior.")
        columns = columns or Columns()
        read, listed = columns.read_engagements(engagements), columns.read_posts(posts)
        train = read.splits["train"]
        scale = prior.scale if prior else read.scale()

        def untrained(rows: NDArray) -> Recommender:
            self = Recommender(rules, MODELS[rules](), scale, columns)
            self.model.start(prior.mean if prior else scale.normalize(read.strengths[rows]).mean())
            self.model.add_users(1)
            self._add_rows(None, listed, read, rows)
            return self

        self = untrained(train)
        self.notes = read.table.notes + (listed.notes if listed else [])
        if columns.strength not in read.table:
            self.notes.append(
                f"{read.table.title} has no column {columns.strength}, so all rows count alike."
            )
        if isinstance(model := self.model, Offsets) and prior and prior.shrinkage:
            model.shrinkage = prior.shrinkage
            bases = [prior.bases.get(user, prior.mean) for user in self.users.names]
            model.graph.set("User", "base", bases)
        elif isinstance(model, Offsets):
            fitted, held = read.validation()
            if shrinkage is None and self.has_strengths and len(held) >= FEWEST_HELD_OUT:
                trial = self if fitted is train else untrained(fitted)
                shrinkage = trial._choose_shrinkage(read, held)
            model.shrinkage = shrinkage or Shrinkage()
            model.fit_prior()
        model.train()
        return self

    def add(
        self,
        engagements: Source | None = None,
        posts: Source | None = None,
        users: Source | None = None,
    ) -> Added:
        """Adds rows, and retrains only the authors whose posts they engage with.

        Args:
            engagements, posts: tables as for `fit`.
            users: a table of users, who need not have engagements yet.
        """
        columns, before = self.columns, (len(self.users), len(self.posts))
        read = None if engagements is None else self._read(engagements)
        people = None if users is None else columns.read(users, "users", [columns.user], [])
        rows = read.splits["train"] if read else np.arange(0)
        listed = columns.read_posts(posts)
        self._check(people, listed, read.table if read else None)
        with self._transaction():
            self._add_rows(people, listed, read, rows)
            flagged = self.model.graph.get("User", "upd").nonzero()[:, 0].tolist()
            self.model.train()
        return Added(
            users=len(self.users) - before[0],
            posts=len(self.posts) - before[1],
            engagements=len(rows),
            retrained=[self.users.names[author] for author in flagged if author != NO_AUTHOR],
            left_out=len(read.table) - len(rows) if read else 0,
        )

    def refit(self) -> None:
        """Learns the prior from all the engagements so far, and retrains every author."""
        graph = self.model.graph
        with self._transaction():
            if self.scale != self.range:
                strengths = self.scale.denormalize(graph.get("Engagement", "strength").numpy())
                graph.set("Engagement", "strength", self.range.normalize(strengths))
                self.scale = self.range
            self.model.fit_prior()
            self.model.train()

    def top(self, user: str | int, count: int = 10, by: str = "engagement") -> pd.DataFrame:
        """Returns the post, any author, and score of the `count` best posts for `user`.

        It leaves out the user's own posts, and those that the user has rated in any split.

        Args:
            by: `engagement` ranks what the user is likeliest to engage with; a post that only its
                popularity placed has no score. `strength` ranks by the predicted strength.
        """
        ids, scores = self.top_columns(user, count, by)
        return pd.DataFrame(ids, dtype="str").assign(score=scores)

    def predict(self, pairs: Source) -> pd.DataFrame:
        """Scores each user and post in the table `pairs`. An unknown user counts as new.

        A score is a predicted strength or, without strengths, as in `top`.
        """
        user, post = self.columns.user, self.columns.post
        table = self.columns.read(pairs, "pairs", [user, post], [])
        scores = self._score_rows(table)
        if not self.has_strengths:
            scores = self._ranking.scores(*self._node_ids(table))
        ids = {"user": table.text(user).to_pandas(), "post": table.text(post).to_pandas()}
        return pd.DataFrame(ids | {"score": scores})

    def score(self, engagements: Source | Engagements) -> pd.DataFrame:
        """Returns the RMSE and MAE on a table of `engagements`, for each of its splits."""
        read = self._read(engagements, scored=True)
        errors = self._score_rows(read.table) - read.strengths
        parts = read.splits if self.columns.split in read.table else {"all": read.splits["train"]}
        lines = {
            name: (len(rows), np.sqrt(np.mean(errors[rows] ** 2)), np.abs(errors[rows]).mean())
            for name, rows in parts.items()
            if len(rows)
        }
        return pd.DataFrame.from_dict(lines, "index", columns=["engagements", "rmse", "mae"])

    def score_ranking(self, engagements: Source | Engagements) -> pd.DataFrame:
        """Returns how well `top` and popularity rank a table's rows that were not learned.

        Its `valid` rows are left out of the ranking for its `test` rows.
        """
        read = self._read(engagements, scored=True)
        held = {name: rows for name, rows in read.splits.items() if name != "train"}
        return self._ranking.score(
            *self._node_ids(read.table), held or {"all": read.splits["train"]}
        )

    def _read(self, engagements: Source | Engagements, scored: bool = False) -> Engagements:
        read, column = self.columns.read_engagements(engagements), self.columns.strength
        if self.has_strengths and column not in read.table:
            raise DataError(f"{read.table.title} has no column {column}, which the model learns.")
        if scored and not len(read.table):
            raise DataError(f"{read.table.title} has no rows.")
        return read

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        scales = self.scale, self.range
        vars(self).pop("_ranking", None)
        try:
            with self.model.graph.transaction(), forgetting_on_error(self.users, self.posts):
                yield
        except BaseException:
            self.scale, self.range = scales
            raise

    def _check(self, *given: Table | None) -> None:
        """Refuses tables whose ids were rewritten, and sets `notes`."""
        columns, self.notes = self.columns, []
        ids = {columns.user: self.users, columns.author: self.users, columns.post: self.posts}
        for table in (table for table in given if table is not None):
            self.notes += table.notes
            for column, known in ids.items():
                if column in table and (new := check_spelling(table, column, known)):
                    self.notes.append(f"{table.title}, column {column}: new ids: {new:,}.")

    def _add_rows(
        self, users: Table | None, posts: Table | None, read: Engagements | None, rows: NDArray
    ) -> None:
        if users is not None:
            self._add_users(users, self.columns.user)
        if posts is not None:
            self._add_posts(posts)
        if read is None:
            return
        if self.columns.author in read.table or not self.has_authors:
            self._add_posts(read.table)
        self._add_users(read.table, self.columns.user)
        (readers, engaged), strengths = self._node_ids(read.table), read.strengths[rows]
        self.model.add_engagements(readers[rows], engaged[rows], self.scale.normalize(strengths))
        if len(rows) < len(readers):
            held_out = np.delete(readers, rows), np.delete(engaged, rows)
            self.model.graph.link(HELD_OUT, *held_out)
        low, high = strengths.min(initial=self.range.low), strengths.max(initial=self.range.high)
        self.range = Scale(float(low), float(high))

    def _add_users(self, table: Table, column: str) -> NDArray:
        known, numbers = len(self.users), self.users.number(table.text(column, required=True))
        if len(self.users) > known:
            self.model.add_users(len(self.users) - known)
        return numbers

    def _add_posts(self, table: Table) -> None:
        """Adds the new posts. One may be listed again, but keeps its author."""
        known, text = len(self.posts), table.text(self.columns.post, required=True)
        if named := self.columns.author in table:
            authors = self._add_users(table, self.columns.author)
        elif self.has_authors:
            raise DataError(f"{table.title} has no column {self.columns.author}.")
        else:
            authors = np.full(len(table), NO_AUTHOR)
        posts = self.posts.number(text)
        if len(self.posts) > known:
            first = ranked(posts)[1]
            self.model.add_posts(authors[first[posts[first] >= known]])
        why = "is not the author that this post was first given; a post has only one"
        if named:
            same = self._authors[posts] == authors
            table.check(self.columns.author, same, lambda cell: f"{cell} {why}")

    def _node_ids(self, table: Table) -> tuple[NDArray, NDArray]:
        user, post = self.columns.user, self.columns.post
        posts = self.posts.find(table.text(post, required=True))
        table.check(post, posts >= 0, lambda cell: f"{cell} is not among the posts")
        return self.users.find(table.text(user, required=True), UNKNOWN_USER), posts

    def _score_rows(self, table: Table) -> NDArray:
        (readers, posts), self.notes = self._node_ids(table), table.notes
        if (readers == UNKNOWN_USER).any():
            self._check(table)
        return self._rescaled(self.model.predict(readers, posts))

    def _choose_shrinkage(self, read: Engagements, held: NDArray) -> Shrinkage:
        assert isinstance(self.model, Offsets)
        pairs, strengths = [ids[held] for ids in self._node_ids(read.table)], read.strengths[held]
        return self.model.choose_shrinkage(
            lambda: norm(self._rescaled(self.model.predict(*pairs)) - strengths).item()
        )
