"""What the ranker reads: a shortlist of targets for each source, and each pair's path scores."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from rgsn.dataset import Dataset
from rgsn.graph.features import to_matrix
from rgsn.links import products
from rgsn.links.collaborative import LEAST_RANK, Factor, balanced, rank_for, similar_targets
from rgsn.links.products import Matrix, normalized, pruned, scaled
from rgsn.links.snapshot import Snapshot
from rgsn.links.walks import Path, Steps, Walk, name_of
from rgsn.tasks.links import SHORTLIST, LinkRanking
from rgsn.tasks.ranking import Queries

SHORTEST, MOST_PAIRS = 40, 2 * 10**7  # a shortlist; the pairs in all of them
# The shares of a shortlist that are filled once the meta-paths, and then RP3β, have had their turn.
BY_PATHS, BY_SIMILARITY = 0.25, 0.9
STRENGTHS = 0.5, 2.0, 16.0  # of EASE's ridge penalty
OWN_COLUMNS = 16  # of each end's features
HOPS = 3


class Plan(NamedTuple):
    """The choices that fix the inputs' columns. They are made on the graph of training."""

    paths: dict[Path, int]  # with the number of steps after which each is split
    similarities: tuple[list[Path], list[Path]]  # for values: among sources, and among targets
    columns: dict[str, NDArray]  # each end's fullest features
    half_life: float
    sources: int  # that have a link
    length: int  # of a shortlist
    rank: int

    @staticmethod
    def of(dataset: Dataset) -> "Plan":
        snapshot = Snapshot.of_training(dataset)
        steps, task, columns = Steps(snapshot), snapshot.task, {}
        (source, _, target), ranks = task.relation, isinstance(task, LinkRanking)
        paths = steps.paths(source, target, HOPS) if ranks else []
        paths = [path for path in paths if task.repeats or path != (steps.link,)]
        for name in {source, target} & dataset.features.keys():
            x = to_matrix(dataset.features[name])[np.flatnonzero(snapshot.exists(name))]
            fullest = np.argsort(-np.asarray((x != 0).sum(axis=0)), kind="stable")
            columns[name] = fullest[: OWN_COLUMNS * (1 if ranks else 4)]
        times = [e.at for e in task.episodes("train")[:2]] if snapshot.timed else []
        gaps = -np.diff([snapshot.episode.at, *times])
        sources = int(np.count_nonzero(np.diff(steps.matrix(steps.link).indptr)))
        targets = int(snapshot.exists(target).sum())
        return Plan(
            {path: steps.narrowest(path) for path in paths},
            ([], []) if ranks else (steps.paths(source, source, 2), steps.paths(target, target, 2)),
            columns,
            float(gaps.mean()) if len(gaps) else 1.0,
            sources,
            min(int(np.clip(MOST_PAIRS // max(sources, 1), SHORTEST, SHORTLIST)), max(targets, 1)),
            rank_for(len(snapshot.episode.shown)),
        )

    def describe(self, steps: Steps, node_type: str) -> NDArray:
        """The inputs that depend on one end alone: its degrees and features."""
        parts = [steps.degrees(node_type)]
        if node_type in self.columns:
            x = to_matrix(steps.snapshot.whole.features[node_type])[:, self.columns[node_type]]
            parts.append(x if isinstance(x, np.ndarray) else x.toarray())
        return np.concatenate(parts, axis=1, dtype=np.float32)


class Shortlister:
    """The first stage of ranking, on one snapshot. It has nothing to learn."""

    def __init__(self, plan: Plan, snapshot: Snapshot) -> None:
        self.plan, self.steps = plan, (steps := Steps(snapshot, plan.half_life))
        link, speeds = steps.link, (0, 1) if snapshot.timed else (0,)
        within = link.start == link.end

        def both_ways(speed: float) -> Matrix:
            matrix = steps.matrix(link, speed)
            return matrix.maximum(matrix.T).tocsr() if within else matrix

        self.links = both_ways(0).sign()
        # EASE on the links as they are, and on links that weigh less at hubs.
        matrices = [self.links, balanced(self.links, 0.5)][: 1 + (plan.rank > LEAST_RANK)]
        self.factors = [(x, Factor.of(x, plan.rank)) for x in matrices]
        self.factor_scores, similar = len(matrices) * len(STRENGTHS), similar_targets(self.links)
        self.shared = name_of((link, link.turned, link))
        self.walks = [(self.shared, Walk(normalized(both_ways(s)), None, similar)) for s in speeds]
        self.walks += [
            (name_of(path), Walk.along(steps, path, cut, speed))
            for path, cut in plan.paths.items()
            for speed in speeds
            if not speed or any(map(steps.is_timed, path))
        ]
        popularity = self.links.sum(axis=0) + 4 * steps.matrix(link, speeds[-1]).sum(axis=0)
        self.popular = pruned(Matrix(popularity[None].astype(np.float32)), 4 * plan.length)
        self.spread = max(np.count_nonzero(popularity), 1)
        # Of the many targets that a path reaches equally well, the popular are shortlisted.
        lasts = [scaled(w.last, columns=(1 + popularity) ** 0.25) for _, w in self.walks]
        self.nominees = {
            index: pruned(lasts[index])
            for index, (name, _) in enumerate(self.walks)
            if name != self.shared
        }
        self.ends = plan.describe(steps, link.start), plan.describe(steps, link.end)

    @property
    def causes(self) -> list[str]:
        """What each column of the inputs comes from, as an explanation names it."""
        scores = [name for name, _ in self.walks] + [self.shared] * self.factor_scores
        sides = [("source", self.ends[0]), ("target", self.ends[1])]
        own = [f"the {side}'s degrees and features" for side, x in sides for _ in x.T]
        return [name for name in scores for _ in range(2)] + own

    def without_paths(self, inputs: NDArray) -> NDArray:
        """A pair's inputs, as they would be if no path joined it."""
        scores = len(self.walks) + self.factor_scores
        nothing = np.tile(np.array([-1, -0.5], np.float32), scores)
        return np.concatenate([nothing, inputs[len(nothing) :]])

    def __call__(self, queries: Queries, also: int | None = None) -> tuple[NDArray, NDArray]:
        """The shortlists (sources, length), and the inputs (sources, length, columns).

        `also` is a target that ends each list, unless it is there already.
        """
        sources, known, length = queries.sources, queries.known, self.plan.length
        lists = np.full((len(sources), length), -1, np.int32)
        lefts = [walk.left(sources) for _, walk in self.walks]
        if self.nominees:
            left = sparse.hstack([lefts[index] for index in self.nominees], "csr")
            right = sparse.vstack(list(self.nominees.values()), "csr")
            products.extend_lists(lists, max(int(BY_PATHS * length), 1), left, right, known)
        latest = int(self.steps.snapshot.timed)
        similar = lefts[latest], self.walks[latest][1].last
        products.extend_lists(lists, max(int(BY_SIMILARITY * length), 1), *similar, known)
        everyone = Matrix(np.ones((len(sources), 1), np.float32))
        products.extend_lists(lists, length, everyone, self.popular, known)
        if self.nominees and (lists[:, -1] < 0).any():
            products.extend_lists(lists, length, left, right, known)
        if also is not None:
            lists[(lists != also).all(1), -1] = also
        inputs = np.empty((*lists.shape, len(self.causes)), np.float32)
        scores = [
            products.entries_at(left, walk.last, lists) * self.spread
            for left, (_, walk) in zip(lefts, self.walks, strict=True)
        ]
        for x, factor in self.factors:
            unit = 100 / x.data.mean() if x.nnz else 0
            scores += [unit * s * (lists >= 0) for s in factor.ease(x[sources], lists, STRENGTHS)]
        for index, score in enumerate(scores):  # each by its size, and beside its list's largest
            largest = np.abs(score).max(1, keepdims=True) + 1e-9
            inputs[..., 2 * index] = np.arcsinh(score) / 2 - 1
            inputs[..., 2 * index + 1] = 2 * score / largest - 0.5
        first, width = 2 * len(scores), self.ends[0].shape[1]
        inputs[..., first : first + width] = self.ends[0][sources, None]
        inputs[..., first + width :] = self.ends[1][lists]
        return lists, inputs
