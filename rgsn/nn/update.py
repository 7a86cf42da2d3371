"""The update: a node's own term joins what its neighbours sent."""

import torch
from torch import Tensor, nn

from rgsn import ops
from rgsn.nn.linear import Linear


class Bias(nn.Module):
    """The own term of a layer without S. It starts at zero, or uniform within ±`bound`."""

    def __init__(self, width: int, bound: float = 0.0) -> None:
        super().__init__()
        self.bias = nn.Parameter(torch.zeros(width))
        if bound:
            nn.init.uniform_(self.bias, -bound, bound)

    def forward(self, x: Tensor) -> Tensor:
        return self.bias.expand(len(x), -1)


class Update(nn.Module):
    """With z = S h + c: z + g, or with `norm` LN(z + γ ‖z‖ n(g)) (Wu et al., 2021, eq. 20).

    With `norm` but without `message_norm`: LN(z + g).
    """

    def __init__(
        self,
        in_width: int,
        out_width: int,
        norm: bool,
        own_term: bool,
        unit: bool,
        message_norm: bool = True,
    ) -> None:
        super().__init__()
        self.unit = unit
        bound = in_width**-0.5 if norm else 0.0  # Norm scales the message by ‖z‖, so z cannot be 0
        self.own = Linear(in_width, out_width) if own_term else Bias(out_width, bound)
        self.scale = nn.Parameter(torch.ones(())) if norm and message_norm else None
        self.norm = nn.LayerNorm(out_width) if norm else None

    def forward(self, own: Tensor, message: Tensor | None) -> Tensor:
        """`message` is None for a type that no relation reaches."""
        z = self.own(own)
        if message is not None and self.scale is not None:
            z = ops.msg_norm(z, message, self.scale)
        elif message is not None:
            z = ops.weighted_sum([z, message])
        z = ops.layer_norm(z, self.norm)
        return ops.l2_normalize(z) if self.unit else z
