"""A few targets with just the rows that they read, for work that must not touch the whole graph."""

from collections.abc import Mapping

import torch
from torch import Tensor

from rgsn.graph import Batch, Block, DeviceGraph
from rgsn.ops import Adjacency

LOCAL_SHARE = 1 / 16  # of the graph's edges; past it, a pass over all of them is about as fast


def around(whole: Block, targets: Mapping[str, Tensor]) -> tuple[Block, dict[str, Tensor]]:
    """A block into `targets`, and the ids of its input rows."""
    edges = {
        r: e.select(targets[r[2]]).edge_list()[0] for r, e in whole.edges.items() if r[2] in targets
    }
    nodes, own = {}, {}
    for name in dict.fromkeys([*targets, *(relation[0] for relation in edges)]):
        relations = [relation for relation in edges if relation[0] == name]
        parts = [edges[relation].sources.long() for relation in relations]
        parts += [targets[name]] if name in targets else []
        nodes[name], places = torch.cat(parts).unique(return_inverse=True)
        rows = places.int().split([len(part) for part in parts])
        for relation, sources in zip(relations, rows, strict=False):
            edges[relation] = edges[relation]._replace(sources=sources)
        if name in targets:
            own[name] = Adjacency.of_grid(rows[-1][:, None])
    return Block({name: len(ids) for name, ids in targets.items()}, edges, own), nodes


def neighbourhood(graph: DeviceGraph, target: str, seeds: Tensor, depth: int) -> Batch | None:
    """All that `depth` layers read for `seeds`, or None if that is much of the graph."""
    edges, nodes, blocks = graph.whole.edges, {target: seeds}, list[Block]()
    room = LOCAL_SHARE * sum(len(adjacency.sources) for adjacency in edges.values())
    for _ in range(depth):
        into = [
            (e.ends[ids] - e.starts[ids]).sum()
            for r, e in edges.items()
            if (ids := nodes.get(r[2])) is not None
        ]
        if int(sum(into)) >= room:
            return None
        block, nodes = around(graph.whole, nodes)
        blocks.insert(0, block)
    return Batch(graph.features, dict(nodes), blocks, seeds)
