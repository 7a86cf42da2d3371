"""Match tables: a level's matches, with those of the levels nested in it."""

from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from rgsn.graph.arrays import Ids, bound_of, distinct, group
from rgsn.rewrite.engine.joins import Budget, Join, Rows, length, take
from rgsn.rewrite.language.ir import GROUP, JOIN_KEY, Level, Variable


class Branch(NamedTuple):
    """A nested level's matches, by group. Outer matches with equal keys share a group."""

    table: "Table"
    groups: Ids | None  # of each outer match; None if match i has group i

    def counts(self) -> Ids:
        return self.table.counts if self.groups is None else self.table.counts[self.groups]


@dataclass(eq=False)
class Table:
    """A row for each match. It is not changed once complete, so `memo` can cache results."""

    level: Level
    rows: Rows
    groups: int = 0
    nested: dict[Level, Branch] = field(default_factory=dict)
    memo: dict[Any, Any] = field(default_factory=dict)

    def __len__(self) -> int:
        return length(self.rows)

    @cached_property
    def counts(self) -> Ids:
        """The number of matches in each group."""
        return np.bincount(self.rows[GROUP], minlength=self.groups)

    def grouped(self, variable: Variable) -> tuple[Ids, Ids]:
        """`arrays.group` of one column, cached."""
        if variable not in self.memo:
            self.memo[variable] = group([self.rows[variable]])
        return self.memo[variable]

    def incidence(self, variable: Variable) -> sparse.coo_array:
        """A sparse (groups, nodes) matrix, with an entry of 1 for each match."""
        if (GROUP, variable) not in self.memo:
            ids = self.rows[variable]
            parts = np.ones(len(ids)), (self.rows[GROUP], ids)
            self.memo[GROUP, variable] = sparse.coo_array(parts, (self.groups, bound_of(ids)))
        return self.memo[GROUP, variable]

    def where(self, passed: NDArray[np.bool_]) -> "Table":
        return self if passed.all() else self.only(passed.nonzero()[0])

    def only(self, chosen: Ids) -> "Table":
        """The table of the chosen matches, with the nested matches that extend them."""
        nested = {}
        for level, (table, groups) in self.nested.items():
            if groups is None:
                nested[level] = Branch(table._of_groups(chosen), None)
            else:
                used = distinct(groups[chosen])
                nested[level] = Branch(table._of_groups(used), used.searchsorted(groups[chosen]))
        return Table(self.level, take(self.rows, chosen), self.groups, nested)

    def _of_groups(self, ascending: Ids) -> "Table":
        if len(ascending) == self.groups:
            return self
        numbers = self._renumbering(ascending)
        table = self.only((numbers[self.rows[GROUP]] >= 0).nonzero()[0])
        table.rows[GROUP], table.groups = numbers[table.rows[GROUP]], len(ascending)
        return table

    def _renumbering(self, ascending: Ids) -> Ids:
        numbers = np.full(self.groups, -1)
        numbers[ascending] = np.arange(len(ascending))
        return numbers


class FactorizedTable(Table):
    """A join that is held as its two sides, and built only if its `rows` are asked for.

    Counts, and sums of what one side alone decides, then cost the sides and not their product.
    """

    def __init__(self, near: Table, far: Table, budget: Budget) -> None:
        """`near` has this table's groups. Its `JOIN_KEY` is the group of its partners in `far`."""
        self.level, self.groups, self.nested, self.memo = near.level, near.groups, {}, {}
        # A row without a partner is no match: its values may be undefined.
        near = near.where((far.counts > 0)[near.rows[JOIN_KEY]])
        used = distinct(near.rows[JOIN_KEY])
        links = far._renumbering(used)[near.rows[JOIN_KEY]]
        self.near = Table(near.level, near.rows | {JOIN_KEY: links}, near.groups)
        self.far, self.budget = far._of_groups(used), budget

    @staticmethod
    def of(
        join: Join, level: Level, kept: Collection[Variable], groups: int, budget: Budget
    ) -> Table:
        near, far = sorted(join.sides(kept), key=lambda side: GROUP not in side)
        far[GROUP] = far.pop(JOIN_KEY)
        return FactorizedTable(
            Table(level, near, groups), Table(level, far, join.key_count), budget
        )

    def __len__(self) -> int:
        return int(self.counts.sum())

    @cached_property
    def partners(self) -> Ids:
        return self.far.counts[self.near.rows[JOIN_KEY]]

    @cached_property
    def counts(self) -> Ids:
        return np.bincount(self.near.rows[GROUP], self.partners, self.groups).astype(np.int64)

    @cached_property
    def rows(self) -> Rows:  # type: ignore[override]
        far = {JOIN_KEY if v is GROUP else v: ids for v, ids in self.far.rows.items()}
        variables = [variable for variable in self.near.rows | far if variable is not JOIN_KEY]
        self.budget.check(len(self), variables)
        return Join(self.near.rows, far).rows(variables)

    def _of_groups(self, ascending: Ids) -> Table:
        return FactorizedTable(self.near._of_groups(ascending), self.far, self.budget)
