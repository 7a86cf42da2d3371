"""Every model: inputs, a stack of layers of one family and, by default, a linear head."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from rgsn import ops
from rgsn.graph import Batch, Block, Schema
from rgsn.nn.families import Slot, family_of
from rgsn.nn.inputs import Inputs, Projection
from rgsn.nn.layer import RelationalLayer
from rgsn.nn.linear import Linear
from rgsn.nn.side import Side
from rgsn.settings import ModelSettings, Tricks

RelationWeights = list[dict[str, Tensor]]  # for each layer and node type


@dataclass(frozen=True)
class Layout:
    """What a network has to know of its graph and task."""

    schema: Schema
    table_rows: dict[str, int]
    projected_widths: dict[str, int]
    input_width: int
    target: str
    outputs: int
    appended: tuple[int, int] | None = None  # the shape of frozen embeddings of the target type
    side_width: int = 0
    side_labels: int | None = None  # the number of target nodes, if labels are propagated


class Network(nn.Module):
    """The three arguments are plain data, which a checkpoint stores in order to build it again."""

    def __init__(self, layout: Layout, model: ModelSettings, tricks: Tricks) -> None:
        super().__init__()
        self.layout, self.model, self.tricks = layout, model, tricks
        self.target, family = layout.target, family_of(model)
        self.activates, width = family.activates, layout.input_width
        self.inputs = Inputs(
            layout.table_rows,
            layout.projected_widths,
            width,
            tricks.ft_dropout if tricks.ft else model.input_dropout,
            tricks.norm and model.input_norm,
            family.squashes_input,
        )
        self.appended = None
        if layout.appended:
            self.appended = nn.Parameter(torch.zeros(layout.appended), requires_grad=False)
            width += layout.appended[1]
        self.layers = nn.ModuleList()
        for last in [False] * (model.depth - 1) + [True]:
            out_width = layout.outputs if last and not model.head else model.width
            layer = family.layer(Slot(layout.schema, width, out_width, last, tricks.norm), model)
            self.layers.append(layer)
            width = cast(int, layer.out_width)
        self.head = Linear(width, layout.outputs) if model.head else None
        self.side = None
        if layout.side_width:
            known = (layout.side_labels, layout.outputs) if layout.side_labels else None
            self.side = Side(layout.side_width, width, known)
        if family.gain:
            self._initialise(family.gain)

    def forward(
        self,
        batch: Batch,
        table_rows: Mapping[str, Tensor] | None = None,
        shift: Tensor | None = None,
        weights: RelationWeights | None = None,
    ) -> Tensor:
        """The seeds' logits. `shift` is added to the input rows of the target type."""
        first = self.layers[0]
        scaled = isinstance(first, RelationalLayer) and first.reads_scaled and self.appended is None
        x = self.read(batch, table_rows, shift, scaled)
        return self.propagate(x, batch.blocks, weights, batch.seeds)[0]

    def read(
        self,
        batch: Batch,
        table_rows: Mapping[str, Tensor] | None = None,
        shift: Tensor | None = None,
        scaled: bool = False,
    ) -> dict[str, Tensor]:
        """The first layer's input."""
        shifts = None if shift is None else {self.target: shift}
        x = self.inputs(batch.features, batch.nodes, table_rows, shifts, scaled)
        if self.appended is not None:
            appended = ops.gather_rows(self.appended, batch.nodes[self.target])
            x[self.target] = torch.cat([x[self.target], appended], dim=1)
        return x

    def propagate(
        self,
        x: dict[str, Tensor],
        blocks: list[Block],
        weights: RelationWeights | None = None,
        seeds: Tensor | None = None,
    ) -> tuple[Tensor, Tensor]:
        """Runs the last `len(blocks)` layers. Returns the logits and the last hidden vectors."""
        hidden = x[self.target]
        for index, block in enumerate(blocks, start=len(self.layers) - len(blocks)):
            hidden, given = x[self.target], [] if weights is None else [weights[index]]
            h = self.layers[index](block, x, *given)
            x = {name: self.activate(index, rows, seeds) for name, rows in h.items()}
        if self.head is not None:
            return self.head(x[self.target]), x[self.target]
        return x[self.target], hidden

    def activate(self, index: int, h: Tensor, seeds: Tensor | None = None) -> Tensor:
        """What follows layer `index`. The last layer's rows are those of `seeds`, or of all."""
        if self.side is not None and index == len(self.layers) - 1:
            h = h + self.side(seeds)
        if not self.activates or (self.head is None and index == len(self.layers) - 1):
            return h
        drop = self.model.dropout if self.training else 0.0
        return (
            ops.dropout(F.elu(h), drop)
            if self.model.activation == "elu"
            else ops.relu_dropout(h, drop)
        )

    def _initialise(self, gain: float) -> None:
        for module in self.modules():
            if isinstance(module, Linear | Projection):
                nn.init.xavier_uniform_(module.weight, gain)
                if module.bias is not None:
                    nn.init.zeros_(module.bias)
        for table in self.inputs.tables.values():
            nn.init.xavier_uniform_(table, gain)
