"""Kernels behind `ops.spmm` and `ops.edgewise`: a program for each target, a tile at a time."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from rgsn.ops.cuda import deterministic, hubs
from rgsn.ops.cuda.hubs import slots_of, span_of
from rgsn.ops.cuda.launch import launch
from rgsn.ops.sparse import Adjacency

TILE = 1024  # values that one warp holds
MAX_EDGES, MAX_WARPS = 32, 8
# Stands in for minus infinity, which would make NaN of a tile with no edge in it.
LOWEST = tl.constexpr(-3e38)


def _tile(x: Tensor) -> dict[str, int]:
    """A program is one warp unless its rows are very wide, so that its sums stay in registers."""
    columns = triton.next_power_of_2(x.shape[1])
    edges = min(max(TILE // columns, 2), MAX_EDGES)
    warps = min(max(edges * columns // TILE, 1), MAX_WARPS)
    tile = {"WIDTH": x.shape[1], "COLUMNS": columns, "EDGES": edges, "num_warps": warps}
    return tile | hubs.sizes()


def spmm(
    x: Tensor,
    scores: Tensor,
    starts: Tensor,
    ends: Tensor,
    sources: Tensor,
    weights: Tensor,
    mean: bool,
    out: Tensor,
    softmax: Tensor,
) -> None:
    """Writes each target's sum to `out`, and its (largest score, scale) to `softmax`."""
    if not (len(x) and len(sources)):
        out.zero_()
        softmax.zero_()
        return
    owners = hubs.find_owners(starts, ends, len(sources))
    given, slots = (x, scores, starts, ends, sources, weights), len(owners)
    # A piece's result is then read like a source: a row, with a score and a weight.
    pieces = [
        x.new_empty(slots, x.shape[1]),
        *(x.new_empty(slots * bool(n)) for n in (len(scores), mean)),
    ]
    launch(pieces_kernel, slots, *given, *pieces, owners, **_tile(x))
    launch(spmm_kernel, len(starts), *given, *pieces, out, softmax, MEAN=mean, **_tile(x))


def spmm_backward(
    x: Tensor,
    scores: Tensor,
    starts: Tensor,
    ends: Tensor,
    sources: Tensor,
    weights: Tensor,
    *rest: Tensor,
) -> None:
    """Adds the gradients of `spmm` to the last two of `rest`, `x_grad` and `scores_grad`."""
    if len(x) and len(sources) and torch.are_deterministic_algorithms_enabled():
        edges = Adjacency(starts, ends, sources, weights if len(weights) else None)
        deterministic.spmm_backward(x, scores, edges, *rest)
    else:
        _over_edges(spmm_backward_kernel, x, starts, ends, sources, scores, weights, *rest)


def sddmm(a: Tensor, b: Tensor, starts: Tensor, ends: Tensor, sources: Tensor, out: Tensor) -> None:
    """Writes ⟨a[target], b[source]⟩ for each edge to `out`."""
    _over_edges(sddmm_kernel, b, starts, ends, sources, a, out)


def _over_edges(
    kernel: Any, x: Tensor, starts: Tensor, ends: Tensor, sources: Tensor, *rest: Tensor
) -> None:
    """Launches a kernel that can treat each piece of a hub's edges on its own."""
    if len(x) and len(sources):
        owners, targets = hubs.find_owners(starts, ends, len(sources)), len(starts)
        given = x, starts, ends, sources, owners, targets, *rest
        launch(kernel, targets + len(owners), *given, **_tile(x))


@triton.jit
def _accumulate(
    x: tl.tensor,
    scores: tl.tensor,
    sources: tl.tensor,
    weights: tl.tensor,
    first: tl.tensor,
    end: tl.tensor,
    WIDTH: tl.constexpr,
    COLUMNS: tl.constexpr,
    EDGES: tl.constexpr,
) -> tl.tensor:
    """Returns the weighted sum over some edges, their total weight, and the largest score."""
    columns = tl.arange(0, COLUMNS)
    summed = tl.zeros((COLUMNS,), x.dtype.element_ty)
    total = tl.full((), 0, x.dtype.element_ty)
    top = tl.full((), LOWEST, x.dtype.element_ty)
    while first < end:
        edges = first + tl.arange(0, EDGES)
        if sources is None:
            source = tl.where(edges < end, edges, -1)
        else:
            source = tl.load(sources + edges, mask=edges < end, other=-1).to(tl.int64)
        real = source >= 0
        weight = real.to(x.dtype.element_ty)
        if weights is not None:
            weight = tl.load(weights + edges, mask=real, other=0)
        if scores is not None:  # a running softmax: a new largest score shrinks what came before
            score = tl.load(scores + source, mask=real, other=LOWEST)
            new_top = tl.maximum(top, tl.max(score, 0))
            shrink = tl.exp(top - new_top)
            weight *= tl.exp(score - new_top)
            summed *= shrink
            total *= shrink
            top = new_top
        inside = real[:, None] & (columns[None, :] < WIDTH)
        rows = tl.load(x + source[:, None] * WIDTH + columns[None, :], mask=inside, other=0)
        summed += tl.sum(rows * weight[:, None], 0)
        total += tl.sum(weight, 0)
        first += EDGES
    return summed, total, top


@triton.jit
def _inverse(total: tl.tensor) -> tl.tensor:
    return (total > 0).to(total.dtype) / tl.where(total > 0, total, 1)


