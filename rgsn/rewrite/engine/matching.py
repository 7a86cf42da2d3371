"""Matches nested levels, and keeps each one's table until something that it read changes."""

from collections.abc import Collection
from typing import NamedTuple, TypeGuard

import numpy as np

from rgsn.graph.arrays import group, pack, stable_order
from rgsn.rewrite.engine.evaluation import Evaluator
from rgsn.rewrite.engine.joins import Join, Rows, length, take, without_repeats
from rgsn.rewrite.engine.plans import Plan
from rgsn.rewrite.engine.search import Search
from rgsn.rewrite.engine.tables import Branch, Table, Unlisted
from rgsn.rewrite.graph import Graph
from rgsn.rewrite.language.ir import EXISTS, FORALL, GROUP, UNLESS, Variable

FEWEST_UNLISTED, LEAST_GROWTH = 2**12, 2  # of a join that is not worth listing


class _Cached(NamedTuple):
    versions: list[int]
    keys: Rows
    table: Table


class Matcher:
    def __init__(
        self, graph: Graph, evaluator: Evaluator, random: np.random.Generator | None = None
    ) -> None:
        self.graph, self.evaluator, self.random = graph, evaluator, random

    def match(self, plan: Plan, keys: Rows) -> Table:
        """The level's matches for each row of `keys`, which binds its outer variables."""
        if not plan.pure or (plan.chooses and self.random is not None):
            return self.fresh(plan, [keys], plan.kept, plan.once)
        versions = plan.versions(self.graph.store)
        cached = self.graph.tables.get(plan)
        if not (
            cached
            and cached.versions == versions
            and all(np.array_equal(cached.keys[variable], keys[variable]) for variable in keys)
        ):
            del cached
            self.graph.tables.pop(plan, None)  # so that the old and the new are never both held
            cached = _Cached(versions, keys, self.fresh(plan, [keys], plan.kept, plan.once))
            self.graph.tables[plan] = cached
        return cached.table

    def fresh(self, plan: Plan, given: list[Rows], kept: Collection[Variable], once: bool) -> Table:
        """`given` holds the keys, and then any tables that confine the level's own variables."""
        level = plan.level
        search = Search(self.graph, self.evaluator, level, plan.guards)
        for rows in given:
            search.start_from(rows)
        for bridge in plan.bridges:
            inner = Search(self.graph, self.evaluator, level, bridge.guards)
            for rows in given:
                if bound := {v: ids for v, ids in rows.items() if v in bridge.variables}:
                    inner.start_from(without_repeats(bound))
            inner.read(bridge.variables, bridge.edges)
            search.start_from(without_repeats(inner.join(bridge.ends, once=True)))
        search.read(level.variables, level.edges)
        last, groups = search.all_but_last(kept, once), length(given[0])
        if plan.only_aggregated and not search.guards and _is_better_unlisted(last):
            return Unlisted.of(last, level, kept, groups, search.budget)
        rows = search.listed(last, kept, once)
        if level.ordered:
            rows = take(rows, stable_order(pack([rows[v] for v in (GROUP, *level.variables)])))
        table = Table(level, rows, groups)
        for child in plan.deciding:
            table = self._nest(table, child)
        for guard in plan.late_guards:
            table = table.where(self.evaluator.test(guard, table))
        if level.kind == EXISTS and len(table) > np.count_nonzero(table.counts):
            counts = table.counts[table.counts > 0]
            offsets = 0 if self.random is None else self.random.integers(counts)
            table = table.only(counts.cumsum() - counts + offsets)
        for child in plan.following:
            table = self._nest(table, child)
        return table

    def _nest(self, table: Table, plan: Plan) -> Table:
        level, count, groups = plan.level, len(table), None
        keys = {variable: table.rows[variable] for variable in level.key}
        if level.shared and count > 1:
            groups, first = group(list(keys.values()) or [np.zeros(count, np.int64)])
            if len(first) < count:
                keys, count = take(keys, first), len(first)
            else:
                groups = None
        branch = Branch(self.match(plan, {GROUP: np.arange(count)} | keys), groups)
        if level.kind == UNLESS:
            return table.where(branch.counts() == 0)
        table.nested[level] = branch
        return table if level.kind == FORALL else table.where(branch.counts() > 0)


def _is_better_unlisted(last: Join | Rows) -> TypeGuard[Join]:
    return isinstance(last, Join) and last.size >= FEWEST_UNLISTED and last.growth >= LEAST_GROWTH
