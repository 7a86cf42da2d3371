"""Newer data, read with the scalers and vocabularies of the data set that was trained on."""

from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor

from rgsn.data.graphs.build import build_like, field_encoders, is_from_graph
from rgsn.data.graphs.edges import encode_edge_fields
from rgsn.data.graphs.features import encode_fields
from rgsn.data.graphs.read import is_graph, read_graph
from rgsn.data.scaling import Encoder, Matrix
from rgsn.data.tables.build import build
from rgsn.data.tables.edges import encode_edges
from rgsn.data.tables.encoders import KINDS, encode
from rgsn.data.tables.read import Table
from rgsn.data.tables.spec import read_spec
from rgsn.dataset import Dataset
from rgsn.errors import DataError
from rgsn.graph import Features, Relation


def read_like(source: Any, trained_on: Dataset, features: str | None = None) -> Dataset:
    """Reads a description of tables, or a graph of DGL or PyG. No label is read.

    `features` names the node data that holds a graph's features, if that differs from training.
    """
    if is_graph(source):
        return build_like(read_graph(source), trained_on, features)
    if trained_on.encoders and is_from_graph(trained_on):
        raise DataError("This model was trained on a graph of DGL or PyG, so it needs one.")
    return build(read_spec(source), trained_on.name, trained_on)


def encode_frame(frame: pd.DataFrame, trained_on: Dataset, node_type: str) -> Features:
    """The features of the nodes in a frame, whose values are raw, as those of training were.

    For tables, columns go by name. For a graph they go by position, unless they are named after
    its fields.
    """
    encoders = field_encoders(trained_on, node_type)
    names, title = [encoder["column"] for encoder in encoders], f"The frame of {node_type}"
    if encoders[0]["kind"] in KINDS:
        return encode(_table(frame, names, title), encoders)[0]
    return encode_fields(_fields(frame, encoders, title), encoders, node_type)


def encode_edge_rows(
    rows: pd.DataFrame | list[Any], trained_on: Dataset, relation: Relation
) -> dict[str, Tensor]:
    """The `EdgeTable.columns` of new edges. Each row has its two ends, then its raw values.

    A frame's columns go as in `encode_frame`. A tuple has any weight first, then the features.
    """
    encoders, title = (
        trained_on.edge_encoders.get(relation, []),
        f"The table of new {relation[1]} edges",
    )
    names = [encoder["column"] for encoder in encoders]
    named, of_graph = list(dict.fromkeys(names)), bool(encoders) and is_from_graph(trained_on)
    if isinstance(rows, pd.DataFrame):
        frame = rows.iloc[:, 2:]
    elif of_graph or all(len(row) == 2 + len(named) for row in rows):
        frame = pd.DataFrame([row[2:] for row in rows], columns=None if of_graph else named)
    else:
        raise DataError(
            f"{title} needs rows of the form ({', '.join(['source', 'target', *named])})."
        )
    if not encoders:
        return {}
    if of_graph:
        return encode_edge_fields(_fields(frame, encoders, title), encoders, relation)
    parts = [(_table(frame, names, title), np.arange(len(frame)))]
    return encode_edges(parts, relation[1], encoders)[0]


def _table(frame: pd.DataFrame, names: list[str], title: str) -> Table:
    whole = frame.reset_index(drop=True).assign(**{"\0": 0})  # so that no row is empty
    return Table.read(whole, names, title=title)


def _fields(frame: pd.DataFrame, encoders: list[Encoder], title: str) -> list[Matrix]:
    """The values of each encoder's field."""
    names, widths = [e["column"] for e in encoders], [e["width"] for e in encoders]
    if len(names) == sum(widths) and set(names) <= set(frame.columns):
        frame = frame[names]
    if frame.shape[1] != sum(widths):
        raise DataError(f"{title} needs {sum(widths)} columns of features, not {frame.shape[1]}.")
    try:
        values = frame.to_numpy(np.float64, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise DataError(f"{title} must hold numbers: {error}.") from error
    return list(np.hsplit(values, np.cumsum(widths)[:-1]))
