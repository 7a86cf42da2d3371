"""Where a model ranks the true links among all targets, and the metrics of those ranks.

Sources are taken a chunk at a time, so no matrix of all pairs is held.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from rgsn.metric import LOSS, Metric

CHUNK_VALUES = 2**22  # scores that are held at once


class Queries(NamedTuple):
    """Some sources whose targets are to be ranked. Each matrix has a row for each of them."""

    sources: NDArray
    known: sparse.csr_array  # the targets that are left out of the ranking
    true: sparse.csr_array  # those that should come first; none is known
    popularity: NDArray  # of each target


class Lists(NamedTuple):
    """The targets that a model scored for each source. All others follow them, by popularity."""

    targets: NDArray  # (sources, length), in any order; -1 is padding
    scores: NDArray  # float32

    @staticmethod
    def of_all(scores: NDArray, known: sparse.csr_array) -> "Lists":
        """From the scores of every target."""
        targets = np.tile(np.arange(scores.shape[1], dtype=np.int32), (len(scores), 1))
        targets[known.nonzero()] = -1
        return Lists(targets, scores)

    @staticmethod
    def empty(count: int) -> "Lists":
        """No target is scored, so popularity ranks them all."""
        return Lists(np.full((count, 1), -1), np.zeros((count, 1), np.float32))


def link_matrix(sources: ArrayLike, targets: ArrayLike, shape: tuple[int, int]) -> sparse.csr_array:
    """True for each linked pair."""
    ends = np.asarray(sources, np.int32), np.asarray(targets, np.int32)
    return sparse.csr_array((np.ones(len(ends[0]), bool), ends), shape)


def in_chunks(queries: Queries, length: int) -> Iterator[Queries]:
    """Parts of `queries` that are small enough to hold `length` numbers for each source."""
    (sources, known, true, popularity), size = queries, max(CHUNK_VALUES // length, 1)
    for first in range(0, len(queries.sources), size):
        rows = slice(first, first + size)
        yield Queries(sources[rows], known[rows], true[rows], popularity)


def true_ranks(lists: Lists, queries: Queries, ahead: NDArray) -> tuple[NDArray, NDArray]:
    """The row and the rank, from 1, of each true link, in that order. In a tie it comes last.

    `ahead` counts, for each target, the others that are at least as popular.
    """
    count, listed = len(queries.popularity), lists.targets >= 0
    keys = np.arange(len(listed))[:, None] * count + lists.targets
    true_keys = _keys(queries.true)
    places = true_keys.searchsorted(keys)
    hits = listed & (np.append(true_keys, -1)[places] == keys)
    scores = np.where(listed, lists.scores.astype(np.float64), -np.inf)
    scores[hits] = np.nextafter(scores[hits], -np.inf)
    rows, ranks = np.take_along_axis(hits, np.argsort(-scores, axis=1), 1).nonzero()
    if len(missed := np.delete(true_keys, places[hits])):

        def by_popularity(pairs: NDArray) -> NDArray:
            return np.sort(pairs - pairs % count + ahead[pairs % count])

        # Of the targets that are at least as popular, these have their place elsewhere.
        placed = by_popularity(np.concatenate([keys[listed], _keys(queries.known), missed]))
        missed = by_popularity(missed)
        row, level = np.divmod(missed, count)
        rivals = level + 1 - placed.searchsorted(missed, "right") + placed.searchsorted(row * count)
        rows = np.concatenate([rows, row])
        ranks = np.concatenate([ranks, listed.sum(1)[row] + rivals + _counted(row)])
    order = rows.argsort(kind="stable")
    return rows[order], ranks[order] + 1


def ranking_metrics(map_k: int = 10) -> list[Metric]:
    """The metrics of a ranking. The loss is the logarithm of a true link's rank."""
    return [*map(Metric, ("ndcg_20", "recall_20", "mrr", f"map_{map_k}")), LOSS]


def ranking_scores(ranked: Iterable[tuple[Lists, Queries]], map_k: int = 10) -> dict[str, float]:
    """The mean of each of `ranking_metrics` over the sources, which must each have a true link."""
    metrics = ranking_metrics(map_k)
    totals, count = np.zeros(len(metrics)), 0
    popularity: NDArray = np.zeros(0)
    ahead = popularity
    for lists, queries in ranked:
        if queries.popularity is not popularity:  # which the chunks of an episode share
            popularity = queries.popularity
            ahead = len(popularity) - 1 - np.sort(popularity).searchsorted(popularity)
        rows, ranks = true_ranks(lists, queries, ahead)
        places, sizes = _counted(rows) + 1, np.bincount(rows)[rows]
        ideal = np.bincount(rows, (places <= 20) / np.log2(places + 1))[rows]
        shares = [
            (ranks <= 20) / np.log2(ranks + 1) / ideal,
            (ranks <= 20) / sizes,
            (places == 1) / ranks,
            (ranks <= map_k) * places / ranks / np.minimum(sizes, map_k),
            np.log(ranks) / sizes,
        ]
        totals, count = totals + np.sum(shares, axis=1), count + len(queries.sources)
    return {m.name: float(total / max(count, 1)) for m, total in zip(metrics, totals, strict=True)}


def best_targets(lists: Lists, queries: Queries, count: int) -> Lists:
    """Each source's first `count` targets, in order. One that only popularity placed scores NaN.

    A target whose popularity is negative does not exist, and is never among them.
    """
    count = min(count, len(queries.popularity))
    scores = np.where(lists.targets >= 0, lists.scores, np.nan)
    order = np.argsort(-scores, axis=1, kind="stable")[:, :count]
    best = Lists(np.full((len(order), count), -1), np.full((len(order), count), np.nan, np.float32))
    for part, values in zip(best, (lists.targets, scores), strict=True):
        part[:, : order.shape[1]] = np.take_along_axis(values, order, 1)
    if len(short := np.flatnonzero(best.targets[:, -1] < 0)):
        popular = np.argsort(-queries.popularity, kind="stable")[: (queries.popularity >= 0).sum()]
        starts, known = queries.known.indptr, queries.known.indices
        for row in short:
            listed = best.targets[row][best.targets[row] >= 0]
            taken = np.concatenate([listed, known[starts[row] : starts[row + 1]]])
            others = np.setdiff1d(popular[: count + len(taken)], taken, assume_unique=True)
            best.targets[row, len(listed) :][: len(others)] = others[: count - len(listed)]
    return best


def _keys(matrix: sparse.csr_array) -> NDArray:
    """row × width + column for each entry, in ascending order."""
    rows, columns = matrix.nonzero()
    return np.sort(rows.astype(np.int64) * matrix.shape[1] + columns)


def _counted(groups: NDArray) -> NDArray:
    """Each item's place, from 0, in its run of the ascending `groups`."""
    return np.arange(len(groups)) - groups.searchsorted(groups)
