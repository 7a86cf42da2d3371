"""A timed task from tables: its examples, their labels and their split."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import NDArray

from rgsn.data.checks import check_classes, has_label
from rgsn.data.names import group, positions
from rgsn.data.raw import task_of
from rgsn.data.tables import forecast as forecasts
from rgsn.data.tables import periods
from rgsn.data.tables.columns import key_of
from rgsn.data.tables.file import File
from rgsn.data.tables.outcomes import encode_classes, encode_numbers
from rgsn.data.tables.read import Table
from rgsn.data.tables.spec import Forecast, Spec, Time
from rgsn.data.tables.task import read_labels, read_splits
from rgsn.data.tables.times import (
    Clock,
    are_dates,
    given_times,
    links_of,
    parse_duration,
    parse_time,
    time_columns,
)
from rgsn.dataset import Dataset
from rgsn.errors import DataError
from rgsn.graph import Relation, topology_of
from rgsn.temporal.examples import with_examples, with_outcomes
from rgsn.temporal.timing import ALWAYS, Seeds, Timing, timing_of


class Examples(NamedTuple):
    """Entities at times, with their labels."""

    nodes: NDArray
    at: NDArray
    labels: NDArray
    class_names: Sequence[str] = ()


def in_time_like(spec: Spec, like: Dataset) -> Spec:
    """Newer tables are read with times if training's were, and else without."""
    if like.timing and not spec.timed:
        raise DataError(
            f"{spec.title}: the model was trained to respect time, but these tables' examples "
            "have none. Give `time` and `predict` as in training."
        )
    if like.timing or spec.task.apart:
        return spec
    split = spec.task.split._replace(transductive=True)
    return spec._replace(task=spec.task._replace(split=split))


def timed_columns(spec: Spec) -> Iterator[tuple[File, str]]:
    """The columns that a timed task reads besides features and ends, in newer tables too."""
    if not spec.timed:
        return
    yield from time_columns(spec)
    yield from forecasts.forecast_columns(spec)
    if (rows := spec.task.examples) is not None:
        yield from ((rows.file, column) for column in (rows.id, *rows.at.columns))
    if spec.task.known_after and (file := spec.label_file):
        yield file, spec.task.label


