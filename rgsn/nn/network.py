"""Inputs, a stack of four-step layers and, by default, a linear head."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

from torch import Tensor, nn

from rgsn import ops
from rgsn.graph import Batch, Block, Relation, Schema
from rgsn.nn.across import ACROSS
from rgsn.nn.inputs import Inputs
from rgsn.nn.layer import RelationalLayer
from rgsn.nn.within import WITHIN
from rgsn.settings import check_choice

RelationWeights = list[dict[str, Tensor]]  # for each layer and node type


class Network(nn.Module):
    """Every argument is plain data, which a checkpoint stores in order to build it again."""

    def __init__(
        self,
        node_types: Sequence[str],
        relations: Sequence[Relation],
        table_rows: Mapping[str, int],
        projected_widths: Mapping[str, int],
        target: str,
        classes: int,
        within: str,
        across: str,
        depth: int,
        input_width: int,
        width: int,
        norm: bool,
        dropout: float,
        input_dropout: float,
        head: bool,
    ) -> None:
        super().__init__()
        check_choice("model.within", within, WITHIN)
        check_choice("model.across", across, ACROSS)
        self.schema = Schema(tuple(node_types), tuple(relations))
        self.target, self.dropout = target, dropout
        widths = [input_width, *[width] * (depth - 1), width if head else classes]
        self.inputs = Inputs(table_rows, projected_widths, input_width, input_dropout, norm)
        self.layers = nn.ModuleList(
            RelationalLayer(self.schema, before, after, WITHIN[within], ACROSS[across], norm)
            for before, after in pairwise(widths)
        )
        self.head = nn.Linear(width, classes) if head else None

    def forward(
        self,
        batch: Batch,
        table_rows: Mapping[str, Tensor] | None = None,
        shift: Tensor | None = None,
        weights: RelationWeights | None = None,
    ) -> Tensor:
        """The seeds' logits. `shift` is added to the input rows of the target type."""
        shifts = None if shift is None else {self.target: shift}
        x = self.inputs(batch.features, batch.nodes, table_rows, shifts)
        h = self.layers[0](batch.blocks[0], x, None if weights is None else weights[0])
        return self.finish(h, batch.blocks[1:], weights)

    def finish(
        self, h: dict[str, Tensor], blocks: list[Block], weights: RelationWeights | None = None
    ) -> Tensor:
        """From the first layer's output, through the other layers' blocks, to the logits."""
        for index, block in enumerate(blocks, start=1):
            x = {name: self.activate(index - 1, rows) for name, rows in h.items()}
            h = self.layers[index](block, x, None if weights is None else weights[index])
        return self.classify(self.activate(len(blocks), h[self.target]))

    def activate(self, index: int, h: Tensor) -> Tensor:
        """What follows layer `index`."""
        if self.head is None and index == len(self.layers) - 1:
            return h
        return ops.dropout(h.relu(), self.dropout if self.training else 0.0)

    def classify(self, h: Tensor) -> Tensor:
        return h if self.head is None else self.head(h)
