"""rgsn's batches in the layout that DGL and PyG share."""

from typing import NamedTuple

import torch
from torch import Tensor

from rgsn.graph import Batch, DeviceGraph, Relation
from rgsn.ops import Adjacency

Nodes = dict[str, Tensor | None]  # the ids of the input rows; None: all


class Hop(NamedTuple):
    """One layer's edges. Its targets are its first sources."""

    sources: dict[str, int]
    targets: dict[str, int]
    pairs: dict[Relation, Tensor]  # (2, edges), in order of target
    instances: dict[Relation, Tensor]  # for MAGNN, whose pairs lead out of these rows


def count_edges(batch: Batch) -> int:
    """Counts a batch's edges over all layers, without padding."""
    edges = (e.edge_list()[0] for block in batch.blocks for e in block.edges.values())
    return sum(int((listed.sources >= 0).sum()) for listed in edges)


def targets_first(batch: Batch, graph: DeviceGraph) -> tuple[Nodes, list[Hop]]:
    """Converts a batch so that each layer's targets are its first sources.

    Rows are reordered only where a layer picks its targets out of them.
    """
    counts = {
        n: graph.whole.sizes[n] if ids is None else len(ids) for n, ids in batch.nodes.items()
    }
    rows, hops = [counts, *(block.sizes for block in batch.blocks[:-1])], list[Hop]()
    order: dict[str, Tensor] = {}  # of the types whose rows move
    for block, sources in zip(reversed(batch.blocks), reversed(rows), strict=True):
        outer = dict(order)
        for name, own in (block.own if block.own and not block.instances else {}).items():
            first = (own.sources[order[name]] if name in order else own.sources).long()
            everyone = torch.arange(sources[name], device=graph.device)
            outer[name] = torch.cat([first, everyone[~torch.isin(everyone, first)]])
        pairs = {r: _pairs(e, outer.get(r[0]), order.get(r[2])) for r, e in block.edges.items()}
        hops.insert(0, Hop(sources, block.sizes, pairs, block.instances or {}))
        order = outer
    return {
        name: order.get(name) if ids is None else ids[order.get(name, slice(None))].long()
        for name, ids in batch.nodes.items()
    }, hops


def _pairs(edges: Adjacency, source_order: Tensor | None, target_order: Tensor | None) -> Tensor:
    edges, targets = (edges if target_order is None else edges.select(target_order)).edge_list()
    pairs = torch.stack([edges.sources.long(), targets])[:, edges.sources >= 0]
    if source_order is not None:
        pairs[0] = source_order.argsort()[pairs[0]]
    return pairs
