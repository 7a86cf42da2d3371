"""A graph together with its node-classification task."""

import hashlib
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import dgl
import torch
from numpy.typing import NDArray
from torch import Tensor

from rgsn.errors import DataError
from rgsn.graph.build import check_ids
from rgsn.graph.features import Features, SparseRows
from rgsn.graph.ids import Ids
from rgsn.graph.schema import REVERSE, Relation, Schema
from rgsn.ops import Adjacency

SPLITS = ("train", "valid", "test")
MOST_CLASSES = 10_000
# Left out of the plain form when they are empty.
OPTIONAL = ("attributes", "ids", "class_names", "encoders", "patterns")


def labelled(labels: NDArray) -> NDArray:
    """Which nodes have a label."""
    return (labels if labels.ndim == 1 else labels.max(axis=1)) >= 0


class Earlier(NamedTuple):
    """The version of a graph that was trained on."""

    dataset: "Dataset"
    places: Tensor  # each target node's number in it; -1 for a new one


@dataclass(frozen=True, eq=False)
class Dataset:
    """Treat the tensors as constants: what is derived from them is computed once."""

    name: str
    graph: dgl.DGLGraph  # as models see it, reverse relations included
    features: dict[str, Features]  # a type without an entry gets a learned table
    target: str
    classes: int
    # For each target node its class (int64), or an int8 row of 0s and 1s; -1 where unknown.
    labels: Tensor
    splits: dict[str, Tensor]  # int64 ids of target nodes, for each of SPLITS; none to predict on
    origin: str = "user"  # or: published, unchecked (a copy whose counts differ), stand-in
    # For each relation that was made symmetric: which of its edges were given in that direction.
    given: dict[Relation, Tensor] = field(default_factory=dict)
    years: Tensor | None = None  # int64, one for each target node
    # Numbers that patterns may test, by node type and name; NaN where unknown. No model reads them.
    attributes: dict[str, dict[str, Tensor]] = field(default_factory=dict)
    ids: dict[str, Ids] = field(default_factory=dict)  # without an entry: the nodes' numbers
    class_names: list[str] = field(default_factory=list)  # likewise
    # What made each type's features from the columns of a table.
    encoders: dict[str, list[dict[str, Any]]] = field(default_factory=dict)
    patterns: dict[str, Any] = field(default_factory=dict)  # that defined relations, by name
    earlier: Earlier | None = None  # of a newer version to predict on; never saved

    def __post_init__(self) -> None:
        counts = self.counts
        for name, features in self.features.items():
            if features.shape[0] != counts[name]:
                self._refuse(
                    f"{counts[name]:,} {name} nodes, but {features.shape[0]:,} feature rows"
                )
            values = features.entries.weights if isinstance(features, SparseRows) else features
            if (
                values is not None
                and values.numel()
                and not torch.stack(values.aminmax()).isfinite().all()
            ):
                self._refuse(f"the {name} features hold a blank or infinite value")
        if len(self.labels) != counts[self.target]:
            self._refuse(
                f"{counts[self.target]:,} {self.target} nodes, but {len(self.labels):,} labels"
            )
        if self.years is not None and self.years.shape != self.labels.shape[:1]:
            self._refuse(f"{len(self.labels):,} {self.target} nodes, but {len(self.years):,} years")
        if self.splits:
            self._check_task()

    def _check_task(self) -> None:
        if not 1 <= self.classes <= MOST_CLASSES:
            self._refuse(f"there are {self.classes:,} classes; the limit is {MOST_CLASSES:,}")
        if self.multi_label and (self.labels.shape[1] != self.classes or self.labels.max() > 1):
            self._refuse(f"each node's labels must be {self.classes} values of 0 or 1")
        for split in SPLITS:
            ids = check_ids(self.splits[split], len(self.labels), f"{self.name}: the {split} split")
            if not len(ids):
                self._refuse(f"the {split} split is empty")
            if not self.multi_label:
                where = f"{self.name}: the {split} split's labels"
                check_ids(self.labels[ids], self.classes, where)
        uses = torch.cat([self.splits[split] for split in SPLITS]).bincount()
        if uses.max() > 1:
            self._refuse(
                f"{self.target} {int(uses.argmax())} is listed in the splits more than once"
            )

    def _refuse(self, reason: str) -> None:
        raise DataError(f"{self.name}: {reason}.")

    @property
    def schema(self) -> Schema:
        return Schema.of(self.graph)

    @property
    def multi_label(self) -> bool:
        return self.labels.dim() == 2

    @property
    def counts(self) -> dict[str, int]:
        return {name: self.graph.num_nodes(name) for name in self.graph.ntypes}

    def given_edges(self) -> dict[Relation, tuple[Tensor, Tensor]]:
        """The edges as they were published, without the reverses that were added."""
        edges = {}
        for relation in self.schema.relations:
            source, name, target = relation
            if not name.startswith(REVERSE) or (
                (target, name.removeprefix(REVERSE), source) not in self.schema.relations
            ):
                sources, targets = self.graph.edges(etype=relation)
                kept = self.given.get(relation, slice(None))
                edges[relation] = sources[kept], targets[kept]
        return edges

    def training_labels(self) -> Tensor:
        """The labels with all but the training split's hidden: the only ones a step is given."""
        train = self.splits["train"]
        return torch.full_like(self.labels, -1).index_put((train,), self.labels[train])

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

        add({key: part for key, part in self.to_plain().items() if key not in ("name", "origin")})
        return digest.hexdigest()

    def to_plain(self) -> dict[str, Any]:
        """Tensors and plain containers only, which `torch.load` opens without running code."""
        features = {
            name: (rows.entries[:4], rows.width) if isinstance(rows, SparseRows) else rows
            for name, rows in self.features.items()
        }
        edges = {relation: self.graph.edges(etype=relation) for relation in self.schema.relations}
        names = "name", "target", "classes", "labels", "splits", "origin", "given", "years"
        task = {name: getattr(self, name) for name in names}
        task |= {name: getattr(self, name) for name in OPTIONAL if getattr(self, name)}
        if self.ids:
            task["ids"] = {name: tuple(ids) for name, ids in self.ids.items()}
        return task | {"counts": self.counts, "edges": edges, "features": features}

    @staticmethod
    def from_plain(plain: dict[str, Any]) -> "Dataset":
        task = dict(plain)
        graph = dgl.heterograph(task.pop("edges"), task.pop("counts"))
        features = {
            name: rows if isinstance(rows, Tensor) else SparseRows(Adjacency(*rows[0]), rows[1])
            for name, rows in task.pop("features").items()
        }
        ids = {name: Ids(*parts) for name, parts in task.pop("ids", {}).items()}
        return Dataset(graph=graph, features=features, ids=ids, **task)
