"""Tables of node ids, and the joins between them."""

from collections.abc import Collection

import numpy as np
from scipy import sparse

from rgsn.graph.arrays import Ids, bound_of, encode, group, ranges, stable_order
from rgsn.rewrite.structure import Variable

Rows = dict[Variable, Ids]  # at least one column


def length(rows: Rows) -> int:
    return len(next(iter(rows.values())))


def take(rows: Rows, chosen: Ids) -> Rows:
    return {variable: ids[chosen] for variable, ids in rows.items()}


def without_repeats(rows: Rows) -> Rows:
    _, first = group(list(rows.values()))
    return rows if len(first) == length(rows) else take(rows, first)


class Join:
    """On the shared variables; with none, every row meets every row. Knows its size up front."""

    def __init__(self, one: Rows, other: Rows) -> None:
        self.left, self.right = (one, other) if length(one) >= length(other) else (other, one)
        self.shared = [variable for variable in self.left if variable in self.right]
        split = length(self.left)
        keys = [np.concatenate([self.left[v], self.right[v]]) for v in self.shared]
        codes, bound = encode(keys or [np.zeros(split + length(self.right), np.int64)])
        self._left_codes, self._right_codes = codes[:split], codes[split:]
        self._counts = np.bincount(self._right_codes, minlength=bound)
        self._partners = self._counts[self._left_codes]
        self.size = int(self._partners.sum())
        self.growth = self.size / max(split, 1)

    def rows(self, wanted: Collection[Variable]) -> Rows:
        counts, partners = self._counts, self._partners
        if bound_of(counts) <= 2:  # at most one partner each, which needs no sorting
            partner = np.empty(len(counts), np.int64)
            partner[self._right_codes] = np.arange(len(self._right_codes))
            left = slice(None) if self.size == len(partners) else partners.nonzero()[0]
            right = partner[self._left_codes[left]]
            rows = {v: ids[left] for v, ids in self.left.items() if v in wanted}
        else:
            starts = (counts.cumsum() - counts)[self._left_codes]
            right = stable_order(self._right_codes)[ranges(starts, partners)]
            rows = {v: ids.repeat(partners) for v, ids in self.left.items() if v in wanted}
        return rows | {
            v: ids[right] for v, ids in self.right.items() if v in wanted and v not in rows
        }

    def as_product(self, wanted: Collection[Variable]) -> "Product | None":
        """If each side is wanted for one variable, which the other lacks."""
        ends = [[v for v in side if v in wanted] for side in (self.left, self.right)]
        if any(len(end) != 1 or end[0] in self.shared for end in ends) or self.growth <= 1:
            return None
        (near,), (far,), middles = *ends, len(self._counts)
        return Product(
            near,
            far,
            _matrix(self.left[near], self._left_codes, (bound_of(self.left[near]), middles)),
            _matrix(self._right_codes, self.right[far], (middles, bound_of(self.right[far]))),
        )


class Product:
    """The distinct pairs of a join. Through a hub they are far fewer than its rows."""

    def __init__(
        self, near: Variable, far: Variable, first: sparse.csr_array, second: sparse.csr_array
    ) -> None:
        self.near, self.far, self.first, self.second = near, far, first, second
        reach = first @ np.diff(second.indptr).astype(np.int64)
        ends = np.count_nonzero(np.bincount(second.indices))
        self.size = int(np.minimum(reach, ends).sum())  # at most

    def rows(self) -> Rows:
        pairs = (self.first @ self.second).tocoo()
        return {self.near: pairs.row.astype(np.int64), self.far: pairs.col.astype(np.int64)}


def _matrix(rows: Ids, columns: Ids, shape: tuple[int, int]) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(rows), bool), (rows, columns)), shape=shape)
