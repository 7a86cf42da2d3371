"""A data set as it was read, before reverse relations are added."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from rgsn.dataset import Dataset
from rgsn.graph import Features, Relation
from rgsn.graph.build import Columns, both_ways, connect
from rgsn.graph.schema import Origin
from rgsn.tasks import Classification, MultiLabel, Regression, Task


class RawGraph(NamedTuple):
    """What every reader produces: arrays of node numbers, labels and splits."""

    counts: dict[str, int]
    edges: dict[Relation, tuple[NDArray, NDArray]]
    features: dict[str, Features]
    target: str
    classes: int
    # For each target node a class or a row of 0s and 1s, -1 where unknown; or a float, or NaN.
    labels: NDArray
    splits: dict[str, NDArray]
    years: NDArray | None = None  # of the target nodes
    one_way: frozenset[Relation] = frozenset()  # relations that get no reverse
    class_names: Sequence[str] = ()
    main_metric: str | None = None  # the publisher's, where it is not the task's usual one
    edge_columns: Columns | None = None  # None: repeated edges count once
    added: Mapping[Relation, Origin] = {}  # further relations that follow from `edges`

    def census(self) -> dict[str, int]:
        """The counts by which a copy of a published data set is recognised, whatever its bytes."""
        return (
            {f"{name} nodes": count for name, count in self.counts.items()}
            | {f"{name} edges": len(ends[0]) for (_, name, _), ends in self.edges.items()}
            | {f"{name} features": rows.shape[1] for name, rows in self.features.items()}
            | {f"{split} nodes": len(ids) for split, ids in self.splits.items()}
            | {"classes": len(np.unique(self.labels[self.labels >= 0]))}
        )

    def to_dataset(self, name: str, origin: str) -> Dataset:
        """Builds the DGL graph and the task.

        Each relation that is not `one_way` gets a reverse or, within one type, is made symmetric.
        """
        origins = {**both_ways(self.edges, self.one_way), **self.added}
        edges = connect(self.counts, self.edges, origins, self.edge_columns)
        years = None if self.years is None else torch.tensor(self.years).long()
        task = task_of(self.target, self.labels, self.splits, self.classes, self.class_names)
        task = replace(task, main_metric=self.main_metric)
        return Dataset(name, features=self.features, origin=origin, years=years, task=task, **edges)


def task_of(
    target: str,
    labels: NDArray,
    splits: dict[str, NDArray],
    classes: int,
    class_names: Sequence[str] = (),
) -> Task:
    """The task that suits `labels`. The arguments are as the fields of `RawGraph`."""
    known, names = torch.tensor(labels), list(class_names)
    parts = {split: torch.tensor(ids).long() for split, ids in splits.items()}
    if known.is_floating_point():
        return Regression(target, known.double(), parts)
    if known.dim() == 2:
        return MultiLabel(target, known.to(torch.int8), parts, classes, names)
    return Classification(target, known.long(), parts, classes, names)
