"""`pool`'s kernels as a differentiable function, and as an operator that a compiler can trace."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from rgsn.ops import backend


def weighted_sums(x: Tensor, scores: Tensor, *rest: Any) -> Tensor:
    """The arguments are those of `_pool`."""
    if backend.is_traced():
        return _pool_operator(x, scores, *rest)[0]
    return _Pool.apply(x, scores, *rest)


def _parts(*columns: list[Tensor]) -> Iterator[tuple[slice, tuple[Tensor, ...]]]:
    """Each adjacency's rows in the joint output, and its tensors."""
    first = 0
    for edges in zip(*columns, strict=True):
        yield slice(first, first + len(edges[0])), tuple(part.contiguous() for part in edges)
        first += len(edges[0])


def _row(scores: Tensor, row: int) -> Tensor:
    return scores[row] if row >= 0 else scores.new_empty(0)


def _pool(
    x: Tensor,
    scores: Tensor,
    starts: list[Tensor],
    ends: list[Tensor],
    sources: list[Tensor],
    weights: list[Tensor],
    score_rows: list[int],
    mean: bool,
) -> tuple[Tensor, Tensor]:
    """Also returns each target's (largest score, scale), from which a(s,t) is rebuilt."""
    kernels, targets = backend.kernels(x), sum(map(len, starts))
    x, scores = x.contiguous(), scores.contiguous()
    out, softmax = kernels.empty(x, targets, x.shape[1]), x.new_empty(targets, 2)
    for (rows, edges), row in zip(_parts(starts, ends, sources, weights), score_rows, strict=True):
        kernels.pool(x, _row(scores, row), *edges, mean, out[rows], softmax[rows])
    return out, softmax


def _pool_gradient(
    grad: Tensor,
    out: Tensor,
    softmax: Tensor,
    x: Tensor,
    scores: Tensor,
    starts: list[Tensor],
    ends: list[Tensor],
    sources: list[Tensor],
    weights: list[Tensor],
    score_rows: list[int],
    for_x: bool,
) -> tuple[Tensor, Tensor]:
    kernels = backend.kernels(x)
    grad, x, scores = grad.contiguous(), x.contiguous(), scores.contiguous()
    x_grad = kernels.zeros(x, len(x) if for_x else 0, x.shape[1])
    scores_grad = torch.zeros_like(scores)
    for (rows, edges), row in zip(_parts(starts, ends, sources, weights), score_rows, strict=True):
        saved = grad[rows], out[rows], softmax[rows]
        kernels.pool_gradient(x, _row(scores, row), *edges, *saved, x_grad, _row(scores_grad, row))
    return x_grad, scores_grad


_pool_operator = torch.library.custom_op("rgsn::pool", _pool, mutates_args=())
_gradient_operator = torch.library.custom_op("rgsn::pool_gradient", _pool_gradient, mutates_args=())


@_pool_operator.register_fake
def _(x: Tensor, scores: Tensor, starts: list[Tensor], *_: Any) -> tuple[Tensor, Tensor]:
    targets = sum(part.shape[0] for part in starts)
    return x.new_empty(targets, x.shape[1]), x.new_empty(targets, 2)


@_gradient_operator.register_fake
def _(grad: Tensor, out: Tensor, softmax: Tensor, x: Tensor, scores: Tensor, *rest: Any) -> Any:
    for_x = rest[-1]
    return x.new_empty(x.shape[0] if for_x else 0, x.shape[1]), scores.new_empty(scores.shape)


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    x, scores, starts, ends, sources, weights, ctx.score_rows, _ = inputs
    ctx.save_for_backward(*output, x, scores, *starts, *ends, *sources, *weights)


def _gradients(ctx: Any, grad: Tensor, kernel: Callable[..., Any]) -> tuple[Tensor | None, Tensor]:
    out, softmax, x, scores, *flat = ctx.saved_tensors
    count, for_x = len(ctx.score_rows), ctx.needs_input_grad[0]
    edges = [flat[first : first + count] for first in range(0, len(flat), count)]
    x_grad, scores_grad = kernel(grad, out, softmax, x, scores, *edges, ctx.score_rows, for_x)
    return x_grad if for_x else None, scores_grad


def _backward(ctx: Any, grad: Tensor, _: Tensor) -> tuple[Any, ...]:
    of_edges = ([None] * len(ctx.score_rows) for _ in range(4))
    return *_gradients(ctx, grad, _gradient_operator), *of_edges, None, None


_pool_operator.register_autograd(_backward, setup_context=_save)


class _Pool(torch.autograd.Function):
    """The same without the dispatcher, which on a small graph costs a fifth of the step."""

    @staticmethod
    def forward(ctx: Any, *inputs: Any) -> Tensor:
        _save(ctx, inputs, output := _pool(*inputs))
        return output[0]

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Any, ...]:
        return *_gradients(ctx, grad, _pool_gradient), *[None] * 6
