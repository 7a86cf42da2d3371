"""Neighbour sampling, on the graph's own device."""

import functools
import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from rgsn import ops
from rgsn.graph import Batch, Block, DeviceGraph, Relation
from rgsn.graph.renumber import to_block
from rgsn.ops import Adjacency
from rgsn.sampling.base import PaddedSample, Request, Sampler, shuffled
from rgsn.settings import ALL_NEIGHBOURS

PaddedSizes = list[dict[str, int]]  # for each hop, the rows kept for each node type

TRIAL_BATCHES = 16
HEADROOM = 1.05
SIZE_MULTIPLE = 64


class NeighbourSampler(Sampler):
    """Each hop's nodes, the earlier hops' included, draw afresh from their in-edges.

    A draw is uniform and without replacement, from all of a node's relations together or, with
    `per_relation`, from each. `fanouts` runs from the seeds outwards (DGL's runs inwards).
    A drawn edge's weight is divided by its chance of being drawn, so that sums are unbiased.
    """

    def __init__(
        self,
        graph: DeviceGraph,
        target: str,
        seeds: Tensor,
        fanouts: Sequence[int],
        batch_size: int,
        per_relation: bool = False,
    ) -> None:
        self.graph, self.target, self.seeds = graph, target, seeds.int().cpu()
        self.fanouts, self.batch_size = list(fanouts), batch_size
        schema, edges = graph.schema, graph.whole.edges
        # Relations that share one draw, with the most in-edges that any node has among them.
        self.pools: list[tuple[list[Relation], int]] = []
        for node_type in schema.node_types:
            incoming = schema.into(node_type)
            for pool in [[r] for r in incoming] if per_relation else filter(None, [incoming]):
                degrees = torch.stack([edges[relation].degrees for relation in pool]).sum(0)
                self.pools.append((pool, int(F.pad(degrees, (0, 1), value=1).max())))

    def epoch(self, generator: torch.Generator) -> list[Request]:
        return shuffled(self.seeds, self.batch_size, generator, self.graph.device)

    def sample(self, request: Request) -> Batch:
        return self.sample_into(None, request)[0]

    def padded(self) -> PaddedSample | None:
        if ALL_NEIGHBOURS in self.fanouts:
            return None
        return functools.partial(self.sample_into, self.measure_padding())

    def measure_padding(self) -> PaddedSizes:
        """Padding that few batches outgrow. Any seed gets the same, and so one compiled step."""
        generator, trials = torch.Generator().manual_seed(0), list[Request]()
        while len(trials) < TRIAL_BATCHES:
            requests = self.epoch(generator)
            trials += [r for r in requests if len(r.seeds) == len(requests[0].seeds)]
        sizes = []
        for request in trials[:TRIAL_BATCHES]:
            batch = self.sample(request)
            outermost = {name: len(ids) for name, ids in batch.nodes.items() if ids is not None}
            sizes.append([*(block.sizes for block in reversed(batch.blocks[:-1])), outermost])
        return [
            {name: _padded_size([size[name] for size in hop]) for name in hop[0]}
            for hop in zip(*sizes, strict=True)
        ]

    def sample_into(
        self, padded_sizes: PaddedSizes | None, request: Request
    ) -> tuple[Batch, Tensor]:
        """The batch, padded to `padded_sizes` if they are given, and whether it fitted."""
        nodes, padded = {self.target: request.seeds}, padded_sizes is not None
        blocks: list[Block] = []
        fits = request.key.new_ones((), dtype=torch.bool)
        for hop in range(len(self.fanouts)):
            edges = self._draw(hop, nodes, request.key, padded)
            sizes = None if padded_sizes is None else padded_sizes[hop]
            block, nodes, fitted = to_block(edges, nodes, self.graph.whole.sizes, sizes)
            blocks.insert(0, block)
            for flag in fitted:
                fits = fits & flag
        return self.graph.batch(nodes, blocks, request.seeds), fits

    def _draw(
        self, hop: int, nodes: dict[str, Tensor], key: Tensor, padded: bool
    ) -> dict[Relation, Adjacency]:
        """The drawn in-edges of `nodes`, whose sources are still the graph's ids."""
        drawn, fanout = {}, self.fanouts[hop]
        for index, (pool, most) in enumerate(self.pools):
            if pool[0][2] not in nodes:
                continue
            ids = nodes[pool[0][2]]
            in_edges = [self.graph.whole.edges[relation] for relation in pool]
            if fanout == ALL_NEIGHBOURS:
                chosen = [edges.select(ids).edge_list()[0] for edges in in_edges]
            else:
                streams = len(self.fanouts) * len(self.pools), hop * len(self.pools) + index
                chosen = ops.draw_edges(in_edges, ids, key, min(fanout, most), streams, padded)
            drawn.update(dict(zip(pool, chosen, strict=True)))
        return drawn


def _padded_size(sizes: list[int]) -> int:
    """The largest size seen and half their range again, for the tail that a few trials miss."""
    needed = max(max(sizes) * HEADROOM, max(sizes) + (max(sizes) - min(sizes)) / 2, 1)
    return math.ceil(needed / SIZE_MULTIPLE) * SIZE_MULTIPLE
