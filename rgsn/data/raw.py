"""A data set as its publisher gives it: before reverse relations are added."""

from typing import NamedTuple

import torch
from numpy.typing import NDArray

from rgsn.graph import Dataset, Features, Relation, heterograph, with_reverses


class RawGraph(NamedTuple):
    counts: dict[str, int]
    edges: dict[Relation, tuple[NDArray, NDArray]]
    features: dict[str, Features]
    target: str
    classes: int
    labels: NDArray
    splits: dict[str, NDArray]

    def census(self) -> dict[str, int]:
        """The counts by which a copy is recognised. Copies differ in their bytes."""
        return (
            {f"{name} nodes": count for name, count in self.counts.items()}
            | {f"{name} edges": len(ends[0]) for (_, name, _), ends in self.edges.items()}
            | {f"{name} features": rows.shape[1] for name, rows in self.features.items()}
            | {f"{split} nodes": len(ids) for split, ids in self.splits.items()}
            | {"classes": len(torch.tensor(self.labels).unique())}
        )

    def to_dataset(self, name: str, origin: str) -> Dataset:
        return Dataset(
            name,
            heterograph(self.counts, with_reverses(self.edges)),
            self.features,
            self.target,
            self.classes,
            torch.tensor(self.labels).long(),
            {split: torch.tensor(ids).long() for split, ids in self.splits.items()},
            origin,
        )
