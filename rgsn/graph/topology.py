"""A graph's nodes and edges as tensors, and as a DGL graph for whoever asks."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from torch import Tensor

from rgsn.errors import DataError
from rgsn.graph.schema import Relation, Schema

if TYPE_CHECKING:
    from dgl import DGLGraph

Ends = tuple[Tensor, Tensor]  # the edges' sources and targets, as int64


@dataclass(frozen=True, eq=False)
class Topology:
    """The number of nodes of each type and each relation's edges, in DGL's order of the names.

    Most commands need no more than this, and so need not wait for DGL's import.
    """

    counts: dict[str, int]
    edges: dict[Relation, Ends]

    def __post_init__(self) -> None:
        vars(self)["counts"] = {name: int(count) for name, count in sorted(self.counts.items())}
        vars(self)["edges"] = dict(sorted(self.edges.items()))
        for (source, name, target), ends in self.edges.items():
            for node_type, ids in zip((source, target), ends, strict=True):
                # As unsigned, a negative id is too large as well.
                if len(ids) and ids.numpy().view("uint64").max() >= self.counts[node_type]:
                    raise DataError(f"An edge of {name} has a {node_type} that does not exist.")

    @staticmethod
    def of(graph: "DGLGraph") -> "Topology":
        """That of a DGL graph."""
        ends = {r: graph.edges(etype=r) for r in graph.canonical_etypes}
        edges = {r: (sources.long(), targets.long()) for r, (sources, targets) in ends.items()}
        return Topology({name: graph.num_nodes(name) for name in graph.ntypes}, edges)

    @cached_property
    def schema(self) -> Schema:
        """The node types and relations."""
        return Schema(tuple(self.counts), tuple(self.edges))

    @cached_property
    def graph(self) -> "DGLGraph":
        """As a DGL heterograph, which shares the tensors."""
        import dgl

        return dgl.heterograph(self.edges, self.counts)
