"""Node and edge data to features, with the scaling that the numeric columns of tables get."""

from collections.abc import Sequence

import numpy as np
import torch

from rgsn.data.graphs.read import Owner, UserGraph
from rgsn.data.scaling import Encoder, Matrix, apply_matrix, fit_matrix, join_columns
from rgsn.errors import DataError
from rgsn.graph import Features

SCALED, UNSCALED = "scaled", "unscaled"  # the kinds of encoder that read a field of node data


def read_fields(graph: UserGraph, owner: Owner, fields: Sequence[str]) -> dict[str, Matrix]:
    """Those of `fields` in which a node type or a relation has values."""
    found = {field: graph.matrix(owner, field) for field in fields if field in graph.data(owner)}
    return {field: x for field, x in found.items() if 0 not in x.shape}


def fit_field(x: Matrix, field: str, node_type: str, scale: bool) -> Encoder:
    """The encoder of one field, from its values `x` in the graph of training."""
    _check_values(x, field, node_type, gaps=scale)
    encoder = {"kind": SCALED if scale else UNSCALED, "column": field, "width": x.shape[1]}
    return encoder | fit_matrix(x) if scale else encoder


def encode_fields(fields: Sequence[Matrix], encoders: Sequence[Encoder], name: str) -> Features:
    """The features of the node type or relation `name`, from the values of each encoder's field."""
    blocks: list[Matrix] = []
    for x, encoder in zip(fields, encoders, strict=True):
        scaled = encoder["kind"] == SCALED
        _check_values(x, encoder["column"], name, gaps=scaled)
        if x.shape[1] != encoder["width"]:
            raise DataError(
                f"{encoder['column']!r} of {name} has {x.shape[1]:,} columns; "
                f"in training it had {encoder['width']:,}."
            )
        blocks += apply_matrix(x, encoder) if scaled else [x.astype(np.float32)]
    if encoders[0]["kind"] == UNSCALED and all(isinstance(x, np.ndarray) for x in blocks):
        return torch.from_numpy(np.ascontiguousarray(np.hstack(blocks)))  # dense, as it was given
    return join_columns(blocks)


def _check_values(x: Matrix, field: str, node_type: str, gaps: bool) -> None:
    """Refuses infinity and, unless `gaps` are allowed, NaN."""
    values = x if isinstance(x, np.ndarray) else x.data
    if (wrong := np.isinf(values) if gaps else ~np.isfinite(values)).any():
        first = int(wrong.argmax())
        if isinstance(x, np.ndarray):
            row, column = divmod(first, x.shape[1])
        else:
            row, column = int(np.searchsorted(x.indptr, first, "right")) - 1, x.indices[first]
        raise DataError(
            f"{field!r} of {node_type}, row {row}, column {column}: "
            f"{values.flat[first]} is not a finite number."
        )
