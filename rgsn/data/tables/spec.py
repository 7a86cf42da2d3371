"""`graph.yaml`: which columns of which tables are the nodes, the edges and the labels."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import yaml

from rgsn.data.source import reading
from rgsn.data.tables.file import File
from rgsn.data.tables.sections import NO, Section, TextLoader
from rgsn.errors import DataError
from rgsn.graph.edges import WEIGHT
from rgsn.graph.schema import REVERSE, Relation

KINDS = ("numeric", "categorical", "text", "vector", "date")
VOCABULARY, EDGE_VOCABULARY = 10_000, 64  # an edge's features are dense
WRITING = ("header", "skip", "delimiter", "comment", "quote", "encoding")  # also at the top
FILE_KEYS = ("file", "sheet", "table", "query", *WRITING)
TIMED_KEYS = ("id", "at", "format", "known_after", "forecast")  # under predict
TAKES = ("count", "any", "sum", "mean", "min", "max")
DELIMITERS = {"tab": "\t", r"\t": "\t", "space": " ", "whitespace": " "}


class Time(NamedTuple):
    """A table's `time`. With neither columns nor `follows`, it is static."""

    columns: tuple[str, ...] = ()  # a time, or a date and a time of day
    format: str | None = None
    follows: str | None = None  # the type of the linked row whose time it has


class Nodes(NamedTuple):
    """An entry under `nodes`."""

    file: File | None
    id: str | None
    features: list[tuple[str, str]]  # kind, column
    attributes: list[str]
    vocabulary: int
    date_format: str | None
    name: str | None  # the column that explanations show beside the id
    time: Time | None


class End(NamedTuple):
    """The `source` or `target` of an entry under `edges`."""

    node: str
    column: str | None  # None: the row's own node
    separator: str | None
    key: str | None = None  # the column of the node's table that it names, if not the id
    lenient: bool = False  # `dangling: skip`


class Edges(NamedTuple):
    """An entry under `edges`."""

    file: File
    relation: Relation
    ends: tuple[End, End]
    reverse: bool
    features: list[tuple[str, str]]  # kind, column; any weight first
    vocabulary: int
    date_format: str | None
    time: Time | None


class Split(NamedTuple):
    """`split`, under `predict`."""

    column: str | None = None  # of names or, with `starts`, of times
    starts: tuple[str, str] | None = None  # of the validation and the test period
    format: str | None = None
    shares: tuple[float, float] = (0.2, 0.2)  # validation, test
    seed: int = 0
    transductive: bool = False  # every example sees the whole graph, whatever its time
    frozen: bool = False  # validation and test examples see only up to their split's start


class ExampleTable(NamedTuple):
    """`file`, `id` and `at`, under `predict`."""

    file: File
    id: str
    at: Time


class Forecast(NamedTuple):
    """`forecast`, under `predict`."""

    of: str
    take: str
    column: str | None
    within: str
    every: str | None


class Task(NamedTuple):
    """The entry `predict`."""

    node: str
    label: str  # the column to predict
    numeric: bool  # whether that was given as `value`
    separator: str | None
    case: str | None
    split: Split
    missing: list[str] | None  # the spellings of "no label"; None for the usual ones
    allow: list[str]  # relations and node types that may match the label
    examples: ExampleTable | None = None
    forecast: Forecast | None = None
    known_after: str | None = None
    link: Relation | None = None  # then `node` is its source, and `label` any `value`
    repeats: bool = False  # whether known links are ranked too

    @property
    def apart(self) -> bool:
        """Whether the examples are apart from the nodes, each of which may have many."""
        return bool(self.examples or self.forecast)


class Spec(NamedTuple):
    """A whole description. Entries that name the same table share one `File`."""

    title: str
    nodes: dict[str, Nodes]
    edges: list[Edges]
    task: Task
    relations: dict[str, Any]  # patterns
    decimal: str | None

    @property
    def label_file(self) -> File | None:
        """The table that holds the labels. A forecast has none."""
        if self.task.link:
            return next(entry.file for entry in self.edges if entry.relation == self.task.link)
        if self.task.examples:
            return self.task.examples.file
        return None if self.task.forecast else self.nodes[self.task.node].file

    @property
    def timed(self) -> bool:
        """Whether the examples have times, and so may see only their past."""
        task, own = self.task, self.nodes[self.task.node].time
        if task.link:
            return not task.split.transductive and bool(task.split.starts or task.known_after)
        return not task.split.transductive and (task.apart or own not in (None, Time()))

    @property
    def paths(self) -> list[Path]:
        """Every file that holds a table or a part of one."""
        files = [entry.file for entry in self.nodes.values()] + [e.file for e in self.edges]
        files.append(self.label_file)
        return [path for file in dict.fromkeys(files) if file for path in file.paths]


def read_spec(source: Path | str | Mapping[str, Any]) -> Spec:
    """From a `graph.yaml`, its folder, or a mapping like it, whose files may be frames."""
    if isinstance(source, Mapping):
        return _Parser(Path()).spec("The description", source)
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
    return _Parser(path.parent).spec(str(path), values)


