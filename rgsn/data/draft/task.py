"""The entry `predict` of a draft."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from rgsn.data.draft.kinds import Kind, filled, is_id_name, words
from rgsn.data.draft.source import Link, Source
from rgsn.data.draft.times import DAY
from rgsn.data.tables.forecast import Events, default_starts
from rgsn.data.tables.spec import TAKES
from rgsn.data.tables.task import FEW_CLASSES, SPELLINGS
from rgsn.data.tables.times import parse_duration
from rgsn.errors import DataError, SettingError
from rgsn.settings import check_choice

SHARES = 0.6, 0.8  # of the examples, before validation and before the test
FEWEST_LINKED = 10  # times; fewer are such as those of the employees who look after customers


@dataclass
class Wish:
    """What the user wants predicted.

    Args:
        predict: `TABLE.COLUMN`; or, with `forecast`, the table or the column of ids it is about.
        forecast: the table whose future rows are counted, or its `TABLE.COLUMN` to add up.
        take: `any` or `count`; for a column `sum`, `mean`, `min` or `max`.
        within: how far the forecast looks ahead.
    """

    predict: str | None = None
    forecast: str | None = None
    take: str | None = None
    within: str = "30 days"


def find_column(
    option: str, text: str, sources: Sequence[Source], left_out: dict[str, str]
) -> tuple[Source, str | None]:
    """The table and the column, if any, that `TABLE` or `TABLE.COLUMN` names."""
    for source in sorted(sources, key=lambda source: -len(source.name)):
        if f"{text}.".casefold().startswith(f"{source.name}.".casefold()):
            name = text[len(source.name) + 1 :]
            if not name or source.column(name):
                return source, source.column(name)
            listed = ", ".join(source.cells.header)
            raise DataError(f"{option}={text}: {source.name} has only the columns {listed}.")
    for name, why in left_out.items():
        if f"{text}.".casefold().startswith(f"{name}.".casefold()):
            raise DataError(f"{option}={text}: {name} is left out: {why}.")
    listed = ", ".join(source.name for source in sources)
    raise DataError(f"{option}={text} names no table. Choose from: {listed}.")


def column_task(target: Source, label: str) -> dict[str, Any]:
    """`label` or `value` for a column, and the split. The column is no longer a feature."""
    kind, text = target.kinds.pop(label, Kind(None)), filled(target.cells, label)
    if (label,) == target.key or kind.key in ("date", "vector"):
        what = "the table's id" if (label,) == target.key else f"a {kind.key}"
        raise DataError(f"{target.name}.{label} is {what}. Predict a class or a number.")
    is_many, task = len(text.unique()) > FEW_CLASSES, dict[str, Any](node=target.name)
    is_fraction = pc.any(pc.match_substring_regex(text, r"[.,]\d*[1-9]")).as_py()
    if kind.key == "numeric" and (is_many or (is_fraction and len(text.unique()) > 2)):
        task["value"] = label
    else:
        task["label"] = label
        separators = [k.separator for k in target.links if k.columns == (label,) and k.separator]
        task |= {"separator": separators[0]} if separators else {}
        task |= {"case": "keep"} if is_many and is_id_name(label) else {}
    names = {name for spellings in SPELLINGS.values() for name in spellings}
    named = [
        column
        for column in target.features("categorical")
        if set(pc.utf8_lower(filled(target.cells, column).unique()).to_pylist()) <= names
    ]
    if named:
        del target.kinds[named[0]]
    elif bounds := _split_by_time(target, label):
        return task | {"split": bounds}
    target.time, target.times = (), None  # the examples have no times, and see the whole graph
    return task | {"split": next(iter(named), None)}


def _split_by_time(target: Source, label: str) -> dict[str, str] | None:
    """Whole days if those part the labelled rows. None if the rows have under three times."""
    if target.times is None:
        return None
    times = target.times[target.cells.items(label, None)[1]]
    if not len(times := times[np.isfinite(times)]):
        return None
    exact = np.quantile(times, SHARES, method="higher")
    later = np.unique(times)
    if isinstance(target.time, Link) and len(later) < FEWEST_LINKED:
        return None
    for starts in (exact // DAY * DAY, exact, later[-2:]):
        if len(starts) == 2 and times.min() < starts[0] < starts[1]:
            return _bounds(starts)
    return None


def forecast_task(entity: str, events: Source, column: str | None, wish: Wish) -> dict[str, Any]:
    """A `forecast` of the rows of `events` that name a node of the type `entity`."""
    if not (links := [link for link in events.links if link.node == entity]):
        raise DataError(f"No column of {events.name} was found to name a row of {entity}.")
    if events.times is None:
        raise DataError(f"{events.name} has no dates, so it has no future to forecast.")
    take = wish.take or ("sum" if column else "any")
    check_choice("take", take, TAKES)
    if bool(column) == (take in ("any", "count")):
        raise SettingError(
            f"take={take} needs forecast={events.name}{'' if column else '.COLUMN'}."
        )
    of = (
        events.name
        if events.is_junction or not links[1:]
        else relation_name(events, links[0].columns)
    )
    forecast = {"of": of, "take": take, "column": column, "within": wish.within}
    ends = np.nanmin(events.times), np.nanmax(events.times)
    within = parse_duration(wish.within, True, "within") or DAY
    starts = np.array(
        default_starts(Events(events.times, events.times, None, *ends), within, (0.2, 0.2))
    )
    return {
        "node": entity,
        "forecast": {key: value for key, value in forecast.items() if value},
        "split": _bounds(starts // DAY * DAY if within >= DAY else starts // 1),
    }


def relation_name(source: Source, columns: Sequence[str]) -> str:
    """Such as `track_album`, for the column AlbumId of the table Track."""
    role = [word for column in columns for word in words(column) if word not in ("id", "fk")]
    name = "_".join([*words(source.name), *(role or ["id"])]).replace("/", "_")
    return name.replace("rev_", "rev-", 1) if name.startswith("rev_") else name


def _bounds(starts: NDArray) -> dict[str, str]:
    moments = [datetime.fromtimestamp(0, UTC) + timedelta(seconds=float(at)) for at in starts]
    texts = [
        moment.replace(tzinfo=None).isoformat().removesuffix("T00:00:00") for moment in moments
    ]
    return dict(zip(("valid_from", "test_from"), texts, strict=True))
