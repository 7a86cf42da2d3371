"""MAGNN (Fu et al., 2020) with its rotation encoder, as its released code computes it."""

import functools
from collections.abc import Mapping

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from rgsn import ops
from rgsn.errors import SettingError
from rgsn.graph import Block, Schema
from rgsn.graph.schema import REVERSE
from rgsn.nn.base import Layer, Weights
from rgsn.nn.baselines.gat import SemanticAttention, attention_vectors
from rgsn.nn.linear import Linear
from rgsn.ops import Adjacency, backend
from rgsn.ops.cpu.magnn import InstanceAttention

SLOPE = 0.01


class MagnnLayer(Layer):
    """Attends over each meta-path's instances, then over the meta-paths.

    The output is all heads side by side. With `out_width`, one map for all types and an ELU follow.
    """

    def __init__(
        self,
        schema: Schema,
        width: int,
        out_width: int | None,
        heads: int,
        attention_dropout: float,
    ) -> None:
        super().__init__()
        if width % 2:
            raise SettingError(f"MAGNN reads vectors as complex numbers: {width} is an odd width.")
        self.schema, self.attention_dropout = schema, attention_dropout
        self.out_width = out_width or heads * width
        self.edge_types = sorted(
            {step[1].removeprefix(REVERSE) for path in schema.paths for step in path}
        )
        # The steps from each position of each meta-path on, as rows of the factors in `_turns`.
        names = ["", *self.edge_types, *(REVERSE + name for name in self.edge_types)]
        longest = max(map(len, schema.paths))
        self.steps = [
            [names.index(name) for _, name, _ in path[at:]] + [0] * (longest - len(path) + at)
            for path in schema.paths
            for at in range(len(path) + 1)
        ]
        self.rotations = nn.Parameter(0.1 * torch.randn(len(self.edge_types), width // 2, 2))
        self.attention = nn.ParameterList(attention_vectors(heads, width) for _ in schema.relations)
        self.semantic = nn.ModuleList(SemanticAttention(heads * width) for _ in schema.node_types)
        self.output = Linear(heads * width, out_width) if out_width else None

    def forward(
        self, block: Block, x: Mapping[str, Tensor], weights: Weights | None = None
    ) -> dict[str, Tensor]:
        assert block.instances is not None
        drop, paths = self.attention_dropout if self.training else 0.0, dict[str, list[Tensor]]()
        for relation, path, attention, turns in zip(
            self.schema.relations, self.schema.paths, self.attention, self._turns(), strict=True
        ):
            if relation in block.edges:
                rows = [x[path[0][0]], *(x[step[2]] for step in path)]
                given = block.edges[relation], block.instances[relation], drop
                heads = _attend(rows, turns, attention, *given)
                paths.setdefault(relation[2], []).append(F.elu(heads))
        out = {}
        for name, semantic in zip(self.schema.node_types, self.semantic, strict=True):
            if name in paths:
                h = semantic(paths[name])
                out[name] = h if self.output is None else F.elu(self.output(h))
            elif name in block.sizes:  # no meta-path ends in this type, but a later layer reads it
                out[name] = block.own_rows(name, x[name])
        return out

    def _turns(self) -> tuple[Tensor, ...]:
        """For each meta-path, the rotation from each position to the target: (positions, width)."""
        rotations = torch.view_as_complex(F.normalize(self.rotations, dim=2))
        factors = torch.cat([torch.ones_like(rotations[:1]), rotations, rotations.conj()])
        steps = factors[torch.tensor(self.steps, device=factors.device)].unbind(1)
        turns = torch.view_as_real(functools.reduce(torch.mul, steps)).flatten(1)
        return turns.split([len(path) + 1 for path in self.schema.paths])


def _attend(
    rows: list[Tensor],
    turns: Tensor,
    attention: Tensor,
    edges: Adjacency,
    instances: Tensor,
    drop: float,
) -> Tensor:
    """One meta-path's heads, side by side. An instance is the mean of its nodes' rotated `rows`.

    Rotations depend on the position alone, so nodes are rotated before instances read them.
    """
    if backend.use_cpu_kernel(turns):
        kept = ops.dropout(turns.new_ones(len(attention), len(instances) * bool(drop)), drop)
        listed = instances.contiguous(), *edges.csr()[:2]
        return InstanceAttention.apply(turns, attention, kept, listed, SLOPE, *rows)

    def as_complex(x: Tensor) -> Tensor:
        return torch.view_as_complex(x.unflatten(-1, (-1, 2)))

    rotated = [as_complex(x) * turn for x, turn in zip(rows, as_complex(turns), strict=True)]
    first_rows = instances.new_tensor([0, *map(len, rows[:-1])]).cumsum(0, dtype=torch.int32)
    together = torch.view_as_real(torch.cat(rotated)).flatten(1)
    (encoded,) = ops.spmm(together, [Adjacency.of_grid(instances + first_rows)])
    scores = ops.linear(encoded, attention).T
    heads = ops.additive_attention(encoded[None], scores, None, edges, SLOPE, drop)
    return heads.transpose(0, 1).flatten(1)
