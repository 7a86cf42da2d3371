"""Matrix products."""

from collections.abc import Sequence

import torch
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
        return linear(x.rows, weight * x.gain, shift if bias is None else shift + bias)
    fits = x.shape[1:] == weight.shape[1:] and x.dtype == weight.dtype  # else torch says why not
    if backend.use_cpu_kernel(x) and fits and x.numel() * weight.shape[0] >= MIN_FLOPS:
        return functions.Linear.apply(x, weight, bias)
    return F.linear(x, weight, bias)


def stacked_linear(xs: Sequence[Tensor], weights: Sequence[Tensor | None]) -> Tensor:
    """Stacks `linear(x, weight)` for each pair, by one batched product.

    The products must have the same shapes. An `x` whose weight is None is stacked as it is.
    """
    if len(xs) == 1:
        return (xs[0] if weights[0] is None else linear(xs[0], weights[0]))[None]
    if backend.use_cpu_kernel(xs[0]):
        return functions.StackedLinear.apply(*xs, *weights)
    waiting = [(x, weight) for x, weight in zip(xs, weights, strict=True) if weight is not None]
    if not waiting:
        return torch.stack(list(xs))
    mapped = torch.stack([x for x, _ in waiting]) @ torch.stack([w for _, w in waiting]).mT
    if len(waiting) == len(xs):
        return mapped
    parts = list(mapped.unbind())
    pairs = zip(xs, weights, strict=True)
    return torch.stack([x if weight is None else parts.pop(0) for x, weight in pairs])
