"""Operations on each row of a matrix.

Each is a short formula in torch, which is what runs on a GPU and what `torch.compile` fuses.
Run eagerly on a CPU, such a formula makes many passes over memory, so there one kernel does it.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from rgsn.ops.cpu import fused

SHORTEST = 1e-12
FEW_DIRECTIONS = 8


def _fuses(x: Tensor) -> bool:
    return (
        x.is_cpu
        and x.dtype in (torch.float32, torch.float64)
        and not torch.compiler.is_compiling()
        and not torch.is_autocast_enabled("cpu")
    )


def _inverse_length(x: Tensor) -> Tensor:
    """0 for a zero row, which has no direction: 1/SHORTEST would flood the gradient."""
    length = torch.linalg.vector_norm(x, dim=-1, keepdim=True)
    return (length > 0) / length.clamp(min=SHORTEST)


def unit(x: Tensor) -> Tensor:
    """n(x): each row scaled to length 1; a zero row stays zero."""
    if _fuses(x):
        return fused.Unit.apply(x, SHORTEST)
    return x * _inverse_length(x)


def broadcast(scalar: Tensor, like: Tensor) -> Tensor:
    """`scalar`, to multiply `like` by. Its gradient has the same bits on any number of threads."""
    if _fuses(like) and scalar.requires_grad and torch.get_num_threads() > 1:
        return fused.Broadcast.apply(scalar, like.shape)
    return scalar


def cosines(x: Tensor, directions: Tensor) -> Tensor:
    """⟨directions[k], n(x[i])⟩ as a (directions, rows) matrix."""
    if _fuses(x):
        return fused.Cosines.apply(x, directions, SHORTEST)
    if torch.compiler.is_compiling() and len(directions) <= FEW_DIRECTIONS:
        # Unlike a matrix product, these sums fuse with the passes that make `x` and its gradient.
        return torch.stack([(x * u).sum(-1) for u in directions.unbind()]) * _inverse_length(x).T
    return (directions @ x.T) * _inverse_length(x).T


def add_message(own: Tensor, message: Tensor, scale: Tensor) -> Tensor:
    """MsgNorm: own + scale · ‖own‖ · n(message)."""
    if _fuses(own):
        return fused.AddMessage.apply(own, message, scale, SHORTEST)
    length = torch.linalg.vector_norm(own, dim=-1, keepdim=True)
    return own + message * (scale * length * _inverse_length(message))


def read_rows(
    x: Tensor,
    rows: Tensor | None = None,
    shift: Tensor | None = None,
    drop: float = 0.0,
    norm: nn.LayerNorm | None = None,
) -> Tensor:
    """norm(dropout(x[rows] + shift)), less the parts that are not given. Row -1 reads row 0."""
    if rows is not None and (x.requires_grad or not _fuses(x)):
        x, rows = x.index_select(0, rows.clamp(min=0)), None
    if _fuses(x) and (rows is not None or shift is not None or drop or norm is not None):
        gain, bias, eps = (None, None, 0.0) if norm is None else (norm.weight, norm.bias, norm.eps)
        return fused.ReadRows.apply(x, rows, shift, gain, bias, eps, drop)
    x = x if shift is None else x + shift
    x = F.dropout(x, drop) if drop else x
    return x if norm is None else norm(x)


def dropout(x: Tensor, drop: float) -> Tensor:
    return read_rows(x, drop=drop)


def uniform(like: Tensor, rows: int, width: int, bound: float) -> Tensor:
    """A (rows, width) matrix drawn from ±bound, with the type and device of `like`."""
    if _fuses(like):
        return fused.uniform(like, rows, width, bound)
    return like.new_empty(rows, width).uniform_(-bound, bound)
