"""Batches for a graph in which each target reads only its own row of every type."""

import torch
from torch import Tensor

from rgsn.graph import Batch, Block, DeviceGraph
from rgsn.ops import Adjacency
from rgsn.sampling.base import PaddedSample, Request, Sampler, shuffled


class RowBatches(Sampler):
    def __init__(self, graph: DeviceGraph, target: str, seeds: Tensor, batch_size: int) -> None:
        self.graph, self.target, self.seeds, self.batch_size = graph, target, seeds, batch_size

    def epoch(self, generator: torch.Generator) -> list[Request]:
        return shuffled(self.seeds, self.batch_size, generator, self.graph.device)

    def sample(self, request: Request) -> Batch:
        seeds, schema = request.seeds, self.graph.schema
        rows, real = torch.arange(len(seeds), device=seeds.device), seeds >= 0
        edges = dict.fromkeys(schema.relations, Adjacency(rows, rows + real, rows.int()))
        block = Block({self.target: len(seeds)}, edges, None, {self.target: real.sum()})
        return Batch(self.graph.features, dict.fromkeys(schema.node_types, seeds), [block], seeds)

    def padded(self) -> PaddedSample:
        return lambda request: (self.sample(request), request.key.new_ones((), dtype=torch.bool))
