"""A LightGBM model as flat arrays, which answer many rows several times faster than it does."""

import re
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

# The bits of LightGBM's `decision_type`. Without the last, a gap is read as 0.
CATEGORICAL, DEFAULT_LEFT, KNOWS_GAPS = 1, 2, 8
TINY = np.float32(1e-35)  # LightGBM reads a value up to this size as 0


class Forest(NamedTuple):
    """The splits and the leaves of all trees, end to end. A split comes before its children."""

    splits: NDArray  # where each tree's begin, and where the last one's end
    leaves: NDArray  # likewise
    features: NDArray  # of each split
    thresholds: NDArray  # the largest float32 that goes left; or its set's number of words
    gaps_left: NDArray
    children: NDArray  # (splits, 2), numbered within the tree; ~n is its leaf n
    sets: NDArray  # where the split's categories begin in `members`; -1 if it tests a number
    members: NDArray  # words of 32 bits, set for the categories that go left
    values: NDArray  # of each leaf
    outputs: int  # to which the trees belong in turn

    @staticmethod
    def parse(model: str) -> "Forest":
        """From LightGBM's text, as `grow_trees` gives it."""

        def field(name: str, kind: type = np.int32) -> NDArray:
            lines = re.findall(f"\n{name}=(.*)", model)
            return np.array(" ".join(lines).split(), np.float64).astype(kind)

        sizes, kinds, limits = (
            field("num_leaves"),
            field("decision_type"),
            field("threshold", float),
        )
        with np.errstate(over="ignore"):  # 1e300 stands for infinity
            nearest = limits.astype(np.float32)
        too_high = (nearest > limits) | (nearest == -TINY)
        thresholds = np.where(too_high, np.nextafter(nearest, -np.inf), nearest)
        words = np.diff(field("cat_boundaries"))  # each tree's start again from 0
        words, is_set, sets = words[words > 0], kinds & CATEGORICAL > 0, np.full(len(kinds), -1)
        thresholds[is_set], sets[is_set] = words, words.cumsum() - words
        return Forest(
            np.append(0, (sizes - 1).cumsum()),
            np.append(0, sizes.cumsum()),
            field("split_feature"),
            thresholds,
            np.where(kinds & KNOWS_GAPS, kinds & DEFAULT_LEFT > 0, limits >= 0),
            np.column_stack([field("left_child"), field("right_child")]),
            sets,
            field("cat_threshold", np.int64),
            field("leaf_value", float),
            int(field("num_tree_per_iteration")[0]),
        )

    def predict(self, rows: NDArray) -> NDArray:
        """LightGBM's raw scores of float32 `rows`, bit for bit, as (rows, outputs)."""
        from rgsn.ops.cpu.trees import add_leaves  # which brings in Numba

        out = np.zeros((len(rows), self.outputs))
        add_leaves(np.ascontiguousarray(rows), *self[:-1], out)
        return out
