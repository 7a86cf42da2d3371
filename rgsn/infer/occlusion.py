"""What one prediction would be without each of the things that the node reads.

Only the node's own inputs are taken away, in every layer. All other nodes keep their vectors, so
a neighbour stands for everything that reaches the node through it.
"""

from typing import NamedTuple

import torch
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
    relation: Relation | None = None  # None: the node's own input, set to its type's mean
    neighbour: int | None = None  # None: all of the relation's
    side: bool = False  # the side inputs instead, set to their mean


def occlude(
    network: Network, graph: DeviceGraph, weights: RelationWeights, node: int
) -> tuple[Tensor, list[Omission], Tensor]:
    """The node's logits; each omission; and the logits under each."""
    if not isinstance(network.layers[0], RelationalLayer):
        raise SettingError(
            f"{network.model.name} cannot be explained. Models made of R-GSN's layer can: "
            "rgsn, rgsn-plus, rgcn, gsn, mgsn, graphsage, clustergcn and graphsaint."
        )
    target = network.target
    block, nodes = around(graph.whole, target, torch.tensor([node], device=graph.device))
    reads_itself = network.model.family != "fused"  # there its own features are a relation
    omissions = [Omission()] * (1 + reads_itself)  # the first omits nothing
    slots = [-1] * len(omissions)
    for relation, edges in block.edges.items():
        neighbours = nodes[relation[0]][edges.sources].tolist()
        apart = len(neighbours) <= MOST_NEIGHBOURS and reads_itself
        tried = neighbours if apart else []
        omissions += [Omission(relation, n) for n in [None, *tried] if neighbours]
        slots += range(-1, len(tried)) if neighbours else []
    if network.side is not None:
        omissions, slots = [*omissions, Omission(side=True)], [*slots, -1]
    with evaluating(network):
        inputs = list[dict[str, Tensor]]()
        for x in layer_inputs(network, graph, weights):
            if not inputs:
                average = x[target].mean(0)
            inputs.append({name: x[name][ids] for name, ids in nodes.items()})
        own = block.own_rows(target, inputs[0][target]).repeat(len(omissions), 1)
        own[1 : 1 + reads_itself] = average
        size = max(CHUNK_EDGES // (1 + sum(len(e.sources) for e in block.edges.values())), 1)
        parts = []
        for first in range(0, len(omissions), size):
            part = slice(first, first + size)
            cases = _cases(block, target, len(nodes[target]), omissions[part], slots[part])
            parts.append(_run(network, cases, inputs, own[part], weights))
        h, seeds = torch.cat(parts), torch.tensor([node], device=graph.device)
        if (side := network.side) is not None and side.values is not None:
            h[-1] += side.linear(side.values.mean(0, dtype=h.dtype)) - side(seeds)[0]
        h = network.activate(len(network.layers) - 1, h, seeds)
        logits = h if network.head is None else network.head(h)
    return logits[0], omissions[1:], logits[1:]


def _cases(
    block: Block, target: str, rows: int, omissions: list[Omission], slots: list[int]
) -> Block:
    """A copy of the node for each omission. The copies' own rows follow the `rows` others."""
    edges = {}
    for relation, adjacency in block.edges.items():
        sources = adjacency.sources
        kept = torch.ones(len(omissions), len(sources), dtype=torch.bool)
        for case, (omission, slot) in enumerate(zip(omissions, slots, strict=True)):
            if omission.relation == relation:
                kept[case, slice(None) if slot < 0 else slot] = False
        kept = kept.to(sources.device)
        offsets, chosen = (
            torch.nn.functional.pad(kept.sum(1).cumsum(0), (1, 0)),
            kept.nonzero()[:, 1],
        )
        counts = None if adjacency.weights is None else adjacency.weights[chosen]
        edges[relation] = Adjacency.of_offsets(offsets, sources[chosen], counts)
    assert block.own is not None
    own = rows + torch.arange(len(omissions), device=block.own[target].sources.device)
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
