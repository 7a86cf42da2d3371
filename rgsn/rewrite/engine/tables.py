"""Match tables: a level's matches, with those of the levels nested in it."""

from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from rgsn.graph.arrays import Ids, bound_of, gather, group
from rgsn.rewrite.engine.ids import distinct, histogram
from rgsn.rewrite.engine.joins import Budget, Join, Rows, length, take
from rgsn.rewrite.language.ir import GROUP, JOIN_KEY, Level, Variable

if TYPE_CHECKING:
    from scipy import sparse


class Branch(NamedTuple):
    """A nested level's matches, by group. Outer matches with equal keys share a group."""

    table: "Table"
    groups: Ids | None  # of each outer match; None if match i has group i

    def counts(self) -> Ids:
        """The number of matches for each outer match."""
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
        return (
            np.array([len(self)]) if self.groups == 1 else histogram(self.rows[GROUP], self.groups)
        )

    def repeats(self, variable: Variable) -> tuple[Ids, Ids] | None:
        """`arrays.group` of one column, or None if its ids all differ."""
        if variable not in self.memo:
            ids = self.rows[variable]
            self.memo[variable] = group([ids]) if len(distinct(ids)) < len(ids) else None
        return self.memo[variable]

    def by_key(self, level: Level) -> "Table":
        """A table with one row for all the matches that share their matches of a nested `level`."""
        if level not in self.memo:
            inner = self.nested[level].table
            rows = {GROUP: np.zeros(inner.groups, np.int64)}
            self.memo[level] = Table(self.level, rows, 1, {level: Branch(inner, None)})
        return self.memo[level]

    def incidence(self, variable: Variable) -> "sparse.coo_array":
        """A sparse (groups, nodes) matrix, with an entry of 1 for each match."""
        from scipy import sparse  # slow to import, and most rules need none

        if (GROUP, variable) not in self.memo:
            ids = self.rows[variable]
            parts = np.ones(len(ids)), (self.rows[GROUP], ids)
            self.memo[GROUP, variable] = sparse.coo_array(parts, (self.groups, bound_of(ids)))
        return self.memo[GROUP, variable]

    def where(self, passed: NDArray[np.bool_]) -> "Table":
        """The table of the matches that passed a test."""
        return self if passed.all() else self.only(passed.nonzero()[0])

    def only(self, chosen: Ids) -> "Table":
        """The table of the chosen matches, with the nested matches that extend them."""
        nested = {}
        for level, (table, groups) in self.nested.items():
            if groups is None:
                nested[level] = Branch(table._of_groups(chosen), None)
            else:
                used = distinct(groups := groups[chosen])
                nested[level] = Branch(table._of_groups(used), table._renumbered(groups, used))
        return Table(self.level, take(self.rows, chosen), self.groups, nested)

    def _of_groups(self, ascending: Ids) -> "Table":
        if len(ascending) == self.groups:
            return self
        numbers = self._renumbered(self.rows[GROUP], ascending)
        table = self.where(kept := numbers >= 0)
        rows = table.rows | {GROUP: numbers if table is self else numbers[kept]}
        return Table(self.level, rows, len(ascending), table.nested)

    def _renumbered(self, groups: Ids, ascending: Ids) -> Ids:
        """The place of each of `groups` among the `ascending` ones, or -1."""
        if len(ascending) == self.groups:
            return groups
        numbers = np.full(self.groups, -1)
        numbers[ascending] = np.arange(len(ascending))
        return numbers[groups]


class FactorizedTable(Table):
    """A join that is held as its two sides, and built only if its `rows` are asked for.

    Counts, and sums of what one side alone decides, then cost the sides and not their product.
    """

    def __init__(self, near: Table, far: Table, budget: Budget) -> None:
        """`near` has this table's groups. Its `JOIN_KEY` is the group of its partners in `far`."""
        self.level, self.groups, self.nested, self.memo = near.level, near.groups, {}, {}
        # A row without a partner is no match: its values may be undefined.
        used = distinct(near.rows[JOIN_KEY])
        if not (partnered := far.counts[used] > 0).all():
            near, used = near.where((far.counts > 0)[near.rows[JOIN_KEY]]), used[partnered]
        links = far._renumbered(near.rows[JOIN_KEY], used)
        self.near = Table(near.level, near.rows | {JOIN_KEY: links}, near.groups)
        self.far, self.budget = far._of_groups(used), budget

    @staticmethod
    def of(
        join: Join, level: Level, kept: Collection[Variable], groups: int, budget: Budget
    ) -> Table:
        """The table of a level whose last `join` is left unmade."""
        near, far = sorted(join.sides(kept), key=lambda side: GROUP not in side)
        far[GROUP] = far.pop(JOIN_KEY)
        return FactorizedTable(
            Table(level, near, groups), Table(level, far, join.key_count), budget
        )

    def __len__(self) -> int:
        return int(self.counts.sum())

    def partners(self, dtype: torch.dtype) -> Tensor:
        """For each row of `near`: its number of partners."""
        return gather(torch.from_numpy(self.far.counts).to(dtype), self.near.rows[JOIN_KEY])

    @cached_property
    def counts(self) -> Ids:
        groups = torch.from_numpy(self.near.rows[GROUP])
        totals = torch.zeros(self.groups, dtype=torch.int64)
        return totals.scatter_add_(0, groups, self.partners(torch.int64)).numpy()

    @cached_property
    def rows(self) -> Rows:  # type: ignore[override]
        far = {JOIN_KEY if v is GROUP else v: ids for v, ids in self.far.rows.items()}
        variables = [variable for variable in self.near.rows | far if variable is not JOIN_KEY]
        self.budget.check(len(self), variables)
        return Join(self.near.rows, far).rows(variables)

    def _of_groups(self, ascending: Ids) -> Table:
        return FactorizedTable(self.near._of_groups(ascending), self.far, self.budget)
