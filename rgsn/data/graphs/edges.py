"""The edges of a graph object: which directions are added, and their weights and features."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import NoReturn

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from rgsn.data.edge_columns import edge_features, encode_weights, fit_weights, split_encoders
from rgsn.data.graphs.features import encode_fields, fit_field, read_fields
from rgsn.data.graphs.read import Ends, UserGraph, name_of
from rgsn.data.scaling import Encoder, Matrix
from rgsn.errors import DataError
from rgsn.graph import Relation
from rgsn.graph.arrays import distinct
from rgsn.graph.schema import Origin, origins_of, reverse_of, symmetric_of

Encoders = dict[Relation, list[Encoder]]


def choose_directions(edges: Mapping[Relation, Ends], directed: bool) -> dict[Relation, Origin]:
    """The relations that are added or made symmetric, so that messages run both ways.

    Within one type, edges that are listed once may or may not have a direction. A model gets them
    forwards, backwards and both ways, and learns which matters.
    """
    origins = {}
    for relation, ends in edges.items():
        opposite = [r for r in edges if r != relation and r[::2] == relation[::-2]]
        named = any(r == reverse_of(relation) or relation == reverse_of(r) for r in opposite)
        if named or any(_are_mirrored(ends, edges[other]) for other in opposite):
            continue
        within = relation[0] == relation[2]
        if within and (not directed or _are_mirrored(ends, ends)):
            origins[relation] = Origin(relation, True, True)
            continue
        origins[reverse_of(relation)] = Origin(relation, False, True)
        if within and symmetric_of(relation) not in edges:
            origins[symmetric_of(relation)] = Origin(relation, True, True)
    return origins


def _are_mirrored(first: Ends, second: Ends) -> bool:
    """Whether each has the other's edges, turned round."""
    return np.array_equal(
        distinct(first[0] << 32 | first[1]), distinct(second[1] << 32 | second[0])
    )


def fit_edges(graph: UserGraph, weight: str | None, fields: list[str], scale: bool) -> Encoders:
    """The encoders of each relation that has the field `weight` or some of `fields`."""
    present = {field for data in graph.edge_data.values() for field in data}
    for field in {weight, *fields} - {None, *graph.edge_fields, *present}:
        raise DataError(f"No relation has the edge data {field!r}. There is: {sorted(present)}.")
    encoders: Encoders = {}
    for relation, origin in origins_of(graph.edges, ()).items():
        if origin.relation == relation:  # a `rev_` relation has the columns of the one it reverses
            weights = read_fields(graph, relation, [weight] if weight else [])
            features = read_fields(graph, relation, fields)
            fitted = [
                fit_weights(_column(x, relation, field), field) | {"width": 1}
                for field, x in weights.items()
            ]
            fitted += [fit_field(x, f, name_of(relation), scale) for f, x in features.items()]
            encoders |= {relation: fitted} if fitted else {}
    return encoders


def encode_edges(graph: UserGraph, encoders: Encoders) -> dict[Relation, dict[str, Tensor]]:
    """Each relation's `EdgeTable.columns`."""
    columns = {}
    for relation in encoders.keys() & graph.edges.keys():
        fields = [encoder["column"] for encoder in encoders[relation]]
        for field in set(fields) - graph.edge_data[relation].keys():
            raise DataError(f"Unlike in training, {name_of(relation)} lacks the data {field!r}.")
        given = [graph.matrix(relation, field) for field in fields]
        columns[relation] = encode_edge_fields(given, encoders[relation], relation)
    return columns


def encode_edge_fields(
    given: list[Matrix], encoders: list[Encoder], relation: Relation
) -> dict[str, Tensor]:
    """One relation's `EdgeTable.columns`, from the values of each encoder's field."""
    (weight, others), columns = split_encoders(encoders), {}
    if weight:
        refuse = partial(_refuse_weight, f"{weight['column']!r} of {name_of(relation)}")
        values = _column(given[0], relation, weight["column"])
        columns["weights"] = encode_weights(values, weight, refuse)
    if others:
        features = encode_fields(given[-len(others) :], others, name_of(relation))
        columns["features"] = edge_features(features, np.arange(features.shape[0]), relation[1])
    return columns


def unused_edge_data(graph: UserGraph, encoders: Encoders) -> Iterator[str]:
    """A note for each relation with data that no model reads."""
    for relation, origin in origins_of(graph.edges, ()).items():
        used = {encoder["column"] for encoder in encoders.get(origin.relation, [])}
        if left := ", ".join(field for field in graph.edge_data[relation] if field not in used):
            hint = "See `weight` and `edge_features`."
            yield f"Edge data of {name_of(relation)} that is not used: {left}. {hint}"


def _column(x: Matrix, relation: Relation, field: str) -> NDArray:
    if x.shape[1] != 1:
        raise DataError(f"{field!r} of {name_of(relation)} must be one weight for each edge.")
    return (x if isinstance(x, np.ndarray) else x.toarray())[:, 0].astype(np.float64)


def _refuse_weight(where: str, edge: int, why: str) -> NoReturn:
    raise DataError(
        f"{where}, edge {edge}: {why}. Pass weight=None and, to learn from such values, "
        "name the field in edge_features."
    )
