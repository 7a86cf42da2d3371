"""MAGNN's sampler: a few instances of each meta-path for each node, without listing the rest."""

from collections.abc import Sequence

import torch
from torch import Tensor

from rgsn.graph import Batch, Block, DeviceGraph, Relation, metapaths
from rgsn.graph.device import CPU
from rgsn.graph.renumber import renumber
from rgsn.ops import Adjacency, Instances
from rgsn.sampling.base import Request, Sampler, shuffled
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
        for hop in range(len(self.fanouts)):
            edges, instances = self._draw(hop, nodes, int(request.key))
            columns = {
                (name, relation, at): rows[:, at]
                for relation, rows in instances.items()
                for at, name in enumerate([*(s[0] for s in self.paths[relation]), relation[2]])
            }
            reached, places, own, _ = renumber(columns, nodes, self.graph.whole.sizes)
            for key, column in columns.items():
                column.copy_(places[key])
            sizes = {name: len(ids) for name, ids in nodes.items()}
            blocks.insert(0, Block(sizes, edges, own, instances=instances).to(device))
            nodes = reached
        inputs = {name: ids.to(device) for name, ids in nodes.items()}
        return self.graph.batch(inputs, blocks, request.seeds.to(device))

    def _draw(
        self, hop: int, nodes: dict[str, Tensor], key: int
    ) -> tuple[dict[Relation, Adjacency], dict[Relation, Tensor]]:
        """For each meta-path into `nodes`: whose each instance is, and its nodes' ids."""
        edges, paths, most = {}, {}, self.fanouts[hop]
        for index, (relation, instances) in enumerate(self.instances.items()):
            if (targets := nodes.get(relation[2])) is None:
                continue
            if most == ALL_NEIGHBOURS:
                drawn = instances.all_into(targets)
            else:
                own_key = key + hop * len(self.paths) + index
                drawn = instances.draw_into(targets, most, self.pairs[relation], own_key)
            edges[relation], paths[relation] = drawn
        return edges, paths
