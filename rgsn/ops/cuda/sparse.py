"""The kernels behind `ops.spmm`: a program for each target, a tile at a time."""

from typing import NamedTuple

import triton
import triton.language as tl
from torch import Tensor

from rgsn.ops.cuda import hubs
from rgsn.ops.cuda.hubs import slots_of, span_of
from rgsn.ops.cuda.launch import launch
from rgsn.ops.cuda.tiles import dots, inverse, load_rows, norms

TILE = 1024  # values that one warp holds
MAX_EDGES, MAX_WARPS = 32, 8
# Stands in for minus infinity, which would make NaN of a tile with no edge in it.
LOWEST = tl.constexpr(-3e38)
# Read an element at a time, so that their alignment need not make another variant of a kernel.
SCALARS = ["scores", "starts", "ends", "sources", "weights", "softmax", "scores_grad"]


class Reading(NamedTuple):
    """What is done to a source's row as it is read: `row * gain + bias`, which is then scored by
    its cosine with `direction`. Each is (width,); a gradient has some such rows to add up."""

    gain: Tensor | None = None
    bias: Tensor | None = None
    direction: Tensor | None = None


PLAIN = Reading()


def edge_tile(x: Tensor) -> dict[str, int]:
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
    launch(pieces_kernel, slots, *given, *pieces, owners, **edge_tile(x))
    launch(spmm_kernel, len(starts), *given, *pieces, out, softmax, MEAN=mean, **edge_tile(x))


@triton.jit
def read_rows(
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
        _, rows = read_rows(x, source, gain, bias, WIDTH, COLUMNS)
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
