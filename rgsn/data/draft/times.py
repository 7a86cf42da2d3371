"""When each table's rows appeared: by a column of its own, by a linked row, or always."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rgsn.data.draft.kinds import MOSTLY, Kind, filled, is_year, share, words
from rgsn.data.draft.source import Link, Source
from rgsn.data.tables import values
from rgsn.errors import DataError

DAY = 86_400
BIRTH = ("birth", "born", "dob", "found", "establish")
START = ("creat", "insert", "regist", "sign", "join", "open", "start", "placed", "purchas", "hire")
# Dates that are filled in, or changed, after their row has appeared.
LATER = (
    "updat", "modif", "last", "edit", "end", "due", "clos", "ship", "deliver", "return", "expir",
    "cancel", "churn", "delet", "resolv", "complet", "finish", "death", "died", "requir", "until",
    "terminat", "refund",
)  # fmt: skip


def find_times(sources: Sequence[Source]) -> None:
    """Sets each table's `time` and `times`."""
    own = {source: _own_times(source) for source in sources}
    for source in sources:
        for column, times in own[source].items():
            if _precedes_children(source, times, own):
                source.time, source.times = (column, *_time_of_day(source, column, times)), times
                break
    while waiting := [s for s in sources if s.times is None and _dated_links(s)]:
        # A table waits for those of its parents that have yet to get their times.
        ready = [s for s in waiting if all(k.parent not in waiting for k in s.links)]
        for source in ready or waiting[:1]:
            source.time = max(_dated_links(source), key=lambda k: np.nanmedian(linked_times(k)))
            source.times = linked_times(source.time)
            _prefer_years(source)
    if any(source.times is not None for source in sources):
        for source in sources:
            if source.times is None and any(link.parent for link in source.links):
                _prefer_years(source)


def _prefer_years(source: Source) -> None:
    """A row's year is its time if that is the later one, as a season follows a player's debut."""
    for column in source.cells.header:
        if is_year(source.cells, column) and not _is_named(column, BIRTH + LATER):
            years = _seconds(source, column)
            if (years > (-np.inf if source.times is None else source.times)).mean() > 0.5:
                source.time, source.times = (column,), years
                return


def leave_out_later_dates(source: Source) -> None:
    """For a task with times: a row's other dates stay features only if they lie in its past."""
    for column in source.features("date"):
        if isinstance(source.time, tuple) and column in source.time:
            continue
        times = _seconds(source, column)
        is_past = source.times is not None and not (times > source.times + DAY - 1).any()
        if not (_is_named(column, BIRTH) or (is_past and not _is_named(column, LATER))):
            source.kinds[column] = Kind(None, "may be set after the row appears")


def linked_times(link: Link) -> NDArray:
    """For each row, the time of the row that it names, or NaN."""
    assert link.parent
    assert link.parent.times is not None
    return np.append(link.parent.times, np.nan)[link.rows]


def _is_named(column: str, starts: tuple[str, ...]) -> bool:
    return any(word.startswith(starts) for word in words(column))


def _seconds(source: Source, column: str) -> NDArray:
    """Dates that will be refused are read as well as may be, so that their table is not static."""
    try:
        return values.times(source.cells, column)
    except DataError:
        text = np.asarray(source.cells.text(column))
        return values.seconds_of(pd.to_datetime(text, format="mixed", errors="coerce", utc=True))


def _own_times(source: Source) -> dict[str, NDArray]:
    """The columns that may say when a row appeared, the likeliest first."""
    named = [c for c in source.features("date") if not _is_named(c, BIRTH + LATER)]
    if not named and source.links:  # a table of returns or deliveries, with their dates
        stems = tuple(word[:5] for word in words(source.name) if len(word) > 2)
        named = [c for c in source.features("date") if _is_named(c, stems)]
        named = [c for c in named if not _is_named(c, (*BIRTH, "last", "updat", "modif"))]
    times = {column: _seconds(source, column) for column in named}
    full = [column for column in named if np.isfinite(times[column]).mean() > 0.5]
    full.sort(
        key=lambda c: (
            np.isnan(times[c]).mean() > 1 - MOSTLY,
            not _is_named(c, START),
            np.nanmedian(times[c]),
        )
    )
    return {column: times[column] for column in full}


def _precedes_children(
    source: Source, times: NDArray, own: dict[Source, dict[str, NDArray]]
) -> bool:
    """A date cannot be when a row appeared if the rows that name it are often much older."""
    for child, columns in own.items():
        for link in child.links:
            if link.parent is source and child is not source and columns:
                ahead = np.append(times, np.nan)[link.rows] - next(iter(columns.values()))
                if (ahead > 7 * DAY).mean() > 0.5:
                    return False
    return True


def _time_of_day(source: Source, column: str, times: NDArray) -> list[str]:
    """The column `time` beside `date`, or `order_time` beside `order_date`."""
    wanted = [word.replace("date", "time") for word in words(column)]
    clock = r"^([01]?\d|2[0-3]):[0-5]\d(:[0-5]\d(\.\d+)?)?Z?$"
    return [
        other
        for other in source.kinds
        if words(other) == wanted
        and other != column
        and not np.nansum(times % DAY)
        and share(filled(source.cells, other), clock) == 1
    ][:1]


def _dated_links(source: Source) -> list[Link]:
    """The links that most rows have, to a table whose rows have times."""
    dated = [k for k in source.links if k.parent and k.parent.times is not None]
    return [link for link in dated if np.isfinite(linked_times(link)).mean() > MOSTLY]
