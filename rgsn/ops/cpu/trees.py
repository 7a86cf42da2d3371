"""The kernel behind `ensemble.forest`."""

import numpy as np
from numba import prange

from rgsn.ops.cpu.launch import Array, kernel

BLOCK = 256  # rows


@kernel
def add_leaves(
    x: Array,
    splits: Array,
    leaves: Array,
    features: Array,
    thresholds: Array,
    gaps_left: Array,
    children: Array,
    sets: Array,
    members: Array,
    values: Array,
    out: Array,
) -> None:
    """Adds each row's leaf of each tree to `out`. `Forest` describes the arguments.

    A block of rows meets every split in turn, and the rows that stand at it move on. That is more
    work than following each row down, but it has no branch and fills the vector registers.
    """
    for block in prange(-(-len(x) // BLOCK)):
        first = block * BLOCK
        count = min(BLOCK, len(x) - first)
        columns, nodes = np.empty((x.shape[1], BLOCK), np.float32), np.empty(BLOCK, np.int32)
        for row in range(count):
            for column in range(x.shape[1]):
                columns[column, row] = x[first + row, column]
        for tree in range(len(splits) - 1):
            for row in range(count):
                nodes[row] = 0 if splits[tree + 1] > splits[tree] else -1
            for split in range(splits[tree], splits[tree + 1]):
                here, cells = np.int32(split - splits[tree]), columns[features[split]]
                left, right, threshold = children[split, 0], children[split, 1], thresholds[split]
                if sets[split] < 0:
                    for_gaps = left if gaps_left[split] else right
                    for row in range(count):
                        child = right if cells[row] > threshold else for_gaps
                        child = left if cells[row] <= threshold else child
                        nodes[row] = child if nodes[row] == here else nodes[row]
                    continue
                for row in range(count):
                    if nodes[row] == here:
                        code, nodes[row] = cells[row], right
                        if 0 <= code < 32 * threshold:
                            word = members[sets[split] + int(code) // 32]
                            nodes[row] = left if word >> int(code) % 32 & 1 else right
            for row in range(count):
                out[first + row, tree % out.shape[1]] += values[leaves[tree] + ~nodes[row]]
