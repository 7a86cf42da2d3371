"""A reading of M-GSN that `experiments.readings` tries: messages that average whole instances."""

from collections.abc import Mapping

from torch import Tensor

from rgsn import ops
from rgsn.dataset import Dataset
from rgsn.graph import AttributedGraph, Block, DeviceGraph, views
from rgsn.graph.schema import Metapath
from rgsn.models.families import Family, Slot
from rgsn.nn import Layer
from rgsn.nn.base import Weights
from rgsn.nn.layer import RelationalLayer
from rgsn.nn.within import Mean
from rgsn.settings import ModelSettings


def instance_means(graph: Block, path: Metapath, x: Mapping[str, Tensor]) -> Tensor:
    """For each target, the mean over its instances of the mean of an instance's nodes.

    No instance is listed: each step carries on the number of walks that end at a node, and the
    sum of the vectors along them.
    """
    total = x[path[0][0]]
    walks = total.new_ones(len(total), 1)
    for step in path:
        total, walks = (ops.spmm(v, [graph.edges[step]], mean=False)[0] for v in (total, walks))
        total = total + walks * x[step[2]]
    return total / (walks.clamp(min=1) * (len(path) + 1))


class InstanceLayer(RelationalLayer):
    """M-GSN Mean whose message averages a whole instance, inner nodes included, as MAGNN's does."""

    local = False
    infer = Layer.infer

    def __init__(self, graph: Block, slot: Slot, model: ModelSettings) -> None:
        widths = slot.in_width, slot.out_width
        super().__init__(slot.schema, *widths, Mean, norm=slot.norm, own=model.own, unit=model.unit)
        self.graph = graph

    def forward(
        self, block: Block, x: Mapping[str, Tensor], weights: Weights | None = None
    ) -> dict[str, Tensor]:
        out = {}
        for name, size in block.sizes.items():
            means = [
                ops.linear(instance_means(self.graph, path, x), self._matrix(r))
                for r, path in zip(self.schema.relations, self.schema.paths, strict=True)
                if r[2] == name
            ]
            means = [ops.l2_normalize(mean) for mean in means] if self.unit_length else means
            out[name] = self.update(name, x[name], self.combine(means, self.weigh(means, size)))
        return out


def instance_family(dataset: Dataset) -> Family:
    """The family of `InstanceLayer`s on this data set."""

    def view(graph: AttributedGraph, options: views.Options) -> DeviceGraph:
        return views.metapath_instances(graph, options._replace(full_batch=False))

    return Family(view, lambda *parts: InstanceLayer(dataset.block(), *parts), ("full",))
