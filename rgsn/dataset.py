"""A data set: a graph and a task on it; its fingerprint, and its file."""

import hashlib
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from torch import Tensor

from rgsn.errors import DataError
from rgsn.graph import AttributedGraph, store
from rgsn.tasks import Classification, MultiLabel, Task

FORMAT = 2  # format 1 does not name its task


@dataclass(frozen=True, eq=False)
class Dataset(AttributedGraph):
    """A graph and the task that is learned on it.

    `from_tables`, `from_dgl`, `from_pyg` and `load_dataset` each give one.

    Attributes:
        graph: the DGL heterograph, reverse relations included.
        edges: its sources and targets, by relation.
        features: a matrix for each node type that has features.
        ids: the user's ids of each type's nodes, where they are not just their numbers.
        task: what is predicted, with the labels, the splits and the metrics.
        notes: what reading skipped or left unused.
    """

    task: Task = field(kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        count = self.counts[self.target]
        try:
            self.task.check(count)
        except DataError as error:
            raise DataError(f"{self.name}: {error}") from None
        if self.years is not None and self.years.shape != (count,):
            raise DataError(
                f"{self.name}: {count:,} {self.target} nodes, but {len(self.years):,} years."
            )

    @property
    def target(self) -> str:
        """The node type that the task is about."""
        return self.task.target

    @property
    def labels(self) -> Tensor:
        """The task's labels."""
        return self.task.labels

    @property
    def splits(self) -> dict[str, Tensor]:
        """The task's training, validation and test nodes."""
        return self.task.splits

    @cached_property
    def fingerprint(self) -> str:
        """A hash of everything in the data that can affect a run."""
        digest = hashlib.sha256()

        def add(value: Any) -> None:
            if isinstance(value, Tensor):
                add(f"{value.dtype} {tuple(value.shape)}")
                digest.update(value.contiguous().numpy().data)
            elif isinstance(value, dict):
                add(sorted(value.items()))
            elif isinstance(value, list | tuple):
                for item in value:
                    add(item)
            else:
                digest.update(repr(value).encode())

        plain = self.to_plain()
        left_out = {"name", "origin", "notes", "names", "multigraph"}
        if plain["task"] == _task_of_format_1(plain):  # these keep the fingerprints of format 1
            left_out.add("task")
        add({key: part for key, part in plain.items() if key not in left_out})
        return digest.hexdigest()

    def to_plain(self) -> dict[str, Any]:
        """The graph's plain form and the task's, side by side."""
        return super().to_plain() | self.task.to_plain()

    @staticmethod
    def from_plain(plain: dict[str, Any]) -> "Dataset":
        """The inverse of `to_plain`."""
        task = Task.from_plain({"task": _task_of_format_1(plain)} | plain)
        return Dataset(**AttributedGraph.fields_from(plain), task=task)


def _task_of_format_1(plain: dict[str, Any]) -> str:
    return MultiLabel.name if plain["labels"].dim() == 2 else Classification.name


def save_dataset(path: Path, dataset: Dataset, key: str = "") -> None:
    """Writes `dataset` to one file. A cache gives the `key` of what it was built from."""
    values = {"key": key, "fingerprint": dataset.fingerprint, "dataset": dataset.to_plain()}
    store.save_plain(path, FORMAT, values)


def open_dataset(path: Path, key: str = "", mapped: bool = False) -> Dataset:
    """Reads what `save_dataset` wrote with the same `key`. `store.opening` explains `mapped`."""
    with store.opening(path, FORMAT, "a graph", mapped) as stored:
        if stored["key"] != key:
            raise KeyError(key)
        dataset = Dataset.from_plain(stored["dataset"])
        vars(dataset)["fingerprint"] = stored["fingerprint"]  # spares hashing it again
        return dataset
