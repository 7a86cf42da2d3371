"""HGT (Hu et al., 2020) with its relative time encoding, as its code for ogbn-mag computes it."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from rgsn import ops
from rgsn.graph import Block, Schema
from rgsn.nn.base import Layer, Weights
from rgsn.nn.baselines.gat import head_width
from rgsn.nn.baselines.plain import Dropout
from rgsn.nn.linear import Linear
from rgsn.ops import Adjacency

TIME_STEPS = 240  # differences from -120 to 119 years


class Parts(NamedTuple):
    """Keys or values: an edge's is its source's part plus its time step's."""

    node: Tensor
    time: Tensor


class Incoming(NamedTuple):
    """One relation's edges into a type."""

    relation: int
    source: str
    from_nodes: Adjacency
    from_times: Adjacency  # the same edges, out of their time steps
    targets: Tensor  # of each edge


class TypeMaps(nn.Module):
    """One node type's parameters."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.key, self.query, self.value, self.output = (Linear(width, width) for _ in range(4))
        self.gate, self.norm = nn.Parameter(torch.ones(())), nn.LayerNorm(width)


class HgtLayer(Layer):
    """The last of the relations' parameters belong to a loop from every node to itself.

    An edge's key is K(h_s + time[Δ]). K is affine, so that is a node's part plus one of 240 time
    parts, and likewise its value: no vector is made for an edge.
    """

    def __init__(self, schema: Schema, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.schema, self.out_width, self.shape = schema, width, (heads, head_width(width, heads))
        self.maps = [TypeMaps(width) for _ in schema.node_types]
        self.types, self.dropout = nn.ModuleList(self.maps), Dropout(dropout)
        relations, side = len(schema.relations) + 1, self.shape[1]
        self.prior = nn.Parameter(torch.ones(relations, heads, 1, 1))
        self.attention = _glorot_matrices(relations, heads, side)
        self.message = _glorot_matrices(relations, heads, side)
        angles = torch.arange(TIME_STEPS)[:, None] * 1e4 ** (-torch.arange(0, width, 2) / width)
        waves = torch.stack([angles.sin(), angles.cos()], dim=2).flatten(1)[:, :width]
        self.time_table = nn.Parameter(waves / math.sqrt(width))  # trained, as in the released code
        self.time_map = Linear(width, width)

    def forward(
        self, block: Block, x: Mapping[str, Tensor], weights: Weights | None = None
    ) -> dict[str, Tensor]:
        maps = dict(zip(self.schema.node_types, self.maps, strict=True))
        times = self.time_map(self.time_table)

        def parts(linear: Linear, name: str) -> Parts:
            return Parts(
                self._split(linear(x[name])), self._split(ops.linear(times, linear.weight))
            )

        keys = {name: parts(maps[name].key, name) for name in x}
        values = {name: parts(maps[name].value, name) for name in x}
        out = {}
        for name in block.sizes:
            queries = self._split(maps[name].query(x[name]))
            heard = self._attend(queries, keys, values, self._incoming(block, name))
            update = self.dropout(maps[name].output(F.gelu(heard.transpose(0, 1).flatten(1))))
            out[name] = maps[name].norm(torch.lerp(x[name], update, maps[name].gate.sigmoid()))
        return out

    def _split(self, rows: Tensor) -> Tensor:
        """(rows, width) → (heads, rows, a head's width)."""
        return rows.unflatten(1, self.shape).transpose(0, 1).contiguous()

    def _attend(
        self,
        queries: Tensor,
        keys: dict[str, Parts],
        values: dict[str, Parts],
        incoming: list[Incoming],
    ) -> Tensor:
        """One softmax over a target's edges of all relations."""
        scores = []
        for index, source, from_nodes, from_times, _ in incoming:
            turn = self.attention[index].mT * self.prior[index] / math.sqrt(self.shape[1])
            turned, (node, time) = queries @ turn, keys[source]
            scores.append(
                ops.edge_dots(turned, node, from_nodes) + ops.edge_dots(turned, time, from_times)
            )
        targets = [edges.targets for edges in incoming]
        weights = ops.edge_softmax(torch.cat(scores, dim=1), torch.cat(targets), queries.shape[1])
        shares, total = weights.split(list(map(len, targets)), dim=1), torch.zeros_like(queries)
        for (index, source, from_nodes, from_times, _), share in zip(incoming, shares, strict=True):
            node, time = values[source]
            pooled = ops.edge_sum(share, node, from_nodes) + ops.edge_sum(share, time, from_times)
            total = total.baddbmm(pooled, self.message[index])
        return total

    def _incoming(self, block: Block, name: str) -> list[Incoming]:
        assert block.years is not None
        years, incoming = block.years, []
        everyone = torch.arange(block.sizes[name], device=years[name].device)
        loops = Adjacency.of_grid(everyone[:, None])
        for index, relation in enumerate([*self.schema.relations, (name, "", name)]):
            if relation[2] == name:
                edges, targets = block.edges.get(relation, loops).edge_list()
                steps = years[name][targets] - years[relation[0]][edges.sources] + TIME_STEPS // 2
                timed = edges._replace(sources=steps.clamp(0, TIME_STEPS - 1).int())
                incoming.append(Incoming(index, relation[0], edges, timed, targets))
        return incoming


def _glorot_matrices(relations: int, heads: int, side: int) -> nn.Parameter:
    return nn.Parameter(
        torch.empty(relations, heads, side, side).uniform_(-1, 1) * (3 / side) ** 0.5
    )
