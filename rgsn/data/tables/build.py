"""A data set from a description and its tables."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from numpy.typing import NDArray
from torch import Tensor

from rgsn.data.checks import Input, check_classes, find_leak
from rgsn.data.raw import RawGraph
from rgsn.data.tables import values
from rgsn.data.tables.columns import key_of
from rgsn.data.tables.edges import encode_edges
from rgsn.data.tables.encoders import Encoder, encode
from rgsn.data.tables.examples import TimedTask, in_time_like, timed_columns
from rgsn.data.tables.file import File
from rgsn.data.tables.link_task import LinkReader, check_same_task, link_columns
from rgsn.data.tables.links import link
from rgsn.data.tables.read import SQL_NULL, Table, is_list
from rgsn.data.tables.spec import Edges, Nodes, Spec
from rgsn.data.tables.task import read_labels, read_splits
from rgsn.data.tables.times import check_times_are_given, time_columns
from rgsn.dataset import Dataset
from rgsn.errors import DataError
from rgsn.graph import Features, Relation
from rgsn.graph.ids import Ids

GAPS = {*values.GAPS.to_pylist(), SQL_NULL.lower()}


def build(spec: Spec, name: str, like: Dataset | None = None) -> Dataset:
    """Reads the tables that `spec` describes.

    With `like`, its scalers and vocabularies are applied, and no label or split is read.
    """
    _check_label_is_unused(spec)
    if like:
        check_same_task(spec, like)
        spec = spec if spec.task.link else in_time_like(spec, like)
    check_times_are_given(spec)
    tables = {file: Table.read(file, names) for file, names in wanted_columns(spec, like).items()}
    ids, edges, rows = link(spec, tables)
    notes = [note for table in tables.values() for note in table.notes]
    links = LinkReader(spec, tables, ids, edges, rows, like) if spec.task.link else None
    timed = TimedTask(spec, tables, ids, edges, rows, like) if spec.timed and not links else None
    edge_columns, edge_encoders = _read_edge_columns(spec, tables, rows, like, links or timed)
    own = {node: tables[entry.file] for node, entry in spec.nodes.items() if entry.file}
    for node in sorted(ids.keys() - own.keys()):
        for gap in ids[node].filter(pc.is_in(pc.utf8_lower(ids[node]), values.GAPS)):
            notes.append(f"{gap.as_py()!r} is read as the id of a {node}, and not as a gap")
    del tables, rows  # the edges' text is as large as the graph that is built next
    features, encoders, attributes = dict[str, Features](), {}, {}
    for node, table in own.items():
        entry = spec.nodes[node]
        if not len(table):
            raise DataError(f"{table.title} has no rows.")
        wanted = like.encoders.get(node) if like else list(_columns(spec, entry, table))
        if wanted:
            fit = None if like else entry.vocabulary
            early = reader.early_nodes(node) if (reader := links or timed) else None
            features[node], encoders[node] = encode(table, wanted, spec.decimal, fit, early)
        if columns := _attributes(spec, node, table):
            attributes[node] = {
                column: torch.tensor(values.numbers(table, column, spec.decimal))
                for column in columns
            }
    target = spec.task.node
    if timed:
        labels, names, splits = timed.node_labels()
        notes += timed.notes
    elif links:  # whose task replaces this one, of unlabelled nodes
        labels, names, splits = np.full(len(ids[target]), -1), [], {}
    elif like:
        labels, splits = np.full(len(ids[target]), like.task.unknown), {}
        names = getattr(like.task, "class_names", [])
    else:
        labels, names, gaps = read_labels(own[target], spec.task, spec.decimal)
        check_classes(labels, f"{own[target].title}, column {spec.task.label}")
        splits = read_splits(own[target], spec.task.split, labels, spec.decimal)
        notes += gaps
    counts = {node: len(text) for node, text in ids.items()}
    one_way = frozenset(entry.relation for entry in spec.edges if not entry.reverse)
    raw = RawGraph(
        counts, edges, features, target, len(names), labels, splits, None, one_way, names
    )
    if like is None or like.multigraph:
        raw = raw._replace(edge_columns=edge_columns)
    dataset = replace(
        (links.hide(raw) if links else raw).to_dataset(name, "user"),
        attributes=attributes,
        ids={node: Ids.of(text) for node, text in ids.items()},
        encoders=encoders,
        edge_encoders=edge_encoders,
        names={
            node: Ids.of(own[node].text(entry.name).combine_chunks())
            for node, entry in spec.nodes.items()
            if entry.name
        },
        notes=notes,
    )
    if not like:
        if spec.relations:
            from rgsn.rewrite import with_relations  # slow to import

            dataset = with_relations(dataset, spec.relations)
        if not (spec.task.forecast or links):
            seen, labels = timed.first_examples(dataset) if timed else (dataset, labels)
            _check_label_is_not_copied(spec, seen, labels, own)
    return reader.finish(dataset) if (reader := links or timed) else dataset


def _read_edge_columns(
    spec: Spec,
    tables: dict[File, Table],
    rows: list[NDArray],
    like: Dataset | None,
    timed: TimedTask | LinkReader | None,
) -> tuple[dict[Relation, dict[str, Tensor]], dict[Relation, list[Encoder]]]:
    """Each relation's `EdgeTable.columns` and their encoders. `rows` are those of `link`."""
    parts, columns, encoders = defaultdict(list), {}, {}
    for entry, own_rows in zip(spec.edges, rows, strict=True):
        parts[entry.relation].append((tables[entry.file], own_rows))
    for relation, entry in {entry.relation: entry for entry in reversed(spec.edges)}.items():
        table, fit = tables[entry.file], None if like else entry.vocabulary
        wanted = like.edge_encoders.get(relation) if like else list(_columns(spec, entry, table))
        times = timed.edge_times(relation) if timed else None
        if wanted:
            early = timed.early_edges(relation) if timed else None
            found = encode_edges(parts[relation], relation[1], wanted, spec.decimal, fit, early)
            columns[relation], encoders[relation] = found
        if times is not None:
            columns.setdefault(relation, {})["times"] = torch.from_numpy(times)
    return columns, encoders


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
        for end in edges.ends:
            if end.key and (file := spec.nodes[end.node].file):
                yield file, end.key, f"a key of {end.node}"
        yield from ((edges.file, c, f"a column of {edges.relation[1]}") for _, c in edges.features)


