"""A typed, attributed graph that rules rewrite."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from rgsn.graph import Relation
from rgsn.graph.arrays import Ids, distinct
from rgsn.rewrite.engine.store import Slot, Store
from rgsn.rewrite.errors import RuleError
from rgsn.rewrite.language.typegraph import SCALARS, TypeGraph

ROW_BUDGET = 50_000_000


@dataclass
class Change:
    """What one application of a rule did. Nodes are ids; edges are (sources, targets)."""

    rule: str
    created: dict[str, Tensor] = field(default_factory=dict)
    deleted: dict[str, Tensor] = field(default_factory=dict)
    linked: dict[Relation, Tensor] = field(default_factory=dict)
    unlinked: dict[Relation, Tensor] = field(default_factory=dict)
    assigned: dict[Slot, Tensor] = field(default_factory=dict)


class Graph:
    """Nodes are numbered from 0 within each type, and keep their numbers for good.

    A node may lack any of its type's attributes. Edges have none, and may be parallel. Values are
    copied on the way in and on the way out, and gradients pass through.
    """

    def __init__(self, types: TypeGraph, row_budget: int = ROW_BUDGET) -> None:
        self.types, self.row_budget, self.store = types, row_budget, Store(types)
        self.tables: WeakKeyDictionary[Any, Any] = WeakKeyDictionary()  # each level's last matches
        self.traces: list[list[Change]] = []

    def add(self, node_type: str, number: int | None = None, /, **attributes: Any) -> Tensor:
        """Makes nodes and returns their ids. An attribute is one value for all, or one each."""
        kinds = {name: self.types.attribute(node_type, name) for name in attributes}
        given = {name: kinds[name].read(attributes[name], f"{node_type}.{name}") for name in kinds}
        if number is None:
            number = common_length([len(values) for values in given.values()])
        if not isinstance(number, Integral) or number < 0:
            raise RuleError(f"Cannot add {number!r:.40} nodes.")
        self.types.attributes(node_type)
        with self.transaction():
            ids = self.store.add_nodes(node_type, int(number), {})
            for name, values in given.items():
                self._assign((node_type, name), ids, values)
        return torch.from_numpy(ids.copy())

    def link(self, edge: str | Relation, sources: Any, targets: Any) -> None:
        """Makes edges. Either end may be one node for all."""
        relation = self.types.relation(edge)
        ends = self.check(relation[0], sources), self.check(relation[2], targets)
        count = common_length([len(ids) for ids in ends])
        self.store.add_edges(relation, *(np.resize(ids, count) for ids in ends))

    def set(self, node_type: str, name: str, values: Any, ids: Any = None) -> None:
        """Sets an attribute of all the nodes, or of `ids`. NaN means that a node lacks it."""
        rows = self._chosen(node_type, ids)
        if len(distinct(rows)) < len(rows):
            raise RuleError(f"A {node_type} node is listed more than once.")
        given = self.types.attribute(node_type, name).read(values, f"{node_type}.{name}")
        self._assign((node_type, name), rows, given)

    def remove(self, node_type: str, ids: Any) -> None:
        """Deletes nodes, and their edges with them."""
        self.store.remove_nodes(node_type, distinct(self.check(node_type, ids)))

    def nodes(self, node_type: str) -> Tensor:
        return torch.from_numpy(self._chosen(node_type, None))

    def edges(self, edge: str | Relation) -> tuple[Tensor, Tensor]:
        sources, targets, alive = self.store.edges[self.types.relation(edge)]
        return sources.values[alive.values], targets.values[alive.values]

    def has(self, node_type: str, name: str, ids: Any = None) -> Tensor:
        self.types.attribute(node_type, name)
        return self.store.present[node_type, name].take(self._chosen(node_type, ids))

    def get(self, node_type: str, name: str, ids: Any = None) -> Tensor:
        """Of all the nodes in order, or of `ids`. A float that a node lacks is NaN; others, 0."""
        present = self.has(node_type, name, ids)
        values = self.store.values[node_type, name].take(self._chosen(node_type, ids))
        if values.is_floating_point() and not present.all():
            values[~present] = torch.nan
        return values

    def check(self, node_type: str, ids: Any) -> Ids:
        """`ids` as an array, if each is a node of this type."""
        self.types.attributes(node_type)
        what, whole = f"The id of a {node_type} node", SCALARS["int"]
        given = whole.read(ids, what)
        rows = whole.rows(given, len(given), what).numpy().copy()
        alive = self.store.alive[node_type].array
        valid = (rows >= 0) & (rows < len(alive))
        valid[valid] = alive[rows[valid]]
        if not valid.all():
            raise RuleError(f"There is no {node_type} node {rows[valid.argmin()]}.")
        return rows

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Undoes all that was done inside it, if it ends in an exception. It may be nested."""
        lengths = [len(trace) for trace in self.traces]
        try:
            with self.store.journal.transaction():
                yield
        except BaseException:
            for trace, length in zip(self.traces, lengths, strict=True):
                del trace[length:]
            raise

    @contextmanager
    def trace(self) -> Iterator[list[Change]]:
        """Lists the rules that are applied inside it, less those that are then undone."""
        self.traces.append([])
        try:
            yield self.traces[-1]
        finally:
            self.traces.pop()

    def copy(self) -> "Graph":
        return Graph.of_columns(self.types, self.row_budget, self.columns())

    def columns(self) -> list[Tensor]:
        """All that is stored, for `of_columns`."""
        return [column.values.clone() for column in self.store.columns()]

    @staticmethod
    def of_columns(types: TypeGraph, row_budget: int, columns: list[Tensor]) -> "Graph":
        graph = Graph(types, row_budget)
        for place, column in enumerate(graph.store.columns()):
            column.append(columns[place])
        return graph

    def __reduce__(self) -> tuple[Any, ...]:
        """Without the cached tables, whose versions mean nothing in another process."""
        return Graph.of_columns, (self.types, self.row_budget, self.columns())

    def __eq__(self, other: object) -> bool:
        """The same ids, values and edges."""
        if not isinstance(other, Graph) or self.types != other.types:
            return False
        pairs = zip(self._contents(self.types), other._contents(self.types), strict=True)
        return all(torch.equal(ours, theirs) for ours, theirs in pairs)

    def __repr__(self) -> str:
        counts = [f"{len(self.nodes(name)):,} {name}" for name in self.types.nodes]
        counts += [f"{len(self.edges(edge)[0]):,} -{edge[1]}->" for edge in self.types.edges]
        return f"Graph({', '.join(counts)})"

    def _contents(self, order: TypeGraph) -> Iterator[Tensor]:
        for node_type, attributes in order.nodes.items():
            yield self.nodes(node_type)
            for name in attributes:
                yield self.has(node_type, name)
                yield self.store.values[node_type, name].take(self.store.nodes(node_type))
        for relation in order.edges:
            sources, targets = self.edges(relation)
            yield (sources << 32 | targets).sort().values

    def _chosen(self, node_type: str, ids: Any) -> Ids:
        self.types.attributes(node_type)
        return self.store.nodes(node_type) if ids is None else self.check(node_type, ids)

    def _assign(self, slot: Slot, ids: Ids, given: Tensor) -> None:
        what = ".".join(slot)
        values = self.types.attribute(*slot).rows(given, len(ids), what)
        if values.isinf().any():
            raise RuleError(f"{what} is given an infinite value.")
        self.store.assign(slot, ids, values)
        self.store.unassign(slot, ids[values.isnan()[..., None].flatten(1).any(1).numpy()])


def common_length(lengths: list[int]) -> int:
    """Of columns, some of which may be a single value for all."""
    longer = sorted(set(lengths) - {1})
    if len(longer) > 1:
        raise RuleError(f"Expected equally many of each, but found {longer[0]} and {longer[1]}.")
    return longer[0] if longer else 1
