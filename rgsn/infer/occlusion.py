"""What one prediction would be without each of the things that the node reads.

Only the node's own inputs are taken away, in every layer. All other nodes keep their vectors, so
a neighbour stands for everything that reaches the node through it.
"""

from collections.abc import Iterator
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from rgsn.errors import SettingError
from rgsn.graph import Block, DeviceGraph, Relation
from rgsn.infer.layerwise import evaluating, layer_inputs
from rgsn.infer.local import around
from rgsn.nn import Network, RelationalLayer, RelationWeights
from rgsn.ops import Adjacency

MOST_NEIGHBOURS = 2000  # of one relation that are tried one by one; the work is their square
CHUNK_EDGES = 2**22


class Omission(NamedTuple):
    what: Relation | str
    neighbour: int | None = None  # None: all of the relation's


# The last two are set to their means over the type.
NOTHING, OWN, SIDE = Omission("nothing"), Omission("own features"), Omission("propagated inputs")


def occlude(
    network: Network, graph: DeviceGraph, weights: RelationWeights, node: int
) -> tuple[Tensor, list[Omission], Tensor]:
    """The node's logits; each omission; and the logits under each."""
    if not isinstance(network.layers[0], RelationalLayer):
        raise SettingError(
            f"{network.model.name} cannot be explained. Models made of R-GSN's layer can: "
            "rgsn, rgsn-plus, rgcn, gsn, mgsn, graphsage, clustergcn and graphsaint."
        )
    target, seeds = network.target, torch.tensor([node], device=graph.device)
    block, nodes = around(graph.whole, {target: seeds})
    omissions = list(_omissions(network, block, nodes))
    size = max(CHUNK_EDGES // (1 + sum(len(e.sources) for e in block.edges.values())), 1)
    with evaluating(network):
        inputs, parts = list[dict[str, Tensor]](), []
        for x in layer_inputs(network, graph, weights):
            if not inputs:
                average = x[target].mean(0)
            inputs.append({name: x[name][ids] for name, ids in nodes.items()})
        itself = block.own_rows(target, inputs[0][target])[0]
        for first in range(0, len(omissions), size):
            chunk = omissions[first : first + size]
            own = torch.stack([average if omission == OWN else itself for omission in chunk])
            parts.append(_run(network, _cases(block, nodes, chunk), inputs, own, weights))
        h = torch.cat(parts)
        if (side := network.side) is not None and side.values is not None:
            usual = side.linear(side.values.mean(0, dtype=h.dtype))
            h[omissions.index(SIDE)] += usual - side(seeds)[0]
        h = network.activate(len(network.layers) - 1, h, seeds)
        logits = h if network.head is None else network.head(h)
    return logits[0], omissions[1:], logits[1:]


def _omissions(network: Network, block: Block, nodes: dict[str, Tensor]) -> Iterator[Omission]:
    fused = network.model.family == "fused"  # whose own features and "neighbours" are its paths
    yield NOTHING
    if not fused:
        yield OWN
    if network.side is not None:
        yield SIDE
    for relation, edges in block.edges.items():
        neighbours = nodes[relation[0]][edges.sources].tolist()
        if neighbours:
            yield Omission(relation)
        if len(neighbours) <= MOST_NEIGHBOURS and not fused:
            yield from (Omission(relation, neighbour) for neighbour in neighbours)


def _cases(block: Block, nodes: dict[str, Tensor], omissions: list[Omission]) -> Block:
    """A copy of the node for each omission. The copies' own rows follow those of `nodes`."""
    (target,), edges = block.sizes, {}
    for relation, adjacency in block.edges.items():
        ids = nodes[relation[0]][adjacency.sources]
        kept = ids.new_ones(len(omissions), len(ids), dtype=torch.bool)
        for case, (what, neighbour) in enumerate(omissions):
            if what == relation:
                kept[case] = False if neighbour is None else ids != neighbour
        offsets, chosen = F.pad(kept.sum(1).cumsum(0), (1, 0)), kept.nonzero()[:, 1]
        counts = None if adjacency.weights is None else adjacency.weights[chosen]
        edges[relation] = Adjacency.of_offsets(offsets, adjacency.sources[chosen], counts)
    own = len(nodes[target]) + torch.arange(len(omissions), device=nodes[target].device)
    return Block({target: len(omissions)}, edges, {target: Adjacency.of_grid(own[:, None])})


def _run(
    network: Network,
    cases: Block,
    inputs: list[dict[str, Tensor]],
    own: Tensor,
    weights: RelationWeights,
) -> Tensor:
    """The last layer's output, before its activation."""
    target = network.target
    for index, (layer, x) in enumerate(zip(network.layers, inputs, strict=True)):
        own = network.activate(index - 1, own) if index else own
        own = layer(cases, {**x, target: torch.cat([x[target], own])}, weights[index])[target]
    return own
