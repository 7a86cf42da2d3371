"""HGT (Hu et al., 2020) with its relative time encoding, as its code for ogbn-mag computes it."""

import math
from collections.abc import Mapping

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from rgsn import ops
from rgsn.graph import Block, Schema
from rgsn.nn.baselines.gat import head_width
from rgsn.nn.baselines.plain import Dropout
from rgsn.ops import Adjacency

TIME_STEPS = 240  # differences from -120 to 119 years


class TypeMaps(nn.Module):
    """One node type's parameters."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.key, self.query, self.value, self.output = (nn.Linear(width, width) for _ in range(4))
        self.gate, self.norm = nn.Parameter(torch.ones(())), nn.LayerNorm(width)


class HgtLayer(nn.Module):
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
        self.attention, self.message = (
            nn.Parameter(
                torch.empty(relations, heads, side, side).uniform_(-1, 1) * (3 / side) ** 0.5
            )
            for _ in range(2)
        )
        angles = torch.arange(TIME_STEPS)[:, None] * 1e4 ** (-torch.arange(0, width, 2) / width)
        waves = torch.stack([angles.sin(), angles.cos()], dim=2).flatten(1)[:, :width]
        self.time_table = nn.Parameter(waves / math.sqrt(width))  # trained, as in the released code
        self.time_map = nn.Linear(width, width)

    def forward(self, block: Block, x: Mapping[str, Tensor]) -> dict[str, Tensor]:
        maps, times = (
            dict(zip(self.schema.node_types, self.maps, strict=True)),
            self.time_map(self.time_table),
        )

        def by_head(rows: Tensor) -> Tensor:
            return rows.unflatten(1, self.shape).transpose(0, 1).contiguous()

        def parts(linear: nn.Linear, name: str) -> tuple[Tensor, Tensor]:
            return by_head(linear(x[name])), by_head(F.linear(times, linear.weight))

        keys = {name: parts(maps[name].key, name) for name in x}
        values = {name: parts(maps[name].value, name) for name in x}
        out = {}
        for name, size in block.sizes.items():
            queries, incoming = by_head(maps[name].query(x[name])), self._incoming(block, name)
            scores = []
            for index, source, edges, _ in incoming:
                turned = queries @ (
                    self.attention[index].mT * self.prior[index] / math.sqrt(self.shape[1])
                )
                node, time = (
                    ops.edge_dots(turned, *pair) for pair in zip(keys[source], edges, strict=True)
                )
                scores.append(node + time)
            targets = torch.cat([targets for *_, targets in incoming])
            weights = ops.edge_softmax(torch.cat(scores, dim=1), targets, size)
            total = torch.zeros_like(queries)
            for (index, source, edges, _), share in zip(
                incoming, weights.split([s.shape[1] for s in scores], 1), strict=True
            ):
                node, time = (
                    ops.edge_sum(share, *pair) for pair in zip(values[source], edges, strict=True)
                )
                total = total.baddbmm(node + time, self.message[index])
            update = self.dropout(maps[name].output(F.gelu(total.transpose(0, 1).flatten(1))))
            out[name] = maps[name].norm(torch.lerp(x[name], update, maps[name].gate.sigmoid()))
        return out

    def _incoming(
        self, block: Block, name: str
    ) -> list[tuple[int, str, tuple[Adjacency, Adjacency], Tensor]]:
        """For each relation into `name`: its index, source type, edges, and each edge's target.

        The edges come twice: out of the source nodes, and out of their time steps.
        """
        assert block.years is not None
        years, incoming = block.years, []
        loops = Adjacency.of_grid(
            torch.arange(block.sizes[name], device=years[name].device)[:, None]
        )
        for index, relation in enumerate([*self.schema.relations, (name, "", name)]):
            if relation[2] == name:
                edges, targets = block.edges.get(relation, loops).listed()
                steps = years[name][targets] - years[relation[0]][edges.sources] + TIME_STEPS // 2
                timed = edges._replace(sources=steps.clamp(0, TIME_STEPS - 1).int())
                incoming.append((index, relation[0], (edges, timed), targets))
        return incoming
