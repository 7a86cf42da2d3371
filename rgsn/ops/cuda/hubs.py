"""Sharing a hub's edges among many programs, without telling the host which targets are hubs.

A hub's edges are cut into pieces. Each piece has a slot, which follows from where the hub's edges
start, so the number of slots is known beforehand.
"""

import triton
import triton.language as tl
from torch import Tensor

from rgsn.ops.cuda.launch import launch

HUB, PIECE = 4096, 512  # edges
SCANNED = 1024  # targets that one program looks through


def sizes() -> dict[str, int]:
    """Returns the constants that every kernel which handles hubs takes."""
    return {"HUB": HUB, "PIECE": PIECE}


def find_owners(starts: Tensor, ends: Tensor, edges: int) -> Tensor:
    """Returns each slot's hub, or -1. There are no slots if no target can be a hub."""
    targets = len(starts)
    like_a_grid = not targets or (edges % targets == 0 and edges // targets < HUB)
    if edges < HUB or like_a_grid:
        return starts.new_empty(0)
    owners = starts.new_full((edges // PIECE + edges // HUB + 1,), -1)
    programs = triton.cdiv(targets, SCANNED)
    launch(owners_kernel, programs, starts, ends, owners, targets, SCANNED=SCANNED, **sizes())
    return owners


@triton.jit
def slots_of(first: tl.tensor, end: tl.tensor, HUB: tl.constexpr, PIECE: tl.constexpr) -> tl.tensor:
    """A target's first slot, and how many it has: none unless it is a hub."""
    count = tl.where(end - first >= HUB, (end - first + PIECE - 1) // PIECE, 0)
    return first // PIECE + first // HUB, count


@triton.jit(do_not_specialize=["targets"])
def owners_kernel(
    starts: tl.tensor,
    ends: tl.tensor,
    owners: tl.tensor,
    targets: tl.tensor,
    SCANNED: tl.constexpr,
    HUB: tl.constexpr,
    PIECE: tl.constexpr,
) -> None:
    target = tl.program_id(0).to(tl.int64) * SCANNED + tl.arange(0, SCANNED)
    first = tl.load(starts + target, mask=target < targets, other=0)
    end = tl.load(ends + target, mask=target < targets, other=0)
    slot, count = slots_of(first, end, HUB, PIECE)
    left = tl.max(count, 0)
    while left > 0:
        left -= 1
        tl.store(owners + slot + left, target, mask=left < count)


@triton.jit
def span_of(
    span: tl.tensor,
    starts: tl.tensor,
    ends: tl.tensor,
    owners: tl.tensor,
    targets: tl.tensor,
    HUB: tl.constexpr,
    PIECE: tl.constexpr,
) -> tl.tensor:
    """A span's target and its share of the edges. Spans past `targets` are slots."""
    target = span
    if owners is None:
        first, end = tl.load(starts + target), tl.load(ends + target)
    else:
        slot = target - targets
        target = tl.where(slot < 0, target, tl.load(owners + slot, mask=slot >= 0, other=-1))
        first = tl.load(starts + target, mask=target >= 0, other=0)
        end = tl.load(ends + target, mask=target >= 0, other=0)
        first_slot, count = slots_of(first, end, HUB, PIECE)
        # A hub that is listed twice has one set of slots, which serves whoever owns the first.
        served = tl.load(owners + first_slot, mask=count > 0, other=-1)
        own_end = tl.where(served == target, first, end)
        first += tl.where(slot >= 0, tl.where(count > 0, slot - first_slot, 0), 0) * PIECE
        end = tl.where(slot >= 0, tl.minimum(first + PIECE, end), own_end)
        target = tl.where(slot >= 0, tl.maximum(served, 0), target)
    return target, first, end
