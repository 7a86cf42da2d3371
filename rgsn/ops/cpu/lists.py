"""Kernels on nodes' lists of neighbours."""

from numba import prange

from rgsn.ops.cpu.launch import Array, kernel


@kernel
def list_positions(starts: Array, targets: Array, offsets: Array, positions: Array) -> None:
    """Writes where each edge of `targets` lies. Theirs fill `positions` from `offsets` on."""
    for index, target in enumerate(targets):
        for at in range(offsets[index], offsets[index + 1]):
            positions[at] = starts[target] + at - offsets[index]


@kernel
def mark_equal_lists(
    starts: Array,
    ends: Array,
    sources: Array,
    weights: Array,
    source_numbers: Array,
    target_numbers: Array,
    old_starts: Array,
    old_ends: Array,
    old_sources: Array,
    old_weights: Array,
    tolerance: float,
    same: Array,
) -> None:
    """Writes to `same` whether each target has its old list, in the same order.

    The `numbers` are those that the nodes have in the old version, or later ones for new nodes.
    Weights have a row for each edge, or no columns.
    """
    for target in prange(len(starts)):
        old, count = target_numbers[target], ends[target] - starts[target]
        equal = old < len(old_starts) and count == old_ends[old] - old_starts[old]
        for step in range(count if equal else 0):
            edge, old_edge = starts[target] + step, old_starts[old] + step
            equal &= source_numbers[sources[edge]] == old_sources[old_edge]
            for column in range(weights.shape[1]):
                before = old_weights[old_edge, column]
                equal &= abs(weights[edge, column] - before) <= tolerance * abs(before)
        same[target] = equal
