"""What a trained recommender holds: its file, and its top lists.

Nothing here reads a table, so `rgsn recommend top` starts without pandas or Numba.
"""

import json
from functools import cached_property
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray

from rgsn.data.names import Names
from rgsn.errors import SettingError
from rgsn.graph.store import opening
from rgsn.grenn.literal import Literal
from rgsn.grenn.model import HELD_OUT, Model, Scale
from rgsn.grenn.offsets import Offsets, Shrinkage
from rgsn.grenn.ranking import Ranking
from rgsn.rewrite import Graph
from rgsn.rewrite.exchange import save_over_same_kind
from rgsn.settings import check_choice, check_range

FORMAT = 3  # format 1 has no held-out edges; 1 and 2 hold the ids as lists, which are slow to open
MODELS: dict[str, type[Model]] = {"offsets": Offsets, "literal": Literal}
UNKNOWN_USER = 0  # the node of a user with no engagements, who stands for all new ones
NO_AUTHOR = UNKNOWN_USER  # and is the author of all posts, where the tables name none


class Prior(NamedTuple):
    """What a full fit learns from all authors together, and `add` leaves as it is."""

    scale: Scale
    mean: float  # normalized, like the bases
    shrinkage: Shrinkage | None  # only rules=offsets has this, and bases
    bases: dict[str, float]


class Fitted:
    """A model under the user's ids. `Recommender` adds all that reads tables.

    Args:
        rules: the model's name among `MODELS`.
        scale: of the strengths that it is fitted to.
        columns: what its tables call their columns.
    """

    _columns_of: Any = SimpleNamespace  # from their stored fields; only reading needs `Columns`

    def __init__(self, rules: str, model: Model, scale: Scale, columns: Any) -> None:
        self.rules, self.model, self.columns = rules, model, columns
        self.scale = self.range = scale  # of the strengths at the last full fit, and of all
        self.users, self.posts = Names([""]), Names([])
        self.notes: list[str] = []
        self.cache: Path | None = None  # a file in which top lists may keep what is slow to find

    def top_columns(
        self, user: str | int, count: int = 10, by: str = "engagement"
    ) -> tuple[dict[str, list[str]], NDArray]:
        """`Recommender.top` as its columns of ids, and its scores."""
        check_range("count", count, 1)
        check_choice("by", by, ("engagement", "strength")[: 1 + self.has_strengths])
        reader = self._reader(str(user).strip())
        if reader[0] == UNKNOWN_USER:
            raise SettingError(f"There is no user {user}. Add new users first.")
        if by == "engagement":
            posts, scores = self._ranking.top(reader, count)
        else:
            posts = self._ranking.unseen(reader)
            scores = self.model.predict(reader, posts)
            best = np.argsort(-scores.round(12), stable=True)[:count]  # ties: the older post first
            posts, scores = posts[best], self._rescaled(scores[best])
        ids = {"post": [self.posts.names[post] for post in posts]}
        if self.has_authors:
            ids["author"] = [self.users.names[author] for author in self._authors[posts]]
        return ids, scores

    @property
    def has_strengths(self) -> bool:
        """Whether the engagements differ in strength, so that there is one to predict."""
        return self.range.low < self.range.high

    @property
    def has_authors(self) -> bool:
        """Whether the posts have authors."""
        return bool((self._authors != NO_AUTHOR).any())

    @property
    def prior(self) -> Prior:
        """What the last `fit` or `refit` learned from all the authors together."""
        graph = self.model.graph
        mean = float(graph.get("Prior", "mean"))
        if not isinstance(self.model, Offsets):
            return Prior(self.scale, mean, None, {})
        bases = dict(zip(self.users.names, graph.get("User", "base").tolist(), strict=True))
        return Prior(self.scale, mean, self.model.shrinkage, bases)

    def save(self, path: Path | str) -> None:
        """Saves the model and its engagements at `path`. It replaces only a recommender."""
        stored = {
            "rules": self.rules,
            "columns": dict(vars(self.columns)),
            "scale": tuple(self.scale),
            "range": tuple(self.range),
            "users": json.dumps(self.users.names),
            "posts": json.dumps(self.posts.names),
            "graph": self.model.graph.to_plain(),
        }
        save_over_same_kind(Path(path), FORMAT, "a recommender", stored)

    @classmethod
    def load(cls, path: Path | str) -> Self:
        """Opens the file at `path` that `save` wrote. No code in it is run."""
        with opening(Path(path).expanduser(), FORMAT, "a recommender") as stored:
            if stored["format"] == 1:  # an edge type is stored as three columns, after all others
                stored["graph"]["edges"] += (HELD_OUT,)
                stored["graph"]["columns"] += [torch.empty(0)] * 3
            names = json.loads if stored["format"] >= 3 else list
            model = MODELS[stored["rules"]](Graph.from_plain(stored["graph"]))
            columns = cls._columns_of(**stored["columns"])
            self = cls(stored["rules"], model, Scale(*stored["scale"]), columns)
            self.range = Scale(*stored["range"])
            self.users, self.posts = Names(names(stored["users"])), Names(names(stored["posts"]))
            return self

    def __repr__(self) -> str:
        users, engagements = len(self.users) - 1, len(self.model.graph.nodes("Engagement"))
        counts = f"{users:,} users, {len(self.posts):,} posts, {engagements:,} engagements"
        shrinkage = f", {self.model.shrinkage}" if isinstance(self.model, Offsets) else ""
        return f"Recommender({self.rules} rules, {counts}{shrinkage})"

    @property
    def _authors(self) -> NDArray:
        """Of each post."""
        return self.model.graph.edges("by")[1].numpy()

    @cached_property
    def _ranking(self) -> Ranking:
        return Ranking(self.model, (len(self.users), len(self.posts)), self.cache)

    def _reader(self, name: str) -> NDArray:
        """One user's node. For a first list, a scan spares indexing every form of every id."""
        if "_ranking" not in vars(self) and name in self.users.names:
            return np.array([self.users.names.index(name)])
        return self.users.find([name], UNKNOWN_USER)

    def _rescaled(self, scores: NDArray) -> NDArray:
        """Scores on the user's scale, held to the range of the strengths seen."""
        return self.scale.denormalize(scores).clip(*self.range)
