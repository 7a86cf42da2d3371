"""A few targets with just the rows that they read, for work that must not touch the whole graph."""

from collections.abc import Mapping

import torch
import torch.nn.functional as F
from torch import Tensor

from rgsn.graph import Batch, Block, DeviceGraph, Relation
from rgsn.graph.renumber import to_block
from rgsn.ops import Adjacency
from rgsn.ops.cpu.lists import list_positions

LOCAL_SHARE = 1 / 16  # of the graph's edges; past it, a pass over all of them is about as fast
# On a small graph a pass costs by its nodes, so an edge for each of them may be read, up to this.
FEW_EDGES = 2**15


def around(whole: Block, targets: Mapping[str, Tensor]) -> tuple[Block, dict[str, Tensor]]:
    """A block with every edge into `targets`, and the ids of its input rows."""
    return _listed(whole, targets, _offsets(whole, targets))


def neighbourhood(graph: DeviceGraph, targets: Mapping[str, Tensor], depth: int) -> Batch | None:
    """All that `depth` layers read for `targets`, or None if that is much of the graph.

    The batch has no seeds.
    """
    whole, nodes, blocks = graph.whole, dict(targets), list[Block]()
    most = LOCAL_SHARE * sum(len(edges.sources) for edges in whole.edges.values())
    most = max(most, min(sum(whole.sizes.values()), FEW_EDGES))
    for _ in range(depth):
        offsets = _offsets(whole, nodes)
        if int(sum(part[-1] for part in offsets.values())) >= most:
            return None
        block, nodes = _listed(whole, nodes, offsets)
        blocks.insert(0, block)
    return graph.batch(nodes, blocks, None)


def _offsets(whole: Block, targets: Mapping[str, Tensor]) -> dict[Relation, Tensor]:
    """For each relation into `targets`, where each one's edges start if they are listed in turn."""
    found = dict[Relation, Tensor]()
    for name, ids in targets.items():
        if into := {r: edges for r, edges in whole.edges.items() if r[2] == name}:
            starts = torch.stack([edges.starts.index_select(0, ids) for edges in into.values()])
            ends = torch.stack([edges.ends.index_select(0, ids) for edges in into.values()])
            found |= zip(into, F.pad((ends - starts).cumsum(1), (1, 0)), strict=True)
    return found


def _listed(
    whole: Block, targets: Mapping[str, Tensor], offsets: Mapping[Relation, Tensor]
) -> tuple[Block, dict[str, Tensor]]:
    ids, listed = {name: part.int() for name, part in targets.items()}, {}
    for relation, edges in whole.edges.items():
        if relation in offsets:
            listed[relation] = _edges_into(edges, ids[relation[2]], offsets[relation])
    return to_block(listed, ids, whole.sizes)[:2]


def _edges_into(edges: Adjacency, targets: Tensor, offsets: Tensor) -> Adjacency:
    if not targets.is_cpu:
        return edges._replace(matrix=None).select(targets).edge_list()[0]
    positions = torch.empty(int(offsets[-1]), dtype=torch.int64)
    list_positions(edges.starts.contiguous(), targets.contiguous(), offsets, positions)
    weights = None if edges.weights is None else edges.weights.index_select(0, positions)
    return Adjacency(offsets[:-1], offsets[1:], edges.sources.index_select(0, positions), weights)