class _Parser:
    def __init__(self, folder: Path) -> None:
        self.folder, self.files, self.nodes = folder, dict[object, File](), dict[str, Nodes]()
        self.defaults: dict[str, Any] = {}
        self.options: dict[File, dict[str, Any]] = {}  # that entries have given so far

    def spec(self, title: str, values: Any) -> Spec:
        top = Section(
            title, values, ("nodes", "edges", "predict", "relations", "decimal", *WRITING)
        )
        self.defaults = _writing(top)
        types = top.section("nodes")
        for name in types.values:
            own_keys = "id", "name", *KINDS, "attributes", "vocabulary", "format", "time"
            entry = types.section(name, (*own_keys, *FILE_KEYS))
            self.nodes[_name(types, name)] = self._nodes(entry)
        keys_of_edges: tuple[str, ...] = (
            "relation",
            "source",
            "target",
            "separator",
            "reverse",
            *FILE_KEYS,
        )
        keys_of_edges += WEIGHT, *KINDS, "vocabulary", "format", "time"
        edges = [
            self._edges(Section(f"{title}, edges entry {number}", entry, keys_of_edges))
            for number, entry in enumerate(top.listed("edges"), start=1)
        ]
        links = self._links(top, edges) if "link" in top.section("predict").values else None
        if not edges:
            top.refuse("edges must list at least one table of edges")
        for name, nodes in self.nodes.items():
            if not nodes.file and all(name not in e.relation[::2] for e in edges):
                types.refuse(f"{name} has no file, and no edge names it")
        firsts = dict[Relation, Edges]()
        for each in edges:
            first = firsts.setdefault(each.relation, each)
            for key in ("reverse", "features"):
                if getattr(each, key) != getattr(first, key):
                    what = "`reverse`" if key == "reverse" else "their weight or feature columns"
                    top.refuse(f"the entries of {each.relation[1]} differ in {what}")
        keys = "node", "link", "label", "value", "split", "separator", "case", "missing", "allow"
        task = links or self._task(top.section("predict", (*keys, *TIMED_KEYS, *FILE_KEYS)))
        relations = dict(top.section("relations").values)
        decimal = top.optional("decimal", (".", ","))
        return Spec(title, self.nodes, edges, task, relations, decimal)

    def _file(self, entry: Section) -> File:
        """The entry's table. An option that one entry gives holds for all that name the table."""
        if isinstance(frame := entry.values.get("file"), pd.DataFrame):
            title = f"The frame of {entry.place.partition(', ')[2]}"
            file = self.files.setdefault(id(frame), File(frame, title, **self.defaults))
        else:
            path = self.folder / Path(entry.required("file")).expanduser()
            sheet, table, query = map(entry.optional, ("sheet", "table", "query"))
            if table and query:
                entry.refuse("give table or query, not both")
            new = File(path, sheet=sheet, table=table, query=query, **self.defaults)
            place = path.resolve(), sheet, table and table.casefold(), query
            if not (file := self.files.setdefault(place, new)).parts:
                entry.refuse(f"there is no file {path}" + ", only an empty folder" * path.is_dir())
        for key, value in _writing(entry).items():
            if self.options.setdefault(file, {}).setdefault(key, value) != value:
                entry.refuse(f"an earlier entry gives {file.title} another {key}")
            setattr(file, key, value)
        return file

    def _nodes(self, entry: Section) -> Nodes:
        return Nodes(
            self._file(entry) if entry.values not in ({}, {"time": "static"}) else None,
            entry.columns("id"),
            _features(entry),
            [str(column) for column in entry.listed("attributes")],
            int(entry.number("vocabulary", VOCABULARY, 1, 10**6)),
            entry.optional("format"),
            entry.optional("name"),
            _time(entry),
        )

    def _type(self, entry: Section) -> str:
        if (name := entry.required("node")) not in self.nodes:
            entry.refuse(f"{name} is not under nodes, which has: {', '.join(self.nodes)}")
        return name

    def _edges(self, entry: Section) -> Edges:
        file, name, ends = self._file(entry), _name(entry, entry.required("relation")), []
        if name.startswith(REVERSE):
            entry.refuse(f"a relation's name cannot start with {REVERSE}; reverses are added")
        for side in ("source", "target"):
            end = entry.section(side, ("node", "column", "separator", "key", "dangling"))
            node, column, key = self._type(end), end.columns("column"), end.columns("key")
            if not column and self.nodes[node].file is not file:
                end.refuse("column is missing")
            if key and not self.nodes[node].file:
                end.refuse(f"key names a column of {node}, which has no file")
            separator = end.optional("separator") or entry.optional("separator")
            lenient = end.optional("dangling", ("skip", "refuse")) == "skip"
            ends.append(End(node, column, separator, key, lenient))
        weight = [(WEIGHT, column)] if (column := entry.optional(WEIGHT)) else []
        return Edges(
            file,
            (ends[0].node, name, ends[1].node),
            (ends[0], ends[1]),
            entry.flag("reverse") is not False,
            weight + _features(entry),
            int(entry.number("vocabulary", EDGE_VOCABULARY, 1, 10**6)),
            entry.optional("format"),
            _time(entry),
        )

    def _links(self, top: Section, edges: list[Edges]) -> Task:
        """A link task. Its own table of links joins `edges`, and `by` becomes their `time`."""
        table_keys = "source", "target", "separator", "at", "format", "known_after", *FILE_KEYS
        entry = top.section("predict", ("link", "value", "split", "repeats", "allow", *table_keys))
        name, split, value = entry.required("link"), _split(entry), entry.optional("value")
        found = list(dict.fromkeys(each.relation for each in edges if each.relation[1] == name))
        if is_table := bool(entry.values.keys() & table_keys):
            if found or split.transductive or not (split.starts or split.column):
                entry.refuse(f"a table of links needs a split, and a name that edges lack: {name}")
            time = entry.required("known_after") and entry.required("at")
            own = {**entry.values, "relation": name, "time": time}
            edges.append(self._edges(Section(entry.place, own)))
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

    def _task(self, entry: Section) -> Task:
        node = self._type(entry)
        split, forecast, examples = _split(entry), _forecast(entry), None
        if "file" in entry.values or "at" in entry.values:
            at = _time(entry, "at", split.format)
            if at is None or not at.columns:
                entry.refuse("at must name the column of the examples' times")
            examples = ExampleTable(
                self._file(entry), entry.columns("id") or entry.required("id"), at
            )
        self._check_times(entry, node, split, bool(examples or forecast))
        if forecast:
            is_number = forecast.take != "any"
            return Task(node, "", is_number, None, None, split, None, [], forecast=forecast)
        case = entry.optional("case", ("fold", "keep"))
        missing = (
            [str(gap) for gap in entry.listed("missing")] if "missing" in entry.values else None
        )
        value, allow = entry.optional("value"), entry.listed("allow")
        for key in ("label", "separator", "case", "missing") if value else ():
            if key in entry.values:
                entry.refuse(f"{key} is for classes, so it cannot go with value")
        label, separator = value or entry.required("label"), entry.optional("separator")
        task = Task(node, label, bool(value), separator, case, split, missing, allow)
        return task._replace(examples=examples, known_after=entry.optional("known_after"))

    def _check_times(self, entry: Section, node: str, split: Split, apart: bool) -> None:
        """Refuses keys that contradict each other. Nodes without a time get the split's `by`."""
        own = self.nodes[node]
        if apart:
            if split.transductive:
                entry.refuse(
                    "examples at many times cannot all see the whole graph. Drop transductive"
                )
            return
        if not own.file:
            entry.refuse(f"{node} needs a file under nodes, which holds its labels")
        if split.frozen:
            entry.refuse("frozen needs a table of examples, or a forecast")
        if split.starts and not split.column and (split.transductive or own.time in (None, Time())):
            entry.refuse(f"split needs `by`, the column that holds each {node}'s time")
        if split.starts and split.column and own.time in (None, Time()):
            self.nodes[node] = own._replace(
                time=Time((split.column,), split.format or own.date_format)
            )
        elif own.time and own.time.columns and split.format:
            self.nodes[node] = own._replace(
                time=own.time._replace(format=own.time.format or split.format)
            )
        elif own.time in (None, Time()) and "known_after" in entry.values:
            entry.refuse(f"known_after needs a `time` for {node}")


