"""A data set from a description and its tables."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch

from rgsn.data.raw import RawGraph
from rgsn.data.tables import values
from rgsn.data.tables.encoders import Encoder, encode
from rgsn.data.tables.links import link
from rgsn.data.tables.read import Table, key_of
from rgsn.data.tables.spec import File, Spec
from rgsn.data.tables.task import read_labels, read_splits
from rgsn.errors import DataError
from rgsn.graph import Dataset, Features
from rgsn.graph.ids import Ids
from rgsn.rewrite import with_relations


def build(spec: Spec, name: str, like: Dataset | None = None) -> Dataset:
    """With `like`, its scalers and vocabularies are applied, and no label or split is read."""
    _check_label_is_unused(spec)
    tables = _read_tables(spec, like)
    ids, edges = link(spec, tables)
    features, encoders, attributes = dict[str, Features](), {}, {}
    for node, entry in spec.nodes.items():
        if entry.file is None:
            continue
        table = tables[entry.file]
        if not len(table):
            raise DataError(f"{table.title} has no rows.")
        wanted = like.encoders.get(node) if like else list(_columns(spec, node, table))
        if wanted:
            fit = None if like else entry.vocabulary
            features[node], encoders[node] = encode(table, wanted, spec.decimal, fit)
        if entry.attributes:
            columns = {c: values.numbers(table, c, spec.decimal) for c in entry.attributes}
            attributes[node] = {column: torch.tensor(x) for column, x in columns.items()}
    target = spec.task.node
    if like:
        labels, names, splits = np.full(len(ids[target]), -1), like.class_names, {}
    else:
        table = tables[_target_file(spec)]
        labels, names = read_labels(table, spec.task)
        splits = read_splits(table, spec.task.split, labels, spec.decimal)
    del tables, table  # their text is as large as the graph that is built next
    counts = {node: len(text) for node, text in ids.items()}
    one_way = frozenset(entry.relation for entry in spec.edges if not entry.reverse)
    raw = RawGraph(
        counts, edges, features, target, len(names), labels, splits, None, one_way, names
    )
    dataset = replace(
        raw.to_dataset(name, "user"),
        attributes=attributes,
        ids={node: Ids.of(text) for node, text in ids.items()},
        encoders=encoders,
    )
    return dataset if like else with_relations(dataset, spec.relations)


def _target_file(spec: Spec) -> File:
    file = spec.nodes[spec.task.node].file
    assert file is not None  # the parser saw to that
    return file


def _uses(spec: Spec) -> Iterator[tuple[File, str, str]]:
    """Each column that makes the graph, and what it is used as."""
    for name, nodes in spec.nodes.items():
        if nodes.file:
            yield from [(nodes.file, nodes.id, f"the id of {name}")] if nodes.id else []
            yield from (
                (nodes.file, c, f"a {kind} feature of {name}") for kind, c in nodes.features
            )
            yield from ((nodes.file, c, f"an attribute of {name}") for c in nodes.attributes)
    for edges in spec.edges:
        use = f"an end of {edges.relation[1]}"
        yield from ((edges.file, end.column, use) for end in edges.ends if end.column)


def _read_tables(spec: Spec, like: Dataset | None) -> dict[File, Table]:
    wanted = defaultdict[File, list[str]](list, {_target_file(spec): []})
    for file, column, _ in _uses(spec):
        wanted[file].append(column)
    for name, nodes in spec.nodes.items():
        fitted = like.encoders.get(name, []) if like else []
        if nodes.file:
            wanted[nodes.file] += [encoder["column"] for encoder in fitted]
        elif fitted:
            raise DataError(f"{spec.title}: {name} had features in training, but has no file.")
    if not like:
        wanted[_target_file(spec)] += filter(None, [spec.task.label, spec.task.split.column])
    return {
        file: Table.read(file.source, columns, encoding=spec.encoding, title=file.title)
        for file, columns in wanted.items()
    }


def _check_label_is_unused(spec: Spec) -> None:
    for file, column, use in _uses(spec):
        if file is _target_file(spec) and key_of(column) == key_of(spec.task.label):
            raise DataError(
                f"{file.title}, header row, column {column}: this is the label, so it "
                f"cannot also be {use}. The model would be handed the answer."
            )


def _columns(spec: Spec, node: str, table: Table) -> Iterator[Encoder]:
    """A name with `*` leaves out the columns that have another job."""
    entry, task = spec.nodes[node], spec.task
    taken = {key_of(column) for file, column, _ in _uses(spec) if file is entry.file}
    if entry.file is _target_file(spec):
        taken |= {key_of(task.label), key_of(task.split.column or "")}
    for kind, name in dict.fromkeys(entry.features):
        columns = table.matching(name)
        if "*" in name:
            columns = [column for column in columns if key_of(column) not in taken]
            taken.update(map(key_of, columns))
        yield from ({"kind": kind, "column": column} for column in columns)
