"""A graph's column store, and the unchecked changes that rules and `Graph` make to it."""

from collections.abc import Mapping
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from rgsn.graph import Relation
from rgsn.graph.arrays import Ids
from rgsn.rewrite.engine.columns import Column, Journal
from rgsn.rewrite.engine.ids import counting, rows_where
from rgsn.rewrite.language.typegraph import SCALARS, Slot, TypeGraph

TRUE, FALSE = torch.tensor(True), torch.tensor(False)


class EdgeColumns(NamedTuple):
    """The edges of one type. An edge keeps its row when it is deleted."""

    sources: Column
    targets: Column
    alive: Column


class Store:
    """A column for each attribute and edge end. A node's id is its row, even once deleted."""

    def __init__(self, types: TypeGraph, row_budget: int) -> None:
        self.types, self.row_budget, self.journal = types, row_budget, Journal()
        self.match_cache: WeakKeyDictionary[Any, Any] = WeakKeyDictionary()  # by plan
        flag, whole, journal = SCALARS["bool"], SCALARS["int"], self.journal
        slots = {(t, name): kind for t in types.nodes for name, kind in types.nodes[t].items()}
        self.alive = {node_type: Column(flag, journal) for node_type in types.nodes}
        self.values = {slot: Column(kind, journal) for slot, kind in slots.items()}
        self.present = {slot: Column(flag, journal) for slot in slots}
        self.edges = {
            relation: EdgeColumns(*(Column(kind, journal) for kind in (whole, whole, flag)))
            for relation in types.edges
        }

    def columns(self) -> list[Column]:
        """All the columns, in the order in which files store them."""
        parts = self.alive, self.values, self.present
        ends = [column for columns in self.edges.values() for column in columns]
        return [column for part in parts for column in part.values()] + ends

    def nodes(self, node_type: str) -> Ids:
        """The ids of the nodes of a type, in ascending order."""
        return rows_where(self.alive[node_type].array)

    def edge_rows(self, relation: Relation, end: int, ids: Ids) -> Ids:
        """The edges whose source (`end` 0) or target (1) is one of the ascending `ids`."""
        edges = self.edges[relation]
        rows = edges[end].indexed().rows(ids)
        alive = edges.alive.array[rows]
        return rows if alive.all() else rows[alive]

    def add_nodes(self, node_type: str, count: int, values: Mapping[str, Tensor]) -> Ids:
        """Appends nodes, which lack the attributes not in `values`. Returns their ids."""
        first = self.alive[node_type].length
        self.alive[node_type].append(TRUE.expand(count))
        for name, kind in self.types.nodes[node_type].items():
            blank = torch.zeros((), dtype=kind.dtype).expand(count, *kind.shape)
            self.values[node_type, name].append(values.get(name, blank))
            self.present[node_type, name].append((TRUE if name in values else FALSE).expand(count))
        return np.arange(first, first + count) if first else counting(count)

    def add_edges(self, relation: Relation, sources: Ids, targets: Ids) -> None:
        """Appends edges. The caller must not change the ids afterwards."""
        edges = self.edges[relation]
        edges.sources.append_ids(sources)
        edges.targets.append_ids(targets)
        edges.alive.append(TRUE.expand(len(sources)))

    def assign(self, slot: Slot, ids: Ids, values: Tensor) -> None:
        """Sets an attribute of these distinct nodes."""
        self.values[slot].write(ids, values)
        # Left alone where it can be: match tables are cached by its version.
        present = self.present[slot].array
        if not (present.all() or present[ids].all()):
            self.present[slot].write(ids, TRUE.expand(len(ids)))

    def unassign(self, slot: Slot, ids: Ids) -> None:
        """Removes an attribute from these nodes."""
        values = self.values[slot]
        values.write(ids, torch.zeros_like(values.take(ids)))
        self.present[slot].write(ids, FALSE.expand(len(ids)))

    def remove_edges(self, relation: Relation, rows: Ids) -> tuple[Ids, Ids]:
        """Deletes edges by row, and returns their sources and targets."""
        edges = self.edges[relation]
        edges.alive.write(rows, FALSE.expand(len(rows)))
        return edges.sources.array[rows], edges.targets.array[rows]

    def remove_nodes(self, node_type: str, ids: Ids) -> list[tuple[Relation, Ids, Ids]]:
        """Deletes nodes with their edges, and returns those edges."""
        self.alive[node_type].write(ids, FALSE.expand(len(ids)))
        return [
            (relation, *self.remove_edges(relation, self.edge_rows(relation, end, ids)))
            for relation in self.edges
            for end in (0, 1)
            if relation[2 * end] == node_type
        ]
