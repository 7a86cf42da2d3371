"""A batch's input rows: look-up, FLAG's shift, dropout and standardisation in one pass."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor
from torch.autograd.function import once_differentiable

from rgsn.ops.cuda.launch import launch
from rgsn.ops.cuda.tiles import TILE, standardize, standardize_backward, tile_of, tiling


class StandardRows(torch.autograd.Function):
    """The rows of `ops.gather_scaled`. `x` gets a gradient only when `rows` is None."""

    @staticmethod
    def forward(
        ctx: Any, x: Tensor, rows: Tensor | None, shift: Tensor | None, drop: float, eps: float
    ) -> Tensor:
        count, width = len(x if rows is None else rows), x.shape[1]
        ctx.programs, tile = tiling(count, width)
        ctx.constants = tile | {"DROP": drop, "EPS": eps}
        # A tensor, so that each replay of a captured step draws a new mask.
        seeds = torch.randint(2**31, (2,), device=x.device) if drop else None
        out, factors = x.new_empty(count, width), x.new_empty(count)
        given = (None if part is None else part.contiguous() for part in (x, rows, shift))
        launch(standard_kernel, ctx.programs, *given, seeds, out, factors, count, **ctx.constants)
        ctx.save_for_backward(seeds, out, factors)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> Any:
        x_grad, (for_x, _, for_shift, *_) = grad.new_empty(grad.shape), ctx.needs_input_grad
        given = grad.contiguous(), *ctx.saved_tensors, x_grad, len(grad)
        launch(standard_backward_kernel, ctx.programs, *given, **ctx.constants)
        return x_grad if for_x else None, None, x_grad if for_shift else None, None, None


def flag_ascent(shift: Tensor, gradient: Tensor, step_size: float) -> None:
    """Adds `step_size · sign(gradient)` to `shift`."""
    count = shift.numel()
    launch(
        ascent_kernel, triton.cdiv(count, TILE), shift, gradient, count, STEP=step_size, TILE=TILE
    )


@triton.jit
def _dropout(x: tl.tensor, cells: tl.tensor, seeds: tl.tensor, DROP: tl.constexpr) -> tl.tensor:
    """Each cell's fate is a MurmurHash3 of its number, which is much cheaper than Philox."""
    if seeds is not None:
        z = cells.to(tl.uint32) * 0x9E3779B9 + tl.load(seeds).to(tl.uint32)
        z = (z ^ (z >> 16)) * 0x85EBCA6B + tl.load(seeds + 1).to(tl.uint32)
        z = (z ^ (z >> 13)) * 0xC2B2AE35
        x = tl.where((z >> 8).to(tl.float32) >= DROP * 2**24, x * (1 / (1 - DROP)), 0)
    return x


@triton.jit(do_not_specialize=["count"], do_not_specialize_on_alignment=["rows"])
def standard_kernel(
    x: tl.tensor,
    rows: tl.tensor,
    shift: tl.tensor,
    seeds: tl.tensor,
    out: tl.tensor,
    factors: tl.tensor,
    count: tl.tensor,
    ROWS: tl.constexpr,
    WIDTH: tl.constexpr,
    COLUMNS: tl.constexpr,
    DROP: tl.constexpr,
    EPS: tl.constexpr,
) -> None:
    first = tl.program_id(0).to(tl.int64) * ROWS
    row = first + tl.arange(0, ROWS)[:, None]
    cells, inside = tile_of(first, count, ROWS, WIDTH, COLUMNS)
    source = row
    if rows is not None:
        source = tl.maximum(tl.load(rows + row, mask=row < count, other=0), 0).to(tl.int64)
    values = tl.load(x + source * WIDTH + tl.arange(0, COLUMNS)[None, :], mask=inside, other=0)
    if shift is not None:
        values += tl.load(shift + cells, mask=inside, other=0)
    standard, factor = standardize(_dropout(values, cells, seeds, DROP), inside, WIDTH, EPS)
    tl.store(out + cells, standard, mask=inside)
    tl.store(factors + row, factor, mask=row < count)


@triton.jit(do_not_specialize=["count"])
def standard_backward_kernel(
    grad: tl.tensor,
    seeds: tl.tensor,
    out: tl.tensor,
    factors: tl.tensor,
    x_grad: tl.tensor,
    count: tl.tensor,
    ROWS: tl.constexpr,
    WIDTH: tl.constexpr,
    COLUMNS: tl.constexpr,
    DROP: tl.constexpr,
) -> None:
    first = tl.program_id(0).to(tl.int64) * ROWS
    row = first + tl.arange(0, ROWS)[:, None]
    cells, inside = tile_of(first, count, ROWS, WIDTH, COLUMNS)
    incoming, standard = tl.load(grad + cells, inside, 0), tl.load(out + cells, inside, 0)
    pulled = standardize_backward(incoming, standard, tl.load(factors + row, row < count, 0), WIDTH)
    tl.store(x_grad + cells, _dropout(pulled, cells, seeds, DROP), mask=inside)


@triton.jit
def ascent_kernel(
    shift: tl.tensor, gradient: tl.tensor, count: tl.tensor, STEP: tl.constexpr, TILE: tl.constexpr
) -> None:
    at = tl.program_id(0).to(tl.int64) * TILE + tl.arange(0, TILE)
    slope = tl.load(gradient + at, mask=at < count)
    sign = (slope > 0).to(slope.dtype) - (slope < 0).to(slope.dtype)
    tl.store(shift + at, tl.load(shift + at, mask=at < count) + sign * STEP, mask=at < count)
