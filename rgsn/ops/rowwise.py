"""Operations on each row of a matrix.

Each is a short formula in torch, which is what runs on a GPU and what `torch.compile` fuses.
Run eagerly on a CPU, such a formula makes many passes over memory, so there one kernel does it.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from rgsn.ops import backend
from rgsn.ops.cpu import functions, rowwise
from rgsn.ops.cpu.activations import PreluDropout, ReluDropout
from rgsn.ops.scaled import Rows, Scaled, materialize

MIN_NORM = 1e-12
FEW_DIRECTIONS = 8
MANY_LOGITS = 2**18  # below which torch's fewer calls count for more than its passes over memory


def _inverse_norm(x: Tensor) -> Tensor:
    """Returns 1/‖row‖, but 0 for a zero row, where 1/MIN_NORM would make the gradient huge."""
    length = torch.linalg.vector_norm(x, dim=-1, keepdim=True)
    return (length > 0) / length.clamp(min=MIN_NORM)


def l2_normalize(x: Tensor) -> Tensor:
    """Scales each row to norm 1, the paper's n(x). A zero row stays zero."""
    if backend.use_cpu_kernel(x):
        if x.dim() > 2:
            return l2_normalize(x.flatten(0, -2)).view(x.shape)
        return functions.L2Normalize.apply(x, MIN_NORM)
    return x * _inverse_norm(x)


def weighted_sum(terms: Tensor | list[Tensor], weights: Tensor | None = None) -> Tensor:
    """Returns Σ weights[k] · terms[k], or without `weights` the plain sum."""
    if isinstance(terms, Tensor):
        if not backend.use_cpu_kernel(terms) and (weights is None or weights.dim() == 1):
            return (terms if weights is None else terms * weights[:, None, None]).sum(0)
        terms = list(terms.unbind())
    alike = all(term.shape == terms[0].shape for term in terms)  # else torch broadcasts or objects
    plain = len(terms) > 1 if weights is None else weights.dim() == 1
    if backend.use_cpu_kernel(terms[0]) and alike and plain:
        return functions.WeightedSum.apply(weights, *terms)
    total = terms[0] if weights is None else terms[0] * weights[0]
    for index, term in enumerate(terms[1:], start=1):
        total = total + term if weights is None else torch.addcmul(total, term, weights[index])
    return total


def cosines(x: Rows, directions: Tensor) -> Tensor:
    """Returns ⟨directions[k], x[i] / ‖x[i]‖⟩ as a (directions, rows) matrix."""
    if isinstance(x, Scaled) and backend.use_cpu_kernel(x.rows):
        return functions.Cosines.apply(x.rows, directions, x.gain, x.bias, MIN_NORM)
    x = materialize(x)
    if backend.use_cpu_kernel(x):
        return functions.Cosines.apply(x, directions, None, None, MIN_NORM)
    if torch.compiler.is_compiling() and len(directions) <= FEW_DIRECTIONS:
        # Unlike a matrix product, these sums fuse with the passes that make `x` and its gradient.
        return torch.stack([(x * u).sum(-1) for u in directions.unbind()]) * _inverse_norm(x).T
    return (directions @ x.T) * _inverse_norm(x).T


def msg_norm(own: Tensor, message: Tensor, scale: Tensor) -> Tensor:
    """Applies MsgNorm (Li et al., 2020): own + scale · ‖own‖ · message / ‖message‖."""
    if backend.use_cpu_kernel(own):
        return functions.MsgNorm.apply(own, message, scale, MIN_NORM)
    length = torch.linalg.vector_norm(own, dim=-1, keepdim=True)
    return own + message * (scale * length * _inverse_norm(message))


def gather_rows(
    x: Tensor,
    rows: Tensor | None = None,
    shift: Tensor | None = None,
    drop: float = 0.0,
    norm: nn.LayerNorm | None = None,
) -> Tensor:
    """Returns `norm(dropout(x[rows] + shift))`, on a CPU in one pass over memory.

    Each step is skipped if its argument is not given. Row -1, which is padding, reads row 0.
    """
    if norm is None:
        return _gather(x, rows, shift, drop, None, None, 0.0)
    return _gather(x, rows, shift, drop, norm.weight, norm.bias, norm.eps)


