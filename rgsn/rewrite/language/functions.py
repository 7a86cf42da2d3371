"""The operators and functions of expressions. A value is a tensor with a row for each match."""

from collections.abc import Callable

import torch
from torch import Tensor

from rgsn import ops

Function = Callable[..., Tensor]


def _real(x: Tensor) -> Tensor:
    return x if x.is_floating_point() else x.double()


def _rowwise(function: Function) -> Function:
    """Broadcasts within each row, so that a scalar times a vector is a vector."""

    def aligned(*operands: Tensor) -> Tensor:
        axes = max([x.dim() for x in operands])
        if axes < 2:
            return function(*operands)
        return function(
            *(
                x[:, *[None] * (axes - x.dim())] if 0 < x.dim() < axes else x  # 0: a constant
                for x in operands
            )
        )

    return aligned


def _of_vectors(function: Function) -> Function:
    def checked(*operands: Tensor) -> Tensor:
        if any(x.dim() < 2 for x in operands):
            raise TypeError("it takes vectors")
        return function(*operands)

    return checked


def _whole(compare: Function) -> Function:
    """Vectors are equal if all their entries are."""
    return _rowwise(lambda a, b: x.flatten(1).all(1) if (x := compare(a, b)).dim() > 1 else x)


equal = _whole(torch.eq)
choose = _rowwise(torch.where)

ARITHMETIC: dict[str, Function] = {
    "+": _rowwise(torch.add),
    "-": _rowwise(torch.sub),
    "*": _rowwise(torch.mul),
    "/": _rowwise(lambda a, b: (a if b.is_floating_point() else _real(a)) / b),
    "//": _rowwise(torch.floor_divide),
    "%": _rowwise(torch.remainder),
    "**": _rowwise(lambda a, b: _real(a) ** b),
    "<": _rowwise(torch.lt),
    "<=": _rowwise(torch.le),
    ">": _rowwise(torch.gt),
    ">=": _rowwise(torch.ge),
    "negative": torch.neg,
}
EQUALITY: dict[str, Function] = {"==": equal, "!=": lambda a, b: ~equal(a, b)}
LOGIC: dict[str, Function] = {
    "and": _rowwise(torch.logical_and),
    "or": _rowwise(torch.logical_or),
    "not": torch.logical_not,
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
    "unit": _of_vectors(
        lambda x: ops.l2_normalize(_real(x).flatten(0, -2).contiguous()).view(x.shape)
    ),
}
AGGREGATES = ("sum", "mean", "count", "min", "max", "softmax")


def reduce(name: str, values: Tensor, groups: Tensor, counts: Tensor) -> Tensor:
    """Each group's aggregate of its rows, 0 if it has none. A softmax has a value for each row."""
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
    return ARITHMETIC["/"](totals, counts.clamp(min=1))
