"""MAGNN (Fu et al., 2020) with its rotation encoder, as its released code computes it."""

from collections.abc import Mapping

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from rgsn import ops
from rgsn.errors import SettingError
from rgsn.graph import Block, Schema
from rgsn.graph.schema import REVERSE, Metapath
from rgsn.nn.base import Layer, Weights
from rgsn.nn.baselines.gat import SemanticAttention, attention_vectors
from rgsn.nn.linear import Linear
from rgsn.ops import Adjacency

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
        self.rotations = nn.Parameter(0.1 * torch.randn(len(self.edge_types), width // 2, 2))
        self.attention = nn.ParameterList(attention_vectors(heads, width) for _ in schema.relations)
        self.semantic = nn.ModuleList(SemanticAttention(heads * width) for _ in schema.node_types)
        self.output = Linear(heads * width, out_width) if out_width else None

    def forward(
        self, block: Block, x: Mapping[str, Tensor], weights: Weights | None = None
    ) -> dict[str, Tensor]:
        assert block.instances is not None
        drop, paths = self.attention_dropout if self.training else 0.0, dict[str, list[Tensor]]()
        for relation, path, attention in zip(
            self.schema.relations, self.schema.paths, self.attention, strict=True
        ):
            if relation in block.edges:
                encoded = self._encode(path, block.instances[relation], x)
                scores, edges = ops.linear(encoded, attention).T, block.edges[relation]
                heads = ops.additive_attention(encoded[None], scores, None, edges, SLOPE, drop)
                paths.setdefault(relation[2], []).append(F.elu(heads.transpose(0, 1).flatten(1)))
        out = {}
        for name, semantic in zip(self.schema.node_types, self.semantic, strict=True):
            if name in paths:
                h = semantic(paths[name])
                out[name] = h if self.output is None else F.elu(self.output(h))
            elif name in block.sizes:  # no meta-path ends in this type, but a later layer reads it
                out[name] = block.own_rows(name, x[name])
        return out

    def _encode(self, path: Metapath, instances: Tensor, x: Mapping[str, Tensor]) -> Tensor:
        """The mean of an instance's nodes, each rotated along the path as far as the target.

        Rotations depend on the position alone, so nodes are rotated before instances read them.
        """
        rotations = torch.view_as_complex(F.normalize(self.rotations, dim=2))
        turn, rotated = torch.ones_like(rotations[0]), [x[path[-1][2]]]
        for source, name, _ in reversed(path):
            step = rotations[self.edge_types.index(name.removeprefix(REVERSE))]
            turn = turn * (step.conj() if name.startswith(REVERSE) else step)
            rows = torch.view_as_complex(x[source].unflatten(1, (-1, 2)))
            rotated.insert(0, torch.view_as_real(rows * turn).flatten(1))
        first_rows = instances.new_tensor([0, *map(len, rotated[:-1])]).cumsum(0, dtype=torch.int32)
        return ops.spmm(torch.cat(rotated), [Adjacency.of_grid(instances + first_rows)])[0]
