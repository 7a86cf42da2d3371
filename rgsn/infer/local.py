"""A few targets with just the rows that they read, for work that must not touch the whole graph."""

import torch
from torch import Tensor

from rgsn.graph import Block
from rgsn.ops import Adjacency


def around(whole: Block, node_type: str, targets: Tensor) -> tuple[Block, dict[str, Tensor]]:
    """A block into `targets`, and the ids of its input rows."""
    edges = {r: e.select(targets).listed()[0] for r, e in whole.edges.items() if r[2] == node_type}
    nodes, own = {}, {}
    for name in dict.fromkeys([node_type, *(relation[0] for relation in edges)]):
        relations = [relation for relation in edges if relation[0] == name]
        parts = [edges[relation].sources.long() for relation in relations]
        parts += [targets] * (name == node_type)
        nodes[name], places = torch.cat(parts).unique(return_inverse=True)
        rows = places.int().split([len(part) for part in parts])
        for relation, sources in zip(relations, rows, strict=False):
            edges[relation] = edges[relation]._replace(sources=sources)
        if name == node_type:
            own[name] = Adjacency.of_grid(rows[-1][:, None])
    return Block({node_type: len(targets)}, edges, own), nodes
