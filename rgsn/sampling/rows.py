"""Batches for a model without edges: each target reads only its own row."""

import torch
from torch import Tensor

from rgsn.graph import Batch, DeviceGraph
from rgsn.sampling.base import PaddedSample, Request, Sampler, shuffled


class RowBatches(Sampler):
    """Shuffled batches of `seeds`."""

    def __init__(self, graph: DeviceGraph, target: str, seeds: Tensor, batch_size: int) -> None:
        self.graph, self.target, self.seeds, self.batch_size = graph, target, seeds, batch_size

    def epoch(self, generator: torch.Generator) -> list[Request]:
        return shuffled(self.seeds, self.batch_size, generator, self.graph.device)

    def sample(self, request: Request) -> Batch:
        return self.graph.rows_batch(self.target, 1, request.seeds)

    def padded(self) -> PaddedSample:
        return lambda request: (self.sample(request), request.key.new_ones((), dtype=torch.bool))
