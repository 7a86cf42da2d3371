"""Tables of node ids, and the joins between them."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
from scipy import sparse

from rgsn.graph.arrays import Ids, bound_of, encode_both, group, ranges, stable_order
from rgsn.rewrite.errors import BudgetError
from rgsn.rewrite.language.ir import JOIN_KEY, Variable

Rows = dict[Variable, Ids]  # a table: at least one column


def length(rows: Rows) -> int:
    return len(next(iter(rows.values())))


def take(rows: Rows, chosen: Ids) -> Rows:
    """The `chosen` rows of a table."""
    return {variable: ids[chosen] for variable, ids in rows.items()}


def without_repeats(rows: Rows) -> Rows:
    """The distinct rows of a table, in their order."""
    _, first = group(list(rows.values()))
    return rows if len(first) == length(rows) else take(rows, first)


class Budget(NamedTuple):
    """The most rows that a join may have, and the place in the rule to blame for more."""

    place: str
    rows: int

    def check(self, size: int, variables: Collection[Variable]) -> None:
        if size > self.rows:
            names = ", ".join(variable.name for variable in variables if variable.type)
            raise BudgetError(
                f"{self.place}: matching {names} takes a join of {size:,} rows, and "
                f"the budget is {self.rows:,}. Narrow the pattern, or raise the row budget."
            )


class Join:
    """A natural join, or a cross product if no variable is shared. `size` is known at once."""

    def __init__(self, one: Rows, other: Rows) -> None:
        self.left, self.right = (one, other) if length(one) >= length(other) else (other, one)
        self.shared = [variable for variable in self.left if variable in self.right]
        keys = [
            [side[variable] for variable in self.shared] or [np.zeros(length(side), np.int64)]
            for side in (self.left, self.right)
        ]
        self._left_codes, self._right_codes, self.key_count = encode_both(*keys)
        # Edges that were made together list their nodes in one order.
        self._aligned = _is_same_ascending(self._left_codes, self._right_codes)
        self.size = length(self.left)
        if not self._aligned:
            self._counts = np.bincount(self._right_codes, minlength=self.key_count)
            self.size = int(np.bincount(self._left_codes, minlength=self.key_count) @ self._counts)
        self.growth = self.size / max(length(self.left), 1)

    def rows(self, wanted: Collection[Variable]) -> Rows:
        """Builds the joined table, with the `wanted` columns."""
        rows = {v: ids for v, ids in self.left.items() if v in wanted}
        joined = {v: ids for v, ids in self.right.items() if v in wanted and v not in rows}
        if self._aligned:
            return rows | joined
        if bound_of(counts := self._counts) <= 2:  # at most one partner each: no sorting
            partner = np.full(len(counts), -1)
            partner[self._right_codes] = np.arange(len(self._right_codes))
            right = partner[self._left_codes]
            if self.size < len(right):
                left = (right >= 0).nonzero()[0]
                rows, right = take(rows, left), right[left]
        else:
            partners = counts[self._left_codes]
            starts = (counts.cumsum() - counts)[self._left_codes]
            right = stable_order(self._right_codes)[ranges(starts, partners)]
            rows = {variable: ids.repeat(partners) for variable, ids in rows.items()}
        return rows | take(joined, right)

    def sides(self, wanted: Collection[Variable]) -> list[Rows]:
        """The two tables unjoined, each with a `JOIN_KEY` column."""
        return [
            {v: ids for v, ids in side.items() if v in wanted} | {JOIN_KEY: codes}
            for side, codes in ((self.left, self._left_codes), (self.right, self._right_codes))
        ]

    def as_product(self, wanted: Collection[Variable]) -> "Product | None":
        """The join as a sparse product, if just one unshared column of each side is wanted."""
        ends = [[v for v in side if v in wanted] for side in (self.left, self.right)]
        if any(len(end) != 1 or end[0] in self.shared for end in ends) or self.growth <= 1:
            return None
        (near,), (far,), keys = *ends, self.key_count
        return Product(
            near,
            far,
            _matrix(self.left[near], self._left_codes, (bound_of(self.left[near]), keys)),
            _matrix(self._right_codes, self.right[far], (keys, bound_of(self.right[far]))),
        )


class Product:
    """A join's distinct pairs, as a sparse product. Through a hub they are far fewer than rows."""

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


def _is_same_ascending(one: Ids, other: Ids) -> bool:
    return np.array_equal(one, other) and bool((one[1:] > one[:-1]).all())


def _matrix(rows: Ids, columns: Ids, shape: tuple[int, int]) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(rows), bool), (rows, columns)), shape=shape)
