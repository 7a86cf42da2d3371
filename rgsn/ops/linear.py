"""Matrix products."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from rgsn.ops import backend
from rgsn.ops.cpu import functions
from rgsn.ops.scaled import Rows, Scaled

MIN_FLOPS = 2**22  # multiply-adds; torch starts a smaller product sooner
MOST_BATCHED = 2**16  # rows; a larger product fills a GPU by itself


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
    """Stacks `linear(x, weight)` for each pair, if they are small by one batched product.

    The products must have the same shapes. An `x` whose weight is None is stacked as it is.
    """
    if len(xs) == 1:
        return (xs[0] if weights[0] is None else linear(xs[0], weights[0]))[None]
    if backend.use_cpu_kernel(xs[0]):
        return functions.StackedLinear.apply(*xs, *weights)
    waiting = [weight for weight in weights if weight is not None]
    if backend.use_gpu_kernel(xs[0]) and len(waiting) == len(xs) and len(xs[0]) <= MOST_BATCHED:
        batched = backend.kernels(xs[0]).BatchedLinear
        return batched.apply(torch.stack(list(xs)), torch.stack(waiting))
    pairs = zip(xs, weights, strict=True)
    return torch.stack([x if weight is None else F.linear(x, weight) for x, weight in pairs])
