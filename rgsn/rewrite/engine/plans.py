"""What can be settled about matching a level before there is a graph."""

from typing import NamedTuple

from rgsn.rewrite.engine.store import Store
from rgsn.rewrite.language.expressions import has
from rgsn.rewrite.language.ir import (
    EXISTS,
    FORALL,
    GROUP,
    NON_EMPTY,
    UNLESS,
    Edge,
    Level,
    Statement,
    Variable,
)


class Bridge(NamedTuple):
    """A nested pattern that must match, and that links parts of a level which nothing else does.

    Joining through it spares the product of those parts, such as all posts with all users.
    """

    ends: list[Variable]
    variables: list[Variable]
    edges: list[Edge]
    guards: list[Statement]


class Plan:
    def __init__(self, level: Level) -> None:
        self.level = level
        children = [Plan(child) for child in level.children]
        self.late_guards = [guard for guard in level.guards if guard.expression.spans]
        self.guards = [Statement(has(*need), "", level.place) for need in level.needs]
        self.guards += [guard for guard in level.guards if not guard.expression.spans]

        # Levels that cannot reject a match are matched last, for the matches that are left.
        tested = {span for guard in self.late_guards for span in guard.expression.spans}
        self.following = [c for c in children if c.level.kind == FORALL and c.level not in tested]
        self.deciding = [child for child in children if child not in self.following]
        self.bridges = self._bridges()

        kept = [GROUP, *sorted(level.kept, key=lambda variable: variable.name)]
        kept += [variable for child in level.children for variable in child.key]
        self.kept = list(dict.fromkeys(kept + (level.variables if level.ordered else [])))
        self.once = level.kind == UNLESS  # one match tells as much as many

        self.only_aggregated = level.parent is not None and not (
            self.once or level.ordered or level.effects or level.children
        )

        levels = list(level.walk())
        tests = [guard.expression for inner in levels for guard in inner.guards]
        self.pure = all(test.pure for test in tests)
        self.chooses = any(inner.kind == EXISTS for inner in levels)
        self.relations = {edge.relation for inner in levels for edge in inner.edges}
        self._types = {variable.type for inner in levels for variable in inner.variables}
        self._tested = {slot for test in tests for slot in test.slots}
        self._needed = {(v.type, name) for inner in levels for v, name in inner.needs}

    def versions(self, store: Store) -> list[int]:
        """Of all that decides the matches."""
        columns = [store.alive[name] for name in self._types]
        columns += [store.edges[relation].alive for relation in self.relations]
        columns += [store.values[slot] for slot in self._tested]
        columns += [store.present[slot] for slot in self._needed]
        return [column.version for column in columns]

    def _bridges(self) -> list[Bridge]:
        level, bridges = self.level, []
        parts = _connected([set(level.key), *({variable} for variable in level.variables)])
        parts = _connected([*parts, *({edge.source, edge.target} for edge in level.edges)])
        for child in (c for c in self.deciding if c.level.kind in (NON_EMPTY, EXISTS)):
            edges = child.level.edges
            for reached in _connected([{edge.source, edge.target} for edge in edges]):
                ends = [variable for variable in child.level.key if variable in reached]
                if sum(not part.isdisjoint(ends) for part in parts) > 1:
                    parts = _connected([*parts, set(ends)])
                    guards = [*self.guards, *child.guards]
                    bridges.append(
                        Bridge(
                            ends,
                            ends + [v for v in child.level.variables if v in reached],
                            [edge for edge in edges if edge.source in reached],
                            [guard for guard in guards if guard.expression.variables <= reached],
                        )
                    )
        return bridges


def _connected(sets: list[set[Variable]]) -> list[set[Variable]]:
    """Merges those that overlap."""
    parts: list[set[Variable]] = []
    for members in sets:
        touching = [part for part in parts if part & members]
        parts = [part for part in parts if not part & members] + [members.union(*touching)]
    return parts
