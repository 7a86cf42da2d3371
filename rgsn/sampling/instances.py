"""MAGNN's sampler: a few instances of each meta-path for each node, without listing the rest."""

from collections.abc import Sequence

import torch
from torch import Tensor

from rgsn.graph import Batch, Block, DeviceGraph, metapaths
from rgsn.graph.device import CPU
from rgsn.ops import Adjacency, Instances
from rgsn.sampling.base import Request, Sampler, renumber, shuffled
from rgsn.settings import ALL_NEIGHBOURS


class InstanceSampler(Sampler):
    """A fan-out is the most instances of one meta-path that a node draws, on the CPU."""

    def __init__(
        self,
        graph: DeviceGraph,
        target: str,
        seeds: Tensor,
        fanouts: Sequence[int],
        batch_size: int,
    ) -> None:
        self.graph, self.target, self.seeds = graph, target, seeds
        self.fanouts, self.batch_size = fanouts, batch_size
        plain, schema = graph.whole.to(CPU), graph.schema
        updated = schema.reach(target, len(fanouts))[1]
        self.paths = {
            r: path
            for r, path in zip(schema.relations, schema.paths, strict=True)
            if r[2] in updated
        }
        self.instances = {
            relation: Instances([plain.edges[step] for step in path], plain.sizes[relation[0]])
            for relation, path in self.paths.items()
        }
        self.pairs = {
            r: metapaths.adjacency_of(metapaths.matrix_of(plain, path))
            for r, path in self.paths.items()
        }

    def epoch(self, generator: torch.Generator) -> list[Request]:
        return shuffled(self.seeds, self.batch_size, generator, CPU)

    def sample(self, request: Request) -> Batch:
        nodes, blocks, device = {self.target: request.seeds.cpu()}, list[Block](), self.graph.device
        for hop, fanout in enumerate(self.fanouts):
            edges, paths = {}, {}
            for index, (relation, instances) in enumerate(self.instances.items()):
                if relation[2] in nodes:
                    key, targets = (
                        int(request.key) + hop * len(self.paths) + index,
                        nodes[relation[2]],
                    )
                    edges[relation], paths[relation] = (
                        instances.all_into(targets)
                        if fanout == ALL_NEIGHBOURS
                        else instances.draw_into(targets, fanout, self.pairs[relation], key)
                    )
            own, reached = {}, {}
            for name in self.graph.schema.inputs_of(nodes):
                columns = [
                    paths[relation][:, position]
                    for relation in paths
                    for position, kind in enumerate(
                        [*(step[0] for step in self.paths[relation]), relation[2]]
                    )
                    if kind == name
                ]
                ids = columns + ([nodes[name]] if name in nodes else [])
                reached[name], rows, _ = renumber(ids, self.graph.whole.sizes[name])
                for column, renumbered in zip(columns, rows, strict=False):
                    column.copy_(renumbered)
                if name in nodes:
                    own[name] = Adjacency.of_grid(rows[-1][:, None])
            sizes = {name: len(ids) for name, ids in nodes.items()}
            blocks.insert(0, Block(sizes, edges, own, instances=paths).to(device))
            nodes = reached
        inputs = {name: ids.to(device) for name, ids in nodes.items()}
        return Batch(self.graph.features, dict(inputs), blocks, request.seeds.to(device))
