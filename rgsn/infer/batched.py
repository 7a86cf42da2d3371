"""The authors' protocol: shuffled batches of full neighbourhoods, each with its SIM weights."""

from typing import cast

import torch
from torch import Tensor
from tqdm.auto import tqdm

from rgsn.graph import Batch, DeviceGraph
from rgsn.infer.layerwise import evaluating
from rgsn.models import Network
from rgsn.models.network import ByType
from rgsn.nn import Layer, RelationalLayer
from rgsn.sampling import NeighbourSampler, Request
from rgsn.settings import ALL_NEIGHBOURS


def infer_batched(
    network: Network, graph: DeviceGraph, nodes: Tensor, batch_size: int, seed: int
) -> Tensor:
    """The outputs of `nodes`. With SIM, a node's depend on the others in its batch."""
    depth, first = len(network.layers), cast(RelationalLayer, network.layers[0])
    order = torch.randperm(len(nodes), generator=torch.Generator().manual_seed(seed))
    sampler = NeighbourSampler(graph, network.target, nodes, [ALL_NEIGHBOURS] * (depth - 1), 1)
    no_key = torch.zeros(1, dtype=torch.int64, device=graph.device)

    def first_layer(name: str, ids: Tensor) -> Tensor:
        received = [mean[ids] for mean in means[name]]
        message = first.combine(received, first.weigh(received, len(ids)))
        return first.update(name, own[name][ids], message)

    def outputs_of(batch: Batch) -> Tensor:
        def run(index: int, layer: Layer, x: ByType) -> ByType:
            if index:
                return layer(batch.blocks[index - 1], x)
            return {name: first_layer(name, ids) for name, ids in cast(ByType, batch.nodes).items()}

        return network.encode(dict(own), run, batch.seeds).outputs

    batches = nodes.cpu()[order].int().to(graph.device).split(batch_size)
    with evaluating(network):
        # The first layer's messages are shared: two hops from a batch can be the whole graph.
        whole = graph.full_batch(network.target, depth)
        block = whole.blocks[0]
        own, means = first.aggregate(block, first.transform(block, network.read(whole)))
        progress = tqdm(batches, "evaluating", leave=False, disable=None)
        outputs = [outputs_of(sampler.sample(Request(seeds, no_key))) for seeds in progress]
    return torch.cat(outputs)[order.argsort()]
