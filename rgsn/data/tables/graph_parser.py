"""Parsing the `nodes` and `edges` of a `graph.yaml`, and the files that they name."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from rgsn.data.tables.entries import (
    Edges,
    End,
    Nodes,
    Time,
)
from rgsn.data.tables.file import File
from rgsn.data.tables.sections import NO, Section
from rgsn.graph.edges import WEIGHT
from rgsn.graph.schema import REVERSE, Relation

KINDS = ("numeric", "categorical", "text", "vector", "date")
VOCABULARY, EDGE_VOCABULARY = 10_000, 64  # an edge's features are dense
WRITING = ("header", "skip", "delimiter", "comment", "quote", "encoding")  # also at the top
FILE_KEYS = ("file", "sheet", "table", "query", *WRITING)
DELIMITERS = {"tab": "\t", r"\t": "\t", "space": " ", "whitespace": " "}


class GraphParser:
    """Parses the graph when it is made. `nodes` and `edges` then hold the entries.

    Args:
        folder: where relative paths start.
        top: the whole description.
    """

    def __init__(self, folder: Path, top: Section) -> None:
        self.folder, self.files, self.nodes = folder, dict[object, File](), dict[str, Nodes]()
        self.options: dict[File, dict[str, Any]] = {}  # that entries have given so far
        self.defaults, types = _writing(top), top.section("nodes")
        shared = *KINDS, "vocabulary", "format", "time", *FILE_KEYS
        for name in types.values:
            entry = types.section(name, ("id", "name", "attributes", *shared))
            self.nodes[_name(types, name)] = self._nodes(entry)
        keys = "relation", "source", "target", "separator", "reverse", WEIGHT, *shared
        self.edges = [
            self.edge_entry(Section(f"{top.place}, edges entry {number}", entry, keys))
            for number, entry in enumerate(top.listed("edges"), start=1)
        ]

    def check(self, top: Section) -> None:
        """Refuses entries that do not fit together."""
        if not self.edges:
            top.refuse("edges must list at least one table of edges")
        for name, nodes in self.nodes.items():
            if not nodes.file and all(name not in e.relation[::2] for e in self.edges):
                top.section("nodes").refuse(f"{name} has no file, and no edge names it")
        firsts = dict[Relation, Edges]()
        for each in self.edges:
            first = firsts.setdefault(each.relation, each)
            for key in ("reverse", "features"):
                if getattr(each, key) != getattr(first, key):
                    what = "`reverse`" if key == "reverse" else "their weight or feature columns"
                    top.refuse(f"the entries of {each.relation[1]} differ in {what}")

    def file(self, entry: Section) -> File:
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
            self.file(entry) if entry.values not in ({}, {"time": "static"}) else None,
            entry.columns("id"),
            _features(entry),
            [str(column) for column in entry.listed("attributes")],
            int(entry.number("vocabulary", VOCABULARY, 1, 10**6)),
            entry.optional("format"),
            entry.optional("name"),
            read_time(entry),
        )

    def node_type(self, entry: Section) -> str:
        """The type that the entry's `node` names."""
        if (name := entry.required("node")) not in self.nodes:
            entry.refuse(f"{name} is not under nodes, which has: {', '.join(self.nodes)}")
        return name

    def edge_entry(self, entry: Section) -> Edges:
        """One entry under `edges`."""
        file, name, ends = self.file(entry), _name(entry, entry.required("relation")), []
        if name.startswith(REVERSE):
            entry.refuse(f"a relation's name cannot start with {REVERSE}; reverses are added")
        for side in ("source", "target"):
            end = entry.section(side, ("node", "column", "separator", "key", "dangling"))
            node, column, key = self.node_type(end), end.columns("column"), end.columns("key")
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
            read_time(entry),
        )


def read_time(entry: Section, key: str = "time", date_format: str | None = None) -> Time | None:
    """The time that an entry gives under `key`, if any."""
    if isinstance(entry.values.get(key), Mapping):
        return Time(follows=entry.section(key, ("from",)).required("from"))
    columns = tuple(map(str, entry.listed(key)))
    if len(columns) > 2:
        entry.refuse(f"{key} takes one column, or a date's and a time of day's")
    if columns in ((), ("static",)):
        return Time() if columns else None
    return Time(columns, entry.optional("format") or date_format)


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


def _name(entry: Section, name: object) -> str:
    if not isinstance(name, str) or not name or "/" in name:
        entry.refuse(f"the name {name!r} must be text without a /, which parts meta-paths")
    return name