class TimedTask:
    """Reads a timed task. `finish` adds it to the graph that is built meanwhile.

    Args:
        ids: each type's. An entity without a file gains those that only its examples name.
        edges: each relation's ends, and `rows` each entry's table rows, as `link` gives them.
        like: the data set of training, if these are newer tables. Then no split is made.
    """

    def __init__(
        self,
        spec: Spec,
        tables: Mapping[File, Table],
        ids: dict[str, pa.Array],
        edges: Mapping[Relation, tuple[NDArray, NDArray]],
        rows: Sequence[NDArray],
        like: Dataset | None,
    ) -> None:
        self.spec, self.like, self.task = spec, like, spec.task
        self.table = tables[spec.label_file] if spec.label_file else None
        nodes = self._entities(ids)
        dated = timing_of(like).dated if like else self._are_dates(tables)
        links = links_of(spec, edges, rows)
        self.clock = Clock(spec, tables, {n: len(text) for n, text in ids.items()}, links, dated)
        self.notes, self.horizon = self.clock.notes, self._horizon()
        self.events, self.starts = None, self._given_starts()
        if self.task.forecast:
            self.events = forecasts.read_events(self.clock, self.task.forecast)
            self.examples = self._forecast(self.task.forecast, self.events)
        else:
            self.examples = self._listed(nodes)
        self.splits = {} if like else self._split()
        valid_from = timing_of(like).valid_from if like else self.starts[0]
        self.timing = Timing(self.task.node, dated, valid_from, self.clock.end, self.horizon)

    def early_nodes(self, node_type: str) -> NDArray:
        """Which nodes exist when validation begins: the rows that scalers are fitted on."""
        return self.clock.nodes[node_type] <= self.timing.valid_from

    def early_edges(self, relation: Relation) -> NDArray:
        """Likewise, which of a relation's edges."""
        return self.edge_times(relation) <= self.timing.valid_from

    def edge_times(self, relation: Relation) -> NDArray:
        """The times of a relation's edges, entry after entry."""
        pairs = zip(self.spec.edges, self.clock.edges, strict=True)
        parts = [times for entry, times in pairs if entry.relation == relation]
        return np.concatenate(parts) if parts[1:] else parts[0]

    def node_labels(self) -> tuple[NDArray, Sequence[str], dict[str, NDArray]]:
        """The labels, class names and splits of the entity's nodes; none, if examples are apart."""
        if self.like or self.task.apart:
            return np.full(len(self.clock.nodes[self.task.node]), -1), [], {}
        return self.examples.labels, self.examples.class_names, self.splits

    def first_examples(self, dataset: Dataset) -> tuple[Dataset, NDArray]:
        """To look for copies of the label in: each entity's first label, and what it saw then."""
        nodes, at, labels, _ = self.examples
        rows = np.flatnonzero(has_label(labels) & np.isfinite(at))
        rows = rows[np.argsort(at[rows], kind="stable")]
        entities, firsts = np.unique(nodes[rows], return_index=True)
        count, unknown = dataset.counts[self.task.node], np.nan if self.task.numeric else -1
        first, own = (
            np.full((count, *labels.shape[1:]), unknown, labels.dtype),
            np.full(count, ALWAYS),
        )
        first[entities], own[entities] = labels[rows[firsts]], at[rows[firsts]]
        edges = {}
        for relation, table in dataset.edge_tables.items():
            for side in (side for side in (0, 1) if relation[2 * side] == self.task.node):
                assert table.times is not None
                table = table.select(table.times <= torch.from_numpy(own)[table[side]])
            edges[relation] = table.sources.numpy(), table.targets.numpy()
        topology = topology_of(dataset.counts, edges)
        return replace(dataset, topology=topology, given={}, edge_tables={}), first

    def finish(self, dataset: Dataset) -> Dataset:
        """`dataset` with its times, its known outcomes, and the examples apart from nodes."""
        times = {
            name: torch.from_numpy(own)
            for name, own in self.clock.nodes.items()
            if (own > ALWAYS).any() or not self.spec.nodes[name].file
        }
        dataset = self._with_outcomes(replace(dataset, times=times, timing=self.timing._asdict()))
        if not self.task.apart:
            return dataset
        nodes, at, labels, names = self.examples
        until, splits = at, self.splits
        if self.task.split.frozen and not self.like:
            rows, until, splits = periods.frozen(splits, self.starts, at)
            nodes, at, labels = nodes[rows], at[rows], labels[rows]
        seeds = Seeds(*map(torch.from_numpy, (nodes.astype(np.int64), until, at)))
        if self.like:
            return with_examples(dataset, seeds, self.like.task.unlabelled(len(at)))
        task = task_of(self.task.node, labels, splits, len(names), names)
        return with_examples(dataset, seeds, task)

    def _entities(self, ids: dict[str, pa.Array]) -> NDArray:
        """The node of each row of the labels' table."""
        rows, name = self.task.examples, self.task.node
        if rows is None or self.table is None:
            return np.arange(len(ids[name]))
        wanted = self.table.text(rows.id, required=True)
        nodes = positions(wanted, ids[name])
        if (nodes < 0).any() and not self.spec.nodes[name].file:
            new = group(wanted.filter(nodes < 0).unique())[0]
            ids[name] = pa.concat_arrays([ids[name], new.cast(ids[name].type)])
            nodes = positions(wanted, ids[name])
        self.table.check(rows.id, nodes >= 0, lambda cell: f"no {name} has the id {cell}")
        return nodes

    def _are_dates(self, tables: Mapping[File, Table]) -> bool:
        """The examples' own time column decides, or else the first that any table has."""
        spec, own, rows = self.spec, self.spec.nodes[self.task.node], self.task.examples
        first = (rows.file, rows.at) if rows else (own.file, own.time)
        for file, time in [first, *given_times(spec)]:
            if file and time and time.columns:
                starts = self.task.split.starts if self._splits_by_own_time() else None
                forecast = self.task.forecast
                length = forecast.within if forecast else self.task.known_after
                return are_dates(tables[file], time, starts[0] if starts else length)
        raise DataError(f"{spec.title}: no table gives a column as its `time`.")

    def _splits_by_own_time(self) -> bool:
        rows, by = self.task.examples, self.task.split.column
        own = (rows.at if rows else self.spec.nodes[self.task.node].time) or Time()
        return by is None or bool(self.task.forecast) or key_of(by) in map(key_of, own.columns[:1])

    def _horizon(self) -> float | None:
        if forecast := self.task.forecast:
            return self._length(forecast.within, "within")
        known_after = self.task.known_after
        return parse_duration(known_after, self.clock.dated, "known_after") if known_after else None

    def _length(self, text: str, key: str) -> float:
        if not (length := parse_duration(text, self.clock.dated, key)):
            raise DataError(f"{key} must be longer than {text}.")
        return length

    def _given_starts(self) -> tuple[float, ...]:
        typed, dated = self.task.split.starts, self.clock.dated
        if self.like or typed is None or not self._splits_by_own_time():
            return ()
        starts = parse_time(typed[0], dated, "valid_from"), parse_time(typed[1], dated, "test_from")
        if starts[0] >= starts[1]:
            raise DataError(f"valid_from must be before test_from, not {' and '.join(typed)}.")
        return starts

    def _forecast(self, forecast: Forecast, events: forecasts.Events) -> Examples:
        assert self.horizon is not None
        names = ["no", "yes"] if forecast.take == "any" else []
        if self.like:
            return Examples(np.zeros(0, int), np.zeros(0), np.zeros(0), names)
        if self.task.split.column and not self.starts:
            raise DataError(f"{self.spec.title}: a forecast is split by valid_from and test_from.")
        if not len(events.times):
            raise DataError(
                f"{self.spec.title}, forecast: no {forecast.of} has a time and a value."
            )
        shares, appeared = self.task.split.shares, self.clock.nodes[self.task.node]
        self.starts = self.starts or forecasts.default_starts(events, self.horizon, shares)
        every, most = self.horizon, math.inf
        if forecast.every:
            every = self._length(forecast.every, "every")
        elif forecast.take in ("count", "any", "sum"):
            most = max(forecasts.MOST_TRAINING / max((appeared <= self.starts[0]).sum(), 1), 2)
        times = forecasts.example_times(events, self.starts, self.horizon, every, most)
        made = forecasts.make_examples(events, forecast.take, appeared, times, self.horizon)
        return Examples(*made, names)

    def _listed(self, nodes: NDArray) -> Examples:
        """The rows of the labels' table. Newer tables' labels are read only to become inputs."""
        table, rows = self.table, self.task.examples
        assert table is not None
        if rows is None:
            at = self.clock.nodes[self.task.node]
        else:
            table.text(rows.at.columns[0], required=True)
            at = self.clock.read(table, rows.at)
            table.check(rows.at.columns[0], np.isfinite(at), lambda cell: f"{cell} is not a time")
        if self.like and (self.horizon is None or not self.task.numeric):
            return Examples(nodes, at, np.full(len(nodes), -1))
        labels, names, notes = read_labels(table, self.task, self.spec.decimal)
        self.notes += notes
        return Examples(nodes, at, labels, names)

    def _split(self) -> periods.Splits:
        """Examples whose label is not known before the next split begins are in none."""
        (_, at, labels, _), split, title = self.examples, self.task.split, self.spec.title
        known = np.flatnonzero(has_label(labels) & np.isfinite(at))
        if self.table is not None:
            check_classes(labels, f"{self.table.title}, column {self.task.label}")
        elif len(labels):
            check_classes(labels, f"{title}, forecast")
        if split.column and not self.starts and self.table is not None:
            given = read_splits(self.table, split, labels, self.spec.decimal)
            given = {name: np.intersect1d(rows, known) for name, rows in given.items()}
            if (starts := periods.starts_of(given, at)) is None:
                other = ", or `transductive: true` beside `by`" * (not self.task.apart)
                raise DataError(
                    f"{title}: the split by {split.column} does not follow the examples' times, so "
                    f"training would see the future. Give valid_from and test_from{other}."
                )
            self.starts = starts
        else:
            if not self.starts and len(known):
                self.starts = periods.starts_by_shares(at[known], split.shares)
            given = periods.between(self.starts, at, known)
        splits = periods.without_crossing(given, self.starts or (0, 0), at + (self.horizon or 0))
        if crossing := sum(len(given[name]) - len(rows) for name, rows in splits.items()):
            why = "their labels are not yet known when the next split begins"
            self.notes.append(f"{crossing:,} examples are in no split: {why}")
        for name in (name for name, rows in splits.items() if not len(rows)):
            show = Timing("", self.clock.dated, 0, 0).show
            begins = " and the test at ".join(map(show, self.starts))
            end = show(self.events.last if self.events else self.clock.end)
            raise DataError(
                f"{title}: no labelled example is in {name}. Validation begins at {begins}, the "
                f"data ends at {end}, and an example's window must end within its split. Move "
                "valid_from and test_from."
            )
        return splits

    def _with_outcomes(self, dataset: Dataset) -> Dataset:
        """Known labels; or, for a forecast of a column, that column's values as they come."""
        (nodes, at, numbers, names), forecast = self.examples, self.task.forecast
        if self.horizon is None or (forecast and not forecast.column):
            return dataset
        # An example never sees its own label, even with `known_after: 0`.
        times = np.maximum(at + self.horizon, np.nextafter(at, np.inf))
        if self.events and self.events.amounts is not None:
            nodes, times, numbers = self.events.nodes, self.events.times, self.events.amounts
        early, name = times <= self.timing.valid_from, self.timing.outcome_relation[0]
        fitted = self.like.encoders[name][0] if self.like else None
        if self.table is None or self.task.numeric:
            column = str(forecast.column) if forecast else self.task.label
            rows, x, encoder = encode_numbers(column, numbers, early, fitted)
        else:
            rows, x, encoder = encode_classes(self.table, self.task, early, names, fitted)
        parts = map(torch.from_numpy, (nodes[rows].astype(np.int64), times[rows], x))
        return with_outcomes(dataset, encoder, *parts)
