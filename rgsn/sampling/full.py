"""The whole graph as the only batch."""

import torch

from rgsn.graph import Batch, DeviceGraph
from rgsn.sampling.base import PaddedSample, Request


class FullBatch:
    def __init__(self, graph: DeviceGraph, target: str, depth: int) -> None:
        self.batch, self.device = graph.full_batch(target, depth), graph.device

    def epoch(self, generator: torch.Generator) -> list[Request]:
        unused = torch.zeros(1, dtype=torch.int64, device=self.device)
        return [Request(unused.int(), unused)]

    def sample(self, request: Request) -> Batch:
        return self.batch

    def padded(self) -> PaddedSample:
        return lambda request: (self.batch, request.key.new_ones((), dtype=torch.bool))
