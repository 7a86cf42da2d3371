"""The paper's four steps as one layer. R-GCN, R-GSN, GSN and M-GSN differ in its parts."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, cast

import torch
from torch import Tensor, nn

from rgsn import ops
from rgsn.errors import SettingError
from rgsn.graph import Block, Relation, Schema
from rgsn.graph.blocks import total_weights
from rgsn.nn.across import Across, Sim, Sum
from rgsn.nn.base import Layer, Weights
from rgsn.nn.chunked import infer_type
from rgsn.nn.fused import can_fuse, fused_steps
from rgsn.nn.linear import Linear
from rgsn.nn.messages import Messages, Senders
from rgsn.nn.update import Update
from rgsn.nn.within import Mean, SimAttention, Within, bounded
from rgsn.settings import OWN_TERMS, UNITS, check_choice

if TYPE_CHECKING:
    from dgl import DGLGraph


class RelationalLayer(Layer):
    """R-GSN's layer (Wu et al., 2021). For a target t, its relations r and their neighbours s:

        1. transform   m_r(s) = W_r h_s
        2. aggregate   g_r(t) = n( Σ_s a_r(s,t) m_r(s) )      `within` gives the weights a
        3. combine     g(t)   = Σ_r β_r g_r(t)                `across` gives the weights β
        4. update      h'_t   = LN( z + γ ‖z‖ n(g(t)) ),      z = S h_t + c

    n scales a vector to length 1, and LN is a LayerNorm. With `within=Mean, across=Sum,
    norm=False` this is R-GCN's layer: h'_t = z + Σ_r mean_s W_r h_s. No activation follows.
    With `within=NeighbourSum` no n erases the sums' size: h'_t = LN(z + g(t)).

    Args:
        schema: the node types and relations, or a DGL graph that has them.
        in_width: of every type's input rows.
        out_width: of its output rows.
        within: how much each neighbour counts within a relation.
        across: how much each relation counts.
        norm: the paper's Norm, which is n and LN above.
        own: the matrix S is "separate", or "tied" to every W_r as in GSN, or there is "none".
        unit: M-GSN's (N) scales the "messages" or the "output" to length 1.
    """

    local = True

    def __init__(
        self,
        schema: "Schema | DGLGraph",
        in_width: int,
        out_width: int,
        within: type[Within] = SimAttention,
        across: type[Across] = Sim,
        norm: bool = True,
        own: str = "separate",
        unit: str = "none",
    ) -> None:
        super().__init__()
        schema = schema if isinstance(schema, Schema) else Schema.of(schema)
        check_choice("own", own, OWN_TERMS)
        check_choice("unit", unit, UNITS)
        self.schema, self.in_width, self.out_width = schema, in_width, out_width
        self.sums, message_norm = within.sums, norm and not within.sums
        self.unit_length = message_norm or within.unit_length or unit == "messages"
        self.tied, self.weighted = own == "tied", across.weighted
        self.capturable = not within.per_edge
        self.reads_scaled = within in (Mean, SimAttention)  # a user's class gets plain tensors
        self.fusable = across in (Sum, Sim) and not within.sums
        # Lists in the schema's order, since a ModuleDict refuses names such as "train".
        types, relations = schema.node_types, schema.relations
        self.transforms = nn.ModuleList(
            Linear(in_width, out_width, bias=False) for _ in relations if not self.tied
        )
        self.within = nn.ModuleList(within(in_width, len(schema.out_of(name))) for name in types)
        self.across = across(out_width, len(relations))
        self.updates = nn.ModuleList(
            Update(in_width, out_width, norm, own != "none", unit == "output", message_norm)
            for _ in types
        )

    def forward(
        self, block: "Block | DGLGraph", x: Mapping[str, Tensor], weights: Weights | None = None
    ) -> dict[str, Tensor]:
        """(inputs, in_width) for each type → (targets, out_width) for each type.

        Args:
            block: a DGL graph or block, or one of rgsn's.
            x: the input rows of each node type.
            weights: fixes each type's β. Otherwise this block's targets decide it.
        """
        if not isinstance(block, Block):
            block, x = self._from_dgl(block, x)
        if weights is None and can_fuse(self, self._like()):
            return fused_steps(self, block, x)  # the steps below, in fewer calls
        own, means = self.aggregate(block, self.transform(block, x))
        out = {}
        for name, size in block.sizes.items():
            count = size if block.real is None else block.real[name]
            beta = self.weigh(means[name], count) if weights is None else weights.get(name)
            out[name] = self.update(name, own[name], self.combine(means[name], beta))
        return out

    def transform(self, block: Block, x: Mapping[str, Tensor]) -> Messages:
        """Step 1: each source's message W_r h_s, with the score that weighs it in step 2."""
        senders, sending = {}, {relation[0] for relation in block.edges}
        for name in self.schema.inputs_of(block.sizes):
            within = cast(Within, self.within[self.schema.node_types.index(name)])
            scores = within(x[name]) if name in sending else None
            senders[name] = Senders(x[name], within, scores, self.schema.out_of(name))
        return Messages.of(block, senders, {r: self._matrix(r) for r in block.edges})

    def aggregate(
        self, block: Block, messages: Messages
    ) -> tuple[Mapping[str, Tensor], dict[str, Tensor]]:
        """Step 2: for each type, the own rows h_t, and the g_r as (relations, targets, width)."""
        (own, pooled), stacks = messages.pool(block), {}
        for name, size in block.sizes.items():
            if not (relations := self.schema.into(name)):
                stacks[name] = self._like().new_zeros(0, size, self.out_width)
                continue
            means = ops.stacked_linear([pooled[r] for r in relations], messages.pending(relations))
            if self.unit_length:
                means = ops.l2_normalize(means)
            if self.sums:
                totals = [
                    total_weights(block.edges[r], messages.senders[r[0]].x) for r in relations
                ]
                means = means * bounded(torch.stack(totals))[..., None]
            stacks[name] = means
        return own, stacks

    def weigh(self, means: Tensor | list[Tensor], targets: int | Tensor) -> Tensor | None:
        """β, from the g_r of this many targets. None stands for equal weights of 1."""
        if not (len(means) and self.weighted):
            return None
        targets = targets.clamp(min=1) if isinstance(targets, Tensor) else max(targets, 1)
        return self.across(self.across.statistics_of(means) / targets)

    def combine(self, means: Tensor | list[Tensor], beta: Tensor | None) -> Tensor | None:
        """Step 3: g = Σ β_r g_r. None for a type that no relation reaches."""
        return ops.weighted_sum(means, beta) if len(means) else None

    def update(self, node_type: str, own: Tensor, message: Tensor | None) -> Tensor:
        """Step 4: the targets' own rows join their message g."""
        return self.updates[self.schema.node_types.index(node_type)](own, message)

    def infer(
        self,
        block: Block,
        x: Mapping[str, Tensor],
        wanted: Tensor | None,
        weights: dict[str, Tensor],
    ) -> dict[str, Tensor]:
        return {name: infer_type(self, block, x, name, wanted, weights) for name in block.sizes}

    def weight_names(self, node_type: str) -> list[str]:
        return [".".join(relation) for relation in self.schema.into(node_type)]

    def _like(self) -> Tensor:
        """A tensor of the layer's dtype and device."""
        return cast(Any, self.updates[0]).own.bias

    def _matrix(self, relation: Relation) -> Tensor:
        if self.tied:
            return cast(Any, self.updates[self.schema.node_types.index(relation[2])]).own.weight
        return cast(Linear, self.transforms[self.schema.relations.index(relation)]).weight

    def _from_dgl(
        self, graph: "DGLGraph", x: Mapping[str, Tensor]
    ) -> tuple[Block, Mapping[str, Tensor]]:
        """DGL's own layers leave out a type that has no nodes, so `x` may too."""
        if unknown := set(graph.canonical_etypes) ^ set(self.schema.relations):
            raise SettingError(
                f"The graph and the layer differ in the relations {sorted(unknown)}."
            )
        like, rows = self._like(), {}
        count = graph.num_src_nodes if graph.is_block else graph.num_nodes
        for name in self.schema.node_types:
            rows[name] = x[name] if name in x else like.new_zeros(0, self.in_width)
            if rows[name].shape != (shape := (count(name), self.in_width)):
                raise SettingError(f"x[{name!r}] must have the shape {shape}.")
        return Block.of(graph).to(like.device), rows
