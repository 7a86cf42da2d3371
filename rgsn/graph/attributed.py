"""A heterogeneous graph with its nodes' ids and features. It has no labels."""

from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import torch.nn.functional as F
from torch import Tensor

from rgsn.errors import DataError
from rgsn.graph.blocks import Block
from rgsn.graph.edges import EdgeTable as EdgeTable
from rgsn.graph.edges import edge_weights, keys_of
from rgsn.graph.features import Features, SparseRows
from rgsn.graph.ids import Ids
from rgsn.graph.schema import Origin, Relation, Schema, origins_of
from rgsn.graph.topology import Ends, Topology
from rgsn.ops import Adjacency

if TYPE_CHECKING:
    from dgl import DGLGraph


class Earlier(NamedTuple):
    """The version of a graph that was trained on, as a newer version refers to it."""

    dataset: "AttributedGraph"
    places: Tensor  # each target node's number in it; -1 for a new one


@dataclass(frozen=True, eq=False)
class AttributedGraph:
    """A heterogeneous graph and what is known of its nodes.

    Treat the tensors as constants: what is derived from them is computed once.
    """

    name: str
    topology: Topology  # as models see it, reverse relations included
    features: dict[str, Features]  # a type without an entry gets a learned table
    origin: str = "user"  # or: published, unchecked (a copy whose counts differ), stand-in
    # For each relation that was made symmetric: which of its edges were given in that direction.
    given: dict[Relation, Tensor] = field(default_factory=dict)
    years: Tensor | None = None  # int64, one for each target node
    # Numbers that patterns may test, by node type and name; NaN where unknown. No model reads them.
    attributes: dict[str, dict[str, Tensor]] = field(default_factory=dict)
    ids: dict[str, Ids] = field(default_factory=dict)  # without an entry: the nodes' numbers
    # What made each type's features from the columns of a table.
    encoders: dict[str, list[dict[str, Any]]] = field(default_factory=dict)
    patterns: dict[str, Any] = field(default_factory=dict)  # that defined relations, by name
    # For the relations whose rows say more than `edges`: repeats, weights, columns, times.
    edge_tables: dict[Relation, EdgeTable] = field(default_factory=dict)
    # What made the weights and features of those rows. The encoder of weights comes first.
    edge_encoders: dict[Relation, list[dict[str, Any]]] = field(default_factory=dict)
    # Whether repeated edges count, in newer versions too. Not in published graphs or format 1.
    multigraph: bool = False
    # When each node appeared, as float64. A type without an entry has always been there.
    times: dict[str, Tensor] = field(default_factory=dict)
    # Not empty where each example may see only its past: the fields of `temporal.timing.Timing`.
    timing: dict[str, Any] = field(default_factory=dict)
    names: dict[str, Ids] = field(default_factory=dict)  # that explanations show beside the ids
    notes: list[str] = field(default_factory=list)  # what reading skipped, for the user to see
    earlier: Earlier | None = None  # of a newer version to predict on; never saved

    def __post_init__(self) -> None:
        if not isinstance(self.topology, Topology):  # a DGL graph
            vars(self)["topology"] = Topology.of(self.topology)
        for name, features in self.features.items():
            count, rows = self.counts[name], features.shape[0]
            if rows != count:
                raise DataError(f"{self.name}: {count:,} {name} nodes, but {rows:,} feature rows.")
            values = features.entries.weights if isinstance(features, SparseRows) else features
            extremes = values.aminmax() if values is not None and values.numel() else ()
            if not all(value.isfinite() for value in extremes):
                raise DataError(f"{self.name}: the {name} features hold a blank or infinite value.")

    @property
    def graph(self) -> "DGLGraph":
        """The DGL heterograph, which is made when it is first asked for."""
        return self.topology.graph

    @property
    def edges(self) -> dict[Relation, Ends]:
        """Each relation's sources and targets, as in `graph`."""
        return dict(self.topology.edges)

    @property
    def schema(self) -> Schema:
        """The node types and relations."""
        return self.topology.schema

    @property
    def counts(self) -> dict[str, int]:
        """The number of nodes of each type."""
        return dict(self.topology.counts)

    @property
    def origins(self) -> dict[Relation, Origin]:
        """For each relation, the given one whose edges it holds."""
        return origins_of(self.schema.relations, self.given)

    def given_edges(self) -> dict[Relation, Ends]:
        """The distinct edges as they were given, without the reverses that were added."""
        edges = {}
        for relation, origin in self.origins.items():
            if origin.relation == relation:
                sources, targets = self.topology.edges[relation]
                kept = self.given.get(relation, slice(None))
                edges[relation] = sources[kept], targets[kept]
        return edges

    def given_rows(self) -> dict[Relation, EdgeTable]:
        """As `given_edges`, with their repeats and columns."""
        return {r: EdgeTable(*ends) for r, ends in self.given_edges().items()} | self.edge_tables

    def block(self) -> Block:
        """Every edge as layers read it: once, weighted by the total weight of its rows."""
        return Block(dict(self._block.sizes), dict(self._block.edges))

    @cached_property
    def _block(self) -> Block:
        whole, totals = Block.of_edges(self.counts, self.edges), {}
        for relation, table in self.edge_tables.items():
            if len((found := table.totals())[0]):
                totals[relation] = found
        for relation, origin in self.origins.items():
            if origin.relation in totals:
                keys = keys_of(*self.topology.edges[relation]).numpy()
                weights = F.pad(edge_weights(totals[origin.relation], origin, keys), (0, 1))
                whole.edges[relation] = whole.edges[relation]._replace(weights=weights)
        return whole

    def to_plain(self) -> dict[str, Any]:
        """Tensors and plain containers only, which `torch.load` opens without running code.

        Empty optional fields are left out, so that adding one changes no fingerprint.
        """
        plain = {part.name: getattr(self, part.name) for part in fields(AttributedGraph)}
        del plain["topology"], plain["earlier"]
        for part in ("ids", "names"):
            plain[part] = {key: tuple(value) for key, value in plain[part].items()}
        distinct = self.given_edges() if self.edge_tables else {}
        plain["edge_tables"] = {r: t.to_plain(distinct[r]) for r, t in self.edge_tables.items()}
        plain = {name: value for name, value in plain.items() if value not in ({}, [])}
        return plain | {
            "given": self.given,
            "counts": self.counts,
            "edges": self.edges,
            "features": {
                name: (rows.entries[:4], rows.width) if isinstance(rows, SparseRows) else rows
                for name, rows in self.features.items()
            },
        }

    @staticmethod
    def fields_from(plain: dict[str, Any]) -> dict[str, Any]:
        """The constructor's arguments, from what `to_plain` gave. Other keys are passed over."""
        names = [part.name for part in fields(AttributedGraph)]
        return {name: plain[name] for name in names if name in plain} | {
            "topology": Topology(plain["counts"], plain["edges"]),
            "ids": {name: Ids(*parts) for name, parts in plain.get("ids", {}).items()},
            "edge_tables": {
                r: EdgeTable.from_plain(table, plain["edges"][r], plain["given"].get(r))
                for r, table in plain.get("edge_tables", {}).items()
            },
            "names": {name: Ids(*parts) for name, parts in plain.get("names", {}).items()},
            "features": {
                name: rows if isinstance(rows, Tensor) else SparseRows(Adjacency(*rows[0]), rows[1])
                for name, rows in plain["features"].items()
            },
        }
