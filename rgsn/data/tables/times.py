"""When each row and each edge of a user's tables appeared."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from rgsn.data.tables import values
from rgsn.data.tables.file import File
from rgsn.data.tables.read import Table, is_list
from rgsn.data.tables.spec import Spec, Time
from rgsn.errors import DataError
from rgsn.graph import Relation
from rgsn.temporal.timing import ALWAYS, DAY, HOUR, MINUTE, NEVER

UNITS = {"second": 1.0, "minute": MINUTE, "hour": HOUR, "day": DAY, "week": 7 * DAY}
DATE = re.compile(r"\d{4}[-/.]\d\d?[-/.]\d|\d\d?[-/. ](\d\d?|[A-Za-z]{3,})[-/. ]\d{2,4}\b")
TIME_NAME = re.compile(r"(^|_)(date|time|timestamp|year)(_|$)|_(at|on)$")


class Links(NamedTuple):
    """The edges of one entry under `edges`."""

    sources: NDArray
    targets: NDArray
    rows: NDArray  # of its table


def links_of(
    spec: Spec, edges: Mapping[Relation, tuple[NDArray, NDArray]], rows: Sequence[NDArray]
) -> list[Links]:
    """The edges of each entry, from those of each relation and each entry's rows."""
    links, taken = [], dict.fromkeys(edges, 0)
    for entry, own in zip(spec.edges, rows, strict=True):
        (sources, targets), start = edges[entry.relation], taken[entry.relation]
        taken[entry.relation] = end = start + len(own)
        links.append(Links(sources[start:end], targets[start:end], own))
    return links


def parse_time(text: str, dated: bool, what: str) -> float:
    """A time that the user typed: a date such as 2024-12-31 or, without `dated`, a number."""
    if dated:
        moments = pd.to_datetime([text], format="ISO8601", errors="coerce", utc=True)
        time = float(values.seconds_of(moments)[0])
    else:
        time = float(pd.to_numeric(text, errors="coerce"))
    if not np.isfinite(time):
        like = "a date such as 2024-12-31" if dated else "a number, as the tables' times are"
        raise DataError(f"{what} must be {like}, not {text}.")
    return time


def parse_duration(text: str, dated: bool, what: str) -> float:
    """A length of time such as `30 days`, in seconds; or, without `dated`, a number."""
    units = "|".join(UNITS) if dated else ""
    found = re.fullmatch(rf"(\d+(?:\.\d+)?) *({units})s?", text.strip().lower())
    if not found:
        like = f"a number of {'s, '.join(UNITS)}s, such as 30 days" if dated else "a number"
        raise DataError(f"{what} must be {like}, not {text}.")
    return float(found[1]) * UNITS.get(found[2], 1)


def are_dates(table: Table, time: Time, typed: str | None) -> bool:
    """Whether a task's times are dates.

    That goes by the column's type, by a bound or a duration
    that the user `typed`, or else by its cells.
    """
    column = time.columns[0]
    if time.format or time.columns[1:] or pa.types.is_temporal(table[column].type):
        return True
    if typed is not None:
        return bool(np.isnan(pd.to_numeric(typed, errors="coerce")))
    cells = table.text(column).unique()
    cells = cells.filter(pc.invert(pc.is_in(pc.utf8_lower(cells), values.GAPS)))[:100]
    return not all(re.fullmatch(r"-?\d+([.,]\d+)?", cell) for cell in cells.to_pylist())


def time_columns(spec: Spec) -> Iterator[tuple[File, str]]:
    """Each column that holds a table's times."""
    return ((file, column) for file, time in given_times(spec) for column in time.columns)


def given_times(spec: Spec) -> list[tuple[File, Time]]:
    """Each `time` under nodes and under edges, with its table."""
    pairs = [(entry.file, entry.time) for entry in spec.nodes.values()]
    pairs += [(entry.file, entry.time) for entry in spec.edges]
    return [(file, time) for file, time in pairs if file and time]


def check_times_are_given(spec: Spec) -> None:
    """Refuses a timed task whose tables do not all say when their rows appeared."""
    if not spec.timed:
        return
    own = {entry.file for entry in spec.nodes.values()}
    lacking = [(f"{name} under nodes", e.file) for name, e in spec.nodes.items() if not e.time]
    lacking += [
        (f"{entry.relation[1]} under edges", entry.file)
        for entry in spec.edges
        if not entry.time and entry.file not in own
    ]
    lines = [f"  {file.title} ({place}){_date_like(file)}" for place, file in lacking if file]
    if lines:
        other = " To let every example see the whole graph, set `transductive: true` under split."
        raise DataError(
            f"{spec.title}: examples have times, so each may see only what existed by its own. "
            "These tables do not say when their rows appeared:\n" + "\n".join(lines) + "\n"
            "Give each `time: COLUMN`, `time: {from: TYPE}` for the time of a linked row, or "
            "`time: static` if its rows were always there." + other * (not spec.task.apart)
        )


def _date_like(file: File) -> str:
    table, found = Table.read(file, ["*"]), []
    for name, cells in table.columns.items():
        some = [] if is_list(cells) else [str(cell) for cell in cells[:100].to_pylist()]
        if TIME_NAME.search(name) or any(DATE.match(cell) for cell in some):
            found.append(name)
    return f"; these columns look like dates: {', '.join(found)}" if found else ""


