"""The recommender's top lists, by the ranking and the metrics of link prediction."""

from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rgsn.grenn.model import HELD_OUT, Model
from rgsn.links.collaborative import CollaborativeScorer
from rgsn.tasks.ranking import Lists, Queries, best_targets, in_chunks, link_matrix, ranking_scores


class Ranking:
    """Ranks posts by who else engaged with them. Strengths play no part.

    Args:
        model: its engagements are learned from; its held-out ones are only left out of top lists.
        sizes: the numbers of users and of posts.
    """

    def __init__(self, model: Model, sizes: tuple[int, int]) -> None:
        graph, self.sizes = model.graph, sizes
        self.learned = link_matrix(*model.rules.engaged.pairs(graph, "reader", "post"), sizes)
        self.known = self.learned + link_matrix(*graph.edges("by")[::-1], sizes)
        self.seen = self.known + link_matrix(*graph.edges(HELD_OUT), sizes)
        self.popularity = self.learned.sum(axis=0)

    @cached_property
    def scorer(self) -> CollaborativeScorer:
        return CollaborativeScorer(self.learned)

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

    def score(self, readers: NDArray, posts: NDArray, parts: dict[str, NDArray]) -> pd.DataFrame:
        """The metrics of each part of these pairs, beside popularity's. Earlier parts are known.

        Reader 0 stands for all who are new, so it is not scored.
        """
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
