"""Predictions from sampled batches, for models that cannot see a whole neighbourhood."""

import torch
from torch import Tensor
from tqdm.auto import tqdm

from rgsn.graph import DeviceGraph
from rgsn.infer.layerwise import Inference, evaluating
from rgsn.models import Network
from rgsn.sampling import Sampler
from rgsn.sampling.base import shuffled


def infer_sampled(
    network: Network,
    graph: DeviceGraph,
    sampler: Sampler,
    nodes: Tensor,
    batch_size: int,
    repeats: int,
    seed: int,
) -> Inference:
    """A node's outputs and embedding are means over every batch that gives it some."""
    generator = torch.Generator().manual_seed(seed)
    requests = [
        r for _ in range(repeats) for r in shuffled(nodes, batch_size, generator, graph.device)
    ]
    row_of = torch.full((graph.whole.sizes[network.target],), -1, device=graph.device)
    row_of[nodes] = torch.arange(len(nodes), device=graph.device)
    totals = None
    with evaluating(network):
        for request in tqdm(requests, "evaluating", leave=False, disable=None, delay=1):
            batch = sampler.sample(request)
            logits, hidden = network.on_batch(batch, network.read(batch))
            values = torch.cat([logits.new_ones(len(logits), 1), logits, hidden], 1)
            if totals is None:
                totals = values.new_zeros(len(nodes), values.shape[1])
            rows = row_of[batch.seeds]  # -1 for a node that was not asked for
            totals.index_add_(0, rows[rows >= 0], values[rows >= 0])
    assert totals is not None
    means, classes = totals[:, 1:] / totals[:, :1], network.layout.outputs
    return Inference(means[:, :classes], means[:, classes:], [])
