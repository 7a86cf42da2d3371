"""Kernels behind `ops.spmm` and `ops.edgewise`: a program for each target, a tile at a time."""

from typing import Any, NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from rgsn.ops.cuda import deterministic, hubs
from rgsn.ops.cuda.hubs import slots_of, span_of
from rgsn.ops.cuda.launch import launch
from rgsn.ops.cuda.tiles import dots, inverse, load_rows, norms
from rgsn.ops.sparse import Adjacency

TILE = 1024  # values that one warp holds
MAX_EDGES, MAX_WARPS = 32, 8
# Stands in for minus infinity, which would make NaN of a tile with no edge in it.
LOWEST = tl.constexpr(-3e38)
# Programs of a backward pass that sums over all edges. Each adds its sum to one of `LANES` rows.
SUMMING_PROGRAMS, LANES = 8192, tl.constexpr(32)
# Read an element at a time, so that their alignment need not make another variant of a kernel.
SCALARS = ["scores", "starts", "ends", "sources", "weights", "softmax", "scores_grad"]


class Reading(NamedTuple):
    """What is done to a source's row as it is read: `row * gain + bias`, which is then scored by
    its cosine with `direction`. Each is (width,), or in a gradient (`LANES`, width)."""

    gain: Tensor | None = None
    bias: Tensor | None = None
    direction: Tensor | None = None


PLAIN = Reading()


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
    reading: Reading = PLAIN,
) -> None:
    """Writes each target's sum to `out`, and its (largest score, scale) to `softmax`."""
    if not (len(x) and len(sources)):
        out.zero_()
        softmax.zero_()
        return
    owners = hubs.find_owners(starts, ends, len(sources))
    given, slots = (x, scores, starts, ends, sources, weights, *reading), len(owners)
    scored = len(scores) or reading.direction is not None
    # A piece's result is then read like a source: a row, with a score and a weight.
    pieces = [
        x.new_empty(slots, x.shape[1]),
        *(x.new_empty(slots * bool(n)) for n in (scored, mean)),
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
        launch(kernel, min(spans, most or spans), *given, **_tile(x))


@triton.jit
def _read(
    x: tl.tensor,
    source: tl.tensor,
    gain: tl.tensor,
    bias: tl.tensor,
    WIDTH: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> tl.tensor:
    """Returns the sources' rows as they are stored, and as they are read."""
    columns = tl.arange(0, COLUMNS)[None, :]
    inside = (source[:, None] >= 0) & (columns < WIDTH)
    stored = tl.load(x + source[:, None] * WIDTH + columns, mask=inside, other=0)
    rows = stored
    if gain is not None:
        rows = stored * load_rows(gain, 1, 1, WIDTH, COLUMNS)
        rows += load_rows(bias, 1, 1, WIDTH, COLUMNS)
    return stored, rows


@triton.jit
def _accumulate(
    x: tl.tensor,
    scores: tl.tensor,
    sources: tl.tensor,
    weights: tl.tensor,
    gain: tl.tensor,
    bias: tl.tensor,
    direction: tl.tensor,
    first: tl.tensor,
    end: tl.tensor,
    WIDTH: tl.constexpr,
    COLUMNS: tl.constexpr,
    EDGES: tl.constexpr,
) -> tl.tensor:
    """Returns the weighted sum over some edges, their total weight, and the largest score."""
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
        _, rows = _read(x, source, gain, bias, WIDTH, COLUMNS)
        if scores is not None or direction is not None:
            if direction is None:
                score = tl.load(scores + source, mask=real, other=LOWEST)
            else:
                cosine = dots(rows, load_rows(direction, 1, 1, WIDTH, COLUMNS)) * inverse(
                    norms(rows)
                )
                score = tl.where(real, tl.sum(cosine, 1), LOWEST)
            # A running softmax: a new largest score shrinks what came before.
            new_top = tl.maximum(top, tl.max(score, 0))
            shrink = tl.exp(top - new_top)
            weight *= tl.exp(score - new_top)
            summed *= shrink
            total *= shrink
            top = new_top
        summed += tl.sum(rows * weight[:, None], 0)
        total += tl.sum(weight, 0)
        first += EDGES
    return summed, total, top


@triton.jit
def _inverse(total: tl.tensor) -> tl.tensor:
    return (total > 0).to(total.dtype) / tl.where(total > 0, total, 1)


@triton.jit(do_not_specialize_on_alignment=SCALARS)
def pieces_kernel(
    x: tl.tensor,
    scores: tl.tensor,
    starts: tl.tensor,
    ends: tl.tensor,
    sources: tl.tensor,
    weights: tl.tensor,
    gain: tl.tensor,
    bias: tl.tensor,
    direction: tl.tensor,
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
    _, first, end = span_of(slot, starts, ends, owners, 0, HUB, PIECE)
    summed, total, top = _accumulate(
        x, scores, sources, weights, gain, bias, direction, first, end, WIDTH, COLUMNS, EDGES
    )
    if tops is not None:
        tl.store(tops + slot, top)
    if totals is not None:
        tl.store(totals + slot, total)
        summed *= _inverse(total)
    tl.store(pieces + slot * WIDTH + columns, summed, mask=columns < WIDTH)


@triton.jit(do_not_specialize_on_alignment=SCALARS)
def spmm_kernel(
    x: tl.tensor,
    scores: tl.tensor,
    starts: tl.tensor,
    ends: tl.tensor,
    sources: tl.tensor,
    weights: tl.tensor,
    gain: tl.tensor,
    bias: tl.tensor,
    direction: tl.tensor,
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
            x, scores, sources, weights, gain, bias, direction, first, end, WIDTH, COLUMNS, EDGES
        )
    else:
        slot, count = slots_of(first, end, HUB, PIECE)
        if count > 0:
            summed, total, top = _accumulate(
                pieces,
                tops,
                None,
                totals,
                None,
                None,
                None,
                slot,
                slot + count,
                WIDTH,
                COLUMNS,
                EDGES,
            )
        else:
            summed, total, top = _accumulate(
                x,
                scores,
                sources,
                weights,
                gain,
                bias,
                direction,
                first,
                end,
                WIDTH,
                COLUMNS,
                EDGES,
            )
    scale = _inverse(total) if MEAN else tl.full((), 1, out.dtype.element_ty)
    tl.store(out + target * WIDTH + columns, summed * scale, mask=columns < WIDTH)
    tl.store(softmax + target * 2, top)
    tl.store(softmax + target * 2 + 1, scale)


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
            stored, rows = _read(x, source, gain, bias, WIDTH, COLUMNS)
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
