"""Kernels that treat each edge on its own: the gradient of `ops.spmm`, and `ops.edge_dots`."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from rgsn.ops.cuda import deterministic, hubs
from rgsn.ops.cuda.hubs import span_of
from rgsn.ops.cuda.launch import launch
from rgsn.ops.cuda.sparse import LOWEST, PLAIN, SCALARS, Reading, edge_tile, read_rows
from rgsn.ops.cuda.tiles import dots, inverse, load_rows, norms
from rgsn.ops.sparse import Adjacency

# Programs of a backward pass that sums over all edges. Each adds its sum to one of `LANES` rows.
SUMMING_PROGRAMS, LANES = 8192, tl.constexpr(32)


def spmm_backward(
    x: Tensor,
    scores: Tensor,
    starts: Tensor,
    ends: Tensor,
    sources: Tensor,
    weights: Tensor,
    *rest: Tensor,
    reading: Reading = PLAIN,
    reading_grad: Reading = PLAIN,
) -> None:
    """Adds the gradients of `spmm` to the last two of `rest`, `x_grad` and `scores_grad`.

    A `reading` has no deterministic form.
    """
    if len(x) and len(sources) and torch.are_deterministic_algorithms_enabled():
        edges = Adjacency(starts, ends, sources, weights if len(weights) else None)
        deterministic.spmm_backward(x, scores, edges, *rest)
    else:
        given = scores, weights, *rest, *reading, *reading_grad
        sums = any(part is not None for part in reading)
        _over_edges(
            spmm_backward_kernel,
            SUMMING_PROGRAMS if sums else None,
            x,
            starts,
            ends,
            sources,
            *given,
        )


def sddmm(a: Tensor, b: Tensor, starts: Tensor, ends: Tensor, sources: Tensor, out: Tensor) -> None:
    """Writes ⟨a[target], b[source]⟩ for each edge to `out`."""
    _over_edges(sddmm_kernel, None, b, starts, ends, sources, a, out)


def _over_edges(
    kernel: Any,
    most: int | None,
    x: Tensor,
    starts: Tensor,
    ends: Tensor,
    sources: Tensor,
    *rest: Any,
) -> None:
    """Launches a kernel that can treat each piece of a hub's edges on its own.

    It gets a program for each target and piece, or `most` programs if those are fewer.
    """
    if len(x) and len(sources):
        owners, targets = hubs.find_owners(starts, ends, len(sources)), len(starts)
        spans = targets + len(owners)
        given = x, starts, ends, sources, owners, targets, spans, *rest
        launch(kernel, min(spans, most or spans), *given, **edge_tile(x))


@triton.jit(do_not_specialize=["targets", "spans"], do_not_specialize_on_alignment=SCALARS)
def spmm_backward_kernel(
    x: tl.tensor,
    starts: tl.tensor,
    ends: tl.tensor,
    sources: tl.tensor,
    owners: tl.tensor,
    targets: tl.tensor,
    spans: tl.tensor,
    scores: tl.tensor,
    weights: tl.tensor,
    grad: tl.tensor,
    out: tl.tensor,
    softmax: tl.tensor,
    x_grad: tl.tensor,
    scores_grad: tl.tensor,
    gain: tl.tensor,
    bias: tl.tensor,
    direction: tl.tensor,
    gain_grad: tl.tensor,
    bias_grad: tl.tensor,
    direction_grad: tl.tensor,
    WIDTH: tl.constexpr,
    COLUMNS: tl.constexpr,
    EDGES: tl.constexpr,
    HUB: tl.constexpr,
    PIECE: tl.constexpr,
) -> None:
    span, columns = tl.program_id(0).to(tl.int64), tl.arange(0, COLUMNS)
    for_gain = tl.zeros((COLUMNS,), grad.dtype.element_ty)
    for_bias, for_direction = for_gain, for_gain
    while span < spans:
        target, first, end = span_of(span, starts, ends, owners, targets, HUB, PIECE)
        top, scale = tl.load(softmax + target * 2), tl.load(softmax + target * 2 + 1)
        incoming = load_rows(grad + target * WIDTH, 1, 1, WIDTH, COLUMNS)
        summed = load_rows(out + target * WIDTH, 1, 1, WIDTH, COLUMNS)
        while first < end:
            edges = first + tl.arange(0, EDGES)
            source = tl.load(sources + edges, mask=edges < end, other=-1).to(tl.int64)
            real = source[:, None] >= 0
            stored, rows = read_rows(x, source, gain, bias, WIDTH, COLUMNS)
            share = real.to(grad.dtype.element_ty) * scale
            if weights is not None:
                share *= tl.load(weights + edges[:, None], mask=real, other=0)
            if scores is not None:
                share *= tl.exp(tl.load(scores + source[:, None], mask=real, other=LOWEST) - top)
                pull = share * dots(rows - summed, incoming)
                tl.atomic_add(scores_grad + source[:, None], pull, mask=real, sem="relaxed")
            if direction is None:
                spread = share * incoming
            else:
                u, factor = load_rows(direction, 1, 1, WIDTH, COLUMNS), inverse(norms(rows))
                cosine = dots(rows, u) * factor
                share *= tl.exp(tl.where(real, cosine, LOWEST) - top)
                pull = share * dots(rows - summed, incoming) * factor
                spread = share * incoming + pull * (u - cosine * factor * rows)
                for_direction += tl.sum(pull * rows, 0)
            if gain is not None:
                for_gain += tl.sum(spread * stored, 0)
                for_bias += tl.sum(spread, 0)
                spread *= load_rows(gain, 1, 1, WIDTH, COLUMNS)
            if x_grad is not None:
                cells, inside = source[:, None] * WIDTH + columns[None, :], columns[None, :] < WIDTH
                tl.atomic_add(x_grad + cells, spread, mask=real & inside, sem="relaxed")
            first += EDGES
        span += tl.num_programs(0)
    lane = tl.program_id(0) % LANES * WIDTH + columns
    if gain is not None:
        tl.atomic_add(gain_grad + lane, for_gain, mask=columns < WIDTH, sem="relaxed")
        tl.atomic_add(bias_grad + lane, for_bias, mask=columns < WIDTH, sem="relaxed")
    if direction is not None:
        tl.atomic_add(direction_grad + lane, for_direction, mask=columns < WIDTH, sem="relaxed")


@triton.jit(do_not_specialize=["targets", "spans"])
def sddmm_kernel(
    b: tl.tensor,
    starts: tl.tensor,
    ends: tl.tensor,
    sources: tl.tensor,
    owners: tl.tensor,
    targets: tl.tensor,
    spans: tl.tensor,
    a: tl.tensor,
    out: tl.tensor,
    WIDTH: tl.constexpr,
    COLUMNS: tl.constexpr,
    EDGES: tl.constexpr,
    HUB: tl.constexpr,
    PIECE: tl.constexpr,
) -> None:
    span = tl.program_id(0).to(tl.int64)
    target, first, end = span_of(span, starts, ends, owners, targets, HUB, PIECE)
    columns = tl.arange(0, COLUMNS)
    own = tl.load(a + target * WIDTH + columns, mask=columns < WIDTH, other=0)
    while first < end:
        edges = first + tl.arange(0, EDGES)
        source = tl.load(sources + edges, mask=edges < end, other=-1).to(tl.int64)
        inside = (source[:, None] >= 0) & (columns[None, :] < WIDTH)
        rows = tl.load(b + source[:, None] * WIDTH + columns[None, :], mask=inside, other=0)
        tl.store(out + edges, tl.sum(rows * own[None, :], 1), mask=edges < end)
        first += EDGES
