"""What a layer and a network run on, however the nodes were chosen."""

from typing import TYPE_CHECKING, Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from rgsn.graph.features import Features
from rgsn.graph.schema import Relation
from rgsn.ops import Adjacency, materialize, spmm

if TYPE_CHECKING:
    from dgl import DGLGraph


class Block(NamedTuple):
    """One layer's edges, from the rows of its input to its targets. Padding has no edges."""

    sizes: dict[str, int]  # targets of each type, padding included
    edges: dict[Relation, Adjacency]
    own: dict[str, Adjacency] | None = None  # each target's input row; None: the first rows
    real: dict[str, Tensor] | None = None  # targets that are not padding; None: all
    years: dict[str, Tensor] | None = None  # of the input rows, for HGT
    instances: dict[Relation, Tensor] | None = None  # each edge's input rows, far end first

    @staticmethod
    def of(graph: "DGLGraph") -> "Block":
        """From a DGL graph or block, without weights. `AttributedGraph.block` has them."""
        sizes = {name: graph.num_dst_nodes(name) for name in graph.dsttypes}
        if not graph.is_block:
            sizes = {name: graph.num_nodes(name) for name in graph.ntypes}
        return Block.of_edges(sizes, {r: graph.edges(etype=r) for r in graph.canonical_etypes})

    @staticmethod
    def of_edges(sizes: dict[str, int], ends: dict[Relation, tuple[Tensor, Tensor]]) -> "Block":
        """From each relation's sources and targets."""
        edges = {}
        for relation, (sources, targets) in ends.items():
            if (targets[1:] < targets[:-1]).any():
                sources = sources[targets.argsort(stable=True)]
            offsets = F.pad(targets.bincount(minlength=sizes[relation[2]]).cumsum(0), (1, 0))
            # The last entry is in no target's range: samplers read it to fill an unused slot.
            edges[relation] = Adjacency.of_offsets(offsets, F.pad(sources.int(), (0, 1), value=-1))
        return Block(sizes, edges)

    def with_weights(self) -> "Block":
        """With a weight of 1 on each edge that has none."""
        edges = {
            r: e._replace(weights=(e.sources >= 0).float()) if e.weights is None else e
            for r, e in self.edges.items()
        }
        return self._replace(edges=edges)

    def to(self, device: torch.device) -> "Block":
        """A copy on `device`."""
        parts: list[Any] = [
            None if part is None else {key: value.to(device) for key, value in part.items()}
            for part in self[1:]
        ]
        return Block(self.sizes, *parts)

    def own_rows(self, node_type: str, x: Tensor) -> Tensor:
        """The targets' rows of an input `x`."""
        if self.own is not None:
            return spmm(x, [self.own[node_type]])[0]
        size = self.sizes[node_type]
        return x if size == len(x) else materialize(x)[:size]

    def restrict(self, node_types: list[str]) -> "Block":
        """Only the targets of `node_types`."""
        sizes = {name: self.sizes[name] for name in node_types}
        edges = {key: edges for key, edges in self.edges.items() if key[2] in sizes}
        return self._replace(sizes=sizes, edges=edges)

    def select(self, node_type: str, targets: Tensor) -> "Block":
        """Some targets of one type, from a block whose targets are its first input rows."""
        edges = self.restrict([node_type]).edges
        selected = {relation: edges[relation].select(targets) for relation in edges}
        own = Adjacency.of_grid(targets[:, None])
        return Block({node_type: len(targets)}, selected, {node_type: own})


def total_weights(edges: Adjacency, x: Tensor) -> Tensor:
    """The total weight of each target's edges. `x` has a row for each source."""
    return spmm(x.new_ones(len(x), 1), [edges], mean=False)[0][:, 0]


class Batch(NamedTuple):
    """The blocks of one forward pass, and where their input rows come from."""

    features: dict[str, Features]  # of the whole graph
    nodes: dict[str, Tensor | None]  # ids of the first block's input rows; None: all; -1: padding
    blocks: list[Block]  # from the input to the output
    seeds: Tensor | None  # ids of the last block's targets, likewise
    summaries: dict[str, Tensor] | None = (
        None  # as `DeviceGraph.summaries`, indexed like `features`
    )
