"""Query plans: what can be settled about matching a level before there is a graph."""

from typing import NamedTuple

from rgsn.rewrite.engine.store import Store
from rgsn.rewrite.language import ir
from rgsn.rewrite.language.expressions import has
from rgsn.rewrite.language.ir import GROUP, Edge, Level, Statement, Variable


class SemiJoin(NamedTuple):
    """A nested pattern that must match, and that links parts of a level which nothing else does.

    Joining through it spares the product of those parts, such as all posts with all users.
    """

    ends: list[Variable]
    variables: list[Variable]
    edges: list[Edge]
    guards: list[Statement]


class Plan:
    """The order in which a level's guards and nested levels apply, and the columns to keep."""

    def __init__(self, level: Level) -> None:
        self.level = level
        children = [Plan(child) for child in level.children]
        self.aggregate_guards = [guard for guard in level.guards if guard.expression.aggregated]
        self.guards = [Statement(has(*need), "", level.place) for need in level.needs]
        self.guards += [guard for guard in level.guards if not guard.expression.aggregated]

        # Levels that cannot reject a match are matched last, for the matches that are left.
        tested = {over for guard in self.aggregate_guards for over in guard.expression.aggregated}
        self.non_filtering = [
            c for c in children if c.level.kind == ir.FORALL and c.level not in tested
        ]
        self.filtering = [child for child in children if child not in self.non_filtering]
        self.semi_joins = self._semi_joins()

        kept = [GROUP, *sorted(level.kept, key=lambda variable: variable.name)]
        kept += [variable for child in level.children for variable in child.key]
        self.kept = list(dict.fromkeys(kept + (level.variables if level.ordered else [])))
        self.deduplicate = level.kind == ir.UNLESS  # only whether a match exists counts

        self.only_aggregated = level.parent is not None and not (
            self.deduplicate or level.ordered or level.effects or level.children
        )

        levels = list(level.walk())
        tests = [guard.expression for inner in levels for guard in inner.guards]
        self.pure = all(test.pure for test in tests)
        self.chooses = any(inner.kind == ir.EXISTS for inner in levels)
        self.relations = {edge.relation for inner in levels for edge in inner.edges}
        self._types = {variable.type for inner in levels for variable in inner.variables}
        self._tested = {slot for test in tests for slot in test.slots}
        self._needed = {(v.type, name) for inner in levels for v, name in inner.needs}

    def versions(self, store: Store) -> list[int]:
        """The versions of all the columns that decide the matches: the key of their cache."""
        columns = [store.alive[name] for name in self._types]
        columns += [store.edges[relation].alive for relation in self.relations]
        columns += [store.values[slot] for slot in self._tested]
        columns += [store.present[slot] for slot in self._needed]
        return [column.version for column in columns]

    def _semi_joins(self) -> list[SemiJoin]:
        level, semi_joins = self.level, []
        parts = _connected([set(level.key), *({variable} for variable in level.variables)])
        parts = _connected([*parts, *({edge.source, edge.target} for edge in level.edges)])
        for child in (c for c in self.filtering if c.level.kind in (ir.NON_EMPTY, ir.EXISTS)):
            edges = child.level.edges
            for reached in _connected([{edge.source, edge.target} for edge in edges]):
                ends = [variable for variable in child.level.key if variable in reached]
                if sum(not part.isdisjoint(ends) for part in parts) > 1:
                    parts = _connected([*parts, set(ends)])
                    variables = ends + [v for v in child.level.variables if v in reached]
                    path = [edge for edge in edges if edge.source in reached]
                    guards = [*self.guards, *child.guards]
                    guards = [guard for guard in guards if guard.expression.variables <= reached]
                    semi_joins.append(SemiJoin(ends, variables, path, guards))
        return semi_joins


def _connected(sets: list[set[Variable]]) -> list[set[Variable]]:
    """Merges the sets that overlap."""
    parts: list[set[Variable]] = []
    for members in sets:
        touching = [part for part in parts if part & members]
        parts = [part for part in parts if not part & members] + [members.union(*touching)]
    return parts
