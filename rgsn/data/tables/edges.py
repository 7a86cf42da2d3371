"""The weights and features of edges, from the columns of their tables."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NoReturn

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from rgsn.data.edge_columns import edge_features, encode_weights, fit_weights, split_encoders
from rgsn.data.scaling import Encoder
from rgsn.data.tables import values
from rgsn.data.tables.encoders import encode
from rgsn.data.tables.read import Table, concatenated


def encode_edges(
    parts: Sequence[tuple[Table, NDArray]],
    relation: str,
    encoders: list[Encoder],
    decimal: str | None = None,
    fit: int | None = None,
    fit_on: NDArray | None = None,
) -> tuple[dict[str, Tensor], list[Encoder]]:
    """Returns one relation's `EdgeTable.columns`, and the fitted encoders.

    Args:
        parts: each table of the relation, and the row of each edge in it.
        relation: its name.
        encoders: as for `encode`, which also describes `decimal` and `fit`.
        fit_on: a mask of the edges that the encoders are fitted on; by default all.
    """
    names = [encoder["column"] for encoder in encoders]
    tables = [replace(t, columns={name: t[name] for name in names}) for t, _ in parts]
    table = concatenated(tables[0].title, tables) if tables[1:] else tables[0]
    starts = np.cumsum([0, *map(len, tables)])
    rows = np.concatenate([start + own for start, (_, own) in zip(starts, parts, strict=False)])
    known, columns = rows if fit_on is None else rows[fit_on], {}
    weight, others = split_encoders(encoders)
    if weight:
        name = weight["column"]

        def refuse(edge: int, why: str) -> NoReturn:
            table.refuse(rows[edge], name, f"{why}. To learn from such values, use `numeric`")

        numbers = values.numbers(table, name, decimal)
        weight = fit_weights(numbers[known], name) if fit else weight
        columns["weights"] = encode_weights(numbers[rows], weight, refuse)
    if others:
        mask = np.bincount(known, minlength=len(table)) > 0
        features, others = encode(table, others, decimal, fit, mask)
        columns["features"] = edge_features(features, rows, relation)
    return columns, [weight, *others] if weight else others
