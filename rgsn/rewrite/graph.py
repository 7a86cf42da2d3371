"""A typed, attributed graph that rules rewrite."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rgsn.graph import Relation
from rgsn.graph.arrays import Ids
from rgsn.rewrite.engine.ids import distinct, recognized
from rgsn.rewrite.engine.store import Store
from rgsn.rewrite.errors import RuleError
from rgsn.rewrite.language.functions import is_finite
from rgsn.rewrite.language.typegraph import SCALARS, Attribute, Slot, TypeGraph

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

    @staticmethod
    def of(rule: str, log: list[tuple[str, Any, Any]]) -> "Change":
        """Gathers an `Effects.log` into one tensor for each kind of change."""
        change = Change(rule)
        for part, key, logged in log:
            known, ids = getattr(change, part), torch.tensor(np.asarray(logged))
            if ids.numel():
                known[key] = torch.cat([known[key], ids], -1) if key in known else ids
        return change


class Graph:
    """A typed, attributed multigraph in memory. A node keeps its id when others are deleted.

    Nodes are numbered from 0 within each type, and may lack any of its attributes. Values are
    copied on the way in and out, and gradients pass through.

    Args:
        types: the node types, attributes and edge types that it may have.
        row_budget: the most rows that one join may have while a rule is matched.
    """

    def __init__(self, types: TypeGraph, row_budget: int = ROW_BUDGET) -> None:
        self.types, self.store = types, Store(types, row_budget)
        self.traces: list[list[Change]] = []

    def add(self, node_type: str, number: int | None = None, /, **attributes: Any) -> Tensor:
        """Makes nodes, and returns their ids.

        Args:
            node_type: their type.
            number: how many; by default, as many as the attributes have values.
            attributes: for each, one value for all the nodes or one for each. NaN leaves it out.
        """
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
        """Makes edges.

        Args:
            edge: the edge type's name, or (source type, name, target type).
            sources, targets: node ids. Either may be one id for all the edges.
        """
        relation = self.types.relation(edge)
        ends = self.check(relation[0], sources), self.check(relation[2], targets)
        count = common_length([len(ids) for ids in ends])
        self.store.add_edges(relation, *(x if len(x) == count else x.repeat(count) for x in ends))

    def set(self, node_type: str, name: str, values: Any, ids: Any = None) -> None:
        """Sets the attribute `name` of all the nodes of a type, or of `ids`. NaN removes it."""
        rows = self._chosen(node_type, ids)
        if len(distinct(rows)) < len(rows):
            raise RuleError(f"A {node_type} node is listed more than once.")
        given = self.types.attribute(node_type, name).read(values, f"{node_type}.{name}")
        self._assign((node_type, name), rows, given)

    def remove(self, node_type: str, ids: Any) -> None:
        """Deletes the nodes `ids` of a type, and their edges with them."""
        self.store.remove_nodes(node_type, distinct(self.check(node_type, ids)))

    def nodes(self, node_type: str) -> Tensor:
        """The ids of the nodes of a type, in ascending order."""
        return torch.tensor(self._chosen(node_type, None))

    def edges(self, edge: str | Relation) -> tuple[Tensor, Tensor]:
        """The sources and the targets of the edges of a type, oldest first."""
        sources, targets, alive = self.store.edges[self.types.relation(edge)]
        rows = slice(None) if alive.array.all() else alive.array
        return torch.tensor(sources.array[rows]), torch.tensor(targets.array[rows])

    def has(self, node_type: str, name: str, ids: Any = None) -> Tensor:
        """Whether each node of a type, or each of `ids`, has the attribute `name`."""
        self.types.attribute(node_type, name)
        return self.store.present[node_type, name].take(self._chosen(node_type, ids))

    def get(self, node_type: str, name: str, ids: Any = None) -> Tensor:
        """The attribute `name` of all the nodes of a type, or of `ids`; NaN or 0 if missing."""
        present = self.has(node_type, name, ids)
        values = self.store.values[node_type, name].take(self._chosen(node_type, ids))
        if values.is_floating_point() and not present.all():
            values[~present] = torch.nan
        return values

    def check(self, node_type: str, ids: Any) -> Ids:
        """Returns `ids` as an array, or raises `RuleError` if one is no node of this type."""
        self.types.attributes(node_type)
        what, whole = f"The id of a {node_type} node", SCALARS["int"]
        given = whole.read(ids, what)
        rows = whole.rows(given, len(given), what).contiguous().numpy()
        alive = self.store.alive[node_type].array
        if len(rows) and (rows.min() < 0 or rows.max() >= len(alive) or not alive.all()):
            valid = (rows >= 0) & (rows < len(alive))
            valid[valid] = alive[rows[valid]]
            if not valid.all():
                raise RuleError(f"There is no {node_type} node {rows[valid.argmin()]}.")
        return recognized(rows)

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
        """Yields a list that gets a `Change` for each rule applied, and not undone, inside."""
        self.traces.append([])
        try:
            yield self.traces[-1]
        finally:
            self.traces.pop()

    def copy(self) -> "Graph":
        """An independent graph with the same ids, values and edges."""
        return Graph.from_plain(self.to_plain())

    def to_plain(self) -> dict[str, Any]:
        """A copy as tensors and plain containers, which `torch.load` opens without running code."""
        nodes = {t: {k: tuple(v) for k, v in of.items()} for t, of in self.types.nodes.items()}
        columns = [column.values.clone() for column in self.store.columns()]
        budget = self.store.row_budget
        return {"nodes": nodes, "edges": self.types.edges, "columns": columns, "row_budget": budget}

    @staticmethod
    def from_plain(plain: dict[str, Any]) -> "Graph":
        """The inverse of `to_plain`. It keeps the tensors, which must not be changed later."""
        nodes = {t: {k: Attribute(*v) for k, v in of.items()} for t, of in plain["nodes"].items()}
        graph = Graph(TypeGraph(nodes, plain["edges"]), plain["row_budget"])
        for place, column in enumerate(graph.store.columns()):
            column.append(plain["columns"][place])
        return graph

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickles without the cached matches, whose versions mean nothing in another process."""
        return Graph.from_plain, (self.to_plain(),)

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
        finite = is_finite(values)
        if not finite and values.isinf().any():
            raise RuleError(f"{what} is given an infinite value.")
        self.store.assign(slot, ids, values)
        if not finite:
            self.store.unassign(slot, ids[values.isnan()[..., None].flatten(1).any(1).numpy()])


def common_length(lengths: list[int]) -> int:
    """The length of columns, of which those of length 1 are broadcast."""
    longer = sorted(set(lengths) - {1})
    if len(longer) > 1:
        raise RuleError(f"Expected equally many of each, but found {longer[0]} and {longer[1]}.")
    return longer[0] if longer else 1