def gather_scaled(
    x: Tensor, rows: Tensor | None, shift: Tensor | None, drop: float, norm: nn.LayerNorm
) -> Scaled:
    """Like `gather_rows`, but leaves the norm's gain and bias for later.

    Unless a GPU's kernel does it, neither `x` nor `shift` may need a gradient.
    """
    if backend.use_gpu_kernel(x):
        if rows is not None and x.requires_grad:
            x, rows = x.index_select(0, rows.clamp(min=0)), None
        standard = backend.kernels(x).StandardRows.apply(x, rows, shift, drop, norm.eps)
        return Scaled(standard, norm.weight, norm.bias)
    if backend.use_cpu_kernel(x):
        standard, _ = functions.gather_rows(x, rows, shift, None, None, norm.eps, drop)
        return Scaled(standard, norm.weight, norm.bias)
    plain = torch.ones_like(norm.weight), torch.zeros_like(norm.bias)
    return Scaled(_gather(x, rows, shift, drop, *plain, norm.eps), norm.weight, norm.bias)


def _gather(
    x: Tensor,
    rows: Tensor | None,
    shift: Tensor | None,
    drop: float,
    gain: Tensor | None,
    bias: Tensor | None,
    eps: float,
) -> Tensor:
    if rows is not None and (x.requires_grad or not backend.use_cpu_kernel(x)):
        x, rows = x.index_select(0, rows.clamp(min=0)), None
    if backend.use_cpu_kernel(x) and (
        rows is not None or shift is not None or drop or gain is not None
    ):
        return functions.GatherRows.apply(
            x, rows, shift, gain, bias, None if gain is None else eps, drop
        )
    x = x if shift is None else x + shift
    x = F.dropout(x, drop) if drop else x
    return x if gain is None else F.layer_norm(x, gain.shape, gain, bias, eps)


def layer_norm(x: Tensor, norm: nn.LayerNorm | None) -> Tensor:
    """Returns `norm(x)`, or `x` itself if `norm` is None."""
    return gather_rows(x, norm=norm)


def dropout(x: Tensor, drop: float) -> Tensor:
    """Like `F.dropout` in training mode, with much faster masks on a CPU."""
    return gather_rows(x, drop=drop)


def relu_dropout(x: Tensor, drop: float, slope: Tensor | None = None) -> Tensor:
    """Returns dropout(ReLU(x)), or with a one-element `slope`, dropout(PReLU(x))."""
    if not backend.use_cpu_kernel(x):
        return dropout(x.relu() if slope is None else F.prelu(x, slope), drop)
    return ReluDropout.apply(x, drop) if slope is None else PreluDropout.apply(x, slope, drop)


def flag_ascent(shift: Tensor, gradient: Tensor, step_size: float) -> Tensor:
    """Adds `step_size · sign(gradient)` to `shift` in place. May overwrite `gradient`."""
    if backend.use_cpu_kernel(shift) and shift.is_contiguous():
        rowwise.flag_ascent(shift, gradient.contiguous(), step_size)
        return shift
    if backend.use_gpu_kernel(shift) and shift.is_contiguous():
        backend.kernels(shift).flag_ascent(shift, gradient.contiguous(), step_size)
        return shift
    return shift.add_(gradient.sign_(), alpha=step_size)


def cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    """Returns the cross-entropy, summed over the rows whose label is not -1."""
    if backend.use_cpu_kernel(logits) and logits.numel() >= MANY_LOGITS:
        return functions.CrossEntropy.apply(logits, labels)
    return F.cross_entropy(logits, labels, ignore_index=-1, reduction="sum")


def uniform(like: Tensor, rows: int, width: int, bound: float) -> Tensor:
    """Returns a (rows, width) matrix, uniform in ±bound, with the dtype and device of `like`."""
    if backend.use_cpu_kernel(like):
        return functions.uniform(like, rows, width, bound)
    return like.new_empty(rows, width).uniform_(-bound, bound)
