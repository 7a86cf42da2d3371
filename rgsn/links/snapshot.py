"""The graph as one episode sees it: without the hidden links, or anything that is made of them."""

from dataclasses import replace
from functools import cached_property
from typing import cast

import numpy as np
import torch
from numpy.typing import NDArray

from rgsn.dataset import Dataset
from rgsn.errors import SettingError
from rgsn.graph import Relation
from rgsn.graph.build import connect
from rgsn.graph.edges import EdgeTable
from rgsn.rewrite import with_relations
from rgsn.tasks.links import Episode, LinkTask


class Snapshot:
    """Models read links through this alone. Reverses and pattern relations are made anew."""

    def __init__(self, dataset: Dataset, episode: Episode) -> None:
        self.whole, self.task, self.episode = dataset, cast(LinkTask, dataset.task), episode
        self.timed = self.task.at is not None
        self.read: dict[Relation, EdgeTable] = {}
        for relation, table in dataset.given_rows().items():
            if relation == self.task.relation:
                self.read[relation] = self.task.table.select(episode.shown)
            elif relation[1] in self.task.read:
                cut = self.timed and table.times is not None and table.times <= episode.at
                self.read[relation] = table.select(cut) if torch.is_tensor(cut) else table
            elif relation[1] not in dataset.patterns:
                raise SettingError(
                    f"The relation {relation[1]} cannot be made again without the hidden links. "
                    "Define it by a pattern's text alone."
                )

    @staticmethod
    def of_training(dataset: Dataset) -> "Snapshot":
        """All that training may see: the graph when validation begins."""
        return Snapshot(dataset, cast(LinkTask, dataset.task).episodes("valid")[-1])

    @cached_property
    def dataset(self) -> Dataset:
        """As a data set, which any view can be made of."""
        edges = {r: (t.sources.numpy(), t.targets.numpy()) for r, t in self.read.items()}
        origins = {r: o for r, o in self.whole.origins.items() if o.relation in edges}
        columns = {relation: table.columns for relation, table in self.read.items()}
        fields = connect(self.whole.counts, edges, origins, columns)
        return with_relations(replace(self.whole, patterns={}, **fields), self.whole.patterns)

    @property
    def tables(self) -> dict[Relation, EdgeTable]:
        """The rows of each relation, in the direction that it was given."""
        return self.dataset.given_rows() if self.whole.patterns else self.read

    def without(
        self, relation: Relation, backwards: bool, node: int, others: list[int]
    ) -> "Snapshot":
        """A copy that lacks a relation's edges from `node` to `others`, or else towards it."""
        copy, table = Snapshot(self.whole, self.episode), self.read[relation]
        own, other = table[:2][:: -1 if backwards else 1]
        copy.read[relation] = table.select((own != node) | ~torch.isin(other, torch.tensor(others)))
        return copy

    def exists(self, node_type: str) -> NDArray:
        """Which of a type's nodes have appeared by now."""
        if self.timed and node_type in self.whole.times:
            return (self.whole.times[node_type] <= self.episode.at).numpy()
        return np.ones(self.whole.counts[node_type], bool)
