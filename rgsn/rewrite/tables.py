"""A level's matches, with those of the levels inside it."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from rgsn.graph.arrays import Ids, bound_of, distinct, group, stable_order
from rgsn.rewrite.joins import Rows, length, take
from rgsn.rewrite.structure import GROUP, Level, Variable


class Branch(NamedTuple):
    """A nested level's matches come in groups; outer matches with equal keys share one."""

    table: "Table"
    groups: Ids | None  # of each outer match; None if match i has group i

    def counts(self) -> Ids:
        return self.table.counts if self.groups is None else self.table.counts[self.groups]


@dataclass(eq=False)
class Table:
    """Never changed once it is complete, so what is derived from it can be kept."""

    level: Level
    rows: Rows
    groups: int = 0
    nested: dict[Level, Branch] = field(default_factory=dict)
    memo: dict[Any, Any] = field(default_factory=dict)

    def __len__(self) -> int:
        return length(self.rows)

    @cached_property
    def counts(self) -> Ids:
        return np.bincount(self.rows[GROUP], minlength=self.groups)

    def grouped(self, variable: Variable) -> tuple[Ids, Ids]:
        if variable not in self.memo:
            self.memo[variable] = group([self.rows[variable]])
        return self.memo[variable]

    def incidence(self, variable: Variable) -> sparse.csr_array:
        """(groups, nodes), with an entry of 1 for each match."""
        if (GROUP, variable) not in self.memo:
            ids = self.rows[variable][stable_order(self.rows[GROUP])]
            parts = np.ones(len(ids)), ids, np.append(0, self.counts.cumsum())
            self.memo[GROUP, variable] = sparse.csr_array(parts, (self.groups, bound_of(ids)))
        return self.memo[GROUP, variable]

    def where(self, passed: NDArray[np.bool_]) -> "Table":
        return self if passed.all() else self.only(passed.nonzero()[0])

    def only(self, chosen: Ids) -> "Table":
        """These matches, and of the nested ones those that extend them."""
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
        numbers = np.full(self.groups, -1)
        numbers[ascending] = np.arange(len(ascending))
        table = self.only((numbers[self.rows[GROUP]] >= 0).nonzero()[0])
        table.rows[GROUP], table.groups = numbers[table.rows[GROUP]], len(ascending)
        return table
