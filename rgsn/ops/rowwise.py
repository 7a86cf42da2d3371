"""Operations on each row of a matrix.

Each is a short formula in torch, which is what runs on a GPU and what `torch.compile` fuses.
Run eagerly on a CPU, such a formula makes many passes over memory, so there one kernel does it.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from rgsn.ops import backend
from rgsn.ops.cpu import fused, rowwise
from rgsn.ops.cpu.activations import Leak, Rectify
from rgsn.ops.scaled import Rows, Scaled, materialize

SHORTEST = 1e-12
FEW_DIRECTIONS = 8


def _inverse_length(x: Tensor) -> Tensor:
    """0 for a zero row, which has no direction: 1/SHORTEST would flood the gradient."""
    length = torch.linalg.vector_norm(x, dim=-1, keepdim=True)
    return (length > 0) / length.clamp(min=SHORTEST)


def l2_normalize(x: Tensor) -> Tensor:
    """n(x): each row scaled to length 1; a zero row stays zero."""
    if backend.fuses(x):
        return fused.Unit.apply(x, SHORTEST)
    return x * _inverse_length(x)


def weighted_sum(terms: list[Tensor], weights: Tensor | None = None) -> Tensor:
    """Σ weights[k] · terms[k]; by default a plain sum."""
    alike = all(term.shape == terms[0].shape for term in terms)  # else torch broadcasts or objects
    plain = len(terms) > 1 if weights is None else weights.dim() == 1
    if backend.fuses(terms[0]) and alike and plain:
        return fused.WeightedSum.apply(weights, *terms)
    total = terms[0] if weights is None else terms[0] * weights[0]
    for index, term in enumerate(terms[1:], start=1):
        total = total + term if weights is None else torch.addcmul(total, term, weights[index])
    return total


def cosines(x: Rows, directions: Tensor) -> Tensor:
    """⟨directions[k], n(x[i])⟩ as a (directions, rows) matrix."""
    if isinstance(x, Scaled) and x.present is None and backend.fuses(x.rows):
        return fused.Cosines.apply(x.rows, directions, x.gain, x.bias, SHORTEST)
    x = materialize(x)
    if backend.fuses(x):
        return fused.Cosines.apply(x, directions, None, None, SHORTEST)
    if torch.compiler.is_compiling() and len(directions) <= FEW_DIRECTIONS:
        # Unlike a matrix product, these sums fuse with the passes that make `x` and its gradient.
        return torch.stack([(x * u).sum(-1) for u in directions.unbind()]) * _inverse_length(x).T
    return (directions @ x.T) * _inverse_length(x).T


def msg_norm(own: Tensor, message: Tensor, scale: Tensor) -> Tensor:
    """MsgNorm: own + scale · ‖own‖ · n(message)."""
    if backend.fuses(own):
        return fused.AddMessage.apply(own, message, scale, SHORTEST)
    length = torch.linalg.vector_norm(own, dim=-1, keepdim=True)
    return own + message * (scale * length * _inverse_length(message))


def gather_rows(
    x: Tensor,
    rows: Tensor | None = None,
    shift: Tensor | None = None,
    drop: float = 0.0,
    norm: nn.LayerNorm | None = None,
) -> Tensor:
    """norm(dropout(x[rows] + shift)), less the parts that are not given. Row -1 reads row 0."""
    if norm is None:
        return _read(x, rows, shift, drop, None, None, 0.0)
    return _read(x, rows, shift, drop, norm.weight, norm.bias, norm.eps)


def gather_scaled(
    x: Tensor, rows: Tensor | None, shift: Tensor | None, drop: float, norm: nn.LayerNorm
) -> Scaled:
    """`gather_rows`, for an `x` and a `shift` that need no gradient."""
    plain = torch.ones_like(norm.weight), torch.zeros_like(norm.bias)
    return Scaled(_read(x, rows, shift, drop, *plain, norm.eps), norm.weight, norm.bias)


def _read(
    x: Tensor,
    rows: Tensor | None,
    shift: Tensor | None,
    drop: float,
    gain: Tensor | None,
    bias: Tensor | None,
    eps: float,
) -> Tensor:
    if rows is not None and (x.requires_grad or not backend.fuses(x)):
        x, rows = x.index_select(0, rows.clamp(min=0)), None
    if backend.fuses(x) and (rows is not None or shift is not None or drop or gain is not None):
        return fused.ReadRows.apply(x, rows, shift, gain, bias, eps, drop)
    x = x if shift is None else x + shift
    x = F.dropout(x, drop) if drop else x
    return x if gain is None else F.layer_norm(x, gain.shape, gain, bias, eps)


def layer_norm(x: Tensor, norm: nn.LayerNorm | None) -> Tensor:
    """`norm(x)`, or `x` itself if `norm` is None."""
    return gather_rows(x, norm=norm)


def dropout(x: Tensor, drop: float) -> Tensor:
    return gather_rows(x, drop=drop)


def relu_dropout(x: Tensor, drop: float, slope: Tensor | None = None) -> Tensor:
    """dropout(ReLU(x)), or with a `slope` of one value, dropout(PReLU(x))."""
    if not backend.fuses(x):
        return dropout(x.relu() if slope is None else F.prelu(x, slope), drop)
    return Rectify.apply(x, drop) if slope is None else Leak.apply(x, slope, drop)


def flag_ascent(shift: Tensor, gradient: Tensor, stride: float) -> Tensor:
    """shift + stride · sign(gradient), in the place of `shift`. Spoils `gradient`."""
    if backend.fuses(shift):
        rowwise.climb(shift, gradient.contiguous(), stride)
        return shift
    return shift.add_(gradient.sign_(), alpha=stride)


def cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    """The sum over the rows whose label is not -1."""
    if backend.fuses(logits):
        return fused.CrossEntropy.apply(logits, labels)
    return F.cross_entropy(logits, labels, ignore_index=-1, reduction="sum")


def uniform(like: Tensor, rows: int, width: int, bound: float) -> Tensor:
    """A (rows, width) matrix drawn from ±bound, with the type and device of `like`."""
    if backend.fuses(like):
        return fused.uniform(like, rows, width, bound)
    return like.new_empty(rows, width).uniform_(-bound, bound)
