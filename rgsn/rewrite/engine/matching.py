"""Matches nested levels, and keeps each one's table until something that it read changes."""

from collections.abc import Collection
from typing import NamedTuple, TypeGuard

import numpy as np

from rgsn.rewrite.engine.evaluation import Evaluator
from rgsn.rewrite.engine.ids import ascending_order, counting, grouped, is_counting, narrowest_first
from rgsn.rewrite.engine.joins import Join, Rows, length, take, without_repeats
from rgsn.rewrite.engine.plans import Plan
from rgsn.rewrite.engine.search import Search
from rgsn.rewrite.engine.tables import Branch, FactorizedTable, Table
from rgsn.rewrite.language.ir import EXISTS, FORALL, GROUP, UNLESS, Variable

FEWEST_FACTORIZED, LEAST_GROWTH = 2**12, 2  # from these a join is kept as its two sides


class _Cached(NamedTuple):
    versions: list[int]
    keys: Rows
    table: Table

    def is_for(self, versions: list[int], keys: Rows) -> bool:
        same_keys = (ids is keys[v] or np.array_equal(ids, keys[v]) for v, ids in self.keys.items())
        return versions == self.versions and all(same_keys)


class Matcher:
    """Finds a rule's matches. With `random`, each `exists` draws its match at random."""

    def __init__(self, evaluator: Evaluator, random: np.random.Generator | None = None) -> None:
        self.evaluator, self.random = evaluator, random

    def match(self, plan: Plan, keys: Rows) -> Table:
        """The level's matches for each row of `keys`, which binds its outer variables."""
        if not plan.pure or (plan.chooses and self.random is not None):
            return self.fresh(plan, [keys], plan.kept, plan.deduplicate)
        store = self.evaluator.store
        cache, versions = store.match_cache, plan.versions(store)
        if plan not in cache or not cache[plan].is_for(versions, keys):
            cache.pop(plan, None)  # so that the old and the new are never both held
            table = self.fresh(plan, [keys], plan.kept, plan.deduplicate)
            cache[plan] = _Cached(versions, keys, table)
        return cache[plan].table

    def fresh(
        self, plan: Plan, given: list[Rows], kept: Collection[Variable], deduplicate: bool
    ) -> Table:
        """Matches without the cache. `given` is the keys, then tables that confine nodes."""
        level = plan.level
        search = Search(self.evaluator, level, plan.guards)
        for rows in given:
            search.start_from(rows)
        for semi_join in plan.semi_joins:
            inner = Search(self.evaluator, level, semi_join.guards)
            for rows in given:
                if bound := {v: ids for v, ids in rows.items() if v in semi_join.variables}:
                    inner.start_from(without_repeats(bound))
            inner.read(semi_join.variables, semi_join.edges)
            search.start_from(without_repeats(inner.join(semi_join.ends, deduplicate=True)))
        search.read(level.variables, level.edges)
        last, groups = search.join_all_but_last(kept, deduplicate), length(given[0])
        if plan.only_aggregated and not search.guards and _is_worth_factorizing(last):
            return FactorizedTable.of(last, level, kept, groups, search.budget)
        rows = search.finish(last, kept, deduplicate)
        if level.ordered:
            rows = take(rows, ascending_order([rows[v] for v in (GROUP, *level.variables)]))
        table = Table(level, rows, groups)
        for child in plan.filtering:
            table = self._nest(table, child)
        for guard in plan.aggregate_guards:
            table = table.where(self.evaluator.test(guard, table))
        chooses = level.kind == EXISTS and not is_counting(table.rows[GROUP])
        if chooses and len(table) > np.count_nonzero(table.counts):
            counts = table.counts[table.counts > 0]
            offsets = 0 if self.random is None else self.random.integers(counts)
            table = table.only(counts.cumsum() - counts + offsets)
        for child in plan.non_filtering:
            table = self._nest(table, child)
        return table

    def _nest(self, table: Table, plan: Plan) -> Table:
        """Matches a nested level, and drops the outer matches that it rejects."""
        level, count, groups = plan.level, len(table), None
        keys = {variable: table.rows[variable] for variable in level.key}
        if level.shared and count > 1 and not any(map(is_counting, keys.values())):
            variables = [level.key[place] for place in narrowest_first(list(keys.values()))]
            numbers, different = grouped(
                [keys[v] for v in variables] or [np.zeros(count, np.int64)]
            )
            if len(different[0]) < count:
                groups, count = numbers, len(different[0])
                keys = dict(zip(variables, different, strict=False))
        branch = Branch(self.match(plan, {GROUP: counting(count)} | keys), groups)
        if level.kind == FORALL or (level.kind != UNLESS and branch.table.counts.all()):
            table.nested[level] = branch
            return table
        if level.kind == UNLESS:
            return table.where(branch.counts() == 0)
        table.nested[level] = branch
        return table.where(branch.counts() > 0)


def _is_worth_factorizing(last: Join | Rows) -> TypeGuard[Join]:
    return isinstance(last, Join) and last.size >= FEWEST_FACTORIZED and last.growth >= LEAST_GROWTH
