"""Matrix products."""

import torch.nn.functional as F
from torch import Tensor

from rgsn.ops import backend
from rgsn.ops.cpu import functions
from rgsn.ops.scaled import Rows, Scaled

MIN_FLOPS = 2**22  # multiply-adds; torch starts a smaller product sooner


def linear(x: Rows, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Like `F.linear`, but `x` may be `Scaled`, and large CPU products are faster."""
    if isinstance(x, Scaled):
        shift = (weight * x.bias).sum(1)
        if x.present is None:
            return linear(x.rows, weight * x.gain, shift if bias is None else shift + bias)
        out = linear(x.rows, weight * x.gain, bias)
        return out.addr_(x.present.to(out.dtype), shift.to(out.dtype))
    fits = x.shape[1:] == weight.shape[1:] and x.dtype == weight.dtype  # else torch says why not
    if backend.use_cpu_kernel(x) and fits and x.numel() * weight.shape[0] >= MIN_FLOPS:
        return functions.Linear.apply(x, weight, bias)
    return F.linear(x, weight, bias)
