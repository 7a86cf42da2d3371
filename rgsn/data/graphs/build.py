"""A data set from a graph of DGL or PyG: to train on, or like one that was trained on."""

import warnings
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from rgsn.data.graphs.checks import (
    check_fields_exist,
    check_labels,
    check_no_leak,
    check_value_is_no_feature,
)
from rgsn.data.graphs.edges import choose_directions, encode_edges, fit_edges, unused_edge_data
from rgsn.data.graphs.features import UNSCALED, encode_fields, fit_field, read_fields
from rgsn.data.graphs.read import UserGraph, read_graph
from rgsn.data.graphs.task import find_target, read_classes, read_splits, read_values, split_fields
from rgsn.data.raw import RawGraph
from rgsn.data.scaling import Encoder
from rgsn.dataset import Dataset
from rgsn.errors import DataError
from rgsn.graph.ids import Ids


def build(
    given: Any,
    target: str | None,
    label: str,
    features: str | Sequence[str] | None,
    class_names: Sequence[str],
    name: str,
    value: str | None,
    scale: bool,
    directed: bool,
    allow: Collection[str],
    weight: str | None,
    edge_features: str | Sequence[str] | None,
) -> Dataset:
    """Does the work of `from_dgl` and `from_pyg`, which describe the arguments."""
    graph, fields = read_graph(given), _listed(features)
    if (label := value or label) in fields:
        raise DataError(f"{label!r} is the label, so it cannot also be the features.")
    target, notes = find_target(graph, label, target), list[str]()
    check_fields_exist(graph, fields, {label, *split_fields(graph, target).values()})
    if value:
        labels, classes = read_values(graph, target, value), 0
    else:
        labels, classes, class_names = read_classes(graph, target, label, class_names)
        check_labels(labels, label, target)
    splits = read_splits(graph, target, labels, notes)

    inputs, encoders = {}, {}
    for node in graph.counts:
        if found := read_fields(graph, node, fields):
            encoders[node] = [fit_field(x, field, node, scale) for field, x in found.items()]
            if value and node == target:
                check_value_is_no_feature(found, labels, node)
            inputs[node] = encode_fields(list(found.values()), encoders[node], node)

    edge_encoders = fit_edges(graph, weight, _listed(edge_features), scale)
    raw = RawGraph(graph.counts, graph.edges, inputs, target, classes, labels, splits)._replace(
        class_names=class_names,
        edge_columns=encode_edges(graph, edge_encoders),
        one_way=frozenset(graph.edges),
        added=choose_directions(graph.edges, directed),
    )
    ids, repeated = _read_ids(graph)
    notes += [f"The ids in {graph.id_field!r} repeat, so {n} goes by number." for n in repeated]
    notes += _unused(graph, fields, target, label)
    notes += unused_edge_data(graph, edge_encoders)
    dataset = replace(raw.to_dataset(name, "user"), ids=ids, notes=notes)
    dataset = replace(dataset, encoders=encoders, edge_encoders=edge_encoders)
    check_no_leak(dataset, labels, _listed(allow))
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
    unknown = np.full(graph.counts[trained_on.target], -1)
    raw = RawGraph(graph.counts, graph.edges, inputs, trained_on.target, 0, unknown, {})._replace(
        edge_columns=encode_edges(graph, trained_on.edge_encoders)
        if trained_on.multigraph
        else None,
        one_way=frozenset(graph.edges),
        added={
            relation: origin
            for relation, origin in trained_on.origins.items()
            if origin.relation in graph.edges and (origin.forward or relation not in graph.edges)
        },
    )
    newer = replace(raw.to_dataset(trained_on.name, "user"), ids=ids)
    return replace(newer, encoders=trained_on.encoders, edge_encoders=trained_on.edge_encoders)


def _listed(names: str | Collection[str] | None) -> list[str]:
    return [names] if isinstance(names, str) else list(dict.fromkeys(names or []))


def is_from_graph(dataset: Dataset) -> bool:
    """Whether a graph object can stand for this data set: no column of a table is needed."""
    fitted = *dataset.encoders.values(), *dataset.edge_encoders.values()
    try:
        for ids in dataset.ids.values():
            ids.text().cast(pa.int64())
    except pa.ArrowInvalid:
        return False
    return all("width" in encoder for encoders in fitted for encoder in encoders)  # of a field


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
            elif "_TYPE" not in data:  # `dgl.to_homogeneous` counts within each former type
                repeated.append(node)
    return ids, repeated


def _unused(graph: UserGraph, features: list[str], target: str, label: str) -> Iterator[str]:
    """A note for each node type with data that no model reads."""
    for node, data in graph.node_data.items():
        task = [label, *split_fields(graph, node).values()] if node == target else []
        if left := [field for field in data if field not in (*features, *task, graph.id_field)]:
            yield f"Node data of {node} that is not used: {', '.join(left)}. See `features`."
