"""Samplers whose batch is all the edges among some nodes: ClusterGCN's and GraphSAINT's."""

import contextlib
import io
from collections.abc import Mapping
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from rgsn import ops
from rgsn.errors import SettingError
from rgsn.graph import AttributedGraph, Batch, Block, DeviceGraph
from rgsn.sampling.base import Request, Sampler, requests_for, shuffled

if TYPE_CHECKING:
    from dgl import DGLGraph

# METIS takes minutes on a large graph, and its result is the same for every seed.
_partitions: WeakKeyDictionary[AttributedGraph, dict[int, Tensor]] = WeakKeyDictionary()


def induced(whole: Block, nodes: Mapping[str, Tensor]) -> Block:
    """The edges among `nodes`, each under its own relation.

    Weights are divided by the share of their target's edges that is kept, so sums keep their size.
    """
    places, edges = {}, {}
    for name, ids in nodes.items():
        places[name] = torch.full((whole.sizes[name],), -1, dtype=torch.int32, device=ids.device)
        places[name][ids] = torch.arange(len(ids), dtype=torch.int32, device=ids.device)
    for relation, all_edges in whole.edges.items():
        into, inside = all_edges.select(nodes[relation[2]]), places[relation[0]]
        kept = ops.induced_edges(into, inside)
        if into.weights is not None:
            listed, targets = into.edge_list()
            assert listed.weights is not None
            weights = listed.weights * (into.degrees / kept.degrees)[targets]
            kept = kept._replace(weights=weights[inside[listed.sources] >= 0])
        edges[relation] = kept
    return Block({name: len(ids) for name, ids in nodes.items()}, edges)


class SubgraphSampler(Sampler):
    """Chooses nodes of the graph with its types merged, which DGL numbers type after type."""

    def __init__(
        self, dataset: AttributedGraph, graph: DeviceGraph, target: str, depth: int
    ) -> None:
        self.graph, self.target, self.depth = graph, target, depth
        self.counts = dataset.counts

    def choose(self, request: Request) -> Tensor:
        """For each node of the merged graph, whether it is in the batch."""
        raise NotImplementedError

    def sample(self, request: Request) -> Batch:
        chosen = self.choose(request).to(self.graph.device).split(list(self.counts.values()))
        nodes = {
            name: mask.nonzero()[:, 0].int() for name, mask in zip(self.counts, chosen, strict=True)
        }
        return self.graph.batch_on(induced(self.graph.whole, nodes), nodes, self.target, self.depth)


class ClusterSampler(SubgraphSampler):
    """ClusterGCN (Chiang et al., 2019): `batch_size` of METIS's parts together."""

    def __init__(
        self,
        dataset: AttributedGraph,
        graph: DeviceGraph,
        target: str,
        depth: int,
        parts: int,
        batch_size: int,
    ) -> None:
        super().__init__(dataset, graph, target, depth)
        if parts > (nodes := sum(self.counts.values())):
            raise SettingError(f"sampler.parts={parts} is more than the graph's {nodes:,} nodes.")
        known = _partitions.setdefault(dataset, {})
        if parts not in known:
            import dgl  # slow to import

            with contextlib.redirect_stdout(io.StringIO()):  # DGL prints its timings
                known[parts] = dgl.metis_partition_assignment(
                    _merged(dataset), parts, mode="recursive"
                )
        self.part_of, self.parts, self.batch_size = known[parts], parts, batch_size

    def epoch(self, generator: torch.Generator) -> list[Request]:
        return shuffled(torch.arange(self.parts), self.batch_size, generator, self.part_of.device)

    def choose(self, request: Request) -> Tensor:
        return torch.zeros(self.parts, dtype=torch.bool).index_fill(0, request.seeds.long(), True)[
            self.part_of
        ]


class WalkSampler(SubgraphSampler):
    """GraphSAINT (Zeng et al., 2020) without its reweighting: walks from roots of any type."""

    def __init__(
        self,
        dataset: AttributedGraph,
        graph: DeviceGraph,
        target: str,
        depth: int,
        roots: int,
        hops: int,
        steps: int,
    ) -> None:
        super().__init__(dataset, graph, target, depth)
        self.merged, self.roots, self.hops, self.steps = _merged(dataset), roots, hops, steps

    def epoch(self, generator: torch.Generator) -> list[Request]:
        roots = torch.randint(
            self.merged.num_nodes(), (self.steps, self.roots), generator=generator
        )
        return requests_for(roots.int().unbind(), generator)

    def choose(self, request: Request) -> Tensor:
        visited = walk(self.merged, request, length=self.hops)
        return torch.zeros(self.merged.num_nodes(), dtype=torch.bool).index_fill(
            0, visited[visited >= 0], True
        )


def walk(graph: "DGLGraph", request: Request, **options: object) -> Tensor:
    """DGL's random walks from the seeds; -1 after a dead end. Its generator is seeded each time."""
    import dgl

    threads = dgl.utils.get_num_threads()
    dgl.utils.set_num_threads(1)  # each thread has a generator, so their number would matter
    try:
        dgl.seed(int(request.key) % 2**31)
        return dgl.sampling.random_walk(graph, request.seeds.long(), **options)[0]
    finally:
        dgl.utils.set_num_threads(threads)


def _merged(dataset: AttributedGraph) -> "DGLGraph":
    import dgl

    return dgl.graph(
        dgl.to_homogeneous(dataset.graph, store_type=False).edges(),
        num_nodes=sum(dataset.counts.values()),
    )
