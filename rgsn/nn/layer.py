"""The paper's four steps as one layer. R-GCN, R-GSN, GSN and M-GSN differ in its parts."""

from collections.abc import Mapping
from typing import Any, NamedTuple, cast

import torch
from dgl import DGLGraph
from torch import Tensor, nn

from rgsn import ops
from rgsn.errors import SettingError
from rgsn.graph import Block, Relation, Schema
from rgsn.nn.across import Across, Sim
from rgsn.nn.linear import Linear
from rgsn.nn.update import Update
from rgsn.nn.within import Mean, SimAttention, Within
from rgsn.ops import Adjacency
from rgsn.settings import OWN_TERMS, UNITS, check_choice

# Roughly how many multiply-adds of a matrix product cost as much as one value read along an edge.
EDGE_COST = 16


class Sent(NamedTuple):
    """What the sources offer, computed once however many chunks of targets then read it."""

    x: Mapping[str, Tensor]
    scores: dict[str, Tensor | None]
    transformed: dict[Relation, Tensor]  # for relations that are cheaper transformed first
    matrices: dict[Relation, Tensor]  # each relation's W


class RelationalLayer(nn.Module):
    """Transform, aggregate within each relation, combine across relations, update.

    The defaults make an R-GSN layer; `within=Mean, across=Sum, norm=False` makes R-GCN's. There
    is no activation at the end. Parts are held in the schema's order, so names can be any text.
    """

    def __init__(
        self,
        schema: Schema | DGLGraph,
        in_width: int,
        out_width: int,
        within: type[Within] = SimAttention,
        across: type[Across] = Sim,
        norm: bool = True,
        own: str = "separate",
        unit: str = "none",
    ) -> None:
        """
        Args:
            own: the matrix S of a node's own term is "separate", or "tied" to every relation's W
                as in GSN, or there is "none".
            unit: M-GSN's (N) scales the "messages" or the "output" to length 1.
        """
        super().__init__()
        schema = schema if isinstance(schema, Schema) else Schema.of(schema)
        check_choice("own", own, OWN_TERMS)
        check_choice("unit", unit, UNITS)
        self.schema, self.in_width, self.out_width = schema, in_width, out_width
        self.unit_length = norm or within.unit_length or unit == "messages"
        self.per_edge, self.linear, self.tied = within.per_edge, within.linear, own == "tied"
        self.reads_scaled = within in (Mean, SimAttention)  # a user's class gets plain tensors
        types, relations = schema.node_types, schema.relations
        self.transforms = nn.ModuleList(
            Linear(in_width, out_width, bias=False) for _ in relations if not self.tied
        )
        self.within = nn.ModuleList(within(in_width, len(schema.out_of(name))) for name in types)
        self.across = across(out_width, len(relations))
        self.updates = nn.ModuleList(
            Update(in_width, out_width, norm, own != "none", unit == "output") for _ in types
        )
        self._type_index = {name: index for index, name in enumerate(types)}
        self._relation_index = {relation: index for index, relation in enumerate(relations)}
        self._score_row = {r: row for name in types for row, r in enumerate(schema.out_of(name))}

    def forward(
        self,
        block: Block | DGLGraph,
        x: Mapping[str, Tensor],
        weights: Mapping[str, Tensor] | None = None,
    ) -> dict[str, Tensor]:
        """(inputs, in_width) for each type → (targets, out_width) for each type.

        `weights` fixes each type's relation weights; otherwise this block's targets decide them.
        """
        if not isinstance(block, Block):
            block, x = self._from_dgl(block, x)
        own, messages = self.aggregate(block, self.send(block, x))
        out = {}
        for name, size in block.sizes.items():
            real = size if block.real is None else block.real[name]
            chosen = self.weigh(messages[name], real) if weights is None else weights.get(name)
            out[name] = self.update(name, own[name], messages[name], chosen)
        return out

    def _from_dgl(
        self, graph: DGLGraph, x: Mapping[str, Tensor]
    ) -> tuple[Block, Mapping[str, Tensor]]:
        """DGL's own layers leave out a type that has no nodes, so `x` may too."""
        if unknown := set(graph.canonical_etypes) ^ set(self.schema.relations):
            raise SettingError(
                f"The graph and the layer differ in the relations {sorted(unknown)}."
            )
        like, rows = next(self.parameters()), {}
        for name in self.schema.node_types:
            rows[name] = x[name] if name in x else like.new_zeros(0, self.in_width)
            shape = (
                (graph.num_src_nodes if graph.is_block else graph.num_nodes)(name),
                self.in_width,
            )
            if rows[name].shape != shape:
                raise SettingError(f"x[{name!r}] must have the shape {shape}.")
        return Block.of(graph).to(like.device), rows

    def send(self, block: Block, x: Mapping[str, Tensor]) -> Sent:
        """Step 1. A transform commutes with a weighted mean, so it waits if that is cheaper."""
        scores: dict[str, Tensor | None] = {}
        transformed, matrices = {}, {relation: self._matrix(relation) for relation in block.edges}
        for relation, edges in block.edges.items():
            source, _, target = relation
            if source not in scores:
                scores[source] = self.within[self._type_index[source]](x[source])
            extra_rows = len(x[source]) - block.sizes[target]
            saved_reads = len(edges.sources) * (self.in_width - self.out_width)
            cheaper = extra_rows * self.in_width * self.out_width < saved_reads * EDGE_COST
            if cheaper or not self.linear:
                transformed[relation] = ops.linear(x[source], matrices[relation])
        return Sent(x, scores, transformed, matrices)

    def aggregate(
        self, block: Block, sent: Sent
    ) -> tuple[dict[str, Tensor], dict[str, list[Tensor]]]:
        """Step 2. For each type: the targets' own rows, and a message from each relation."""
        own, messages = {}, {}
        for name in self.schema.inputs_of(block.sizes):
            waiting = [r for r in block.edges if r[0] == name and r not in sent.transformed]
            # Sampled own rows are read by the same call, so that `x` gets one gradient and not two.
            also = [block.own[name]] if block.own is not None and name in block.sizes else []
            pooled = self._pool(block, sent, name, waiting, sent.x[name], also)
            if name in block.sizes:
                own[name] = pooled.pop() if also else block.own_rows(name, sent.x[name])
            for relation, mean in zip(waiting, pooled, strict=True):
                messages[relation] = ops.linear(mean, sent.matrices[relation])
        for relation, values in sent.transformed.items():
            (messages[relation],) = self._pool(block, sent, relation[0], [relation], values, [])
        if self.unit_length:
            messages = {
                relation: ops.l2_normalize(message) for relation, message in messages.items()
            }
        return own, {name: [messages[r] for r in self.schema.into(name)] for name in block.sizes}

    def narrowed(self, sent: Sent) -> tuple[Sent, Tensor] | None:
        """For statistics alone: narrower messages, and the maps that widen their sums again.

        With W = QR, Σ n(W m) = Q Σ n(R m). None unless the layer widens and only sums messages.
        """
        sums = type(self.across).statistics is Across.statistics
        if self.out_width < 2 * self.in_width or sent.transformed or not sums:
            return None
        relations = [r for r in self.schema.relations if r in sent.matrices]
        q, r = torch.linalg.qr(torch.stack([sent.matrices[relation] for relation in relations]))
        return sent._replace(matrices=dict(zip(relations, r, strict=True))), q

    def weigh(self, messages: list[Tensor], targets: int | Tensor) -> Tensor | None:
        """The relation weights that these messages, to this many real targets, give."""
        if not (messages and self.across.weighted):
            return None
        targets = targets.clamp(min=1) if isinstance(targets, Tensor) else max(targets, 1)
        return self.across(self.across.statistics(messages) / targets)

    def update(
        self, name: str, own: Tensor, messages: list[Tensor], weights: Tensor | None
    ) -> Tensor:
        """Steps 3 and 4: combine the messages, with equal weights by default, and update."""
        total = ops.weighted_sum(messages, weights) if messages else None
        return self.updates[self._type_index[name]](own, total)

    def _pool(
        self,
        block: Block,
        sent: Sent,
        source: str,
        relations: list[Relation],
        values: Tensor,
        also: list[Adjacency],
    ) -> list[Any]:
        """The weighted means of `values` along `relations`, then their plain means along `also`."""
        edges = [block.edges[relation] for relation in relations]
        means: list[ops.Rows] = []
        rows = [self._score_row[relation] for relation in relations]
        if self.per_edge:
            within = cast(Within, self.within[self._type_index[source]])
            means, edges, rows = (
                [within.aggregate(sent.x[source], values, e) for e in edges],
                [],
                [],
            )
        if edges or also:
            scores = sent.scores.get(source)
            means += ops.spmm_means(values, edges + also, scores, rows + [-1] * len(also))
        return means

    def _matrix(self, relation: Relation) -> Tensor:
        if self.tied:
            return cast(Any, self.updates[self._type_index[relation[2]]]).own.weight
        return cast(Linear, self.transforms[self._relation_index[relation]]).weight
