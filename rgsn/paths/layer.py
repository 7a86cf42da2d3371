"""rgsn-plus's layer: a linear map for each meta-path's features, fused by SIM."""

from collections.abc import Iterable, Mapping, Sequence

import torch
from torch import Tensor, nn

from rgsn import ops
from rgsn.graph import Block
from rgsn.nn import Across, Layer
from rgsn.nn.base import Weights
from rgsn.nn.update import Bias, Update
from rgsn.settings import ModelSettings

CHUNK_VALUES = 2**24
MOST_FILLED = 0.75  # of a row's columns, for packing to pay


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
    filled: Tensor | None = None  # the columns that `pack` kept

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

    def pack(self, rows: Tensor) -> Tensor:
        """`rows` without their columns of zeros, which pad each path to the width of the widest.

        From now on the layer takes rows of either width. Where that would gain little, or where
        the layer is not linear in each column, `rows` are returned as they are.
        """
        linear = not (self.projections or self.norm or self.unit_length)
        if not (linear and self.across.sums_messages and isinstance(self.update.own, Bias)):
            return rows
        filled = (rows.amin(0).ne(0) | rows.amax(0).ne(0)).nonzero()[:, 0]
        if not 0 < len(filled) <= MOST_FILLED * rows.shape[1]:
            return rows
        self.filled = filled
        return rows.gather(1, filled.expand(len(rows), -1))

    def forward(
        self, block: Block, x: Mapping[str, Tensor], weights: Weights | None = None
    ) -> dict[str, Tensor]:
        ((name, size),) = block.sizes.items()
        rows, beta = self._by_path(block.own_rows(name, x[name])), (weights or {}).get(name)
        matrices = self._matrices(rows)
        if self.weighted and beta is None:
            count = max(size, 1) if block.real is None else block.real[name].clamp(min=1)
            real = torch.arange(size, device=rows.device) < count  # padding comes last
            beta = self.across(self._statistics(rows, matrices, real.to(rows.dtype)) / count)
        return {name: self._fuse(rows, matrices, beta)}

    def infer(
        self,
        block: Block,
        x: Mapping[str, Tensor],
        wanted: Tensor | None,
        weights: dict[str, Tensor],
    ) -> dict[str, Tensor]:
        ((name, size),) = block.sizes.items()
        chunk = max(CHUNK_VALUES // max(x[name].shape[1], len(self.paths) * self.out_width), 1)
        matrices = self._matrices(self._by_path(x[name][:0]))
        if self.weighted and name not in weights:
            parts = [
                self._statistics(self._by_path(rows), matrices, rows.new_ones(len(rows)))
                for rows in x[name].split(chunk)
            ]
            weights[name] = self.across(torch.stack(parts).sum(0) / max(size, 1))
        chunks: Iterable[Tensor] = x[name].split(chunk)
        if wanted is not None:
            chunks = (
                x[name].index_select(0, ids) for ids in wanted.to(matrices.device).split(chunk)
            )
        fused = [self._fuse(self._by_path(rows), matrices, weights.get(name)) for rows in chunks]
        return {name: torch.cat(fused)}

    def weight_names(self, node_type: str) -> list[str]:
        return [path.replace("/", ".") for path in self.paths]

    def _by_path(self, rows: Tensor) -> Tensor:
        """(targets, paths × given width) → (targets, paths, width). Packed rows stay flat."""
        if self.filled is not None and rows.shape[1] == len(self.filled):
            return rows
        rows = rows.unflatten(1, (len(self.paths), -1))
        if self.projections:
            rows = torch.stack([each(rows[:, p]) for p, each in enumerate(self.projections)], 1)
        return rows if self.norm is None else self.norm(rows)

    def _matrices(self, rows: Tensor) -> Tensor:
        """(out_width, paths, width) or, for packed `rows`, (out_width, their columns)."""
        if self.weight is None:
            return self.update.own.get_parameter("weight")[:, None].expand(-1, len(self.paths), -1)
        if rows.dim() == 3 or self.filled is None:
            return self.weight
        return self.weight.flatten(1).gather(1, self.filled.expand(self.out_width, -1))

    @property
    def _filled_paths(self) -> Tensor:
        """The path of each column of a packed row."""
        assert self.filled is not None
        assert self.weight is not None
        return self.filled // self.weight.shape[2]

    def _messages(self, rows: Tensor, matrices: Tensor) -> list[Tensor]:
        messages = torch.einsum("tpw,opw->pto", rows, matrices).unbind()
        return [ops.l2_normalize(m) if self.unit_length else m for m in messages]

    def _statistics(self, rows: Tensor, matrices: Tensor, real: Tensor) -> Tensor:
        if self.unit_length or not self.across.sums_messages:
            messages = self._messages(rows, matrices)
            return self.across.statistics([m * real[:, None] for m in messages])
        sums = real @ rows.flatten(1)  # Σ_t W x = W Σ_t x
        if rows.dim() == 3:
            return (matrices * sums.view(rows.shape[1:])).sum(2).T
        by_path = sums.new_zeros(len(self.paths), len(sums))
        return by_path.scatter_(0, self._filled_paths[None], sums[None]) @ matrices.T

    def _fuse(self, rows: Tensor, matrices: Tensor, beta: Tensor | None) -> Tensor:
        if self.unit_length:
            message = ops.weighted_sum(self._messages(rows, matrices), beta)
        else:  # all paths in one product
            if beta is not None:
                matrices = matrices * (
                    beta[:, None] if rows.dim() == 3 else beta[self._filled_paths]
                )
            message = ops.linear(rows.flatten(1), matrices.flatten(1))
        return self.update(rows[:, 0], message)
