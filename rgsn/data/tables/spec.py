"""`graph.yaml`: which columns of which tables are the nodes, the edges and the labels."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from rgsn.data.source import reading
from rgsn.data.tables.entries import (
    Edges,
    End,
    ExampleTable,
    Forecast,
    Nodes,
    Spec,
    Split,
    Task,
    Time,
)
from rgsn.data.tables.graph_parser import FILE_KEYS, KINDS, WRITING, GraphParser, read_time
from rgsn.data.tables.sections import Section, TextLoader
from rgsn.errors import DataError

__all__ = [
    "KINDS",
    "Edges",
    "End",
    "Forecast",
    "Nodes",
    "Spec",
    "Split",
    "Task",
    "Time",
    "read_spec",
]

TIMED_KEYS = ("id", "at", "format", "known_after", "forecast")  # under predict
TAKES = ("count", "any", "sum", "mean", "min", "max")


def read_spec(source: Path | str | Mapping[str, Any]) -> Spec:
    """From a `graph.yaml`, its folder, or a mapping like it, whose files may be frames."""
    if isinstance(source, Mapping):
        return _parse(Path(), "The description", source)
    path = Path(source).expanduser()
    with reading(path / "graph.yaml" if path.is_dir() else path) as path:
        text = path.read_bytes()
        try:
            values = yaml.load(text, TextLoader)
            if isinstance(values, dict) and "relations" in values:  # their options have types
                values["relations"] = yaml.safe_load(text)["relations"]
        except yaml.YAMLError as error:
            raise DataError(
                f"{path} is not valid YAML: {error}\nA `|`, a `,` or a `*` needs quotes around it."
            ) from error
    return _parse(path.parent, str(path), values)


def _parse(folder: Path, title: str, values: Any) -> Spec:
    top = Section(title, values, ("nodes", "edges", "predict", "relations", "decimal", *WRITING))
    graph = GraphParser(folder, top)
    links = _links(graph, top) if "link" in top.section("predict").values else None
    graph.check(top)
    keys = "node", "link", "label", "value", "split", "separator", "case", "missing", "allow"
    task = links or _task(graph, top.section("predict", (*keys, *TIMED_KEYS, *FILE_KEYS)))
    relations, decimal = dict(top.section("relations").values), top.optional("decimal", (".", ","))
    return Spec(title, graph.nodes, graph.edges, task, relations, decimal)


def _links(graph: GraphParser, top: Section) -> Task:
    """A link task. Its own table of links joins the edges, and `by` becomes their `time`."""
    edges = graph.edges
    table_keys = "source", "target", "separator", "at", "format", "known_after", *FILE_KEYS
    entry = top.section("predict", ("link", "value", "split", "repeats", "allow", *table_keys))
    name, split, value = entry.required("link"), _split(entry), entry.optional("value")
    found = list(dict.fromkeys(each.relation for each in edges if each.relation[1] == name))
    if is_table := bool(entry.values.keys() & table_keys):
        if found or split.transductive or not (split.starts or split.column):
            entry.refuse(f"a table of links needs a split, and a name that edges lack: {name}")
        time = entry.required("known_after") and entry.required("at")
        own = {**entry.values, "relation": name, "time": time}
        edges.append(graph.edge_entry(Section(entry.place, own)))
        found = [edges[-1].relation]
    if len(found) != 1:
        names = ", ".join(dict.fromkeys(each.relation[1] for each in edges))
        entry.refuse(f"link must name one relation under edges, not {name}. There is: {names}")
    by_time = bool(split.starts) and not split.transductive
    for index, each in enumerate(edges):
        if each.relation == found[0] and by_time and split.column:
            if each.time and each.time.columns[:1] not in [(), (split.column,)]:
                entry.refuse(f"by must be the time of {name}, which is {each.time.columns[0]}")
            time_of = each.time if each.time and each.time.columns else None
            edges[index] = each._replace(time=time_of or Time((split.column,), split.format))
    if split.starts and split.transductive and not split.column:
        entry.refuse(f"split needs `by`, the column that holds the times of {name}")
    repeats = is_table if entry.flag("repeats") is None else bool(entry.flag("repeats"))
    if (repeats and not (by_time or is_table)) or (split.frozen and not is_table):
        entry.refuse("repeats needs a split by time, and frozen a table of links")
    allow, delay = entry.listed("allow"), entry.optional("known_after")
    task = Task(found[0][0], value or "", bool(value), None, None, split, None, allow)
    return task._replace(known_after=delay, link=found[0], repeats=repeats)


def _task(graph: GraphParser, entry: Section) -> Task:
    node = graph.node_type(entry)
    split, forecast, examples = _split(entry), _forecast(entry), None
    if "file" in entry.values or "at" in entry.values:
        at = read_time(entry, "at", split.format)
        if at is None or not at.columns:
            entry.refuse("at must name the column of the examples' times")
        examples = ExampleTable(graph.file(entry), entry.columns("id") or entry.required("id"), at)
    _check_times(graph, entry, node, split, bool(examples or forecast))
    if forecast:
        is_number = forecast.take != "any"
        return Task(node, "", is_number, None, None, split, None, [], forecast=forecast)
    case = entry.optional("case", ("fold", "keep"))
    missing = [str(gap) for gap in entry.listed("missing")] if "missing" in entry.values else None
    value, allow = entry.optional("value"), entry.listed("allow")
    for key in ("label", "separator", "case", "missing") if value else ():
        if key in entry.values:
            entry.refuse(f"{key} is for classes, so it cannot go with value")
    label, separator = value or entry.required("label"), entry.optional("separator")
    task = Task(node, label, bool(value), separator, case, split, missing, allow)
    return task._replace(examples=examples, known_after=entry.optional("known_after"))


def _check_times(graph: GraphParser, entry: Section, node: str, split: Split, apart: bool) -> None:
    """Refuses keys that contradict each other. Nodes without a time get the split's `by`."""
    own = graph.nodes[node]
    if apart:
        if split.transductive:
            entry.refuse("examples at many times cannot all see the whole graph. Drop transductive")
        return
    if not own.file:
        entry.refuse(f"{node} needs a file under nodes, which holds its labels")
    if split.frozen:
        entry.refuse("frozen needs a table of examples, or a forecast")
    if split.starts and not split.column and (split.transductive or own.time in (None, Time())):
        entry.refuse(f"split needs `by`, the column that holds each {node}'s time")
    if split.starts and split.column and own.time in (None, Time()):
        graph.nodes[node] = own._replace(
            time=Time((split.column,), split.format or own.date_format)
        )
    elif own.time and own.time.columns and split.format:
        graph.nodes[node] = own._replace(
            time=own.time._replace(format=own.time.format or split.format)
        )
    elif own.time in (None, Time()) and "known_after" in entry.values:
        entry.refuse(f"known_after needs a `time` for {node}")


