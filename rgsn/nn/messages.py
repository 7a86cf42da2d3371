"""Steps 1 and 2 of the four-step layer, in whichever order is cheaper.

A linear map commutes with a weighted mean: Σ a(s,t) W h_s = W Σ a(s,t) h_s. A sampled block has
far fewer targets than sources, so there the mean comes first. On a whole graph a map that narrows
the rows comes first.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple, cast

import torch
from torch import Tensor

from rgsn import ops
from rgsn.graph import Block, Relation
from rgsn.nn.within import SimAttention, Within
from rgsn.ops import Adjacency

# Roughly how many multiply-adds of a matrix product cost as much as one value read along an edge.
EDGE_COST = 16
# Multiply-adds that transforming first must save, since it takes a relation out of shared calls.
LEAST_SAVING = 2**22


class Senders(NamedTuple):
    """The nodes of one type, as neighbours."""

    x: Tensor
    within: Within
    scores: Tensor | None  # (relations that leave the type, nodes)
    relations: list[Relation]  # the order of `scores`

    def means(
        self, block: Block, relations: list[Relation], values: Tensor, also: list[Adjacency]
    ) -> list[Any]:
        """The weighted means of `values` along `relations`, then their plain means along `also`."""
        edges = [block.edges[relation] for relation in relations]
        if self.within.per_edge:
            means = [self.within.aggregate(self.x, values, each) for each in edges]
            return means + (ops.spmm_means(values, also, None, [-1]) if also else [])
        if not edges + also:
            return []
        rows = [self.relations.index(relation) for relation in relations] + [-1] * len(also)
        cosines = type(self.within) is SimAttention and values is self.x
        directions = cast(SimAttention, self.within).u if cosines else None
        return ops.spmm_means(values, edges + also, self.scores, rows, directions)


class Messages(NamedTuple):
    """W_r h_s for every relation and source: computed once, or left until after the mean."""

    senders: dict[str, Senders]
    matrices: dict[Relation, Tensor]  # each relation's W
    transformed: dict[Relation, Tensor]  # for the relations that are transformed first

    @staticmethod
    def of(
        block: Block, senders: dict[str, Senders], matrices: dict[Relation, Tensor]
    ) -> "Messages":
        """Chooses each relation's order for `block`."""
        transformed = {}
        for relation, edges in block.edges.items():
            source, (out_width, in_width) = senders[relation[0]], matrices[relation].shape
            extra_rows = len(source.x) - block.sizes[relation[2]]
            saved_reads = len(edges.sources) * (in_width - out_width)
            saving = saved_reads * EDGE_COST - extra_rows * in_width * out_width
            if saving > LEAST_SAVING or not source.within.linear:
                transformed[relation] = ops.linear(source.x, matrices[relation])
        return Messages(senders, matrices, transformed)

    def pool(self, block: Block) -> tuple[Mapping[str, Tensor], dict[Relation, Tensor]]:
        """The targets' own input rows, and each relation's weighted means, before a `pending` W."""
        own: dict[str, Tensor] = {}
        means: dict[Relation, Tensor] = {}
        for name, source in self.senders.items():
            waiting = [r for r in block.edges if r[0] == name and r not in self.transformed]
            # Sampled own rows are read by the same call, so that `x` gets one gradient and not two.
            also = [block.own[name]] if block.own is not None and name in block.sizes else []
            pooled = source.means(block, waiting, source.x, also)
            if name in block.sizes:
                own[name] = pooled.pop() if also else block.own_rows(name, source.x)
            means.update(zip(waiting, pooled, strict=True))
        for relation, values in self.transformed.items():
            (means[relation],) = self.senders[relation[0]].means(block, [relation], values, [])
        return own, means

    def pending(self, relations: list[Relation]) -> list[Tensor | None]:
        """Each relation's W, or None if it was applied before the mean."""
        return [None if r in self.transformed else self.matrices[r] for r in relations]

    def narrowed(self, relations: list[Relation]) -> tuple["Messages", Tensor]:
        """Narrower messages of a layer that widens, and the maps that widen their sums again.

        With W = QR, Σ n(W m) = Q Σ n(R m). No relation may have been transformed first.
        """
        q, r = torch.linalg.qr(torch.stack([self.matrices[relation] for relation in relations]))
        return self._replace(matrices=dict(zip(relations, r, strict=True))), q
