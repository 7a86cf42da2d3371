"""Tables of node ids, and the joins between them."""

from collections.abc import Collection
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from rgsn.graph.arrays import Ids, bound_of, pack, ranges, ranked, stable_order
from rgsn.rewrite.engine.ids import histogram, is_ascending, is_counting, join_codes, select
from rgsn.rewrite.errors import BudgetError
from rgsn.rewrite.language.ir import JOIN_KEY, Variable

if TYPE_CHECKING:
    from scipy import sparse

Rows = dict[Variable, Ids]  # a table: at least one column


def length(rows: Rows) -> int:
    """The number of rows of a table."""
    return len(next(iter(rows.values())))


def take(rows: Rows, chosen: Ids) -> Rows:
    """The `chosen` rows of a table."""
    return {variable: select(ids, chosen) for variable, ids in rows.items()}


def without_repeats(rows: Rows) -> Rows:
    """The distinct rows of a table, in their order."""
    if any(map(is_counting, rows.values())):
        return rows
    _, first = ranked(pack(list(rows.values())))
    return rows if len(first) == length(rows) else take(rows, np.sort(first))


class Budget(NamedTuple):
    """The most rows that a join may have, and the place in the rule to blame for more."""

    place: str
    rows: int

    def check(self, size: int, variables: Collection[Variable]) -> None:
        """Raises `BudgetError` if a join of these variables, of this `size`, is too large."""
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
        self._aligned = self._unique = False  # the latter: a left row has at most one partner
        self.size = length(self.left) * length(self.right)
        if self.shared:
            self._left_codes, self._right_codes, self.key_count = join_codes(
                *([side[variable] for variable in self.shared] for side in (self.left, self.right))
            )
            self.size = self._count()
        else:
            self._left_codes, self._right_codes = (
                np.zeros(length(side), np.int64) for side in (self.left, self.right)
            )
            self.key_count = 1
        self.growth = self.size / max(length(self.left), 1)

    def rows(self, wanted: Collection[Variable]) -> Rows:
        """Builds the joined table, with the `wanted` columns."""
        rows = {v: ids for v, ids in self.left.items() if v in wanted}
        joined = {v: ids for v, ids in self.right.items() if v in wanted and v not in rows}
        if not self.shared and length(self.right) == 1:
            return rows | {v: _repeated(ids[0], self.size) for v, ids in joined.items()}
        if self._aligned:
            return rows | joined
        if not self._unique:
            counts = histogram(self._right_codes, self.key_count)
            partners = counts[self._left_codes]
            if joined:
                starts = (counts.cumsum() - counts)[self._left_codes]
                joined = take(joined, stable_order(self._right_codes)[ranges(starts, partners)])
            return {variable: ids.repeat(partners) for variable, ids in rows.items()} | joined
        complete, right = self.size == length(self.left), self._left_codes
        if complete and not joined:
            return rows
        if not (complete and is_counting(self._right_codes)):  # else a code is its partner's row
            partner = np.full(self.key_count, -1)
            partner[self._right_codes] = np.arange(len(self._right_codes))
            right = partner[right]
        if not complete:
            left = (right >= 0).nonzero()[0]
            rows, right = take(rows, left), right[left]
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

    def _count(self) -> int:
        """Finds the join's size, and whether it can be made without sorting."""
        left, right = self._left_codes, self._right_codes
        # Edges that were made together list their nodes in one order.
        self._aligned = (left is right or np.array_equal(left, right)) and is_ascending(left)
        if self._aligned:
            return len(left)
        if is_counting(right) and len(right) == self.key_count:
            self._unique = True
            return len(left)
        counts, uses = histogram(right), histogram(left)
        self._unique = bound_of(counts) <= 2
        return int(uses[: len(counts)] @ counts[: len(uses)])


class Product:
    """A join's distinct pairs, as a sparse product. Through a hub they are far fewer than rows."""

    def __init__(
        self, near: Variable, far: Variable, first: "sparse.csr_array", second: "sparse.csr_array"
    ) -> None:
        self.near, self.far, self.first, self.second = near, far, first, second
        reach = first @ np.diff(second.indptr).astype(np.int64)
        ends = np.count_nonzero(np.bincount(second.indices))
        self.size = int(np.minimum(reach, ends).sum())  # at most

    def rows(self) -> Rows:
        """Builds the table of pairs."""
        pairs = (self.first @ self.second).tocoo()
        return {self.near: pairs.row.astype(np.int64), self.far: pairs.col.astype(np.int64)}


def _repeated(value: int, count: int) -> Ids:
    """Zeros, as the groups of a rule that is called once are, take no memory."""
    return np.full(count, value) if value else np.zeros(count, np.int64)


def _matrix(rows: Ids, columns: Ids, shape: tuple[int, int]) -> "sparse.csr_array":
    from scipy import sparse  # slow to import, and most rules need none

    return sparse.csr_array((np.ones(len(rows), bool), (rows, columns)), shape=shape)
