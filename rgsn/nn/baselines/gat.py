"""GAT (Veličković et al., 2018), and HAN (Wang et al., 2019), which runs one on each meta-path."""

import math
from collections.abc import Mapping
from typing import cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from rgsn import ops
from rgsn.errors import SettingError
from rgsn.graph import Block, Relation, Schema
from rgsn.nn.base import Layer, Weights
from rgsn.nn.baselines.plain import Dropout
from rgsn.nn.linear import Linear

SLOPE = 0.2
SEMANTIC_WIDTH = 128


def head_width(width: int, heads: int) -> int:
    """The width of one attention head."""
    if width % heads:
        raise SettingError(f"model.width={width} is not a multiple of model.heads={heads}.")
    return width // heads


def attention_vectors(heads: int, width: int) -> nn.Parameter:
    """Xavier-normal with gain √2, for a map from all heads' columns to one score for each."""
    return nn.Parameter(torch.randn(heads, width) * 2 / math.sqrt((heads + 1) * width))


class GatLayer(Layer):
    """The heads share `out_width` between them."""

    def __init__(self, in_width: int, out_width: int, heads: int, attention_dropout: float) -> None:
        super().__init__()
        self.out_width, self.attention_dropout = out_width, attention_dropout
        self.linear = Linear(in_width, out_width, bias=False)
        self.source = attention_vectors(heads, head_width(out_width, heads))
        self.target = attention_vectors(heads, head_width(out_width, heads))
        self.bias = nn.Parameter(torch.zeros(out_width))

    def forward(
        self, block: Block, x: Mapping[str, Tensor], weights: Weights | None = None
    ) -> dict[str, Tensor]:
        (relation,) = block.edges
        return {relation[2]: self.attend(block, relation, x[relation[0]])}

    def attend(self, block: Block, relation: Relation, x: Tensor) -> Tensor:
        """The heads' outputs along one relation, side by side."""
        h, halves = self.linear(x), torch.cat([self.source, self.target])
        # All heads' scores as one product, in which each vector meets its own head's columns.
        own_head = torch.eye(len(self.source), dtype=h.dtype, device=h.device).repeat(2, 1)
        scores = ops.linear(h, (own_head[:, :, None] * halves[:, None]).flatten(1))
        from_sources, from_targets = scores.chunk(2, dim=1)
        out = ops.additive_attention(
            h.unflatten(1, self.source.shape).transpose(0, 1),
            from_sources.T.contiguous(),
            block.own_rows(relation[2], from_targets).T.contiguous(),
            block.edges[relation],
            SLOPE,
            self.attention_dropout if self.training else 0.0,
        )
        return out.transpose(0, 1).flatten(1) + self.bias


class SemanticAttention(nn.Module):
    """Weighs meta-paths by a softmax of ⟨q, mean over the nodes of tanh(W h + b)⟩."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.hidden = Linear(width, SEMANTIC_WIDTH)
        self.query = Linear(SEMANTIC_WIDTH, 1, bias=False)

    def forward(self, paths: list[Tensor]) -> Tensor:
        means = torch.stack([self.hidden(h).tanh().sum(0) / max(len(h), 1) for h in paths])
        return ops.weighted_sum(paths, self.query(means)[:, 0].softmax(0))


class HanLayer(Layer):
    """Each meta-path's GAT drops out the input with a mask of its own."""

    def __init__(
        self,
        schema: Schema,
        in_width: int,
        out_width: int,
        heads: int,
        dropout: float,
        attention_dropout: float,
    ) -> None:
        super().__init__()
        self.out_width, self.relations, self.dropout = out_width, schema.relations, Dropout(dropout)
        self.paths = nn.ModuleList(
            GatLayer(in_width, out_width, heads, attention_dropout) for _ in self.relations
        )
        self.semantic = SemanticAttention(out_width)

    def forward(
        self, block: Block, x: Mapping[str, Tensor], weights: Weights | None = None
    ) -> dict[str, Tensor]:
        (name,) = block.sizes
        paths = [
            F.elu(cast(GatLayer, gat).attend(block, relation, self.dropout(x[name])))
            for relation, gat in zip(self.relations, self.paths, strict=True)
        ]
        return {name: self.semantic(paths)}
