"""Constant rows under a learned gain and bias, which are applied as late as possible."""

from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Scaled:
    """The matrix `rows * gain + bias`, not yet computed.

    `spmm_means` and `linear` commute with the gain and bias, and `cosines` applies them on the
    fly. So features under a LayerNorm, most of a batch's input, need no gradient of their own size.
    """

    rows: Tensor
    gain: Tensor
    bias: Tensor

    def __len__(self) -> int:
        return self.rows.shape[0]


Rows = Tensor | Scaled


def materialize(x: Rows) -> Tensor:
    """Returns `x` as a plain tensor."""
    return x if isinstance(x, Tensor) else torch.addcmul(x.bias, x.rows, x.gain)
