"""Layers that use no edges."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from rgsn import ops
from rgsn.graph import Block
from rgsn.nn.base import Layer, Weights
from rgsn.nn.linear import Linear


class Dropout(nn.Module):
    """`nn.Dropout`, on the faster `ops.dropout`."""

    def __init__(self, drop: float) -> None:
        super().__init__()
        self.drop = drop

    def forward(self, x: Tensor) -> Tensor:
        return ops.dropout(x, self.drop if self.training else 0.0)


class LeakyDropout(nn.PReLU):
    """A PReLU and then dropout, in one kernel."""

    def __init__(self, drop: float) -> None:
        super().__init__()
        self.drop = drop

    def forward(self, x: Tensor) -> Tensor:
        return ops.relu_dropout(x, self.drop if self.training else 0.0, self.weight)


class DenseLayer(Layer):
    """An MLP's layer."""

    local = True

    def __init__(self, in_width: int, out_width: int, batch_norm: bool) -> None:
        super().__init__()
        self.out_width, self.linear = out_width, Linear(in_width, out_width)
        self.norm = nn.BatchNorm1d(out_width) if batch_norm else nn.Identity()

    def forward(
        self, block: Block, x: Mapping[str, Tensor], weights: Weights | None = None
    ) -> dict[str, Tensor]:
        return {name: self.norm(self.linear(block.own_rows(name, x[name]))) for name in block.sizes}


class SignLayer(Layer):
    """SIGN (Frasca et al., 2020) up to its last map: a small MLP for each hop, then one for all."""

    local = True

    def __init__(self, in_width: int, out_width: int, hops: int, dropout: float) -> None:
        super().__init__()
        self.out_width, self.hop_width = out_width, in_width // (hops + 1)

        def activation() -> list[nn.Module]:
            return [LeakyDropout(dropout), nn.Identity()]  # checkpoints name modules by their place

        def hidden(width: int) -> list[nn.Module]:
            return [Linear(width, out_width), *activation()]

        self.branches = nn.ModuleList(
            nn.Sequential(*hidden(self.hop_width), Linear(out_width, out_width))
            for _ in range(hops + 1)
        )
        self.joint = nn.Sequential(*activation(), *hidden((hops + 1) * out_width))

    def forward(
        self, block: Block, x: Mapping[str, Tensor], weights: Weights | None = None
    ) -> dict[str, Tensor]:
        (name,) = block.sizes
        hops = block.own_rows(name, x[name]).split(self.hop_width, dim=1)
        branches = [branch(hop) for branch, hop in zip(self.branches, hops, strict=True)]
        return {name: self.joint(torch.cat(branches, dim=1))}
