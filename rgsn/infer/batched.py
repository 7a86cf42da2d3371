"""The authors' protocol: shuffled batches of full neighbourhoods, each with its SIM weights."""

from typing import cast

import torch
from torch import Tensor
from tqdm.auto import tqdm

from rgsn.graph import DeviceGraph
from rgsn.infer.layerwise import evaluating
from rgsn.nn import Network, RelationalLayer
from rgsn.sampling import NeighbourSampler, Request
from rgsn.settings import ALL_NEIGHBOURS


def infer_batched(
    network: Network, graph: DeviceGraph, nodes: Tensor, batch_size: int, seed: int
) -> Tensor:
    """The logits of `nodes`. With SIM a node's depend on the others in its batch."""
    depth, first = len(network.layers), cast(RelationalLayer, network.layers[0])
    order = torch.randperm(len(nodes), generator=torch.Generator().manual_seed(seed))
    sampler = NeighbourSampler(graph, network.target, nodes, [ALL_NEIGHBOURS] * (depth - 1), 1)
    no_key = torch.zeros(1, dtype=torch.int64, device=graph.device)
    batches, logits = nodes.cpu()[order].int().to(graph.device).split(batch_size), []
    with evaluating(network):
        # The first layer's messages are shared: two hops from a batch can be the whole graph.
        whole = graph.full_batch(network.target, depth)
        x = network.read(whole)
        own, messages = first.aggregate(whole.blocks[0], first.send(whole.blocks[0], x))
        for seeds in tqdm(batches, "evaluating", leave=False, disable=None):
            batch, h = sampler.sample(Request(seeds, no_key)), {}
            for name, ids in cast(dict[str, Tensor], batch.nodes).items():
                received = [message[ids] for message in messages[name]]
                weights = first.weigh(received, len(ids))
                updated = first.update(name, own[name][ids], received, weights)
                h[name] = network.activate(0, updated, ids)
            logits.append(network.propagate(h, batch.blocks, None, seeds)[0])
    return torch.cat(logits)[order.argsort()]
