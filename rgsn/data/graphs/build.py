"""A data set from a graph of DGL or PyG: to train on, or like one that was trained on."""

import warnings
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import dgl
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from rgsn.data.graphs.checks import (
    check_fields_exist,
    check_labels,
    check_no_leak,
    check_value_is_no_feature,
)
from rgsn.data.graphs.features import SCALED, UNSCALED, encode_fields, fit_field
from rgsn.data.graphs.read import Ends, UserGraph
from rgsn.data.graphs.task import find_target, read_classes, read_splits, read_values, split_fields
from rgsn.data.raw import RawGraph
from rgsn.data.scaling import Encoder
from rgsn.dataset import Dataset
from rgsn.errors import DataError
from rgsn.graph import Relation
from rgsn.graph.ids import Ids
from rgsn.graph.schema import REVERSE


def build(
    graph: UserGraph,
    target: str | None,
    label: str,
    features: str | Sequence[str] | None,
    class_names: Sequence[str],
    name: str,
    scale: bool,
    directed: bool,
    allow: Collection[str],
    value: str | None,
) -> Dataset:
    """Does the work of `from_dgl` and `from_pyg`, which describe the arguments."""
    fields = [features] if isinstance(features, str) else list(dict.fromkeys(features or []))
    if (label := value or label) in fields:
        raise DataError(f"{label!r} is the label, so it cannot also be the features.")
    allow = [allow] if isinstance(allow, str) else allow
    target, notes = find_target(graph, label, target), list[str]()
    check_fields_exist(graph, fields, {label, *split_fields(graph, target).values()})
    if value:
        labels, classes = read_values(graph, target, value), 0
    else:
        labels, classes, class_names = read_classes(graph, target, label, class_names)
        check_labels(labels, label, target)
    splits = read_splits(graph, target, labels, notes)

    inputs, encoders = {}, {}
    for node, data in graph.node_data.items():
        given = {field: graph.matrix(node, field) for field in fields if field in data}
        if given := {field: x for field, x in given.items() if 0 not in x.shape}:
            encoders[node] = [fit_field(x, field, node, scale) for field, x in given.items()]
            if value and node == target:
                check_value_is_no_feature(given, labels, node)
            inputs[node] = encode_fields(list(given.values()), encoders[node], node)

    edges, one_way = _with_reverses(graph.edges, *_choose_reverses(graph.edges, directed))
    raw = RawGraph(
        graph.counts, edges, inputs, target, classes, labels, splits, None, one_way, class_names
    )
    ids, repeated = _read_ids(graph)
    notes += [f"The ids in {graph.id_field!r} repeat, so {n} goes by number." for n in repeated]
    notes += _unused(graph, fields, target, label)
    dataset = replace(raw.to_dataset(name, "user"), ids=ids, encoders=encoders, notes=notes)
    if not value:
        check_no_leak(dataset, labels, allow)
    for note in notes:
        warnings.warn(note, stacklevel=3)
    return dataset


def build_like(graph: UserGraph, trained_on: Dataset, field: str | None) -> Dataset:
    """A newer graph without labels, with the scaling and the reverse relations of training.

    Args:
        graph: the newer graph.
        trained_on: the data set of training.
        field: holds the features, if it is not the field that held them in training.
    """
    if not is_from_graph(trained_on):
        raise DataError("This model was trained on tables, so it needs tables, not a graph.")
    if trained_on.target not in graph.counts:
        raise DataError(f"Unlike the graph of training, this one lacks {trained_on.target} nodes.")
    inputs = {}
    for node in (node for node in trained_on.features if node in graph.counts):
        encoders = field_encoders(trained_on, node)
        given = [graph.matrix(node, _find_field(graph, node, e, field, encoders)) for e in encoders]
        inputs[node] = encode_fields(given, encoders, node)
    ids, repeated = _read_ids(graph)
    if repeated and trained_on.ids:
        raise DataError(
            f"The ids of {repeated[0]} in {graph.id_field!r} repeat, so its nodes cannot be "
            "matched with those of training. Give each new node an id of its own."
        )
    relations = trained_on.schema.relations
    reversed_ = [r for r in graph.edges if _reverse(r) in relations]
    edges, one_way = _with_reverses(graph.edges, reversed_, trained_on.given)
    unknown = np.full(graph.counts[trained_on.target], -1)
    raw = RawGraph(graph.counts, edges, inputs, trained_on.target, 0, unknown, {}, None, one_way)
    return replace(raw.to_dataset(trained_on.name, "user"), ids=ids, encoders=trained_on.encoders)


