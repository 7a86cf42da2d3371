"""`forecast:` makes examples from the future of a related table, such as orders in 30 days."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from rgsn.data.tables import values
from rgsn.data.tables.file import File
from rgsn.data.tables.spec import Forecast, Spec
from rgsn.data.tables.times import Clock
from rgsn.errors import DataError
from rgsn.ops.temporal import Timeline

MOST_TRAINING = 10**6  # examples; without `every`, the earliest times are left out beyond it
MOST_EXAMPLES = 5 * 10**7
MOST_TIMES = 10**5
REDUCTIONS = {"sum": np.add, "mean": np.add, "min": np.minimum, "max": np.maximum}


class Events(NamedTuple):
    """The rows that a forecast is about."""

    nodes: NDArray  # each one's entity
    times: NDArray
    amounts: NDArray | None  # its `column`, where that is not blank
    first: float  # the earliest and the latest time of all the table's rows
    last: float


def event_entries(spec: Spec, forecast: Forecast) -> list[int]:
    """The entries under `edges` that link the forecast's rows to its entity."""
    entity, of = spec.task.node, forecast.of
    linked = {e.relation: 0 for e in spec.edges if entity in e.relation[::2]}
    found = [r for r in linked if r[1] == of] or [r for r in linked if {*r[::2]} == {of, entity}]
    if len(found) != 1:
        names = dict.fromkeys(r[1] for r in found or linked)
        why = f"several relations join {of} to" if found else f"no relation joins {of} to"
        raise DataError(
            f"{spec.title}, forecast: {why} {entity}. `of` names a type that is linked to it, or "
            f"one of its relations: {', '.join(names)}."
        )
    return [index for index, entry in enumerate(spec.edges) if entry.relation == found[0]]


def forecast_columns(spec: Spec) -> Iterator[tuple[File, str]]:
    """The column that the forecast adds up, if it has one."""
    if (forecast := spec.task.forecast) and forecast.column:
        for index in event_entries(spec, forecast):
            yield _own_file(spec, forecast) or spec.edges[index].file, forecast.column


def _own_file(spec: Spec, forecast: Forecast) -> File | None:
    """The table of the forecast's rows, if they are nodes with one; else they are edges."""
    is_type = forecast.of in spec.nodes and all(e.relation[1] != forecast.of for e in spec.edges)
    return spec.nodes[forecast.of].file if is_type else None


def read_events(clock: Clock, forecast: Forecast) -> Events:
    """The forecast's rows. Those without a time, or without a value to add up, are left out."""
    spec, parts = clock.spec, []
    for index in event_entries(spec, forecast):
        entry, links, own = spec.edges[index], clock.links[index], _own_file(spec, forecast)
        side = int(entry.relation[0] != spec.task.node)
        amounts = np.zeros(len(links.rows))
        if forecast.column:
            column = values.numbers(clock.tables[own or entry.file], forecast.column, spec.decimal)
            amounts = column[links[1 - side] if own else links.rows]
        parts.append((links[side], clock.edges[index], amounts))
    nodes, times, amounts = map(np.concatenate, zip(*parts, strict=True))
    dated = times[np.isfinite(times)]
    kept = np.isfinite(times) & ~np.isnan(amounts)
    bounds = float(dated.min(initial=np.inf)), float(dated.max(initial=-np.inf))
    return Events(nodes[kept], times[kept], amounts[kept] if forecast.column else None, *bounds)


def default_starts(events: Events, within: float, shares: tuple[float, float]) -> tuple[float, ...]:
    """Where validation and the test begin: about these shares of the windows, and at least one."""
    windows = (events.last - events.first) / within
    valid, test = (max(round(share * windows), 1) * within for share in shares)
    return events.last - test - valid, events.last - test


def example_times(
    events: Events, starts: tuple[float, ...], within: float, every: float, most: float
) -> NDArray:
    """The times of examples: `every` apart, with no window across a split's end or the data's.

    Validation's and the test's count on from their starts. Training's count back from its end,
    `most` of them at most.
    """
    periods = [(starts[0], min(starts[1], events.last)), (starts[1], events.last)]
    if (events.last - events.first) / every > MOST_TIMES:
        raise DataError(f"The forecast has more than {MOST_TIMES:,} times. Lengthen `every`.")
    steps = np.arange(MOST_TIMES + 1) * every
    training = starts[0] - within - steps
    training = training[(training >= events.first) & (training + within <= events.last)]
    later = [(start + steps)[start + steps + within <= end] for start, end in periods]
    return np.concatenate([training[: int(min(most, MOST_TIMES))][::-1], *later])


def make_examples(
    events: Events, take: str, appeared: NDArray, times: NDArray, within: float
) -> tuple[NDArray, NDArray, NDArray]:
    """Each example's entity, time and target, which is made of the rows in (time, time + within].

    A count or a sum is asked of every entity that has `appeared`. A mean or an extreme exists only
    for those with a row in the window.
    """
    if (count := int(np.searchsorted(np.sort(appeared), times, "right").sum())) > MOST_EXAMPLES:
        raise DataError(
            f"The forecast makes {count:,} examples; the limit is {MOST_EXAMPLES:,}. "
            "Lengthen `every`."
        )
    ends = torch.from_numpy(events.nodes).long(), torch.from_numpy(events.times)
    line = Timeline.of(torch.zeros(len(events.nodes)), *ends, len(appeared))
    # `reduceat` reads the element at a range's end, so the last range needs one more.
    amounts = None if events.amounts is None else np.append(events.amounts[line.rows.numpy()], 0)
    parts = [(np.zeros(0, int), np.zeros(0), np.zeros(0))]
    for time in times:
        nodes = np.flatnonzero(appeared <= time)
        at = torch.full((len(nodes),), time, dtype=torch.float64)
        first, last = (
            line.until(torch.from_numpy(nodes), t).ends.numpy() for t in (at, at + within)
        )
        target = (last - first).astype(float)
        if amounts is not None and len(nodes):
            reduced = REDUCTIONS[take].reduceat(amounts, np.column_stack([first, last]).ravel())[
                ::2
            ]
            reduced = reduced / np.maximum(target, 1) if take == "mean" else reduced
            target = np.where(last > first, reduced, 0 if take == "sum" else np.nan)
        kept = ~np.isnan(target)
        parts.append((nodes[kept], at.numpy()[kept], target[kept]))
    nodes, at_times, targets = map(np.concatenate, zip(*parts, strict=True))
    return nodes, at_times, (targets > 0).astype(int) if take == "any" else targets
