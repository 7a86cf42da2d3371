"""The kernels behind `ops.sampling`. They pick exactly what the CPU's pick."""

from collections.abc import Sequence

import torch
import triton
import triton.language as tl
from torch import Tensor

from rgsn.ops.cuda.launch import launch
from rgsn.ops.sparse import Adjacency

TILE = 512  # picks or ids that one program holds


def _tiling(rows: int, count: int) -> tuple[int, dict[str, int]]:
    slots = triton.next_power_of_2(count)
    tile = {"COUNT": count, "ROWS": max(TILE // slots, 1), "SLOTS": slots}
    return triton.cdiv(rows, tile["ROWS"]), tile


def sample_positions(degrees: Tensor, streams: Tensor, key: Tensor, picks: Tensor) -> None:
    """Fills `picks` by Floyd's algorithm."""
    programs, tile = _tiling(*picks.shape)
    launch(sample_kernel, programs, degrees, streams, key, picks, len(picks), **tile)


def draw_edges(
    pool: Sequence[Adjacency], ids: Tensor, key: Tensor, count: int, streams: tuple[int, int]
) -> list[Adjacency]:
    """`ops.draw_edges` in one launch, for edges without weights."""
    rows, (programs, tile) = len(ids), _tiling(len(ids), count)
    sources = ids.new_empty(len(pool), rows * count, dtype=torch.int32)
    bounds = ids.new_empty(1 + len(pool), rows, dtype=torch.int64)  # the starts, then each's ends
    edges = zip(*(each.csr() for each in pool), strict=True)
    launch(
        draw_kernel,
        programs,
        ids.contiguous(),
        *edges,
        key,
        *streams,
        sources,
        bounds,
        rows,
        **tile,
    )
    return [Adjacency(bounds[0], *each) for each in zip(bounds[1:], sources, strict=True)]


def unique(ids: Tensor, bound: int, size: int) -> tuple[Tensor, Tensor, Tensor]:
    """`ops.unique` with a `size`: a running count over marks gives each id its place."""
    ids, programs = ids.contiguous(), triton.cdiv(len(ids), TILE)
    seen, found, places = ids.new_zeros(bound + 1), ids.new_full((size,), -1), torch.empty_like(ids)
    launch(mark_kernel, programs, ids, seen, len(ids), TILE=TILE)
    running = seen.cumsum(0, dtype=torch.int32)
    launch(number_kernel, programs, ids, running, found, places, len(ids), size, TILE=TILE)
    return found, places, running[-1]


@triton.jit
def _splitmix(state: tl.tensor, index: tl.tensor) -> tl.tensor:
    z = state.to(tl.uint64) + (index + 1).to(tl.uint64) * 0x9E3779B97F4A7C15
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9
    z = (z ^ (z >> 27)) * 0x94D049BB133111EB
    return z ^ (z >> 31)


@triton.jit
def _floyd(
    degree: tl.tensor, state: tl.tensor, COUNT: tl.constexpr, SLOTS: tl.constexpr
) -> tl.tensor:
    """Each row's `COUNT` picks below its degree, padded with -1."""
    slots = tl.arange(0, SLOTS)
    chosen = tl.full((degree.shape[0], SLOTS), -1, tl.int32)
    for slot in range(COUNT):
        index = tl.zeros_like(degree) + slot
        top = degree - COUNT + index
        pick = (((_splitmix(state, index) >> 32).to(tl.int64) * (top + 1)) >> 32).to(tl.int32)
        taken = tl.max((chosen == pick[:, None]).to(tl.int32), 1) > 0
        pick = tl.where(taken, top.to(tl.int32), pick)
        pick = tl.where(degree <= COUNT, tl.where(index < degree, index, -1).to(tl.int32), pick)
        chosen = tl.where(slots[None, :] == slot, pick[:, None], chosen)
    return chosen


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
    inside = (row[:, None] < rows) & (slots[None, :] < COUNT)
    chosen = _floyd(degree, state, COUNT, SLOTS)
    tl.store(picks + row[:, None] * COUNT + slots[None, :], chosen, mask=inside)


@triton.jit(
    do_not_specialize=["stream_step", "stream_offset", "rows"],
    do_not_specialize_on_alignment=["ids", "key"],
)
def draw_kernel(
    ids: tl.tensor,
    starts: tl.tensor,
    ends: tl.tensor,
    sources: tl.tensor,
    key: tl.tensor,
    stream_step: tl.tensor,
    stream_offset: tl.tensor,
    drawn: tl.tensor,
    bounds: tl.tensor,
    rows: tl.tensor,
    COUNT: tl.constexpr,
    ROWS: tl.constexpr,
    SLOTS: tl.constexpr,
) -> None:
    """`starts`, `ends` and `sources` are tuples, with an array for each relation."""
    row, slots = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS), tl.arange(0, SLOTS)
    node = tl.load(ids + row, mask=row < rows, other=-1).to(tl.int64)
    real, degree = node >= 0, tl.zeros_like(node)
    for r in tl.static_range(len(starts)):
        degree += tl.load(ends[r] + node, real, 0) - tl.load(starts[r] + node, real, 0)
    state = _splitmix(tl.load(key), node * stream_step + stream_offset)
    position = _floyd(degree, state, COUNT, SLOTS).to(tl.int64)
    inside = (row[:, None] < rows) & (slots[None, :] < COUNT)
    tl.store(bounds + row, row * COUNT, mask=row < rows)
    for r in tl.static_range(len(starts)):
        first = tl.load(starts[r] + node, real, 0)[:, None]
        own = tl.load(ends[r] + node, real, 0)[:, None] - first
        exists = (position >= 0) & (position < own)
        # A target's edges go to the front of its slots, and -1 fills them from the back.
        filled = tl.cumsum(exists.to(tl.int32), 1)
        slot = tl.where(exists, filled - 1, COUNT - 1 - slots[None, :] + filled)
        source = tl.load(sources[r] + first + position, exists, -1)
        tl.store(drawn + (r * rows + row[:, None]) * COUNT + slot, source, mask=inside)
        tl.store(bounds + (r + 1) * rows + row, row * COUNT + tl.max(filled, 1), mask=row < rows)
        position -= own


@triton.jit(do_not_specialize=["count"])
def mark_kernel(ids: tl.tensor, seen: tl.tensor, count: tl.tensor, TILE: tl.constexpr) -> None:
    at = tl.program_id(0).to(tl.int64) * TILE + tl.arange(0, TILE)
    node = tl.load(ids + at, mask=at < count, other=-1)
    tl.store(seen + node, 1, mask=node >= 0)


@triton.jit(do_not_specialize=["count", "size"])
def number_kernel(
    ids: tl.tensor,
    running: tl.tensor,
    found: tl.tensor,
    places: tl.tensor,
    count: tl.tensor,
    size: tl.tensor,
    TILE: tl.constexpr,
) -> None:
    at = tl.program_id(0).to(tl.int64) * TILE + tl.arange(0, TILE)
    node = tl.load(ids + at, mask=at < count, other=-1)
    place = tl.load(running + node, mask=node >= 0, other=0) - 1
    place = tl.where(place < size, place, -1)
    tl.store(places + at, place, mask=at < count)
    tl.store(found + place, node, mask=place >= 0)