def wanted_columns(spec: Spec, like: Dataset | None) -> dict[File, list[str]]:
    """The columns that `build` reads from each table."""
    wanted = defaultdict[File, list[str]](list)
    others = link_columns(spec, like) if spec.task.link else timed_columns(spec)
    for file, column in [use[:2] for use in _uses(spec)] + list(others):
        wanted[file].append(column)
    for name, nodes in spec.nodes.items():
        fitted = like.encoders.get(name, []) if like else []
        if nodes.file:
            wanted[nodes.file] += [encoder["column"] for encoder in fitted]
            wanted[nodes.file] += filter(None, [nodes.name])
        elif fitted:
            raise DataError(f"{spec.title}: {name} had features in training, but has no file.")
    for edges in spec.edges if like else ():
        fitted = like.edge_encoders.get(edges.relation, []) if like else []
        wanted[edges.file] += [encoder["column"] for encoder in fitted]
    if spec.label_file and not like:
        wanted[spec.label_file] += filter(None, [spec.task.label, spec.task.split.column])
    return wanted


def _check_label_is_unused(spec: Spec) -> None:
    for file, column, use in _uses(spec):
        if file is spec.label_file and key_of(column) == key_of(spec.task.label):
            raise DataError(
                f"{file.title}, header row, column {column}: this is the label, so it "
                f"cannot also be {use}. The model would be handed the answer."
            )


