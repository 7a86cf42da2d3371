"""Connects a GPU's update kernels to autograd, and to `torch.compile` as custom operators."""

from typing import Any

import torch
from torch import Tensor

from rgsn.ops import backend

# Whether messages are scaled to length 1, the least norm, the relations in SIM's softmax (0 for a
# plain sum), SIM's epsilon, and the LayerNorm's.
Options = tuple[bool, float, int, float, float]


def update_with_gradient(
    stack: Tensor, parameters: list[Tensor], targets: Tensor, options: Options
) -> Tensor:
    """Steps 2 to 4 of the layer for one node type, from its transformed means.

    Args:
        stack: (1 + relations, targets, width): the own terms without their bias, then the means.
        parameters: that bias; with Norm, also MsgNorm's scale and the LayerNorm's gain and bias.
        targets: how many of them are not padding, at least 1.
    """
    return _Update.apply(options, stack, targets, *parameters)


def _all_four(parameters: list[Tensor]) -> list[Tensor]:
    absent = [parameters[0].new_empty(0)] * (4 - len(parameters))
    return [parameter.contiguous() for parameter in parameters] + absent


def _update(
    stack: Tensor,
    parameters: list[Tensor],
    targets: Tensor,
    unit: bool,
    min_norm: float,
    relations: int,
    sim_eps: float,
    norm_eps: float,
) -> tuple[Tensor, Tensor]:
    given = stack.contiguous(), _all_four(parameters), targets
    return backend.kernels(stack).update(*given, unit, min_norm, relations, sim_eps, norm_eps)


def _update_backward(
    grad: Tensor,
    stack: Tensor,
    parameters: list[Tensor],
    targets: Tensor,
    sums: Tensor,
    unit: bool,
    min_norm: float,
    relations: int,
    sim_eps: float,
    norm_eps: float,
) -> tuple[Tensor, Tensor]:
    given = grad.contiguous(), stack.contiguous(), _all_four(parameters), targets, sums
    options = unit, min_norm, relations, sim_eps, norm_eps
    return backend.kernels(stack).update_backward(*given, *options)


_operator = torch.library.custom_op("rgsn::update", _update, mutates_args=())
_backward_operator = torch.library.custom_op(
    "rgsn::update_backward", _update_backward, mutates_args=()
)


@_operator.register_fake
def _(stack: Tensor, *rest: Any) -> tuple[Tensor, Tensor]:
    (count, rows, width), relations = stack.shape, rest[-3]
    return stack.new_empty(rows, width), stack.new_empty(count - 1 if relations else 0, width)


@_backward_operator.register_fake
def _(grad: Tensor, stack: Tensor, parameters: Any, targets: Any, sums: Tensor, *_: Any) -> Any:
    return stack.new_empty(stack.shape), stack.new_empty(4 + sums.shape[0], stack.shape[2])


class _Update(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, options: Options, stack: Tensor, targets: Tensor, *rest: Tensor) -> Any:
        ctx.options, ctx.traced = options, backend.is_traced()
        out, sums = (_operator if ctx.traced else _update)(stack, list(rest), targets, *options)
        ctx.save_for_backward(stack, targets, sums, *rest)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        stack, targets, sums, *parameters = ctx.saved_tensors
        backward = _backward_operator if ctx.traced else _update_backward
        stack_grad, totals = backward(grad, stack, parameters, targets, sums, *ctx.options)
        of_norm = [totals[1].sum(), totals[2], totals[3]] if len(parameters) > 1 else []
        return None, stack_grad, None, totals[0], *of_norm
