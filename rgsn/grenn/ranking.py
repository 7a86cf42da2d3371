"""The recommender's top lists, by the ranking and the metrics of link prediction."""

import hashlib
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from rgsn.errors import RgsnError
from rgsn.graph.store import opening, save_plain
from rgsn.grenn.model import HELD_OUT, Model
from rgsn.links.collaborative import CollaborativeScorer, Factor
from rgsn.tasks.ranking import Lists, Queries, best_targets, in_chunks, link_matrix, ranking_scores

if TYPE_CHECKING:
    import pandas as pd

CACHE_FORMAT = 1  # raise it when `Factor.of` comes to give other vectors
FEWEST_CACHED = 20_000  # links, from which finding their factor takes longer than opening it


class Ranking:
    """Ranks posts by who else engaged with them. Strengths play no part.

    Args:
        model: its engagements are learned from; its held-out ones are only left out of top lists.
        sizes: the numbers of users and of posts.
        cache: a file that keeps EASE's factor from one process to the next.
    """

    def __init__(self, model: Model, sizes: tuple[int, int], cache: Path | None = None) -> None:
        graph, self.sizes, self.cache = model.graph, sizes, cache
        self.learned = link_matrix(*model.rules.engaged.pairs(graph, "reader", "post"), sizes)
        self.known = self.learned + link_matrix(*graph.edges("by")[::-1], sizes)
        self.seen = self.known + link_matrix(*graph.edges(HELD_OUT), sizes)
        self.popularity = self.learned.sum(axis=0)

    @cached_property
    def scorer(self) -> CollaborativeScorer:
        """A cached factor is used only if it is of these very links."""
        scorer, links = CollaborativeScorer(self.learned), self.learned
        if self.cache is None or links.nnz < FEWEST_CACHED:
            return scorer
        digest = hashlib.sha256(links.indptr.tobytes() + links.indices.tobytes()).hexdigest()
        key = f"{self.sizes} {digest}"
        with (
            suppress(RgsnError, OSError),
            opening(self.cache, CACHE_FORMAT, "a cache", True) as kept,
        ):
            if (kept["format"], kept["links"]) == (CACHE_FORMAT, key):
                scorer.factor = Factor(kept["vectors"], kept["energies"])
                return scorer
        parts = {"vectors": scorer.factor.vectors, "energies": scorer.factor.energies}
        with suppress(RgsnError, OSError):  # a list is still wanted where nothing may be written
            save_plain(self.cache, CACHE_FORMAT, {"links": key} | parts)
        return scorer

    def unseen(self, reader: NDArray) -> NDArray:
        """The posts that one reader has neither written nor rated."""
        return np.flatnonzero(~self.seen[reader].toarray()[0])

    def top(self, reader: NDArray, count: int) -> tuple[NDArray, NDArray]:
        """One reader's best unseen posts, and their scores."""
        queries = Queries(reader, self.seen[reader], self.seen[reader][:, :0], self.popularity)
        posts, scores = best_targets(self.scorer.lists(queries), queries, count)
        return posts[posts >= 0], scores[posts >= 0].astype(np.float64)

    def scores(self, readers: NDArray, posts: NDArray) -> NDArray:
        """Of pairs, on the scale of `top`."""
        return self.scorer.scores(readers, posts[:, None])[:, 0].astype(np.float64)

    def score(self, readers: NDArray, posts: NDArray, parts: dict[str, NDArray]) -> "pd.DataFrame":
        """The metrics of each part of these pairs, beside popularity's. Earlier parts are known.

        Reader 0 stands for all who are new, so it is not scored.
        """
        import pandas as pd  # which a top list does without

        known, lines = self.known, {}
        for name, rows in parts.items():
            true = link_matrix(readers[rows], posts[rows], self.sizes) > known
            if len(sources := np.flatnonzero(np.diff(true.indptr)[1:]) + 1):
                queries = Queries(sources, known[sources], true[sources], self.popularity)
                chunks = list(in_chunks(queries, self.scorer.width))
                lines[name] = ranking_scores((self.scorer.lists(q), q) for q in chunks)
                empty = ((Lists.empty(len(q.sources)), q) for q in chunks)
                lines[f"{name}, by popularity"] = ranking_scores(empty)
            known = known + true
        return pd.DataFrame.from_dict(lines, "index").drop(columns="loss", errors="ignore")
