"""R-GSN's and R-GCN's predictions on a timed graph, a batch of examples at a time."""

from collections.abc import Iterator
from typing import cast

import torch
from torch import Tensor

from rgsn.graph import Batch
from rgsn.models import Network, RelationWeights
from rgsn.models.network import ByType, Encoded
from rgsn.nn import Layer, RelationalLayer
from rgsn.temporal.sampler import TimedGraph
from rgsn.temporal.timing import early_examples, spread

REFERENCE_EXAMPLES = 1024  # on which SIM's weights are taken


def relation_weights(network: Network, graph: TimedGraph) -> RelationWeights:
    """SIM's weights over examples before validation, so that later rows cannot move them."""
    weights: RelationWeights = [{} for _ in network.layers]
    if not network.layers[0].weighted:
        return weights
    early = early_examples(graph.neighbourhoods.history.graph)
    batch = graph.sample(spread(early, REFERENCE_EXAMPLES)).batch

    def run(index: int, layer: Layer, x: ByType) -> ByType:
        block, steps = batch.blocks[index], cast(RelationalLayer, layer)
        for name, means in steps.aggregate(block, steps.transform(block, x))[1].items():
            if (beta := steps.weigh(means, block.sizes[name])) is not None:
                weights[index][name] = beta
        return layer(block, x, weights[index])

    network.encode(network.read(batch), run)
    return weights


def encode_examples(
    network: Network, graph: TimedGraph, examples: Tensor | None, weights: RelationWeights
) -> Encoded:
    """The outputs and embeddings of `examples`, or of all."""
    examples = torch.arange(graph.whole.sizes[network.target]) if examples is None else examples

    def parts() -> Iterator[tuple[Tensor, Tensor]]:
        for some in examples.split(graph.batch_size):
            yield encode_batch(network, graph.sample(some).batch, weights)

    return Encoded(*map(torch.cat, zip(*parts(), strict=True)))


def encode_batch(network: Network, batch: Batch, weights: RelationWeights) -> Encoded:
    """The outputs and embeddings of a batch's seeds."""
    outputs, hidden = network.on_batch(batch, network.read(batch), weights)
    if network.head is None:
        hidden = batch.blocks[-1].own_rows(network.target, hidden)
    return Encoded(outputs, hidden)
