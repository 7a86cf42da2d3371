"""The operators and functions of expressions. A value is a tensor with a row for each match."""

import ast
import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

Function = Callable[..., Tensor]
NUMBERS, TRUTHS = ("int", "float"), ("bool",)


class Operator(NamedTuple):
    sign: str
    function: Function
    takes: tuple[str, ...] | None = NUMBERS  # None: any two values of one kind


def _real(x: Tensor) -> Tensor:
    return x if x.is_floating_point() else x.double()


def _rowwise(function: Function) -> Function:
    """Broadcasts within each row, so that a scalar times a vector is a vector."""

    def aligned(*operands: Tensor) -> Tensor:
        axes = max([x.dim() for x in operands])
        if axes < 2:
            return function(*operands)
        # A constant has no axes, and broadcasts as it is.
        return function(*(x[:, *[None] * (axes - x.dim())] if x.dim() else x for x in operands))

    return aligned


def _of_vectors(function: Function) -> Function:
    def checked(*operands: Tensor) -> Tensor:
        if any(x.dim() < 2 for x in operands):
            raise TypeError("it takes vectors")
        return function(*operands)

    return checked


def _unit(x: Tensor) -> Tensor:
    from rgsn import ops  # slow to import, and most rules need none

    return ops.l2_normalize(_real(x).flatten(0, -2).contiguous()).view(x.shape)


def is_finite(x: Tensor) -> bool:
    """Whether no entry is infinite or NaN. A finite sum shows that soonest."""
    return not x.is_floating_point() or math.isfinite(x.detach().sum()) or bool(x.isfinite().all())


@_rowwise
def equal(a: Tensor, b: Tensor) -> Tensor:
    """Compares row by row. Vectors are equal if all their entries are."""
    same = a == b
    return same.flatten(1).all(1) if same.dim() > 1 else same


choose, multiply = _rowwise(torch.where), _rowwise(torch.mul)
divide = _rowwise(lambda a, b: (a if b.is_floating_point() else _real(a)) / b)

OPERATORS: dict[type[ast.AST], Operator] = {
    ast.Add: Operator("+", _rowwise(torch.add)),
    ast.Sub: Operator("-", _rowwise(torch.sub)),
    ast.Mult: Operator("*", multiply),
    ast.Div: Operator("/", divide),
    ast.FloorDiv: Operator("//", _rowwise(torch.floor_divide)),
    ast.Mod: Operator("%", _rowwise(torch.remainder)),
    ast.Pow: Operator("**", _rowwise(lambda a, b: _real(a) ** b)),
    ast.USub: Operator("-", torch.neg),
    ast.Lt: Operator("<", _rowwise(torch.lt)),
    ast.LtE: Operator("<=", _rowwise(torch.le)),
    ast.Gt: Operator(">", _rowwise(torch.gt)),
    ast.GtE: Operator(">=", _rowwise(torch.ge)),
    ast.Eq: Operator("==", equal, None),
    ast.NotEq: Operator("!=", lambda a, b: ~equal(a, b), None),
    ast.And: Operator("and", _rowwise(torch.logical_and), TRUTHS),
    ast.Or: Operator("or", _rowwise(torch.logical_or), TRUTHS),
    ast.Not: Operator("not", torch.logical_not, TRUTHS),
}
FUNCTIONS: dict[str, Function] = {
    "abs": lambda x: x.abs(),
    "sqrt": lambda x: _real(x).sqrt(),
    "exp": lambda x: _real(x).exp(),
    "log": lambda x: _real(x).log(),
    "tanh": lambda x: _real(x).tanh(),
    "sigmoid": lambda x: _real(x).sigmoid(),
    "relu": lambda x: x.relu(),
    "min": _rowwise(lambda a, b: torch.minimum(a, b)),
    "max": _rowwise(lambda a, b: torch.maximum(a, b)),
    "dot": _of_vectors(lambda a, b: (a * b).sum(-1)),
    "norm": _of_vectors(lambda x: torch.linalg.vector_norm(_real(x), dim=-1)),
    "unit": _of_vectors(_unit),
}
AGGREGATES = ("sum", "mean", "count", "min", "max", "softmax")


def reduce(name: str, values: Tensor, groups: Tensor, counts: Tensor) -> Tensor:
    """A segment reduction: `values[i]` belongs to `groups[i]`, and an empty group gives 0.

    `counts` has each group's size. A softmax returns a value for each row, not for each group.
    """
    if name == "softmax":
        values = _real(values)
        powers = (values - reduce("max", values.detach(), groups, counts)[groups]).exp()
        return powers / reduce("sum", powers, groups, counts)[groups]
    out = values.new_zeros(counts.shape + values.shape[1:])
    if name in ("min", "max"):
        index = groups.view(-1, *[1] * (values.dim() - 1)).expand_as(values)
        return out.scatter_reduce(0, index, values, f"a{name}", include_self=False)
    add = out.scatter_add_ if values.dim() == 1 else out.index_add_  # each where it is quicker
    total = values.sum(0, keepdim=True) if len(out) == 1 else add(0, groups, values)
    return total if name == "sum" else average(total, counts)


def average(totals: Tensor, counts: Tensor) -> Tensor:
    """Each group's mean from its total. An empty group gives 0."""
    return divide(totals, counts.clamp(min=1))
