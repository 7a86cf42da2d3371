"""The network's input: one vector of one width for every node, with or without features."""

import math
from collections.abc import Mapping
from typing import Any, cast

import torch
from torch import Tensor, nn

from rgsn import ops
from rgsn.errors import SettingError
from rgsn.graph import DeviceGraph, Features, SparseRows
from rgsn.graph.features import fetch
from rgsn.ops import backend

# Of a table that FT fills from projections, as a root mean square. Projections of a few features
# are large and nearly alike; rows of that size would take Adam hundreds of steps to tell apart.
LARGEST_START = 0.05
MOST_DEVIATIONS = 8  # from the mean, at which a summary of edges is cut off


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


class SummaryProjection(nn.Module):
    """A linear map of the summaries of nodes' edges, standardised as they were in training.

    It starts at zero, or it would drown a learned table's small first rows.
    """

    mean: Tensor
    scale: Tensor  # 0 for a column that never varied, since nothing was learned about it

    def __init__(self, in_width: int, out_width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(out_width, in_width))
        self.register_buffer("mean", torch.zeros(in_width))
        self.register_buffer("scale", torch.ones(in_width))

    def fit(self, summaries: Tensor) -> None:
        """Takes the columns' moments."""
        deviation, mean = torch.std_mean(summaries, dim=0, correction=0)
        self.mean.copy_(mean)
        self.scale.copy_(torch.where(deviation > 1e-5 * mean.abs(), 1 / deviation, 0))

    def forward(self, summaries: Tensor) -> Tensor:
        standard = (summaries.to(self.mean) - self.mean) * self.scale
        return ops.linear(standard.clamp(-MOST_DEVIATIONS, MOST_DEVIATIONS), self.weight)


class Inputs(nn.Module):
    """Look up or project, add FLAG's perturbation, dropout, then one LayerNorm for all types.

    Features are never trained. A type without any has a learned table. With `squash`, a tanh
    follows each projection. A type in `summary_widths` also gets a map of its nodes' edge
    summaries, such as their degrees, added to its vectors.
    """

    def __init__(
        self,
        table_rows: Mapping[str, int],
        projected_widths: Mapping[str, int],
        width: int,
        dropout: float,
        norm: bool,
        squash: bool = False,
        summary_widths: Mapping[str, int] | None = None,
    ) -> None:
        super().__init__()
        self.width, self.dropout, self.squash = width, dropout, squash
        self.table_types, self.projected_types = list(table_rows), list(projected_widths)
        self.table_list = nn.ParameterList(
            nn.init.xavier_uniform_(ops.lasting_zeros(torch.empty(0), rows, width))
            for rows in table_rows.values()
        )
        self.projections = nn.ModuleList(Projection(w, width) for w in projected_widths.values())
        summarised = summary_widths or {}
        self.summarised_types = list(summarised)
        self.summary_maps = nn.ModuleList(SummaryProjection(w, width) for w in summarised.values())
        self.norm = nn.LayerNorm(width) if norm else None
        # Where a batch's rows go, if their matrices stay on the host.
        self.compute_device: torch.device | None = None

    @property
    def tables(self) -> dict[str, Tensor]:
        """The learned vectors of each type without features."""
        return dict(zip(self.table_types, self.table_list, strict=True))

    def forward(
        self,
        features: Mapping[str, Features],
        nodes: Mapping[str, Tensor | None],
        table_rows: Mapping[str, Tensor] | None = None,
        shifts: Mapping[str, Tensor] | None = None,
        scaled: bool = False,
        summaries: Mapping[str, Tensor] | None = None,
    ) -> dict[str, Any]:
        """`table_rows` stands in for the tables' rows at `nodes`, and gets their gradient.

        With `scaled`, rows that need no gradient come as `ops.Scaled`, and on a GPU all do.
        """
        drop = self.dropout if self.training else 0.0
        x: dict[str, ops.Rows] = {}
        for name, ids in nodes.items():
            if table_rows is not None and name in table_rows:
                matrix, rows = table_rows[name], None
            else:
                matrix, rows = self._locate(features, name, ids)
            shift = None if shifts is None else shifts.get(name)
            if name in self.summarised_types:
                added = self.summary_vectors(summaries or {}, name, ids)
                shift = added if shift is None else shift + added
            learns = matrix.requires_grad or (shift is not None and shift.requires_grad)
            if scaled and self.norm is not None and (not learns or backend.use_gpu_kernel(matrix)):
                x[name] = ops.gather_scaled(matrix, rows, shift, drop, self.norm)
            else:
                x[name] = ops.gather_rows(matrix, rows, shift, drop, self.norm)
        return x

    def vectors(self, features: Mapping[str, Features], name: str) -> Tensor:
        """One type's learned rows or projected features, before their LayerNorm."""
        return self._locate(features, name, None)[0]

    def summary_vectors(
        self, summaries: Mapping[str, Tensor], name: str, ids: Tensor | None = None
    ) -> Tensor:
        """What the summaries of these nodes' edges add to their vectors."""
        if name not in summaries:
            raise SettingError("This network reads degrees. Build the graph with its settings.")
        rows = summaries[name]
        rows = rows if ids is None else ops.gather_rows(rows, ids.to(rows.device))
        return self.summary_maps[self.summarised_types.index(name)](rows)

    def finish(self, name: str, vectors: Tensor, summaries: Tensor) -> Tensor:
        """The input rows, without dropout, of nodes that have these `vectors` and `summaries`."""
        return ops.layer_norm(vectors + self.summary_vectors({name: summaries}, name), self.norm)

    def fit_summaries(self, graph: DeviceGraph) -> None:
        """Standardises the summaries by those of `graph`, from now on."""
        for name, projection in zip(self.summarised_types, self.summary_maps, strict=True):
            if len(graph.summaries[name]):
                cast(SummaryProjection, projection).fit(graph.summaries[name])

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
