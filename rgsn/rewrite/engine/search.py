"""Finds all the matches of one flat pattern at once.

First each of the pattern's edges is read, outwards from the nodes that are already known, so the
work follows their surroundings and not the size of the graph. Then these tables are joined, those
that do not grow first. Sizes are counted, not guessed, so a hub cannot mislead the order.
"""

from collections.abc import Collection
from itertools import combinations

from rgsn.graph.arrays import Ids
from rgsn.rewrite.engine.evaluation import Evaluator
from rgsn.rewrite.engine.ids import distinct, rows_where
from rgsn.rewrite.engine.joins import Budget, Join, Rows, length, take, without_repeats
from rgsn.rewrite.engine.tables import Table
from rgsn.rewrite.language.ir import Edge, Has, Level, Read, Statement, Variable


class Search:
    """Reads and joins the tables of one level's pattern, applying each guard early."""

    def __init__(self, evaluator: Evaluator, level: Level, guards: list[Statement]) -> None:
        self.store, self.budget = evaluator.store, Budget(level.place, evaluator.store.row_budget)
        self.evaluator, self.level = evaluator, level
        self.guards = list(guards)  # each is dropped once it has been applied
        self.tables: list[Rows] = []
        self._known: dict[Variable, Ids] = {}  # the nodes that a variable may still stand for

    def start_from(self, rows: Rows) -> None:
        """Adds a table of nodes that are already known."""
        self.tables.append(self._filtered(rows))

    def read(self, variables: list[Variable], edges: list[Edge]) -> None:
        """Adds a table for each edge, and for each variable that no edge reaches."""
        edges, costs = list(edges), dict[tuple[Edge, int], int]()
        while edges:
            for edge in edges:
                for end, variable in enumerate((edge.source, edge.target)):
                    if (edge, end) not in costs and (ids := self._nodes(variable)) is not None:
                        index = self.store.edges[edge.relation][end].indexed()
                        costs[edge, end] = index.count(ids)
            steps = [step for step in costs if step[0] in edges]
            step = min(steps, key=costs.__getitem__, default=None)
            seed = min(self._seeds(edges), key=self._node_count, default=None)
            if seed is not None and (step is None or self._node_count(seed) < costs[step]):
                self._scan(seed)
            else:
                edge, end = step or (min(edges, key=self._edge_count), -1)
                edges.remove(edge)
                self._follow(edge, end)
        for variable in variables:
            if self._nodes(variable) is None:
                self._scan(variable)

    def join(self, kept: Collection[Variable], deduplicate: bool = False) -> Rows:
        """Returns the matches' `kept` columns. With `deduplicate`, repeated rows may be dropped."""
        return self.finish(self.join_all_but_last(kept, deduplicate), kept, deduplicate)

    def join_all_but_last(self, kept: Collection[Variable], deduplicate: bool) -> Join | Rows:
        """Makes every join but the last, which it returns. A lone table needs none."""
        tables = dict(enumerate(self.tables))
        for key in tables if deduplicate else ():
            wanted = self._needed_columns(kept, [tables[other] for other in tables if other != key])
            tables[key] = _projected(tables[key], wanted, deduplicate)
        joins: dict[tuple[int, int], Join] = {}
        while len(tables) > 1:
            pair = _cheapest_join(tables, joins)
            join = joins[pair]
            if len(tables) == 2:
                return join
            joins = {other: joins[other] for other in joins if not set(other) & set(pair)}
            del tables[pair[0]], tables[pair[1]]
            tables[pair[0]] = self._joined(join, kept, list(tables.values()), deduplicate)
            tables = dict(sorted(tables.items()))
        return tables[0]

    def finish(self, last: Join | Rows, kept: Collection[Variable], deduplicate: bool) -> Rows:
        """Makes the last join."""
        rows = self._joined(last, kept, [], deduplicate) if isinstance(last, Join) else last
        return {variable: rows[variable] for variable in kept}

    def _joined(
        self, join: Join, kept: Collection[Variable], others: list[Rows], deduplicate: bool
    ) -> Rows:
        wanted, variables = self._needed_columns(kept, others), join.left | join.right
        product = join.as_product(wanted) if deduplicate else None
        self.budget.check((product or join).size, variables)
        if product:
            rows = product.rows()
        else:
            rows = join.rows([v for v in variables if v in wanted] or list(variables)[:1])
            rows = without_repeats(rows) if deduplicate and len(rows) < len(variables) else rows
        rows = self._filtered(rows)
        return _projected(rows, self._needed_columns(kept, others), deduplicate)

    def _needed_columns(self, kept: Collection[Variable], others: list[Rows]) -> set[Variable]:
        return set(kept).union(*others, *(guard.expression.variables for guard in self.guards))

    def _filtered(self, rows: Rows) -> Rows:
        for guard in [guard for guard in self.guards if guard.expression.variables <= rows.keys()]:
            self.guards = [other for other in self.guards if other is not guard]
            if isinstance(test := guard.expression, Has | Read):
                flags = (self.store.present if isinstance(test, Has) else self.store.values)[
                    test.slot
                ].array
                if flags.all():
                    continue
                passed = flags[rows[test.variable]]
            else:
                passed = self.evaluator.test(guard, Table(self.level, rows))
            rows = rows if passed.all() else take(rows, passed.nonzero()[0])
        return rows

    def _nodes(self, variable: Variable) -> Ids | None:
        if variable not in self._known:
            rows = next((rows for rows in self.tables if variable in rows), None)
            if rows is None:
                return None
            self._known[variable] = distinct(rows[variable])
        return self._known[variable]

    def _seeds(self, edges: list[Edge]) -> list[Variable]:
        """Variables that a guard of their own may narrow to a few nodes."""
        tests = [guard.expression for guard in self.guards if not isinstance(guard.expression, Has)]
        ends = [end for edge in edges for end in (edge.source, edge.target)]
        return [end for end in ends if any(test.variables == {end} for test in tests)]

    def _node_count(self, variable: Variable) -> int:
        return self.store.alive[variable.type].length

    def _edge_count(self, edge: Edge) -> int:
        return self.store.edges[edge.relation].alive.length

    def _scan(self, variable: Variable) -> None:
        # Flags are tested in place, which spares listing all the nodes that lack them.
        chosen = self.store.alive[variable.type].array
        for test, *_ in self.guards:
            if isinstance(test, Read) and test.variable is variable:
                chosen = chosen & self.store.values[test.slot].array
        self.start_from({variable: rows_where(chosen)})

    def _follow(self, edge: Edge, end: int) -> None:
        """Reads the edges at the known sources (`end` 0) or targets (1); with -1, all."""
        sources, targets, alive = self.store.edges[edge.relation]
        if end < 0:
            rows = None if alive.array.all() else alive.array.nonzero()[0]
        else:
            ids = self._known[(edge[0], edge[2])[end]]
            whole = (sources, targets)[end].indexed().covers(ids) and alive.array.all()
            rows = None if whole else self.store.edge_rows(edge.relation, end, ids)
        near, far = (c.ids if rows is None else c.array[rows] for c in (sources, targets))
        if edge.source is edge.target:
            near = far = near[near == far]
        self.start_from({edge.source: near, edge.target: far})


def _cheapest_join(tables: dict[int, Rows], joins: dict[tuple[int, int], Join]) -> tuple[int, int]:
    """The smallest join that does not grow; else the one that grows least."""
    sizes = {key: length(rows) for key, rows in tables.items()}
    pairs = sorted(combinations(tables, 2), key=lambda pair: sizes[pair[0]] + sizes[pair[1]])
    linked = [(a, b) for a, b in pairs if tables[a].keys() & tables[b].keys()] or pairs[:1]
    for pair in linked:
        if pair not in joins:
            joins[pair] = Join(tables[pair[0]], tables[pair[1]])
        if joins[pair].growth <= 1:
            return pair
    return min(linked, key=lambda pair: joins[pair].growth)


def _projected(rows: Rows, wanted: set[Variable], deduplicate: bool) -> Rows:
    """Keeps the `wanted` columns. If there are none one stays, since the rows still count."""
    narrow = {variable: ids for variable, ids in rows.items() if variable in wanted}
    if not narrow:
        variable, ids = next(iter(rows.items()))
        return {variable: ids[:1] if deduplicate else ids}
    return without_repeats(narrow) if deduplicate and len(narrow) < len(rows) else narrow
