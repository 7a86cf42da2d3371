"""All of a peer's model but its graph layers, in plain torch."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from rgsn.dataset import Dataset
from rgsn.graph import DeviceGraph
from rgsn.graph.features import dense
from rgsn.models.families import Slot, family_of
from rgsn.settings import ModelSettings, Settings
from rgsn.train.build import layout_of
from scripts.benchmark.peers.batches import Hop, Nodes
from scripts.benchmark.peers.four_steps import FourSteps, Sparse, Vectors

Layers = dict[str, Callable[[Slot, ModelSettings], nn.Module]]  # by family
RELATIONAL = ("relational", "homogeneous", "metapath")


class Library(NamedTuple):
    layers: Layers  # each maps a converted hop and its sources' vectors to its targets'
    convert: Callable[[Hop], Any]
    sparse: Sparse | None = None
    compiled: bool = False

    def layer_for(self, settings: Settings) -> Callable[[Slot, ModelSettings], nn.Module] | None:
        """The library's own layer if it has the model, else one on its sparse means, else None."""
        model = settings.model
        plain = (model.within, model.across, settings.tricks.norm) == ("mean", "sum", False)
        if model.family not in RELATIONAL or plain:
            return self.layers.get(model.family)
        if self.sparse is None or (model.within == "sim" and self.sparse.similarity_mean is None):
            return None
        return functools.partial(FourSteps, self.sparse)


class Twin(nn.Module):
    def __init__(
        self, library: Library, dataset: Dataset, graph: DeviceGraph, settings: Settings
    ) -> None:
        super().__init__()
        layout, self.model = layout_of(dataset, graph, settings), settings.model
        self.target, self.activates = dataset.target, family_of(self.model).activates
        self.features = {name: dense(rows) for name, rows in graph.features.items()}
        self.input_width = width = layout.input_width
        self.tables = nn.ModuleDict(
            {n: nn.Embedding(rows, width) for n, rows in layout.table_rows.items()}
        )
        self.projections = nn.ModuleDict(
            {n: nn.Linear(w, width) for n, w in layout.projected_widths.items()}
        )
        tricks, layer_of = settings.tricks, library.layer_for(settings)
        assert layer_of is not None
        self.input_drop = tricks.ft_dropout if tricks.ft else self.model.input_dropout
        self.norm = nn.LayerNorm(width) if tricks.norm and self.model.input_norm else nn.Identity()
        self.layers = nn.ModuleList()
        for last in [False] * (self.model.depth - 1) + [True]:
            out = layout.outputs if last and not self.model.head else self.model.width
            slot = Slot(graph.schema, width, out, last, tricks.norm)
            self.layers.append(layer := layer_of(slot, self.model))
            width = getattr(layer, "out_width", out)
        self.head = nn.Linear(width, layout.outputs) if self.model.head else None
        self.to(graph.device)

    def forward(self, nodes: Nodes, hops: list[Any], shift: Tensor | None = None) -> Tensor:
        x = {name: self._look_up(name, ids) for name, ids in nodes.items()}
        if shift is not None:
            x[self.target] = x[self.target] + shift
        x = {name: self.norm(self._drop(rows, self.input_drop)) for name, rows in x.items()}
        activation = F.elu if self.model.activation == "elu" else F.relu
        for layer, hop in zip(self.layers, hops, strict=True):
            x = layer(hop, x)
            if self.activates and (self.head is not None or layer is not self.layers[-1]):
                x = {name: self._drop(activation(h), self.model.dropout) for name, h in x.items()}
        return x[self.target] if self.head is None else self.head(x[self.target])

    def _look_up(self, name: str, ids: Tensor | None) -> Tensor:
        if name in self.tables:
            table: Any = self.tables[name]
            return table.weight if ids is None else table(ids)
        rows = self.features[name] if ids is None else self.features[name][ids]
        return self.projections[name](rows) if name in self.projections else rows

    def _drop(self, x: Tensor, drop: float) -> Tensor:
        return F.dropout(x, drop, self.training) if drop else x


def stepper(
    twin: Twin, settings: Settings, compiled: bool
) -> Callable[[Nodes, list[Any], Tensor], None]:
    """A step of fused AdamW on a batch and its labels, with FLAG if the settings have it."""
    optimizer = torch.optim.AdamW(twin.parameters(), settings.optimizer.lr, fused=True)
    forward, tricks = (
        torch.compile(twin, dynamic=settings.sampler.name != "full") if compiled else twin,
        settings.tricks,
    )

    def step(nodes: Nodes, hops: list[Any], labels: Tensor) -> None:
        optimizer.zero_grad()
        shift, passes = None, tricks.flag_passes if tricks.flag else 1
        if tricks.flag and (ids := nodes[twin.target]) is not None:
            shift = torch.empty(len(ids), twin.input_width, device=ids.device)
            shift.uniform_(-tricks.flag_step, tricks.flag_step).requires_grad_()
        for done in range(1, passes + 1):
            (
                F.cross_entropy(forward(nodes, hops, shift), labels, ignore_index=-1) / passes
            ).backward()
            if shift is not None and shift.grad is not None and done < passes:
                shift = (shift.detach() + tricks.flag_step * shift.grad.sign()).requires_grad_()
        optimizer.step()

    return step


class Roots(nn.ModuleDict):
    """R-GCN's own terms."""

    def __init__(self, slot: Slot) -> None:
        super().__init__(
            {n: nn.Linear(slot.in_width, slot.out_width) for n in slot.schema.node_types}
        )

    def forward(self, x: Vectors, sizes: dict[str, int]) -> Vectors:
        return {name: self[name](x[name][:size]) for name, size in sizes.items()}


class Semantic(nn.Sequential):
    """HAN's attention over meta-paths."""

    def __init__(self, width: int) -> None:
        super().__init__(nn.Linear(width, 128), nn.Tanh(), nn.Linear(128, 1, bias=False))

    def forward(self, paths: list[Tensor]) -> Tensor:
        z = torch.stack(paths, 1)
        return (super().forward(z).mean(0).softmax(0) * z).sum(1)


def heads_of(slot: Slot, model: ModelSettings) -> int:
    return model.heads if model.head or not slot.last else 1
