"""What makes a graph a timed one, and where and when each of its examples looks at it."""

from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from rgsn.graph import AttributedGraph, Relation

MINUTE, HOUR, DAY = 60.0, 3600.0, 86_400.0
ALWAYS, NEVER = -torch.inf, torch.inf  # the times of a static row, and of one whose time is blank


class Timing(NamedTuple):
    """A timed graph's `timing`. Each of its given relations has an `EdgeTable` with times.

    Examples that are apart from nodes form a node type of their own, with one edge from their
    entity. Labels that later examples may see are rows of one more type, dated when they became
    known, so the rule for rows covers them too.

    Args:
        entity: the node type that predictions are about.
        dated: whether times are seconds since 1970, or else plain numbers.
        valid_from: when validation begins. Only what exists by then is fitted on.
        end: the latest time in the data.
        horizon: how long after its time an example's label is known, if that was given.
        at: the time of each example that is apart from nodes. Their `times` say how far they see,
            which is less only where the database is frozen.
    """

    entity: str
    dated: bool
    valid_from: float
    end: float
    horizon: float | None = None
    at: Tensor | None = None

    @property
    def target(self) -> str:
        """The node type of the examples."""
        return self.entity if self.at is None else f"{self.entity} example"

    @property
    def example_relation(self) -> Relation:
        """From an entity to its examples."""
        return self.entity, "has example", self.target

    @property
    def outcome_relation(self) -> Relation:
        """From known labels, or the values that a forecast is made of, to their entity."""
        return f"{self.entity} outcome", "outcome", self.entity

    def show(self, time: float) -> str:
        """A time as the user would write it."""
        if not self.dated:
            return f"{time:.15g}"
        moment = datetime.fromtimestamp(0, UTC) + timedelta(seconds=time)
        return moment.replace(tzinfo=None).isoformat(" ").removesuffix(" 00:00:00")

    def column(self, times: NDArray) -> NDArray:
        """Times as a table shows them."""
        if not self.dated:
            return times
        moments = (times * 1e6).round().astype("datetime64[us]")
        return moments if (times % 1).any() else moments.astype("datetime64[s]")

    def show_duration(self, length: float) -> str:
        """A length of time as the user would write it."""
        for unit, size in {"day": DAY, "hour": HOUR, "minute": MINUTE}.items():
            if self.dated and length % size == 0:
                return unit if length == size else f"{length / size:g} {unit}s"
        return f"{length:g}" + " seconds" * self.dated


class Seeds(NamedTuple):
    """Examples, as entities and the times from which they are looked at."""

    nodes: Tensor  # int64; -1 for an entity that does not exist yet
    until: Tensor  # float64: the latest time that each may see
    at: Tensor  # float64

    def take(self, examples: Tensor) -> "Seeds":
        """Some of them."""
        return Seeds(*(part[examples] for part in self))

    def to(self, device: torch.device) -> "Seeds":
        """Moves every tensor to `device`."""
        return Seeds(*(part.to(device) for part in self))


def timing_of(graph: AttributedGraph) -> Timing:
    """The `Timing` of a timed graph."""
    return Timing(**graph.timing)


def describe_times(graph: AttributedGraph) -> list[str]:
    """The lines that `rgsn data` prints about a timed graph."""
    timing = timing_of(graph)
    lines = [f"validation begins at {timing.show(timing.valid_from)}"]
    lines.append(f"the data ends at {timing.show(timing.end)}")
    if timing.horizon:
        lines.append(f"a label is known after: {timing.show_duration(timing.horizon)}")
    for name, times in graph.times.items():
        if len(known := times[times.isfinite()]):
            first, last = (timing.show(float(time)) for time in known.aminmax())
            lines.append(f"{name}: from {first} to {last}")
    return ["Time: each example sees only its past", *(f"  {line}" for line in lines)]


def added_types(graph: AttributedGraph) -> set[str]:
    """The node types that are not the user's: examples apart from nodes, and known outcomes."""
    if not graph.timing:
        return set()
    timing = timing_of(graph)
    return {timing.target, timing.outcome_relation[0]} - {timing.entity}


def seeds_of(graph: AttributedGraph) -> Seeds:
    """All examples of a timed graph. One without a time sees nothing."""
    timing = timing_of(graph)
    until = graph.times[timing.target]
    if timing.at is None:
        dated = until.isfinite()
        until = until.where(dated, ALWAYS)
        return Seeds(torch.arange(len(until)).where(dated, -1), until, until)
    nodes = graph.edge_tables[timing.example_relation].sources
    if timing.entity in graph.times:
        nodes = nodes.where(graph.times[timing.entity][nodes] <= until, -1)
    return Seeds(nodes, until, timing.at)


def early_examples(graph: AttributedGraph) -> Tensor:
    """The examples before validation begins."""
    timing = timing_of(graph)
    return (graph.times[timing.target] < timing.valid_from).nonzero()[:, 0]


def up_to(times: Tensor, moment: float) -> Tensor:
    """The rows whose time is `moment` or earlier."""
    return torch.from_numpy(np.flatnonzero(times.numpy() <= moment))  # far sooner than torch


def spread(items: Tensor, most: int) -> Tensor:
    """Up to `most` of `items`, drawn by their positions alone, and in their order."""
    if len(items) <= most:
        return items
    # Steps of the golden ratio fall in with no period, as a fixed stride could.
    places = torch.arange(most, dtype=torch.float64) * (5**0.5 - 1) / 2 % 1
    return items[(places * len(items)).long().unique()]