def is_from_graph(dataset: Dataset) -> bool:
    """Whether a graph object can stand for this data set: no column of a table is needed."""
    kinds = {encoder["kind"] for encoders in dataset.encoders.values() for encoder in encoders}
    try:
        for ids in dataset.ids.values():
            ids.text().cast(pa.int64())
    except pa.ArrowInvalid:
        return False
    return kinds <= {SCALED, UNSCALED}


def field_encoders(dataset: Dataset, node_type: str) -> list[Encoder]:
    """A type's encoders. Published graphs, and DGL's that were saved in format 1, are unscaled."""
    width = dataset.features[node_type].shape[1]
    return dataset.encoders.get(node_type, [{"kind": UNSCALED, "column": "feat", "width": width}])


def _find_field(
    graph: UserGraph, node: str, encoder: Encoder, chosen: str | None, encoders: list[Encoder]
) -> str:
    """A type's only field may have another name in the newer graph."""
    names = [encoder["column"]]
    if len(encoders) == 1:
        names = [*names, graph.feature_field] if chosen is None else [chosen]
    for name in names:
        if name in graph.node_data[node]:
            return name
    raise DataError(
        f"Unlike the graph of training, this one lacks the features of {node} in "
        f"{names[0]!r}. Its node data is: {list(graph.node_data[node])}."
    )


def _read_ids(graph: UserGraph) -> tuple[dict[str, Ids], list[str]]:
    """The original ids that a subgraph keeps, and the types whose ids repeat and so are no use."""
    ids, repeated = {}, []
    for node, data in graph.node_data.items():
        if graph.id_field in data:
            values = graph.dense(node, graph.id_field).astype(np.int64).ravel()
            if len(np.unique(values)) == len(values):
                ids[node] = Ids.of(pa.array(values))
            elif dgl.NTYPE not in data:  # `to_homogeneous` counts within each former type
                repeated.append(node)
    return ids, repeated


def _unused(graph: UserGraph, features: list[str], target: str, label: str) -> Iterator[str]:
    """A note for each node type and relation with data that no model reads."""
    for node, data in graph.node_data.items():
        task = [label, *split_fields(graph, node).values()] if node == target else []
        if left := [field for field in data if field not in (*features, *task, graph.id_field)]:
            yield f"Node data of {node} that is not used: {', '.join(left)}. See `features`."
    for relation, data in graph.edge_data.items():
        if data:
            yield f"Edge data of {' '.join(relation)} that is not used: {', '.join(data)}."


def _reverse(relation: Relation) -> Relation:
    return relation[2], REVERSE + relation[1], relation[0]


def _choose_reverses(
    edges: dict[Relation, Ends], directed: bool
) -> tuple[list[Relation], list[Relation]]:
    """The relations that get a reverse relation, and those that are symmetric instead."""
    reversed_, symmetric = list[Relation](), list[Relation]()
    for relation, ends in edges.items():
        opposite = [r for r in edges if r != relation and r[::2] == relation[::-2]]
        named = any(
            other == _reverse(relation) or relation == _reverse(other) for other in opposite
        )
        if named or any(_are_mirrored(ends, edges[other]) for other in opposite):
            continue
        undirected = relation[0] == relation[2] and (not directed or _are_mirrored(ends, ends))
        (symmetric if undirected else reversed_).append(relation)
    return reversed_, symmetric


def _are_mirrored(first: Ends, second: Ends) -> bool:
    """Whether each has the other's edges, turned round."""

    def distinct(sources: NDArray, targets: NDArray) -> NDArray:
        keys = np.sort(sources << 32 | targets)
        return keys[np.diff(keys, prepend=-1) > 0]

    return np.array_equal(distinct(*first), distinct(*second[::-1]))


def _with_reverses(
    edges: dict[Relation, Ends], reversed_: Collection[Relation], symmetric: Collection[Relation]
) -> tuple[dict[Relation, Ends], frozenset[Relation]]:
    """`RawGraph`'s `edges` and `one_way`, which leave it only the `symmetric` ones to complete."""
    both = {_reverse(relation): edges[relation][::-1] for relation in reversed_} | edges
    return both, frozenset(both.keys() - set(symmetric))
