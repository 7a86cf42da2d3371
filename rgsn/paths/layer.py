"""rgsn-plus's layer: a linear map for each meta-path's features, fused by SIM."""

from collections.abc import Iterable, Mapping, Sequence

import torch
from torch import Tensor, nn

from rgsn import ops
from rgsn.graph import Block
from rgsn.nn import Across, Layer
from rgsn.nn.base import Weights
from rgsn.nn.update import Update
from rgsn.settings import ModelSettings

CHUNK_VALUES = 2**24


class PathLayer(Layer):
    """h_t = c + Σ_p β_p W_p x_p(t), where x_p(t) is what meta-path p carried to the target t.

    These are steps 1, 3 and 4 of R-GSN's layer, with paths for relations. Step 2 was done once,
    before training. A target's input row holds its x_p side by side, its own features first.

    Args:
        paths: their names.
        in_width: of the whole row.
        model: `own`, `unit`, `input_norm` and `input_width` mean what they do for R-GSN.
        norm: the paper's Norm.
        unit_length: whether each message W_p x_p is scaled to length 1.
    """

    local = capturable = True

    def __init__(
        self,
        paths: Sequence[str],
        in_width: int,
        out_width: int,
        model: ModelSettings,
        across: type[Across],
        norm: bool,
        unit_length: bool,
    ) -> None:
        super().__init__()
        self.paths, self.out_width, count = list(paths), out_width, len(paths)
        self.unit_length, self.weighted = unit_length, across.weighted
        given, width = in_width // count, model.input_width or in_width // count
        self.projections = nn.ModuleList(nn.Linear(given, width) for _ in paths if width != given)
        self.norm = nn.LayerNorm(width) if norm and model.input_norm else None
        self.weight = None  # tied to the own term's matrix
        if model.own != "tied":
            weight = torch.empty(out_width, count, width).uniform_(-(width**-0.5), width**-0.5)
            self.weight = nn.Parameter(weight)
        self.across = across(out_width, count)
        self.update = Update(width, out_width, norm, model.own != "none", model.unit == "output")

    def forward(
        self, block: Block, x: Mapping[str, Tensor], weights: Weights | None = None
    ) -> dict[str, Tensor]:
        ((name, size),) = block.sizes.items()
        rows, beta = self._by_path(block.own_rows(name, x[name])), (weights or {}).get(name)
        if self.weighted and beta is None:
            count = max(size, 1) if block.real is None else block.real[name].clamp(min=1)
            real = torch.arange(size, device=rows.device) < count  # padding comes last
            beta = self.across(self._statistics(rows, real.to(rows.dtype)) / count)
        return {name: self._fuse(rows, beta)}

    def infer(
        self,
        block: Block,
        x: Mapping[str, Tensor],
        wanted: Tensor | None,
        weights: dict[str, Tensor],
    ) -> dict[str, Tensor]:
        ((name, size),) = block.sizes.items()
        chunk = max(CHUNK_VALUES // max(x[name].shape[1], len(self.paths) * self.out_width), 1)
        if self.weighted and name not in weights:
            parts = [
                self._statistics(self._by_path(rows), rows.new_ones(len(rows)))
                for rows in x[name].split(chunk)
            ]
            weights[name] = self.across(torch.stack(parts).sum(0) / max(size, 1))
        chunks: Iterable[Tensor] = x[name].split(chunk)
        if wanted is not None:
            chunks = (x[name][ids] for ids in wanted.split(chunk))
        fused = [self._fuse(self._by_path(rows), weights.get(name)) for rows in chunks]
        return {name: torch.cat(fused)}

    def weight_names(self, node_type: str) -> list[str]:
        return [path.replace("/", ".") for path in self.paths]

    @property
    def _matrices(self) -> Tensor:
        """(out_width, paths, width)."""
        if self.weight is None:
            return self.update.own.get_parameter("weight")[:, None].expand(-1, len(self.paths), -1)
        return self.weight

    def _by_path(self, rows: Tensor) -> Tensor:
        """(targets, paths × given width) → (targets, paths, width)."""
        rows = rows.unflatten(1, (len(self.paths), -1))
        if self.projections:
            rows = torch.stack([each(rows[:, p]) for p, each in enumerate(self.projections)], 1)
        return rows if self.norm is None else self.norm(rows)

    def _messages(self, rows: Tensor) -> list[Tensor]:
        messages = torch.einsum("tpw,opw->pto", rows, self._matrices).unbind()
        return [ops.l2_normalize(m) if self.unit_length else m for m in messages]

    def _statistics(self, rows: Tensor, real: Tensor) -> Tensor:
        if self.across.sums_messages and not self.unit_length:  # Σ_t W x = W Σ_t x
            return (self._matrices * (real @ rows.flatten(1)).view(rows.shape[1:])).sum(2).T
        return self.across.statistics([m * real[:, None] for m in self._messages(rows)])

    def _fuse(self, rows: Tensor, beta: Tensor | None) -> Tensor:
        if self.unit_length:
            message = ops.weighted_sum(self._messages(rows), beta)
        else:  # all paths in one product
            matrices = self._matrices if beta is None else self._matrices * beta[:, None]
            message = ops.linear(rows.flatten(1), matrices.flatten(1))
        return self.update(rows[:, 0], message)
