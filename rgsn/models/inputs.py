"""The network's input: one vector of one width for every node, with or without features."""

import math
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from rgsn import ops
from rgsn.graph import DeviceGraph, Features, SparseRows
from rgsn.graph.features import fetch

# Of a table that FT fills from projections, as a root mean square. Projections of a few features
# are large and nearly alike; rows of that size would take Adam hundreds of steps to tell apart.
LARGEST_START = 0.05


class Projection(nn.Module):
    """An affine map of dense or sparse features."""

    def __init__(self, in_width: int, out_width: int) -> None:
        super().__init__()
        bound = 1 / math.sqrt(in_width)
        self.weight = nn.Parameter(torch.empty(in_width, out_width).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.empty(out_width).uniform_(-bound, bound))

    def forward(self, features: Features, ids: Tensor | None) -> Tensor:
        if isinstance(features, SparseRows):
            entries = features.entries if ids is None else features.entries.select(ids)
            return ops.spmm(self.weight, [entries], mean=False)[0] + self.bias
        return ops.linear(ops.gather_rows(features, ids), self.weight.T, self.bias)


class Inputs(nn.Module):
    """Look up or project, add FLAG's perturbation, dropout, then one LayerNorm for all types.

    Features are never trained. A type without any has a learned table. With `squash`, a tanh
    follows each projection.
    """

    def __init__(
        self,
        table_rows: Mapping[str, int],
        projected_widths: Mapping[str, int],
        width: int,
        dropout: float,
        norm: bool,
        squash: bool = False,
    ) -> None:
        super().__init__()
        self.width, self.dropout, self.squash = width, dropout, squash
        self.table_types, self.projected_types = list(table_rows), list(projected_widths)
        self.table_list = nn.ParameterList(
            nn.init.xavier_uniform_(torch.empty(rows, width)) for rows in table_rows.values()
        )
        self.projections = nn.ModuleList(Projection(w, width) for w in projected_widths.values())
        self.norm = nn.LayerNorm(width) if norm else None
        # Where a batch's rows go, if their matrices stay on the host.
        self.compute_device: torch.device | None = None

    @property
    def tables(self) -> dict[str, Tensor]:
        return dict(zip(self.table_types, self.table_list, strict=True))

    def forward(
        self,
        features: Mapping[str, Features],
        nodes: Mapping[str, Tensor | None],
        table_rows: Mapping[str, Tensor] | None = None,
        shifts: Mapping[str, Tensor] | None = None,
        scaled: bool = False,
    ) -> dict[str, Any]:
        """`table_rows` stands in for the tables' rows at `nodes`, and gets their gradient.

        With `scaled`, rows that need no gradient come as `ops.Scaled`.
        """
        drop = self.dropout if self.training else 0.0
        x: dict[str, ops.Rows] = {}
        for name, ids in nodes.items():
            if table_rows is not None and name in table_rows:
                matrix, rows = table_rows[name], None
            else:
                matrix, rows = self._locate(features, name, ids)
            shift = None if shifts is None else shifts.get(name)
            learns = matrix.requires_grad or (shift is not None and shift.requires_grad)
            if scaled and self.norm is not None and not learns:
                x[name] = ops.gather_scaled(matrix, rows, shift, drop, self.norm)
            else:
                x[name] = ops.gather_rows(matrix, rows, shift, drop, self.norm)
        return x

    def vectors(self, features: Mapping[str, Features], name: str) -> Tensor:
        """One type's learned rows or projected features, before their LayerNorm."""
        return self._locate(features, name, None)[0]

    @torch.no_grad()
    def fill_tables(self, graph: DeviceGraph) -> None:
        """FT: outwards from the types with features, a row starts as its neighbours' mean."""
        known = {name: self.vectors(graph.features, name) for name in graph.features}
        for name, rows in graph.spread(known).items():
            table = self.tables[name].copy_(rows)
            if self.projected_types and (size := table.square().mean().sqrt()) > LARGEST_START:
                table *= LARGEST_START / size

    def _locate(
        self, features: Mapping[str, Features], name: str, ids: Tensor | None
    ) -> tuple[Tensor, Tensor | None]:
        """A matrix, and the rows of it that hold these nodes' vectors."""
        learned = name in self.table_types
        rows = self.table_list[self.table_types.index(name)] if learned else features[name]
        if self.compute_device is not None:
            rows, ids = fetch(rows, ids, self.compute_device), None
        if name in self.projected_types:
            projected = self.projections[self.projected_types.index(name)](rows, ids)
            return projected.tanh() if self.squash else projected, None
        assert isinstance(rows, Tensor)  # sparse features are always projected
        return rows, ids
