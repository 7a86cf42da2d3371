"""A data set's graph and features as tensors on the device that trains."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from rgsn.graph.attributed import AttributedGraph
from rgsn.graph.blocks import Batch, Block, total_weights
from rgsn.graph.features import Features
from rgsn.graph.schema import Relation, Schema
from rgsn.ops import spmm

CPU = torch.device("cpu")


@dataclass(frozen=True, eq=False)
class DeviceGraph:
    """A graph as one family of models sees it. It holds no labels, so it cannot leak one."""

    schema: Schema
    whole: Block
    features: dict[str, Features]
    device: torch.device = CPU
    host: "DeviceGraph | None" = None  # if the features stay in host memory: the graph there
    paths: tuple[str, ...] = ()  # the meta-paths whose features the target's hold, side by side
    summaries: dict[str, Tensor] = field(default_factory=dict)  # of edges, under `tricks.degrees`

    @staticmethod
    def of(dataset: AttributedGraph, device: torch.device | str = "cpu") -> "DeviceGraph":
        """Every type and relation of `dataset`."""
        return DeviceGraph(dataset.schema, dataset.block(), dataset.features).to(device)

    def to(self, device: torch.device | str) -> "DeviceGraph":
        """A copy with the edges and features on `device`."""
        device = torch.device(device)
        features = {name: rows.to(device) for name, rows in self.features.items()}
        summaries = {name: rows.to(device) for name, rows in self.summaries.items()}
        moved = replace(self, features=features, summaries=summaries)
        return replace(moved, whole=self.whole.to(device), device=device, host=None)

    def without_features_to(self, device: torch.device) -> "DeviceGraph":
        """A copy with the edges on `device`, whose features stay in host memory."""
        return replace(self, whole=self.whole.to(device), device=device, host=self)

    def spread(self, known: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """Vectors for the other types that `known` reaches, outwards: each its neighbours' mean."""
        reached = dict(known)
        while True:
            filled = {}
            for name in self.schema.node_types:
                relations = [r for r in self.schema.into(name) if r[0] in reached]
                if relations and name not in reached:
                    filled[name] = self.neighbour_means(relations, reached, 1e-5)
            if not filled:
                return {name: rows for name, rows in reached.items() if name not in known}
            reached |= filled

    def neighbour_means(
        self, relations: list[Relation], x: Mapping[str, Tensor], eps: float
    ) -> Tensor:
        """The mean of `x` over all of `relations` together, as sum / (weight + eps)."""
        first = x[relations[0][0]]
        sums = first.new_zeros(self.whole.sizes[relations[0][2]], first.shape[1])
        degrees = sums.new_full((len(sums),), eps)
        for relation in relations:
            edges, rows = self.whole.edges[relation], x[relation[0]].detach()
            sums += spmm(rows, [edges], mean=False)[0]
            degrees += edges.degrees if edges.weights is None else total_weights(edges, rows)
        return sums.div_(degrees[:, None])

    def batch(
        self, nodes: Mapping[str, Tensor | None], blocks: list[Block], seeds: Tensor | None
    ) -> Batch:
        """A batch that reads this graph's inputs. `Batch` describes the arguments."""
        return Batch(self.features, dict(nodes), blocks, seeds, self.summaries)

    def full_batch(self, target: str, depth: int) -> Batch:
        """A batch of every node, less the types that cannot reach `target`."""
        return self.batch_on(self.whole, dict.fromkeys(self.schema.node_types), target, depth)

    def batch_on(
        self, block: Block, nodes: Mapping[str, Tensor | None], target: str, depth: int
    ) -> Batch:
        """A batch in which every layer runs on `block`, which joins `nodes` to each other."""
        inputs, *levels = self.schema.reach(target, depth)
        blocks = [block.restrict(node_types) for node_types in levels]
        return self.batch({name: nodes[name] for name in inputs}, blocks, nodes[target])

    def rows_batch(self, target: str, depth: int, ids: Tensor) -> Batch:
        """A batch of the target nodes `ids`, without edges. Any padding of -1 comes last."""
        block = Block({target: len(ids)}, {}, None, {target: (ids >= 0).sum()})
        return self.batch({target: ids}, [block] * depth, ids)
