"""A few targets with just the rows that they read, for work that must not touch the whole graph."""

from collections.abc import Mapping

from torch import Tensor

from rgsn.graph import Batch, Block, DeviceGraph
from rgsn.graph.renumber import to_block

LOCAL_SHARE = 1 / 16  # of the graph's edges; past it, a pass over all of them is about as fast


def around(whole: Block, targets: Mapping[str, Tensor]) -> tuple[Block, dict[str, Tensor]]:
    """A block with every edge into `targets`, and the ids of its input rows."""
    edges = {
        relation: edges.select(targets[relation[2]]).edge_list()[0]
        for relation, edges in whole.edges.items()
        if relation[2] in targets
    }
    return to_block(edges, {name: ids.int() for name, ids in targets.items()}, whole.sizes)[:2]


def neighbourhood(graph: DeviceGraph, targets: Mapping[str, Tensor], depth: int) -> Batch | None:
    """All that `depth` layers read for `targets`, or None if that is much of the graph.

    The batch has no seeds.
    """
    edges, nodes, blocks = graph.whole.edges, dict(targets), list[Block]()
    most = LOCAL_SHARE * sum(len(adjacency.sources) for adjacency in edges.values())
    for _ in range(depth):
        into = [
            (e.ends[ids] - e.starts[ids]).sum()
            for r, e in edges.items()
            if (ids := nodes.get(r[2])) is not None
        ]
        if int(sum(into)) >= most:
            return None
        block, nodes = around(graph.whole, nodes)
        blocks.insert(0, block)
    return graph.batch(nodes, blocks, None)
