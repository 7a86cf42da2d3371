"""Random walks along meta-paths, from a link's source to its target.

A node's features count as neighbours too, so walks reach nodes that have no edges yet.
"""

from functools import cache
from itertools import islice, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from rgsn.graph import Relation
from rgsn.graph.features import to_matrix
from rgsn.links.products import Matrix, identity, normalized, product, pruned
from rgsn.links.snapshot import Snapshot
from rgsn.tasks.ranking import CHUNK_VALUES

FEATURES = "features"  # the name of the steps between a node and its features
KEPT_FEATURES = 32  # of a node: its largest
MOST_PATHS, MOST_TRIED = 12, 10**4


class Step(NamedTuple):
    """A relation, followed forwards or backwards."""

    relation: Relation
    backwards: bool = False

    @property
    def start(self) -> str:
        return self.relation[2 if self.backwards else 0]

    @property
    def end(self) -> str:
        return self.relation[0 if self.backwards else 2]

    @property
    def turned(self) -> "Step":
        return Step(self.relation, not self.backwards)


Path = tuple[Step, ...]


def name_of(path: Path) -> str:
    """As in `user -rated-> film <-rated- user`."""
    arrows = (
        ("<-{}- {}" if back else "-{}-> {}").format(r[1], r[0 if back else 2]) for r, back in path
    )
    return " ".join([path[0].start, *arrows])


