"""A timed graph's relations and meta-paths as timelines."""

from itertools import chain

import torch
from torch import Tensor

from rgsn.errors import SettingError
from rgsn.graph import AttributedGraph, Relation
from rgsn.graph.attributed import EdgeTable
from rgsn.graph.schema import REVERSE
from rgsn.ops.temporal import Span, Timeline
from rgsn.temporal.timing import timing_of

Steps = tuple[Relation, ...]  # outwards: each relation leads into the source of the one before

MOST_INSTANCES = 2**31 - 1
KEPT_INSTANCES = 2**25  # of meta-paths, at 16 bytes each, so that they are not joined again


def opposite(relation: Relation) -> Relation:
    """The same edges in the other direction."""
    source, name, target = relation
    return (
        target,
        name.removeprefix(REVERSE) if name.startswith(REVERSE) else REVERSE + name,
        source,
    )


def given_form(relation: Relation) -> Relation:
    """The direction in which the user gave these edges."""
    return opposite(relation) if relation[1].startswith(REVERSE) else relation


def take(values: Tensor, rows: Tensor, missing: float = torch.nan) -> Tensor:
    """`values[rows]`, with `missing` for row -1."""
    if not len(values):
        return values.new_full((*rows.shape, *values.shape[1:]), missing)
    absent = (rows < 0).view(*rows.shape, *[1] * (values.dim() - 1))
    found = values.index_select(0, rows.clamp(min=0).flatten()).unflatten(0, rows.shape)
    return found.masked_fill_(absent, missing)


class History:
    """The edges that examples may look along, with their repeats and times.

    A relation within one type keeps its two directions apart. No edge leads to or from an example.
    """

    def __init__(self, graph: AttributedGraph, device: torch.device | str = "cpu") -> None:
        self.graph, self.timing, self.counts = graph, timing_of(graph), graph.counts
        self.device, self.edges = torch.device(device), dict[Relation, EdgeTable]()
        self._timelines: dict[Steps, Timeline] = {}
        present = graph.schema.relations
        for relation in present:
            table = graph.edge_tables.get(given_form(relation))
            if table is None or table.times is None:
                raise SettingError(
                    f"The relation {relation[1]} comes from a pattern, so its edges have no times. "
                    "Leave it out, or set `transductive: true` under split."
                )
            if relation != self.timing.example_relation and relation == given_form(relation):
                self.edges[relation] = table
                if relation in graph.given or opposite(relation) in present:
                    ends = {"sources": table.targets, "targets": table.sources}
                    self.edges[opposite(relation)] = table._replace(**ends)

    def into(self, node_type: str) -> list[Relation]:
        """The relations along which nodes of this type look."""
        return [relation for relation in self.edges if relation[2] == node_type]

    def timeline(self, *steps: Relation) -> Timeline:
        """A relation's edges or a meta-path's instances, each dated by the latest of its edges.

        An instance's source and row are those of its last step.
        """
        if steps in self._timelines:
            return self._timelines[steps]
        if len(steps) > 1:
            line = _joined(self.timeline(*steps[:-1]), self.timeline(steps[-1]))
        else:
            table = self.edges[steps[0]]
            assert table.times is not None
            sources, targets, times = (p.to(self.device) for p in (*table[:2], table.times))
            line = Timeline.of(sources, targets, times, self.counts[steps[0][2]])
        joined = [line, *(kept for key, kept in self._timelines.items() if len(key) > 1)]
        if len(steps) == 1 or sum(len(each.times) for each in joined) <= KEPT_INSTANCES:
            self._timelines[steps] = line
        return line

    def is_same_as(self, other: "History") -> bool:
        """Whether both are of the very same rows, on one device. Their examples may differ."""

        def parts(history: History) -> list[int]:
            graph, entity = history.graph, history.timing.entity
            types = [entity, *(relation[0] for relation in history.edges)]
            rows = [each.get(n) for each in (graph.features, graph.times, graph.ids) for n in types]
            return list(map(id, [*rows, *chain.from_iterable(history.edges.values())]))

        return self.device == other.device and parts(self) == parts(other)

    def early_degrees(self, steps: Steps) -> Tensor:
        """The number of instances into each node when validation begins."""
        counts = None
        for relation in reversed(steps):
            table = self.edges[relation]
            assert table.times is not None
            weights = (table.times <= self.timing.valid_from).double()
            weights = weights if counts is None else weights * counts[table.sources]
            counts = table.targets.bincount(weights, self.counts[relation[2]])
        assert counts is not None
        return counts


def _joined(near: Timeline, far: Timeline) -> Timeline:
    """Each edge of `near`, continued along every edge of `far` into its source."""
    onward = Span(far.offsets[near.sources], far.offsets[near.sources + 1])
    if (count := int(onward.counts.sum())) > MOST_INSTANCES:
        raise SettingError(f"A meta-path has {count:,} instances; the limit is {MOST_INSTANCES:,}.")
    _, positions = far.latest(onward, MOST_INSTANCES)
    firsts = torch.repeat_interleave(onward.counts)
    targets = torch.repeat_interleave(near.offsets.diff())[firsts]
    times = near.times[firsts].maximum(far.times[positions])
    joined = Timeline.of(far.sources[positions], targets, times, len(near.offsets) - 1)
    return joined._replace(rows=far.rows[positions][joined.rows])
