"""The entries of a `graph.yaml`, once `spec.read_spec` has parsed and checked them."""

from pathlib import Path
from typing import Any, NamedTuple

from rgsn.data.tables.file import File
from rgsn.graph.schema import Relation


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