def _time(entry: Section, key: str = "time", date_format: str | None = None) -> Time | None:
    if isinstance(entry.values.get(key), Mapping):
        return Time(follows=entry.section(key, ("from",)).required("from"))
    columns = tuple(map(str, entry.listed(key)))
    if len(columns) > 2:
        entry.refuse(f"{key} takes one column, or a date's and a time of day's")
    if columns in ((), ("static",)):
        return Time() if columns else None
    return Time(columns, entry.optional("format") or date_format)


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


def _features(entry: Section) -> list[tuple[str, str]]:
    return [(kind, str(column)) for kind in KINDS for column in entry.listed(kind)]


def _writing(entry: Section) -> dict[str, Any]:
    """The options of `File` that an entry gives."""
    delimiter = "~" if entry.values.get("delimiter") == "~" else entry.optional("delimiter")
    comment = entry.optional("comment")
    if set(delimiter or "") & set('"\r\n'):
        entry.refuse("delimiter cannot hold a quotation mark or a line break")
    options = {
        "header": entry.flag("header"),
        "skip": int(entry.number("skip", 0, 0, 10**6)) if entry.optional("skip") else None,
        "delimiter": DELIMITERS.get(delimiter or "", delimiter),
        "comment": "" if str(comment).lower() in NO else comment,
        "quote": entry.flag("quote"),
        "encoding": entry.optional("encoding"),
    }
    return {key: value for key, value in options.items() if value is not None}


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


def _name(entry: Section, name: object) -> str:
    if not isinstance(name, str) or not name or "/" in name:
        entry.refuse(f"the name {name!r} must be text without a /, which parts meta-paths")
    return name