@triton.jit
def pieces_kernel(
    x: tl.tensor,
    scores: tl.tensor,
    starts: tl.tensor,
    ends: tl.tensor,
    sources: tl.tensor,
    weights: tl.tensor,
    pieces: tl.tensor,
    tops: tl.tensor,
    totals: tl.tensor,
    owners: tl.tensor,
    WIDTH: tl.constexpr,
    COLUMNS: tl.constexpr,
    EDGES: tl.constexpr,
    HUB: tl.constexpr,
    PIECE: tl.constexpr,
) -> None:
    slot, columns = tl.program_id(0).to(tl.int64), tl.arange(0, COLUMNS)
    _, first, end = span_of(starts, ends, owners, 0, HUB, PIECE)
    summed, total, top = _accumulate(x, scores, sources, weights, first, end, WIDTH, COLUMNS, EDGES)
    if tops is not None:
        tl.store(tops + slot, top)
    if totals is not None:
        tl.store(totals + slot, total)
        summed *= _inverse(total)
    tl.store(pieces + slot * WIDTH + columns, summed, mask=columns < WIDTH)


@triton.jit
def spmm_kernel(
    x: tl.tensor,
    scores: tl.tensor,
    starts: tl.tensor,
    ends: tl.tensor,
    sources: tl.tensor,
    weights: tl.tensor,
    pieces: tl.tensor,
    tops: tl.tensor,
    totals: tl.tensor,
    out: tl.tensor,
    softmax: tl.tensor,
    MEAN: tl.constexpr,
    WIDTH: tl.constexpr,
    COLUMNS: tl.constexpr,
    EDGES: tl.constexpr,
    HUB: tl.constexpr,
    PIECE: tl.constexpr,
) -> None:
    target, columns = tl.program_id(0).to(tl.int64), tl.arange(0, COLUMNS)
    first, end = tl.load(starts + target), tl.load(ends + target)
    if pieces is None:
        summed, total, top = _accumulate(
            x, scores, sources, weights, first, end, WIDTH, COLUMNS, EDGES
        )
    else:
        slot, count = slots_of(first, end, HUB, PIECE)
        if count > 0:
            summed, total, top = _accumulate(
                pieces, tops, None, totals, slot, slot + count, WIDTH, COLUMNS, EDGES
            )
        else:
            summed, total, top = _accumulate(
                x, scores, sources, weights, first, end, WIDTH, COLUMNS, EDGES
            )
    scale = _inverse(total) if MEAN else tl.full((), 1, out.dtype.element_ty)
    tl.store(out + target * WIDTH + columns, summed * scale, mask=columns < WIDTH)
    tl.store(softmax + target * 2, top)
    tl.store(softmax + target * 2 + 1, scale)


@triton.jit(do_not_specialize=["targets"])
def spmm_backward_kernel(
    x: tl.tensor,
    starts: tl.tensor,
    ends: tl.tensor,
    sources: tl.tensor,
    owners: tl.tensor,
    targets: tl.tensor,
    scores: tl.tensor,
    weights: tl.tensor,
    grad: tl.tensor,
    out: tl.tensor,
    softmax: tl.tensor,
    x_grad: tl.tensor,
    scores_grad: tl.tensor,
    WIDTH: tl.constexpr,
    COLUMNS: tl.constexpr,
    EDGES: tl.constexpr,
    HUB: tl.constexpr,
    PIECE: tl.constexpr,
) -> None:
    target, first, end = span_of(starts, ends, owners, targets, HUB, PIECE)
    columns = tl.arange(0, COLUMNS)
    top, scale = tl.load(softmax + target * 2), tl.load(softmax + target * 2 + 1)
    incoming = tl.load(grad + target * WIDTH + columns, mask=columns < WIDTH, other=0)
    summed = tl.load(out + target * WIDTH + columns, mask=columns < WIDTH, other=0)
    while first < end:
        edges = first + tl.arange(0, EDGES)
        source = tl.load(sources + edges, mask=edges < end, other=-1).to(tl.int64)
        real = source >= 0
        cells = source[:, None] * WIDTH + columns[None, :]
        inside = real[:, None] & (columns[None, :] < WIDTH)
        share = real.to(grad.dtype.element_ty) * scale
        if weights is not None:
            share *= tl.load(weights + edges, mask=real, other=0)
        if scores is not None:
            share *= tl.exp(tl.load(scores + source, mask=real, other=LOWEST) - top)
            rows = tl.load(x + cells, mask=inside, other=0)
            pull = tl.sum((rows - summed[None, :]) * incoming[None, :], 1)
            tl.atomic_add(scores_grad + source, share * pull, mask=real, sem="relaxed")
        if x_grad is not None:
            spread = share[:, None] * incoming[None, :]
            tl.atomic_add(x_grad + cells, spread, mask=inside, sem="relaxed")
        first += EDGES


@triton.jit(do_not_specialize=["targets"])
def sddmm_kernel(
    b: tl.tensor,
    starts: tl.tensor,
    ends: tl.tensor,
    sources: tl.tensor,
    owners: tl.tensor,
    targets: tl.tensor,
    a: tl.tensor,
    out: tl.tensor,
    WIDTH: tl.constexpr,
    COLUMNS: tl.constexpr,
    EDGES: tl.constexpr,
    HUB: tl.constexpr,
    PIECE: tl.constexpr,
) -> None:
    target, first, end = span_of(starts, ends, owners, targets, HUB, PIECE)
    columns = tl.arange(0, COLUMNS)
    own = tl.load(a + target * WIDTH + columns, mask=columns < WIDTH, other=0)
    while first < end:
        edges = first + tl.arange(0, EDGES)
        source = tl.load(sources + edges, mask=edges < end, other=-1).to(tl.int64)
        inside = (source[:, None] >= 0) & (columns[None, :] < WIDTH)
        rows = tl.load(b + source[:, None] * WIDTH + columns[None, :], mask=inside, other=0)
        tl.store(out + edges, tl.sum(rows * own[None, :], 1), mask=edges < end)
        first += EDGES
