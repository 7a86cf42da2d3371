"""Batches with every edge of the graph in them."""

import torch
from torch import Tensor

from rgsn.graph import Batch, DeviceGraph
from rgsn.sampling.base import PaddedSample, Request, Sampler, shuffled


class FullBatch(Sampler):
    """One batch an epoch: the whole graph."""

    def __init__(self, graph: DeviceGraph, target: str, depth: int) -> None:
        self.batch, self.device = graph.full_batch(target, depth), graph.device

    def epoch(self, generator: torch.Generator) -> list[Request]:
        unused = torch.zeros(1, dtype=torch.int64, device=self.device)
        return [Request(unused.int(), unused)]

    def sample(self, request: Request) -> Batch:
        return self.batch

    def padded(self) -> PaddedSample:
        return lambda request: (self.batch, request.key.new_ones((), dtype=torch.bool))


class SeedBatches(Sampler):
    """The last layer runs for a batch of seeds, and any others for the whole graph."""

    def __init__(
        self, graph: DeviceGraph, target: str, depth: int, seeds: Tensor, batch_size: int
    ) -> None:
        self.batch, self.device = graph.full_batch(target, depth), graph.device
        self.target, self.seeds, self.batch_size = target, seeds, batch_size

    def epoch(self, generator: torch.Generator) -> list[Request]:
        return shuffled(self.seeds, self.batch_size, generator, self.device)

    def sample(self, request: Request) -> Batch:
        *earlier, last = self.batch.blocks
        blocks = [*earlier, last.select(self.target, request.seeds)]
        return self.batch._replace(blocks=blocks, seeds=request.seeds)
