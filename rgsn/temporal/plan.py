"""Which meta-paths the as-of features follow, chosen from what exists when validation begins."""

import functools
from collections.abc import Iterator
from typing import NamedTuple

from rgsn.graph import Relation
from rgsn.graph.schema import REVERSE
from rgsn.temporal.history import History, Steps, opposite

MOST_HOPS = 4  # from the entity to a path's far end
MOST_JOINED = 3  # steps of a path whose instances are listed
GROWTH = 4  # how many times more instances than its largest relation has edges
MOST_PATHS = 96


class Path(NamedTuple):
    """From an example's entity to one node, and from there to many rows or to none.

    Args:
        anchor: steps that each go to the latest neighbour, such as a ticket's customer, or the
            team of a driver's last result.
        steps: a meta-path whose instances into that node are summarised. Without any, the node's
            own columns are read.
        rank: 0 for the entity and its parents, 1 for their rows, and more for what is further off.
    """

    anchor: Steps
    steps: Steps
    rank: int

    def name(self, history: History) -> str:
        """By node types, or by a relation where two join the same types."""
        ends = [relation[::2] for relation in history.edges]

        def word(relation: Relation) -> str:
            if relation == history.timing.outcome_relation:
                return relation[1]
            if ends.count(relation[::2]) == 1:
                return relation[0]
            return relation[1] if relation[0] == relation[2] else relation[1].removeprefix(REVERSE)

        last = [f"last {word(relation)}" for relation in self.anchor]
        return "/".join([history.timing.entity, *last, *map(word, self.steps)])


def choose_paths(history: History) -> list[Path]:
    """The paths worth following, the nearest first."""
    entity, outcomes = history.timing.entity, history.timing.outcome_relation

    parents: dict[str, Steps] = {}  # a latest row's parent is reached in one way only

    @functools.cache
    def degrees(*steps: Relation) -> tuple[float, float]:
        """The number of instances, and the most into one node."""
        counts = history.early_degrees(steps)
        return float(counts.sum()), float(counts.max()) if len(counts) else 0.0

    def width(node_type: str) -> int:
        return len(history.graph.encoders.get(node_type, ()))

    def is_single(relation: Relation) -> bool:
        return degrees(relation)[1] <= 1

    def onward(steps: Steps) -> list[Relation]:
        """The steps that do not turn straight back to the one node that they came from.

        Those to the widest tables come first.
        """
        back = opposite(steps[-1]) if steps else None
        found = [
            relation
            for relation in history.into(steps[-1][0] if steps else entity)
            if degrees(relation)[0] and not (relation == back and is_single(relation))
        ]
        return sorted(found, key=lambda relation: -width(relation[0]))

    def joins(anchor: Steps, steps: Steps, rank: int, further: bool) -> Iterator[Path]:
        yield Path(anchor, steps, rank)
        for relation in onward(steps):
            longer, is_label = (*steps, relation), relation == outcomes
            near = len(longer) <= MOST_JOINED and len(anchor) + len(longer) <= MOST_HOPS
            if not near or not (further or is_label) or relation == opposite(steps[-1]):
                continue
            if 0 < degrees(*longer)[0] <= GROWTH * max(degrees(step)[0] for step in longer):
                is_parent = is_single(relation) and not is_label
                yield from joins(anchor, longer, rank + is_parent + (len(longer) > 2), further)

    def around(anchor: Steps, detours: int) -> Iterator[Path]:
        """`detours` counts the anchor's steps that chose the latest of many neighbours."""
        yield Path(anchor, (), detours and min(len(anchor), 2))
        for relation in onward(anchor) if len(anchor) < MOST_HOPS - 1 else []:
            if is_single(relation):
                if not detours or parents.setdefault(relation[0], anchor) == anchor:
                    yield from around((*anchor, relation), detours)
                continue
            rank = 1 + detours + (len(anchor) - detours > 1)
            yield from joins(anchor, (relation,), rank, not detours)
            if not anchor and relation != outcomes:
                yield from around((relation,), 1)

    return sorted(around((), 0), key=lambda path: path.rank)[:MOST_PATHS]
