"""Every model: inputs, a stack of layers of one family and, by default, a linear head."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from rgsn import ops
from rgsn.graph import AttributedGraph, Batch, DeviceGraph, Schema
from rgsn.models.families import Slot, family_of
from rgsn.models.inputs import Inputs, Projection
from rgsn.nn import Layer
from rgsn.nn.linear import Linear
from rgsn.paths.inputs import PathInputs
from rgsn.settings import ModelSettings, Tricks

RelationWeights = list[dict[str, Tensor]]  # for each layer and node type
ByType = dict[str, Tensor]
# Runs one layer: from its index, the layer and its input rows to its output rows.
RunLayer = Callable[[int, Layer, ByType], ByType]


@dataclass(frozen=True)
class Layout:
    """What a network has to know of its graph and task."""

    schema: Schema
    table_rows: dict[str, int]  # of the types without features, which learn a row for each node
    projected_widths: dict[str, int]  # of the features that are projected to `input_width`
    input_width: int
    target: str
    outputs: int
    appended: tuple[int, int] | None = None  # the shape of frozen embeddings of the target type
    path_inputs: int = 0  # the width of `PathInputs`
    known_labels: tuple[int, int] | None = None  # the shape of the labels that are propagated
    paths: tuple[str, ...] = ()  # the meta-paths whose features the target's input holds
    summary_widths: dict[str, int] = field(default_factory=dict)  # under `tricks.degrees`


class Encoded(NamedTuple):
    """What a walk over the layers ends in, for each seed."""

    outputs: Tensor  # the head's, such as logits
    embeddings: Tensor  # the last hidden layer


class Network(nn.Module):
    """An encoder with a head. Its arguments are plain data, which a checkpoint stores.

    Args:
        layout: the shapes of the graph and the task.
        model: the family, and its depth and widths.
        tricks: Norm, FT and the propagated inputs.
    """

    def __init__(self, layout: Layout, model: ModelSettings, tricks: Tricks) -> None:
        super().__init__()
        self.layout, self.model, self.tricks = layout, model, tricks
        self.target, family, width = layout.target, family_of(model), layout.input_width
        self.activates = family.activates
        self.inputs = Inputs(
            layout.table_rows,
            layout.projected_widths,
            width,
            tricks.ft_dropout if tricks.ft else model.input_dropout,
            tricks.norm and model.input_norm and not layout.paths,  # each path has its own
            family.squashes_input,
            layout.summary_widths,
        )
        self.appended = None
        if layout.appended:
            self.appended = nn.Parameter(torch.zeros(layout.appended), requires_grad=False)
            width += layout.appended[1]
        layers = []
        for last in [False] * (model.depth - 1) + [True]:
            out_width = layout.outputs if last and not model.head else model.width
            slot = Slot(layout.schema, width, out_width, last, tricks.norm, layout.paths)
            layers.append(family.layer(slot, model))
            width = layers[-1].out_width
        self.layers = cast(Sequence[Layer], nn.ModuleList(layers))
        self.head = Linear(width, layout.outputs) if model.head else None
        self.path_inputs = None
        if layout.path_inputs:
            extra = replace(tricks, paths=tricks.paths and not layout.paths)
            self.path_inputs = PathInputs(layout.path_inputs, width, extra, layout.known_labels)
        if family.gain:
            self._initialise(family.gain)

    def forward(
        self,
        batch: Batch,
        table_rows: Mapping[str, Tensor] | None = None,
        shift: Tensor | None = None,
        weights: RelationWeights | None = None,
    ) -> Tensor:
        """The outputs of the batch's seeds. `read` explains `table_rows` and `shift`."""
        scaled = self.layers[0].reads_scaled and self.appended is None
        return self.on_batch(batch, self.read(batch, table_rows, shift, scaled), weights).outputs

    def read(
        self,
        batch: Batch,
        table_rows: Mapping[str, Tensor] | None = None,
        shift: Tensor | None = None,
        scaled: bool = False,
    ) -> ByType:
        """The first layer's input.

        Args:
            table_rows: stands in for the batch's rows of the learned tables, to get their gradient.
            shift: FLAG's perturbation, which is added to the target type's rows.
            scaled: whether constant rows may come as `ops.Scaled`.
        """
        shifts = None if shift is None else {self.target: shift}
        x = self.inputs(batch.features, batch.nodes, table_rows, shifts, scaled, batch.summaries)
        if self.appended is not None:
            appended = ops.gather_rows(self.appended, batch.nodes[self.target])
            x[self.target] = torch.cat([x[self.target], appended], dim=1)
        return x

    def read_one(self, graph: DeviceGraph, node: int, features: Tensor) -> Tensor:
        """One target node's input row, if it had these `features`."""
        ids = torch.tensor([node], dtype=torch.int32, device=graph.device)
        # Every row is a view of the one, so this costs no copy.
        rows = features.expand(graph.whole.sizes[self.target], -1)
        batch = graph.batch({self.target: ids}, [], ids)._replace(features={self.target: rows})
        return self.read(batch)[self.target][0]

    def walk(self, x: ByType, run: RunLayer, seeds: Tensor | None = None) -> Iterator[ByType]:
        """The one walk over the layers. Yields each layer's rows after their activation.

        Training, chunked inference, explanations and updates differ only in how they `run` a layer.
        The last layer's rows must be those of the target nodes `seeds`, or of all.
        """
        drop = self.model.dropout if self.training else 0.0
        for index, layer in enumerate(self.layers):
            x, last = run(index, layer, x), index == len(self.layers) - 1
            if last and self.path_inputs is not None:
                x = {self.target: x[self.target] + self.path_inputs(seeds)}
            if self.activates and (self.head is not None or not last):
                for name in list(x):  # one type at a time, since a whole graph's rows are large
                    # The four-step layer returns new rows, or a view of its bias.
                    is_new = layer.reads_scaled and not self.training and not x[name]._is_view()
                    x[name] = self._activate(x[name], drop, is_new and not torch.is_grad_enabled())
            yield x

    def encode(self, x: ByType, run: RunLayer, seeds: Tensor | None = None) -> Encoded:
        """`walk` to the end, then the head. Without a head, the embeddings are the last input."""
        last, steps = x[self.target], self.walk(x, run, seeds)
        del x  # which the walk frees once the first layer has read it
        for rows in steps:
            before, last = last if self.head is None else None, rows[self.target]
        return Encoded(last, before) if before is not None else Encoded(self.decode(last), last)

    def decode(self, rows: Tensor) -> Tensor:
        """The outputs, from the last rows that `walk` yields."""
        return rows if self.head is None else self.head(rows)

    def on_batch(self, batch: Batch, x: ByType, weights: RelationWeights | None = None) -> Encoded:
        """`encode` over a batch's blocks, from what `read` gave."""

        def run(index: int, layer: Layer, x: ByType) -> ByType:
            return layer(batch.blocks[index], x, weights[index] if weights else None)

        return self.encode(x, run, batch.seeds)

    def propagate_inputs(self, graph: AttributedGraph) -> None:
        """Computes the `path_inputs` on `graph`, if this network has any."""
        if self.path_inputs is not None:
            self.path_inputs.propagate(graph, self.target)

    def _activate(self, h: Tensor, drop: float, in_place: bool) -> Tensor:
        if in_place:
            return F.elu_(h) if self.model.activation == "elu" else h.relu_()
        if self.model.activation == "elu":
            return ops.dropout(F.elu(h), drop)
        return ops.relu_dropout(h, drop)

    def _initialise(self, gain: float) -> None:
        for module in self.modules():
            if isinstance(module, Linear | Projection):
                nn.init.xavier_uniform_(module.weight, gain)
                if module.bias is not None:
                    nn.init.zeros_(module.bias)
        for table in self.inputs.tables.values():
            nn.init.xavier_uniform_(table, gain)
