"""A sampled block's means, stacked by the type of their targets, and their batched transform."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from rgsn.ops.cuda.edgewise import LANES, spmm_backward
from rgsn.ops.cuda.sparse import Reading, spmm
from rgsn.ops.sparse import Adjacency

PARTS = 32  # of the rows, in the gradient of a batched product


class Mean(NamedTuple):
    """One matrix of a stack: the means of `xs[source]` along `edges`."""

    source: int
    edges: Adjacency
    direction: int | None = None  # the row of `directions` that scores the sources, if any


class StackedMeans(torch.autograd.Function):
    """Gives a (means, targets, width) tensor for each list in `stacks`.

    A source's row is read as `x * gain + bias`, and weighed by the softmax of its cosine with a
    direction. Both happen as the row is read, so no pass over the sources is made for them.
    """

    @staticmethod
    def forward(
        ctx: Any,
        stacks: Sequence[Sequence[Mean]],
        gain: Tensor | None,
        bias: Tensor | None,
        directions: Tensor | None,
        *xs: Tensor,
    ) -> tuple[Tensor, ...]:
        xs, like = tuple(x.contiguous() for x in xs), xs[0]
        shapes = [(len(means), len(means[0].edges.starts)) for means in stacks]
        outs = [like.new_empty(*shape, like.shape[1]) for shape in shapes]
        ctx.stacks, ctx.softmaxes = stacks, [like.new_empty(*shape, 2) for shape in shapes]
        for means, out, softmax in zip(stacks, outs, ctx.softmaxes, strict=True):
            for at, mean in enumerate(means):
                reading = _reading(mean, gain, bias, directions)
                spmm(*_inputs(mean, xs), True, out[at], softmax[at], reading)
        ctx.save_for_backward(gain, bias, directions, *xs, *outs)
        return tuple(outs)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, *grads: Tensor) -> Any:
        gain, bias, directions, *saved = ctx.saved_tensors
        xs, outs, learns = saved[: -len(grads)], saved[-len(grads) :], ctx.needs_input_grad[4:]
        # One buffer, so that one launch clears every gradient.
        count = 2 + (0 if directions is None else len(directions))
        sizes = [len(x) * wanted for x, wanted in zip(xs, learns, strict=True)]
        zeros = xs[0].new_zeros(count * LANES.value + sum(sizes), xs[0].shape[1])
        lanes, *x_grads = zeros.split([count * LANES.value, *sizes])
        lanes = lanes.unflatten(0, (count, LANES.value))
        for means, grad, *results in zip(ctx.stacks, grads, outs, ctx.softmaxes, strict=True):
            results = [grad.contiguous(), *results]
            for at, mean in enumerate(means):
                spmm_backward(
                    *_inputs(mean, xs),
                    *(result[at] for result in results),
                    x_grads[mean.source],
                    zeros[:0],
                    reading=_reading(mean, gain, bias, directions),
                    reading_grad=_reading(mean, lanes[0], lanes[1], lanes[2:]),
                )
        sums = lanes.sum(1)
        found = None, sums[0], sums[1], sums[2:], *x_grads
        return tuple(
            g if wanted else None for g, wanted in zip(found, ctx.needs_input_grad, strict=True)
        )


def _inputs(
    mean: Mean, xs: Sequence[Tensor]
) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor, Tensor]:
    """What `spmm` takes first: the rows, no scores, the edges and their weights."""
    x, weights = xs[mean.source], mean.edges.weights
    absent = x.new_empty(0)
    return x, absent, *mean.edges.csr(), absent if weights is None else weights.to(x).contiguous()


def _reading(mean: Mean, gain: Any, bias: Any, directions: Any) -> Reading:
    return Reading(gain, bias, None if mean.direction is None else directions[mean.direction])


class BatchedLinear(torch.autograd.Function):
    """`x @ weights.mT` for a batch of tall matrices.

    As one batched product, the weights' gradient would leave all the rows to a few of the GPU's
    cores. So the rows are cut into parts, whose products are added.
    """

    @staticmethod
    def forward(ctx: Any, x: Tensor, weights: Tensor) -> Tensor:
        ctx.save_for_backward(x, weights)
        return x @ weights.mT

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor]:
        x, weights = ctx.saved_tensors
        rows = x.shape[1]
        parts = math.gcd(rows, PARTS)
        cut_grad, cut_x = (each.unflatten(1, (parts, rows // parts)) for each in (grad, x))
        return grad @ weights, (cut_grad.mT @ cut_x).sum(1)