@dataclass
class Clock:
    """Reads the times of nodes and edges, as float64. An edge is never earlier than its ends.

    Args:
        links: one for each of `spec.edges`.
        dated: whether times are dates, or else numbers.
    """

    spec: Spec
    tables: Mapping[File, Table]
    counts: Mapping[str, int]
    links: Sequence[Links]
    dated: bool
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.nodes: dict[str, NDArray] = {}
        for name, nodes in self.spec.nodes.items():
            if nodes.file:
                self._of_nodes(name, ())
        self.edges = [self._of_edges(index) for index in range(len(self.links))]
        self._fileless = [name for name in self.spec.nodes if name not in self.nodes]
        self.date_by_first_edges()

    def date_by_first_edges(self) -> None:
        """A node of a type without a table appears with the first of its `edges`."""
        for name in self._fileless:
            first = np.full(self.counts[name], NEVER)
            for entry, links, times in zip(self.spec.edges, self.links, self.edges, strict=True):
                for side in (0, 1):
                    if entry.relation[2 * side] == name:
                        np.minimum.at(first, links[side], times)
            self.nodes[name] = first

    @property
    def end(self) -> float:
        """The latest time of any row."""
        parts = [*self.nodes.values(), *self.edges]
        return max(float(times.max(initial=ALWAYS, where=times < NEVER)) for times in parts)

    def read(self, table: Table, time: Time) -> NDArray:
        """The times in one column, or in a date's and a time of day's. A blank one never comes."""
        column = time.columns[0]
        if self.dated:
            times = values.times(table, column, time.format)
        else:
            times = values.numbers(table, column, self.spec.decimal)
        for clock_column in time.columns[1:]:
            times = times + _seconds_of_day(table, clock_column)
        if blank := int(np.isnan(times).sum()):
            where = f"{table.title}, column {column}"
            if blank == len(times):
                raise DataError(f"{where}: every time is blank.")
            self.notes.append(f"{where}: {blank:,} rows have no time, so no example sees them")
        return np.where(np.isnan(times), NEVER, times)

    def _of_nodes(self, name: str, waiting: tuple[str, ...]) -> NDArray:
        entry = self.spec.nodes[name]
        if name in waiting or not (entry.file and entry.time):
            why = "in a circle" if name in waiting else f"to {name}, which has no file"
            raise DataError(f"{self.spec.title}: `time: {{from: …}}` leads {why}.")
        if name not in self.nodes:
            self.nodes[name] = self._of_rows(entry.file, entry.time, (*waiting, name))
        return self.nodes[name]

    def _of_rows(self, file: File, time: Time, waiting: tuple[str, ...]) -> NDArray:
        table = self.tables[file]
        if time.follows is None:
            return self.read(table, time) if time.columns else np.full(len(table), ALWAYS)
        ends = [
            (links.rows, links[side])
            for entry, links in zip(self.spec.edges, self.links, strict=True)
            for side in (0, 1)
            if entry.file is file and entry.relation[2 * side] == time.follows
        ]
        if not ends:
            raise DataError(
                f"{file.title} takes its time from {time.follows}, but no entry under edges "
                "links this table's rows to that type."
            )
        times, linked = np.full(len(table), np.nan), self._of_nodes(time.follows, waiting)
        for rows, nodes in ends:
            np.fmax.at(times, rows, linked[nodes])
        if blank := int(np.isnan(times).sum()):
            why = f"{blank:,} rows have no {time.follows} and so no time; no example sees them"
            self.notes.append(f"{file.title}: {why}")
        return np.where(np.isnan(times), NEVER, times)

    def _of_edges(self, index: int) -> NDArray:
        entry, links = self.spec.edges[index], self.links[index]
        times = np.full(len(links.rows), ALWAYS)
        if entry.time:
            times = self._of_rows(entry.file, entry.time, ())[links.rows]
        for name, own in self.nodes.items():
            if self.spec.nodes[name].file is entry.file:  # a foreign key has its row's time
                np.maximum(times, own[links.rows], out=times)
            for side in (0, 1):
                if entry.relation[2 * side] == name:
                    np.maximum(times, own[links[side]], out=times)
        return times


def _seconds_of_day(table: Table, column: str) -> NDArray:
    """Times of day such as 13:05 or 13:05:30. A blank one is midnight."""
    encoded = table.text(column).combine_chunks().dictionary_encode()
    text = pd.Series(encoded.dictionary.to_pylist(), dtype=str)
    text = text.mask(text.str.lower().isin(values.GAPS.to_pylist()), "0:00")
    parts = text.str.extract(r"^(\d\d?):(\d\d)(?::(\d\d(?:\.\d+)?))?Z?$").astype(float)
    seconds = (parts[0] * HOUR + parts[1] * MINUTE + parts[2].fillna(0)).to_numpy()
    seconds = seconds[encoded.indices.to_numpy()]
    table.check(column, seconds <= DAY, lambda cell: f"{cell} is not a time of day such as 13:05")
    return seconds