class Steps:
    """A snapshot's relations as sparse matrices, each with a row for the nodes that it leaves.

    Args:
        snapshot: the graph. The features of the predicted relation's ends become relations.
        half_life: the age at which an edge weighs half, in the `recent` form of a step.
    """

    def __init__(self, snapshot: Snapshot, half_life: float = 1.0) -> None:
        self.snapshot, self.tables, self.half_life = snapshot, snapshot.tables, half_life
        self.link, whole = Step(snapshot.task.relation), snapshot.whole
        ends = dict.fromkeys(self.link.relation[::2])
        self.featured = [(n, FEATURES, f"{n} features") for n in ends if n in whole.features]
        times = [t.times[t.times.isfinite()] for t in self.tables.values() if t.times is not None]
        latest = max((float(each.max()) for each in times if len(each)), default=0.0)
        self.now = snapshot.episode.at if np.isfinite(snapshot.episode.at) else latest
        self._matrices: dict[tuple[Step, float], Matrix] = {}

    def matrix(self, step: Step, speed: float = 0) -> Matrix:
        """Each pair's total weight. An edge's weight halves `speed` times in each half-life."""
        key = step, speed if self.is_timed(step) else 0
        if key not in self._matrices:
            if step.backwards and step.relation in self.featured:  # to no node of the future
                present = sparse.diags_array(self.snapshot.exists(step.end).astype(np.float32))
                self._matrices[key] = (present @ self.matrix(step.turned)).T.tocsr()
            elif step.backwards:
                self._matrices[key] = self.matrix(step.turned, speed).T.tocsr()
            elif step.relation in self.featured:
                self._matrices[key] = self._features(step.start)
            else:
                self._matrices[key] = self._edges(step.relation, key[1])
        return self._matrices[key]

    def is_timed(self, step: Step) -> bool:
        """Whether the step's edges have ages."""
        table = self.tables.get(step.relation)
        return self.snapshot.timed and table is not None and table.times is not None

    def paths(self, start: str, end: str, hops: int) -> list[Path]:
        """The shortest paths between two types. Going to features and back is one hop."""
        moves: list[Path] = [(Step(r, back),) for r in self.tables for back in (False, True)]
        moves += [(Step(r), Step(r, True)) for r in self.featured]
        forks = cache(lambda step: np.diff(self.matrix(step).indptr).max(initial=0) > 1)

        def adds_nothing(path: Path) -> bool:
            # Back along a foreign key, a walk only finds the node that it came from.
            returns = any(b == a.turned and not forks(b) for a, b in pairwise(path))
            return returns or any(
                a == b for a, b in zip(path, path[2:], strict=False) if a.relation in self.featured
            )

        level, found = list[Path]([()]), list[Path]()
        for length in range(1, hops + 2):
            longer = (
                p + m for p in level for m in moves if m[0].start == (p[-1].end if p else start)
            )
            level = list(islice((path for path in longer if not adds_nothing(path)), MOST_TRIED))
            if length <= hops or len(found) < 2:
                found += [path for path in level if path[-1].end == end]
        # Among paths of one length, those that bring a new relation come first.
        seen, novel = set[Relation](), []
        for path in found:
            novel += [path] * (not seen.issuperset(step.relation for step in path))
            seen.update(step.relation for step in path)
        return list(dict.fromkeys(novel + found))[:MOST_PATHS]

    def chances(self, path: Path, speed: float = 0) -> Matrix:
        """The likeliest ends of a random walk along `path`, from each node."""
        found = normalized(self.matrix(path[-1], speed))
        for step in reversed(path[:-1]):
            found = product(normalized(self.matrix(step, speed)), found)
        return found

    def narrowest(self, path: Path) -> int:
        """After how many steps the path passes through the fewest nodes."""
        if len(path) == 1 or path[-1].relation in self.featured:
            return max(len(path) - 1, 1)
        widths = [np.count_nonzero(np.diff(self.matrix(step).indptr)) for step in path[1:]]
        return 1 + int(np.argmin(widths))

    def degrees(self, node_type: str) -> NDArray:
        """For each node: its number of edges in each relation and, by time, how recent they are."""
        columns = []
        for step in (Step(r, back) for r in self.tables for back in (False, True)):
            if step.start == node_type:
                speeds = (0, 0.25, 1, 4) if self.is_timed(step) else (0,)
                columns += [self.matrix(step, speed).sum(axis=1) for speed in speeds]
        return np.log(np.stack(columns, 1, dtype=np.float32) + 0.1) / 3

    def _edges(self, relation: Relation, speed: float) -> Matrix:
        table, counts = self.tables[relation], self.snapshot.whole.counts
        ends = table.sources.int().numpy(), table.targets.int().numpy()
        weights = (
            np.ones(len(ends[0]), np.float32) if table.weights is None else table.weights.numpy()
        )
        if speed and table.times is not None:
            ages = (self.now - table.times).nan_to_num(posinf=0).numpy() / self.half_life
            weights = weights * np.exp2(-(speed * ages).clip(0, 30), dtype=np.float32)
        return Matrix((weights, ends), (counts[relation[0]], counts[relation[2]]))

    def _features(self, node_type: str) -> Matrix:
        """A number is two features, for above and below its centre."""
        x, parts = to_matrix(self.snapshot.whole.features[node_type]), []
        size = max(CHUNK_VALUES // x.shape[1], 1) if isinstance(x, np.ndarray) else x.shape[0] + 1
        for first in range(0, max(x.shape[0], 1), size):
            rows = Matrix(x[first : first + size])
            both = sparse.hstack([rows.maximum(0), (-rows).maximum(0)], "csr")
            parts.append(pruned(both, KEPT_FEATURES))
        return sparse.vstack(parts, "csr")


class Walk(NamedTuple):
    """Scores for all pairs, held as the factors `first @ middle @ last`."""

    first: Matrix
    middle: Matrix | None
    last: Matrix

    @staticmethod
    def along(steps: Steps, path: Path, cut: int, speed: float = 0) -> "Walk":
        """The chance that a random walk along `path` ends at a target, split after `cut` steps."""
        first = normalized(steps.matrix(path[0], speed))
        last = steps.chances(path[cut:], speed) if path[cut:] else identity(first.shape[1])
        return Walk(first, steps.chances(path[1:cut], speed) if cut > 1 else None, last)

    def left(self, sources: NDArray) -> Matrix:
        """These sources' rows of all factors but the last."""
        rows = self.first[sources]
        return rows if self.middle is None else product(rows, self.middle)
