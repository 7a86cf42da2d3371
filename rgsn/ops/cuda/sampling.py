"""The kernel behind `ops.sample_positions`. It picks exactly what the CPU's picks."""

import triton
import triton.language as tl
from torch import Tensor

from rgsn.ops.cuda.launch import launch

TILE = 1024  # picks that one program holds


def sample_positions(degrees: Tensor, streams: Tensor, key: Tensor, picks: Tensor) -> None:
    """Fills `picks` by Floyd's algorithm."""
    rows, count = picks.shape
    slots = triton.next_power_of_2(count)
    tile = {"ROWS": max(TILE // slots, 1), "SLOTS": slots}
    programs = triton.cdiv(rows, tile["ROWS"])
    launch(sample_kernel, programs, degrees, streams, key, picks, rows, COUNT=count, **tile)


@triton.jit
def _splitmix(state: tl.tensor, index: tl.tensor) -> tl.tensor:
    z = state.to(tl.uint64) + (index + 1).to(tl.uint64) * 0x9E3779B97F4A7C15
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9
    z = (z ^ (z >> 27)) * 0x94D049BB133111EB
    return z ^ (z >> 31)


@triton.jit(do_not_specialize=["rows"])
def sample_kernel(
    degrees: tl.tensor,
    streams: tl.tensor,
    key: tl.tensor,
    picks: tl.tensor,
    rows: tl.tensor,
    COUNT: tl.constexpr,
    ROWS: tl.constexpr,
    SLOTS: tl.constexpr,
) -> None:
    row, slots = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS), tl.arange(0, SLOTS)
    degree = tl.load(degrees + row, mask=row < rows, other=0)
    state = _splitmix(tl.load(key), tl.load(streams + row, mask=row < rows, other=0))
    chosen = tl.full((ROWS, SLOTS), -1, tl.int32)
    for slot in range(COUNT):
        index = tl.zeros((ROWS,), tl.int64) + slot
        top = degree - COUNT + index
        pick = (((_splitmix(state, index) >> 32).to(tl.int64) * (top + 1)) >> 32).to(tl.int32)
        taken = tl.max((chosen == pick[:, None]).to(tl.int32), 1) > 0
        pick = tl.where(taken, top.to(tl.int32), pick)
        pick = tl.where(degree <= COUNT, tl.where(index < degree, index, -1).to(tl.int32), pick)
        chosen = tl.where(slots[None, :] == slot, pick[:, None], chosen)
    inside = (row[:, None] < rows) & (slots[None, :] < COUNT)
    tl.store(picks + row[:, None] * COUNT + slots[None, :], chosen, mask=inside)
