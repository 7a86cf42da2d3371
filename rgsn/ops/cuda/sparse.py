"""Kernels behind `ops.pool` and `ops.edgewise`: a program for each target, a tile at a time."""

from typing import Any

import triton
import triton.language as tl
from torch import Tensor

from rgsn.ops.cuda.launch import launch

TILE = 4096  # values that one program holds
MOST_EDGES = 32
# Stands in for minus infinity, which would make NaN of a tile with no edge in it.
LOWEST = tl.constexpr(-3e38)


def _tile(x: Tensor) -> dict[str, int]:
    columns = triton.next_power_of_2(x.shape[1])
    edges = min(max(TILE // columns, 2), MOST_EDGES)
    return {"WIDTH": x.shape[1], "COLUMNS": columns, "EDGES": edges, "num_warps": 2}


def pool(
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
    if len(x) and len(sources):
        edges = starts, ends, sources, weights
        launch(pool_kernel, len(starts), x, scores, *edges, out, softmax, MEAN=mean, **_tile(x))
    else:
        out.zero_()
        softmax.zero_()


def pool_gradient(
    x: Tensor, scores: Tensor, starts: Tensor, ends: Tensor, sources: Tensor, *rest: Any
) -> None:
    if len(x) and len(sources):
        arguments = x, scores, starts, ends, sources, *rest
        launch(pool_gradient_kernel, len(starts), *arguments, **_tile(x))


def dots(a: Tensor, b: Tensor, starts: Tensor, ends: Tensor, sources: Tensor, out: Tensor) -> None:
    if len(b) and len(sources):
        launch(dots_kernel, len(starts), a, b, starts, ends, sources, out, **_tile(a))


@triton.jit
def pool_kernel(
    x: tl.tensor,
    scores: tl.tensor,
    starts: tl.tensor,
    ends: tl.tensor,
    sources: tl.tensor,
    weights: tl.tensor,
    out: tl.tensor,
    softmax: tl.tensor,
    MEAN: tl.constexpr,
    WIDTH: tl.constexpr,
    COLUMNS: tl.constexpr,
    EDGES: tl.constexpr,
) -> None:
    target, columns = tl.program_id(0).to(tl.int64), tl.arange(0, COLUMNS)
    first, end = tl.load(starts + target), tl.load(ends + target)
    pooled = tl.zeros((COLUMNS,), out.dtype.element_ty)
    total = tl.full((), 0, out.dtype.element_ty)
    top = tl.full((), LOWEST, out.dtype.element_ty)
    while first < end:
        edges = first + tl.arange(0, EDGES)
        source = tl.load(sources + edges, mask=edges < end, other=-1).to(tl.int64)
        real = source >= 0
        weight = real.to(out.dtype.element_ty)
        if weights is not None:
            weight = tl.load(weights + edges, mask=real, other=0)
        if scores is not None:  # a running softmax: a new largest score shrinks what came before
            score = tl.load(scores + source, mask=real, other=LOWEST)
            new_top = tl.maximum(top, tl.max(score, 0))
            shrink = tl.exp(top - new_top)
            weight *= tl.exp(score - new_top)
            pooled *= shrink
            total *= shrink
            top = new_top
        inside = real[:, None] & (columns[None, :] < WIDTH)
        rows = tl.load(x + source[:, None] * WIDTH + columns[None, :], mask=inside, other=0)
        pooled += tl.sum(rows * weight[:, None], 0)
        total += tl.sum(weight, 0)
        first += EDGES
    scale = tl.full((), 1, out.dtype.element_ty)
    if MEAN:
        scale = scale / tl.where(total > 0, total, scale)
    tl.store(out + target * WIDTH + columns, pooled * scale, mask=columns < WIDTH)
    tl.store(softmax + target * 2, top)
    tl.store(softmax + target * 2 + 1, scale)


@triton.jit
def pool_gradient_kernel(
    x: tl.tensor,
    scores: tl.tensor,
    starts: tl.tensor,
    ends: tl.tensor,
    sources: tl.tensor,
    weights: tl.tensor,
    grad: tl.tensor,
    out: tl.tensor,
    softmax: tl.tensor,
    x_grad: tl.tensor,
    scores_grad: tl.tensor,
    WIDTH: tl.constexpr,
    COLUMNS: tl.constexpr,
    EDGES: tl.constexpr,
) -> None:
    target, columns = tl.program_id(0).to(tl.int64), tl.arange(0, COLUMNS)
    first, end = tl.load(starts + target), tl.load(ends + target)
    top, scale = tl.load(softmax + target * 2), tl.load(softmax + target * 2 + 1)
    incoming = tl.load(grad + target * WIDTH + columns, mask=columns < WIDTH, other=0)
    pooled = tl.load(out + target * WIDTH + columns, mask=columns < WIDTH, other=0)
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
            pull = tl.sum((rows - pooled[None, :]) * incoming[None, :], 1)
            tl.atomic_add(scores_grad + source, share * pull, mask=real, sem="relaxed")
        if x_grad is not None:
            spread = share[:, None] * incoming[None, :]
            tl.atomic_add(x_grad + cells, spread, mask=inside, sem="relaxed")
        first += EDGES


@triton.jit
def dots_kernel(
    a: tl.tensor,
    b: tl.tensor,
    starts: tl.tensor,
    ends: tl.tensor,
    sources: tl.tensor,
    out: tl.tensor,
    WIDTH: tl.constexpr,
    COLUMNS: tl.constexpr,
    EDGES: tl.constexpr,
) -> None:
    target, columns = tl.program_id(0).to(tl.int64), tl.arange(0, COLUMNS)
    first, end = tl.load(starts + target), tl.load(ends + target)
    own = tl.load(a + target * WIDTH + columns, mask=columns < WIDTH, other=0)
    while first < end:
        edges = first + tl.arange(0, EDGES)
        source = tl.load(sources + edges, mask=edges < end, other=-1).to(tl.int64)
        inside = (source[:, None] >= 0) & (columns[None, :] < WIDTH)
        rows = tl.load(b + source[:, None] * WIDTH + columns[None, :], mask=inside, other=0)
        tl.store(out + edges, tl.sum(rows * own[None, :], 1), mask=edges < end)
        first += EDGES