def _forecast(task: Section) -> Forecast | None:
    if "forecast" not in task.values:
        return None
    for key in task.values.keys() - {"node", "forecast", "split"}:
        task.refuse(f"a forecast makes its own examples and labels, so it cannot go with {key}")
    entry = task.section("forecast", Forecast._fields)
    take, column = entry.optional("take", TAKES) or entry.required("take"), entry.optional("column")
    if bool(column) == (take in ("count", "any")):
        entry.refuse(f"take: {take} " + ("has no use for a column" if column else "needs a column"))
    within = entry.required("within")
    return Forecast(entry.required("of"), take, column, within, entry.optional("every"))


def _split(task: Section) -> Split:
    if not isinstance(given := task.values.get("split"), Mapping):
        return Split(task.optional("split"))
    is_given = {"by", "valid_from", "test_from"} & set(given)
    keys = ("by", "valid_from", "test_from", "format") if is_given else ("valid", "test", "seed")
    entry = task.section("split", (*keys, "transductive", "frozen"))
    split = Split(transductive=bool(entry.flag("transductive")), frozen=bool(entry.flag("frozen")))
    if is_given == {"by"} and (split.transductive or split.frozen):  # a column of names
        return split._replace(column=entry.required("by"))
    if is_given:
        starts = entry.required("valid_from"), entry.required("test_from")
        date_format = entry.optional("format")
        return split._replace(column=entry.optional("by"), starts=starts, format=date_format)
    valid, test = (entry.number(part, 0.2, 0.0001, 0.99) for part in ("valid", "test"))
    if valid + test >= 1:
        entry.refuse("valid and test must add up to less than 1")
    return split._replace(shares=(valid, test), seed=int(entry.number("seed", 0, 0, 2**32 - 1)))
