"""What one prediction would be without each of the things that the node reads.

Only the node's own inputs are taken away, in every layer. All other nodes keep their vectors, so
a neighbour stands for everything that reaches the node through it. This needs `Layer.local`.
"""

import itertools
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from rgsn.graph import Block, DeviceGraph, Relation
from rgsn.graph.summaries import OwnEdges
from rgsn.infer.layerwise import evaluating, over, read_all
from rgsn.infer.local import around, neighbourhood
from rgsn.models import Network, RelationWeights
from rgsn.models.network import ByType
from rgsn.nn import Layer
from rgsn.nn.streamed import column_sums
from rgsn.ops import Adjacency

MOST_NEIGHBOURS = 2000  # of one relation that are tried one by one; the work is their square
CHUNK_EDGES = 2**22
OWN, PROPAGATED = "own features", "propagated inputs"


class Omission(NamedTuple):
    """One thing that is taken away: edges, or named inputs, which are set to their type's mean."""

    what: Relation | str
    neighbour: int | None = None  # None: all of the relation's
    size: int = 0  # the neighbours that it takes away


def edge_omissions(relation: Relation, neighbours: list[int], most: int) -> Iterator[Omission]:
    """The relation as a whole, then each of its `neighbours` if there are at `most` so many."""
    if neighbours:
        yield Omission(relation, None, len(neighbours))
    if len(neighbours) <= most:
        yield from (Omission(relation, neighbour, 1) for neighbour in neighbours)


def occlude(
    network: Network,
    graph: DeviceGraph,
    weights: RelationWeights,
    node: int,
    variants: Mapping[str, Tensor],
    own_edges: OwnEdges | None = None,
) -> tuple[list[Omission], Tensor]:
    """Each omission; and the node's outputs, first as they are and then under each omission.

    `variants` are further omissions: by name, another row of features for the node. A network
    that reads degrees needs its `own_edges`, since the degrees go with the edges.
    """
    target, depth = network.target, len(network.layers)
    seeds = torch.tensor([node], device=graph.device)
    block, nodes = around(graph.whole, {target: seeds})
    groups = graph.paths or (OWN,)  # equal parts of the node's input row
    omissions = [Omission("nothing"), *map(Omission, [*groups, *variants])]
    omissions += [Omission(PROPAGATED)] * (network.path_inputs is not None)
    for relation, edges in block.edges.items():
        neighbours = nodes[relation[0]][edges.sources].tolist()
        omissions += edge_omissions(relation, neighbours, MOST_NEIGHBOURS)

    def outputs_under(chunk: list[Omission]) -> Tensor:
        copies = _copies(block, nodes, chunk)
        own = block.own_rows(target, inputs[0][target]).repeat(len(chunk), 1)
        for case, (what, neighbour, _) in enumerate(chunk):
            if own_edges and (what == OWN or not isinstance(what, str)):
                summary = own_edges.summary(None if isinstance(what, str) else what, neighbour)
                row = network.inputs.finish(target, mean if what == OWN else vector, summary)
                own[case, : row.shape[1]] = row[0]
            elif what in groups:
                part = groups.index(what)
                own[case].chunk(len(groups))[part].copy_(average.chunk(len(groups))[part])
            elif isinstance(what, str) and what in variants:
                own[case] = network.read_one(graph, node, variants[what].to(graph.device))

        def run(index: int, layer: Layer, x: ByType) -> ByType:
            rows = inputs[index] | {target: torch.cat([inputs[index][target], x[target]])}
            h = layer(copies, rows, weights[index] if weights else None)
            extra = network.path_inputs
            if extra is not None and index == depth - 1 and Omission(PROPAGATED) in chunk:
                h[target][chunk.index(Omission(PROPAGATED))] += extra.mean() - extra(seeds)[0]
            return h

        return network.encode({target: own}, run, seeds).outputs

    with evaluating(network):
        inputs = _inputs_near(network, graph, [dict(w) for w in weights or [{}] * depth], nodes)
        average = _mean_input(network, graph)
        if own_edges:
            vectors = network.inputs.vectors(graph.features, target)
            vector, mean = vectors[seeds], vectors.mean(0, keepdim=True)
        size = max(CHUNK_EDGES // (1 + sum(len(e.sources) for e in block.edges.values())), 1)
        parts = [outputs_under(omissions[at : at + size]) for at in range(0, len(omissions), size)]
    return omissions[1:], torch.cat(parts)


def _inputs_near(
    network: Network, graph: DeviceGraph, weights: RelationWeights, nodes: ByType
) -> list[ByType]:
    """Each layer's input rows for these ascending `nodes`."""
    depth = len(network.layers)
    batch = neighbourhood(graph, nodes, depth - 1)
    if batch is None or (network.layers[0].weighted and not weights[0]):
        whole, first = graph.full_batch(network.target, depth), read_all(network, graph)
        later = itertools.islice(network.walk(first, over(whole, None, weights)), depth - 1)
        rows = [{name: x[name][ids] for name, ids in nodes.items()} for x in later]
        return [network.read(graph.batch(nodes, [], None)), *rows]

    def run(index: int, layer: Layer, x: ByType) -> ByType:
        return layer(batch.blocks[index], x, weights[index] or None)

    first = network.read(batch)
    levels = [first, *itertools.islice(network.walk(first, run), depth - 1)]
    # Where `nodes` are among the rows of each level, from the last.
    places = {name: torch.arange(len(ids), device=ids.device) for name, ids in nodes.items()}
    found = [places]
    for block in reversed(batch.blocks):
        assert block.own is not None
        found.insert(0, {name: block.own[name].sources[ids] for name, ids in found[0].items()})
    return [{n: x[n][ids] for n, ids in at.items()} for x, at in zip(levels, found, strict=True)]


def _mean_input(network: Network, graph: DeviceGraph) -> Tensor:
    """The mean of the target nodes' input rows."""
    rows = read_all(network, graph, [network.target])[network.target]
    return column_sums(rows) / len(rows)


def _copies(block: Block, nodes: dict[str, Tensor], omissions: list[Omission]) -> Block:
    """A copy of the node for each omission. The copies' own rows follow those of `nodes`."""
    (target,), edges = block.sizes, {}
    for relation, adjacency in block.edges.items():
        ids = nodes[relation[0]][adjacency.sources]
        kept = ids.new_ones(len(omissions), len(ids), dtype=torch.bool)
        for case, (what, neighbour, _) in enumerate(omissions):
            if what == relation:
                kept[case] = False if neighbour is None else ids != neighbour
        offsets, chosen = F.pad(kept.sum(1).cumsum(0), (1, 0)), kept.nonzero()[:, 1]
        counts = None if adjacency.weights is None else adjacency.weights[chosen]
        edges[relation] = Adjacency.of_offsets(offsets, adjacency.sources[chosen], counts)
    own = len(nodes[target]) + torch.arange(len(omissions), device=nodes[target].device)
    return Block({target: len(omissions)}, edges, {target: Adjacency.of_grid(own[:, None])})
