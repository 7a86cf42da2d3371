"""The kernel behind `ops.Instances`."""

import numpy as np
from numba import prange

from rgsn.ops.cpu.launch import Array, kernel, routine
from rgsn.ops.cpu.random import splitmix


@routine
def _last_at_most(ascending: Array, low: int, high: int, value: int) -> int:
    """Without a branch on the values, which could not be predicted."""
    count = high - low
    while count > 1:
        half = count >> 1
        low += half * (ascending[np.uint64(low + half)] <= value)
        count -= half
    return low


@kernel
def draw(
    first_nodes: Array,
    first_edges: Array,
    passed: Array,
    sources: Array,
    pair_starts: Array,
    pair_ends: Array,
    pair_sources: Array,
    pair_counts: Array,
    targets: Array,
    counts: Array,
    offsets: Array,
    key: int,
    paths: Array,
) -> None:
    """Proposes instances uniformly, and rejects those already taken or by their weight."""
    length = paths.shape[1] - 1
    for row in prange(len(targets)):
        target, wanted = targets[row], offsets[row + 1] - offsets[row]
        everything, rarest = wanted == counts[target], np.inf
        if not everything:
            for pair in range(pair_starts[target], pair_ends[target]):
                rarest = min(rarest, pair_counts[pair])
        ranks, state, found, tries = np.empty(wanted, np.int64), splitmix(key, target), 0, 0
        while found < wanted:
            tries += 2
            drawn = np.int64(splitmix(state, tries) >> np.uint64(1)) % counts[target]
            rank = ranks[found] = found if everything else drawn
            at = offsets[row] + found
            paths[at, length] = target
            for step in range(length - 1, -1, -1):
                node = first_nodes[step] + paths[at, step + 1]
                rank += passed[first_edges[node]]
                edge = _last_at_most(passed, first_edges[node], first_edges[node + 1], rank)
                paths[at, step], rank = sources[edge], rank - passed[edge]
            accepted = True
            if not everything:
                pair = _last_at_most(
                    pair_sources, pair_starts[target], pair_ends[target], paths[at, 0]
                )
                chance = np.sqrt(np.sqrt(rarest / pair_counts[pair]))
                accepted = splitmix(state, tries + 1) / 2.0**64 < chance
                for earlier in range(found if accepted else 0):
                    accepted &= ranks[earlier] != ranks[found]
            found += accepted
