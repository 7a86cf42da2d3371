"""Connects the `spmm` kernels to autograd, and to `torch.compile` as custom operators."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from rgsn.ops import backend


def spmm_with_gradient(x: Tensor, scores: Tensor, *rest: Any) -> Sequence[Tensor]:
    """Calls `_spmm` so that `x` and `scores` get gradients."""
    if backend.is_traced():
        return _spmm_operator(x, scores, *rest)
    return _Spmm.apply(x, scores, *rest)


def _contiguous(*columns: list[Tensor]) -> list[list[Tensor]]:
    """Regroups lists of tensors by adjacency, and makes each tensor contiguous."""
    return [[part.contiguous() for part in parts] for parts in zip(*columns, strict=True)]


def _row(scores: Tensor, row: int) -> Tensor:
    return scores[row] if row >= 0 else scores.new_empty(0)


def _spmm(
    x: Tensor,
    scores: Tensor,
    starts: list[Tensor],
    ends: list[Tensor],
    sources: list[Tensor],
    weights: list[Tensor],
    score_rows: list[int],
    mean: bool,
) -> list[Tensor]:
    """Returns each adjacency's sums, then each one's (largest score, scale) for every target.

    The backward pass rebuilds the edge weights from those two. A mean's scale is 0 for a target
    without neighbours.
    """
    kernels, x, scores = backend.kernels(x), x.contiguous(), scores.contiguous()
    sums = [kernels.empty(x, part.shape[0], x.shape[1]) for part in starts]
    softmaxes = [x.new_empty(part.shape[0], 2) for part in starts]
    adjacencies = _contiguous(starts, ends, sources, weights)
    for edges, row, out, softmax in zip(adjacencies, score_rows, sums, softmaxes, strict=True):
        kernels.spmm(x, _row(scores, row), *edges, mean, out, softmax)
    return sums + softmaxes


def _spmm_backward(
    x: Tensor,
    scores: Tensor,
    starts: list[Tensor],
    ends: list[Tensor],
    sources: list[Tensor],
    weights: list[Tensor],
    grads: list[Tensor],
    sums: list[Tensor],
    softmaxes: list[Tensor],
    score_rows: list[int],
    for_x: bool,
) -> tuple[Tensor, Tensor]:
    kernels, x, scores = backend.kernels(x), x.contiguous(), scores.contiguous()
    x_grad = kernels.zeros(x, x.shape[0] if for_x else 0, x.shape[1])
    scores_grad = torch.zeros_like(scores)
    adjacencies = _contiguous(starts, ends, sources, weights, grads, sums, softmaxes)
    for parts, row in zip(adjacencies, score_rows, strict=True):
        if for_x or row >= 0:
            kernels.spmm_backward(x, _row(scores, row), *parts, x_grad, _row(scores_grad, row))
    return x_grad, scores_grad


_spmm_operator = torch.library.custom_op("rgsn::spmm", _spmm, mutates_args=())
_backward_operator = torch.library.custom_op("rgsn::spmm_backward", _spmm_backward, mutates_args=())


@_spmm_operator.register_fake
def _(x: Tensor, scores: Tensor, starts: list[Tensor], *_: Any) -> list[Tensor]:
    return [x.new_empty(part.shape[0], width) for width in (x.shape[1], 2) for part in starts]


@_backward_operator.register_fake
def _(x: Tensor, scores: Tensor, *rest: Any) -> Any:
    for_x = rest[-1]
    return x.new_empty(x.shape[0] if for_x else 0, x.shape[1]), scores.new_empty(scores.shape)


def _save(ctx: Any, inputs: tuple[Any, ...], output: list[Tensor]) -> None:
    x, scores, starts, ends, sources, weights, ctx.score_rows, _ = inputs
    ctx.save_for_backward(x, scores, *starts, *ends, *sources, *weights, *output)
    ctx.mark_non_differentiable(*output[len(starts) :])


def _gradients(
    ctx: Any, grads: Sequence[Tensor], kernel: Callable[..., Any]
) -> tuple[Tensor | None, Tensor]:
    x, scores, *flat = ctx.saved_tensors
    count, for_x = len(ctx.score_rows), ctx.needs_input_grad[0]
    *edges, sums, softmaxes = (flat[first : first + count] for first in range(0, len(flat), count))
    results = list(grads[:count]), sums, softmaxes
    x_grad, scores_grad = kernel(x, scores, *edges, *results, ctx.score_rows, for_x)
    return x_grad if for_x else None, scores_grad


def _backward(ctx: Any, grads: list[Tensor]) -> tuple[Any, ...]:
    of_edges = ([None] * len(ctx.score_rows) for _ in range(4))
    return *_gradients(ctx, grads, _backward_operator), *of_edges, None, None


_spmm_operator.register_autograd(_backward, setup_context=_save)


class _Spmm(torch.autograd.Function):
    """The operator without torch's dispatcher, which on a small graph costs a fifth of a step."""

    @staticmethod
    def forward(ctx: Any, *inputs: Any) -> tuple[Tensor, ...]:
        _save(ctx, inputs, output := _spmm(*inputs))
        return tuple(output)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, *grads: Tensor) -> tuple[Any, ...]:
        return *_gradients(ctx, grads, _spmm_backward), *[None] * 6