def _check_label_is_not_copied(
    spec: Spec, dataset: Dataset, labels: NDArray, tables: dict[str, Table]
) -> None:
    def columns(node: str, classes: NDArray) -> Iterator[Input]:
        """Unlike the features, these have names, and tell a blank from a value."""
        kinds = {encoder["column"]: encoder["kind"] for encoder in dataset.encoders.get(node, [])}
        kinds |= dict.fromkeys(dataset.attributes.get(node, ()), "numeric")
        for column, kind in kinds.items():
            table = tables[node]
            if spec.task.numeric and kind == "numeric":
                numbers = values.numbers(table, column, spec.decimal)
                yield Input(node, f"the column {column}", np.arange(len(table)), numbers)
            if kind == "vector" or (classes.ndim == 1 and not _may_copy(table[column], classes)):
                continue
            items, rows = table.items(column, spec.task.separator)
            codes = items.combine_chunks().dictionary_encode()
            gaps = np.asarray(pc.is_in(pc.utf8_lower(codes.dictionary), values.GAPS))
            kept = ~gaps[numbers := codes.indices.to_numpy()]
            yield Input(node, f"the column {column}", rows[kept], numbers[kept])

    files: dict[str, str] = dict.fromkeys(spec.relations, "a pattern")
    files |= {node: table.title for node, table in tables.items()}
    for name in {entry.relation[1] for entry in spec.edges}:
        files[name] = " and ".join({e.file.title: 0 for e in spec.edges if e.relation[1] == name})
    task = spec.task
    if leak := find_leak(dataset, task.node, labels, columns, task.allow):
        raise DataError(
            f"The label {task.label} is copied by {leak.description}, from {files[leak.name]}: "
            "the two match one to one, so the model would be handed the answer. Leave it out or, "
            f"if it is truly known before the label is, set `allow: [{leak.name}]` under predict."
        )


def _may_copy(column: pa.ChunkedArray, labels: NDArray) -> bool:
    """Rules most columns out by their first rows, in which a copy has one value for each class."""
    if is_list(column):
        return True
    pairs = set(zip(map(str, column[:64].to_pylist()), labels[:64].tolist(), strict=False))
    pairs = {(cell.strip(), label) for cell, label in pairs if label >= 0}
    pairs = {(cell, label) for cell, label in pairs if cell.lower() not in GAPS}
    return len(pairs) == len(dict(pairs)) <= len({label for _, label in pairs}) + 1


def _other_jobs(spec: Spec, file: File | None) -> set[str]:
    """The keys of the columns of a table that `*` passes over."""
    taken = {key_of(column) for other, column, _ in _uses(spec) if other is file}
    taken |= {key_of(column) for other, column in time_columns(spec) if other is file}
    taken |= {key_of(nodes.name or "") for nodes in spec.nodes.values() if nodes.file is file}
    if file is spec.label_file:
        taken |= {key_of(spec.task.label), key_of(spec.task.split.column or "")}
    return taken


def _columns(spec: Spec, entry: Nodes | Edges, table: Table) -> Iterator[Encoder]:
    """The kind and the column of each feature."""
    taken = _other_jobs(spec, entry.file)
    for kind, name in dict.fromkeys(entry.features):
        columns = table.matching(name)
        if "*" in name:
            columns = [column for column in columns if key_of(column) not in taken]
            taken.update(map(key_of, columns))
        extra = {"format": entry.date_format} if kind == "date" and entry.date_format else {}
        yield from ({"kind": kind, "column": column} | extra for column in columns)


def _attributes(spec: Spec, node: str, table: Table) -> list[str]:
    """The columns that patterns may test. They may be numeric features as well."""
    entry = spec.nodes[node]
    numeric = {key_of(column) for kind, column in entry.features if kind == "numeric"}
    taken = _other_jobs(spec, entry.file) - numeric
    return [
        column
        for name in entry.attributes
        for column in (table.matching(name) if "*" in name else [name])
        if "*" not in name or key_of(column) not in taken
    ]
