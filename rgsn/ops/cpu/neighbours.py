"""The kernel that sums one relation's messages on a whole graph, without gradients."""

import numpy as np
from numba import prange

from rgsn.ops.cpu.launch import Array, kernel, routine
from rgsn.ops.cpu.sparse import BATCH, TURN, sum_neighbours
from rgsn.ops.cpu.vectors import add_to, inner, scale_into


@kernel
def write_means(
    threads: int,
    x: Array,
    starts: Array,
    ends: Array,
    sources: Array,
    weights: Array,
    min_norm: float,
    factor: float,
    onto: bool,
    out: Array,
) -> None:
    """Writes `factor` times each target's weighted mean of `x` to `out`, or adds it `onto` that.

    Unless `min_norm` is 0, the mean is first scaled to length 1. `weights` may be empty.
    """
    for thread in prange(threads):
        turns = range(np.int64(thread) * TURN, len(starts), threads * TURN)
        room = np.empty(BATCH, x.dtype), np.empty(x.shape[1], x.dtype)
        _take_turns(turns, x, (starts, ends, sources, weights), min_norm, factor, onto, out, room)


@routine
def _take_turns(
    turns: range,
    x: Array,
    edges: tuple[Array, ...],
    min_norm: float,
    factor: float,
    onto: bool,
    out: Array,
    room: tuple[Array, Array],
) -> None:
    (starts, ends, sources, weights), (shares, row) = edges, room
    for turn in turns:
        for target in range(turn, min(turn + TURN, len(starts))):
            start, end = starts[target], ends[target]
            total = sum_neighbours(row, x, shares[:0], sources, weights, start, end, shares)[1]
            scale_into(row, 1 / total if total > 0 else 0.0, row)
            scale = factor / max(np.sqrt(inner(row, row)), min_norm) if min_norm else factor
            if onto:
                add_to(out[target], scale, row)
            else:
                scale_into(out[target], scale, row)
