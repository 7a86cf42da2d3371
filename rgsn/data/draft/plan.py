"""All the guesses about a database, in order: keys, times, the task, leaks, and the tables kept."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rgsn.data.draft.keys import find_keys, link_to_values
from rgsn.data.draft.kinds import IDENTIFIES, Kind, filled, words
from rgsn.data.draft.leaks import leave_out_leaks
from rgsn.data.draft.source import Link, Source, read_sources
from rgsn.data.draft.task import Wish, column_task, find_column, forecast_task
from rgsn.data.draft.times import find_times, leave_out_later_dates
from rgsn.data.tables import values
from rgsn.errors import DataError, SettingError

NAME_WORDS = ("name", "fullname", "surname", "lastname", "username", "title", "subject")


@dataclass
class Plan:
    """What a draft says.

    Args:
        sources: the tables that make the graph.
        left_out: the other tables, with the reasons.
        task: the entry `predict`, if something was asked for.
    """

    sources: list[Source]
    left_out: dict[str, str]
    task: dict[str, Any] = field(default_factory=dict)

    @property
    def target(self) -> Source | None:
        """The table that the task is about."""
        return next((s for s in self.sources if s.name == self.task.get("node")), None)

    @property
    def is_timed(self) -> bool:
        """Whether examples have times or, without a task, may have."""
        dated = [source for source in self.sources if source.times is not None]
        return "forecast" in self.task or (self.target in dated if self.task else bool(dated))

    def leave_out(self, reasons: dict[Source, str]) -> None:
        """Drops tables, and the links to them."""
        self.left_out |= {source.name: why for source, why in reasons.items()}
        self.sources = [source for source in self.sources if source not in reasons]
        for source in self.sources:
            source.links = [link for link in source.links if link.parent not in reasons]


def make_plan(path: Path, wish: Wish) -> Plan:
    """Reads every table at `path`, and guesses the graph that they make."""
    if not wish.forecast and (wish.take or wish.within != Wish.within):
        raise SettingError("take and within belong to a forecast. Give forecast=TABLE too.")
    if wish.forecast and not wish.predict:
        raise SettingError("Give predict=TABLE too: the table whose rows the forecast is about.")
    plan = Plan(*read_sources(path, wish.predict or ""))
    find_keys(plan.sources)
    find_times(plan.sources)
    entity = None
    if wish.predict:
        table, column = find_column("predict", wish.predict, plan.sources, plan.left_out)
        entity = _type_named_by(table, column, plan) if wish.forecast and column else table.name
        if not (wish.forecast or column):
            raise SettingError(
                f"Give either predict={entity}.COLUMN, or predict={entity} with "
                "forecast=TABLE, the table whose future rows are to be predicted."
            )
        if column and not wish.forecast:
            plan.task = column_task(table, column)
            plan.leave_out(leave_out_leaks(table, column, "value" in plan.task, plan.sources))
            _refresh_times(plan)
    for source in plan.sources:
        source.is_junction = source.name != entity and _is_junction(source, plan.sources)
    if entity and wish.forecast:
        events, column = find_column("forecast", wish.forecast, plan.sources, plan.left_out)
        plan.task = forecast_task(entity, events, column, wish)
    _keep_linked(plan, entity)
    for source in plan.sources:
        _settle_dates(source, plan.is_timed)
    return plan


def display_name(source: Source) -> str | None:
    """The column that tells people which row this is."""
    usable = [c for c, kind in source.kinds.items() if kind.key == "text" or kind.why == IDENTIFIES]
    for word in NAME_WORDS:
        for column in usable:
            joined = "".join(words(column))
            if joined == word or (
                joined.endswith(word) and joined[: -len(word)] in source.name.lower()
            ):
                return column
    return None


def _refresh_times(plan: Plan) -> None:
    """A table cannot take its time along a link that has been left out."""
    for source in plan.sources:
        if isinstance(source.time, Link) and source.time not in source.links:
            source.time, source.times = (), None
            if source is plan.target and isinstance(plan.task.get("split"), dict):
                del plan.task["split"]


def _is_junction(source: Source, sources: list[Source]) -> bool:
    """Whether a table only joins two others: no row names its rows, which have no id or no data."""
    is_named = any(link.parent is source for other in sources for link in other.links)
    if len(source.links) != 2 or is_named or any(link.separator for link in source.links):
        return False
    data = set(source.features()) - set(source.time if isinstance(source.time, tuple) else ())
    is_light = all(source.kinds[column].key in ("numeric", "categorical") for column in data)
    return not data or (is_light and len(source.key) != 1)


def _type_named_by(source: Source, column: str, plan: Plan) -> str:
    """The node type whose ids a column holds. If it has no table, the column makes it."""
    if (column,) == source.key:
        return source.name
    if not any(link.columns == (column,) for link in source.links):
        source.links.append(link_to_values(column, plan.sources))
        source.kinds.pop(column, None)
    return next(link.node for link in source.links if link.columns == (column,))


def _keep_linked(plan: Plan, entity: str | None) -> None:
    """Leaves out the tables that have no path to the entity or, without one, no link at all."""
    pairs = [{source.name, link.node} for source in plan.sources for link in source.links]
    reached = {entity} if entity else set[str]().union(*pairs)
    if not any(pair & reached for pair in pairs):
        alone = plan.target or max(plan.sources, key=lambda source: len(source.cells))
        _link_categories(alone, plan.sources)
        reached = {alone.name}
    while new := set().union(*(pair for pair in pairs if pair & reached)) - reached:
        reached |= new
    why = f"no usable link to {entity or 'another table'}"
    plan.leave_out({source: why for source in plan.sources if source.name not in reached})


def _link_categories(source: Source, sources: list[Source]) -> None:
    """A table without keys becomes a graph through its most varied categories."""
    counts = {c: len(filled(source.cells, c).unique()) for c in source.features("categorical")}
    if not counts:
        raise DataError(f"No key or category was found that links the rows of {source.name}.")
    for column in sorted(counts, key=lambda column: -counts[column])[:5]:
        source.links.append(link_to_values(column, sources))
        del source.kinds[column]


def _settle_dates(source: Source, is_timed: bool) -> None:
    """A time is no feature where it decides what is seen, nor is a date that cannot be read."""
    own = source.time if isinstance(source.time, tuple) else ()
    if is_timed:
        leave_out_later_dates(source)
        for column in own:
            source.kinds.pop(column, None)
    for column in source.features("date"):
        try:
            values.times(source.cells, column)
        except DataError as error:
            why = str(error).removeprefix(f"{source.cells.title}, ").rstrip(".")
            source.kinds[column] = Kind(None, why)
