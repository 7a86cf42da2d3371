"""Exact inference, a layer at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple, cast

import torch
from torch import Tensor, nn

from rgsn.graph import Batch, DeviceGraph
from rgsn.infer import timed
from rgsn.infer.local import neighbourhood
from rgsn.models import Network, RelationWeights
from rgsn.models.network import ByType, RunLayer
from rgsn.nn import Layer, streamed
from rgsn.nn.streamed import LazyRows
from rgsn.temporal.sampler import TimedGraph

CHUNK_NODES = 2**14  # for models without edges
FEW_FEATURES = 32


class Inference(NamedTuple):
    """What a network gives for some target nodes."""

    logits: Tensor  # the head's outputs
    embeddings: Tensor  # the last hidden layer
    weights: RelationWeights


@contextmanager
def evaluating(module: nn.Module) -> Iterator[None]:
    """Turns dropout and gradients off, and restores the module's mode afterwards."""
    training = module.training
    try:
        with torch.no_grad():
            if training:  # which visits every part, and so takes long beside a few predictions
                module.eval()
            yield
    finally:
        if training:
            module.train()


def infer(
    network: Network,
    graph: DeviceGraph,
    nodes: Tensor | None = None,
    weights: RelationWeights | None = None,
) -> Inference:
    """The network's exact outputs and embeddings, with every neighbour counted.

    Args:
        network: a trained network.
        graph: what `rgsn.build_graph` gives for its data set and settings.
        nodes: numbers of target nodes; by default all.
        weights: fixes SIM's relation weights. Otherwise they come from all nodes of a type,
            whichever nodes are asked for.
    """
    target, first = network.target, network.layers[0]
    found = [dict(layer) for layer in weights or [{} for _ in network.layers]]
    with evaluating(network):
        if isinstance(graph, TimedGraph):
            found = weights or timed.relation_weights(network, graph)
            return Inference(*timed.encode_examples(network, graph, nodes, found), found)
        apart = first.local and (weights or not first.weighted)
        if apart and (batches := _local_batches(network, graph, nodes)):
            parts = [timed.encode_batch(network, batch, found) for batch in batches]
            outputs, hidden = map(torch.cat, zip(*parts, strict=True))
            return Inference(outputs, hidden, found)
        whole = graph.full_batch(target, len(network.layers))
        outputs, hidden = network.encode(read_all(network, graph), over(whole, nodes, found), nodes)
        chosen = hidden if nodes is None or network.head is not None else hidden[nodes]
        return Inference(outputs, chosen, found)


def read_all(network: Network, graph: DeviceGraph, types: list[str] | None = None) -> ByType:
    """The first layer's input on the whole graph. That of the four-step layer may be `LazyRows`."""
    whole, inputs = graph.full_batch(network.target, len(network.layers)), network.inputs
    whole = whole._replace(nodes=dict.fromkeys(types or whole.nodes))
    # Without a head, the input of a single layer is the embeddings.
    can_wait = network.layers[0].reads_scaled and (network.head or len(network.layers) > 1)
    if not can_wait or graph.device.type != "cpu" or network.appended is not None:
        return network.read(whole)

    def rows_of(name: str) -> Tensor | LazyRows:
        def read(rows: slice) -> Tensor:
            ids = torch.arange(rows.start, rows.stop, dtype=torch.int32)
            table = {name: inputs.tables[name][rows]} if name in inputs.tables else None
            return network.read(whole._replace(nodes={name: ids}), table)[name]

        size, is_projected = graph.whole.sizes[name], name in inputs.projected_types
        is_stored = not (inputs.norm or is_projected or name in inputs.summarised_types)
        if is_stored or size * inputs.width < streamed.CHUNK_VALUES:
            return network.read(whole._replace(nodes={name: None}))[name]
        rows = LazyRows(size, inputs.width, read)
        # Each relation reads them again, which a projection of many features would make slow.
        return rows.whole if is_projected and graph.features[name].shape[1] > FEW_FEATURES else rows

    return cast(ByType, {name: rows_of(name) for name in whole.nodes})


def over(whole: Batch, nodes: Tensor | None, weights: RelationWeights) -> RunLayer:
    """Runs each layer on the whole graph, and the last for `nodes`. Fills `weights` in."""

    def run(index: int, layer: Layer, x: ByType) -> ByType:
        wanted = nodes if index == len(whole.blocks) - 1 else None
        return layer.infer(whole.blocks[index], x, wanted, weights[index])

    return run


def _local_batches(network: Network, graph: DeviceGraph, nodes: Tensor | None) -> list[Batch]:
    """The neighbourhoods of `nodes`, or nothing if a pass over the whole graph is as quick."""
    target, depth = network.target, len(network.layers)
    if not graph.schema.relations:
        wanted = torch.arange(graph.whole.sizes[target]) if nodes is None else nodes
        chunks = wanted.to(graph.device).split(CHUNK_NODES)
        return [graph.rows_batch(target, depth, ids) for ids in chunks]
    if nodes is None:
        return []
    batch = neighbourhood(graph, {target: (seeds := nodes.to(graph.device))}, depth)
    return [] if batch is None else [batch._replace(seeds=seeds)]
