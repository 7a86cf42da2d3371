"""What a link's value is predicted from: the known values at and around its two ends."""

import numpy as np
from numpy.typing import NDArray

from rgsn.graph.edges import EdgeTable
from rgsn.links.collaborative import Factor, balanced
from rgsn.links.inputs import Plan
from rgsn.links.products import Matrix, identity, pruned, scaled
from rgsn.links.snapshot import Snapshot
from rgsn.links.walks import Steps, name_of
from rgsn.tasks.links import LinkValues

SHRINKAGE = 4.0  # links at the mean that are added to those behind each offset
ROUNDS, RANK, CHUNK = 5, 64, 4096


class Residuals:
    """Each end's offset from the mean, and what similar pairs have beyond their offsets.

    Args:
        plan: the meta-paths that make nodes similar.
        snapshot: the graph, whose links' values are the only ones that are read.
        scale: the task of training, which standardises the values.
    """

    def __init__(self, plan: Plan, snapshot: Snapshot, scale: LinkValues) -> None:
        task, steps = snapshot.task, Steps(snapshot, plan.half_life)
        self.plan, self.steps = plan, steps
        table, sizes = snapshot.read[task.relation], task.sizes
        ends = table.sources.int().numpy(), table.targets.int().numpy()
        left = scale.scaled(task.labels[snapshot.episode.shown]).float().numpy()
        if task.relation[0] == task.relation[2]:
            self.reverses = [Matrix((x, ends[::-1]), sizes) for x in (left, np.ones_like(left))]
        else:
            self.reverses = []
        self.mean = left.sum() / max(len(left), 1)
        left, counts = (
            left - self.mean,
            [np.bincount(e, None, n) for e, n in zip(ends, sizes, strict=True)],
        )
        self.offsets = [np.zeros(size) for size in sizes]
        for side in [1, 0] * ROUNDS:
            rest = left - self.offsets[1 - side][ends[1 - side]]
            self.offsets[side] = np.bincount(ends[side], rest, sizes[side]) / (
                counts[side] + SHRINKAGE
            )
        left = (left - self.offsets[0][ends[0]] - self.offsets[1][ends[1]]).astype(np.float32)
        residuals, links = (Matrix((x, ends), sizes) for x in (left, np.ones_like(left)))
        # For each side: its nodes' rows of the residuals and of the links.
        self.rows = [(residuals, links), (residuals.T.tocsr(), links.T.tocsr())]
        self.similar: list[tuple[int, str, Matrix]] = []
        self.own: list[NDArray] = []
        for side, paths in enumerate(plan.similarities):
            offsets, count = self.offsets[side], counts[side]
            spread = np.bincount(ends[side], left**2, sizes[side]) / (count + SHRINKAGE)
            columns = [offsets, np.sqrt(spread)]
            columns.append(self.rows[side][1] @ self.offsets[1 - side] / (count + SHRINKAGE))
            for path in paths:
                similar = _relative(pruned(steps.chances(path)))
                self.similar.append((side, name_of(path), similar))
                totals = similar @ (offsets * (count + SHRINKAGE))
                columns.append(totals / (similar @ count + SHRINKAGE))
            described = plan.describe(steps, task.relation[2 * side])
            self.own.append(np.column_stack([*columns, described]).astype(np.float32))
        self.factors = [
            Factor.of(matrix, min(plan.rank, RANK)) for matrix in (balanced(links, 0.25), residuals)
        ]

    @property
    def causes(self) -> list[str]:
        """What each column of the inputs comes from, as an explanation names it."""
        link, features = self.steps.link, self.steps.snapshot.task.table.features
        names = ["the source's offset and features"] * self.own[0].shape[1]
        names += ["the target's offset and features"] * self.own[1].shape[1]
        names += ["the sum of the offsets"] + ["the same link before"] * 2
        names += ["the reverse link"] * len(self.reverses)
        names += [name for _, name, _ in self.similar for _ in range(2)]
        names += [name_of((link, link.turned, link))] * 4
        return names + ["the link's own columns"] * (0 if features is None else features.shape[1])

    def __call__(self, links: EdgeTable) -> NDArray:
        """The inputs (links, columns)."""
        starts = range(0, len(links.sources), CHUNK)
        parts = [self._inputs(links.select(slice(at, at + CHUNK))) for at in starts]  # type: ignore[arg-type]
        return np.concatenate(parts or [np.zeros((0, len(self.causes)), np.float32)])

    def _inputs(self, links: EdgeTable) -> NDArray:
        ends = np.array(links.sources.numpy()), np.array(links.targets.numpy())
        columns = [own[nodes] for own, nodes in zip(self.own, ends, strict=True)]
        columns.append(self.mean + self.offsets[0][ends[0]] + self.offsets[1][ends[1]])
        for totals, counts in filter(None, [self.rows[0], self.reverses]):
            columns += [totals[ends] / np.maximum(counts[ends], 1), np.log1p(counts[ends])]
        others = [[rows[ends[1 - side]] for rows in self.rows[1 - side]] for side in (0, 1)]
        for side, _, similar in self.similar:
            weights = similar[ends[side]]
            total, weight = (rows.multiply(weights).sum(axis=1) for rows in others[side])
            columns += [2 * total / (weight + 1), np.log1p(weight)]
        for factor in self.factors:
            scores = factor.ease(others[1][0], ends[1][:, None], (1.0, 8.0))
            columns += [np.arcsinh(10 * score) for score in scores]
        columns += [] if links.features is None else [links.features.numpy()]
        return np.column_stack(columns).astype(np.float32)


def _relative(chances: Matrix) -> Matrix:
    """Similarities to the other nodes, of which each row's largest is 1."""
    chances = chances - chances.multiply(identity(chances.shape[0]))
    largest = chances.max(axis=1).toarray()
    return scaled(chances, rows=1 / np.where(largest > 0, largest, 1))
