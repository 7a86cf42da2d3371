"""The weights and features of edges, for tables and graph objects alike."""

from collections.abc import Callable
from typing import NoReturn

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from rgsn.data.scaling import Encoder
from rgsn.errors import DataError
from rgsn.graph import Features
from rgsn.graph.edges import WEIGHT
from rgsn.graph.features import MOST_DENSE_VALUES, dense, select_rows

MOST_WEIGHT = 1e9  # times the median, so that products along a meta-path stay within float32


def fit_weights(values: NDArray, column: str) -> Encoder:
    """The encoder of weights. They are divided by their median, so their unit does not matter."""
    positive = values[(values > 0) & np.isfinite(values)]
    unit = float(np.median(positive)) if len(positive) else 1.0
    return {"kind": WEIGHT, "column": column, "unit": unit}


def encode_weights(
    values: NDArray, fitted: Encoder, refuse: Callable[[int, str], NoReturn]
) -> Tensor:
    """The scaled weights. `refuse` is given the index of a wrong one, and what is wrong."""
    weights = values / fitted["unit"]
    if (wrong := ~((weights >= 0) & (weights <= MOST_WEIGHT))).any():
        value = values[at := int(wrong.argmax())]
        fault = "negative" if value < 0 else f"over {MOST_WEIGHT:,.0f} times the median"
        refuse(at, "a weight is missing" if np.isnan(value) else f"the weight {value:g} is {fault}")
    return torch.from_numpy(weights.astype(np.float32))


def edge_features(features: Features, rows: NDArray, relation: str) -> Tensor:
    """One dense row for each edge, from the features of the `rows` that the edges are in."""
    if len(rows) * features.shape[1] > MOST_DENSE_VALUES:
        raise DataError(
            f"{len(rows):,} {relation} edges with {features.shape[1]:,} features each take "
            f"over {MOST_DENSE_VALUES // 2**28} GiB. Use fewer columns, or lower `vocabulary`."
        )
    return dense(select_rows(features, torch.from_numpy(rows))).float()


def split_encoders(encoders: list[Encoder]) -> tuple[Encoder | None, list[Encoder]]:
    """A relation's encoder of weights, if it has one, and those of its features."""
    weighted = bool(encoders) and encoders[0]["kind"] == WEIGHT
    return (encoders[0], encoders[1:]) if weighted else (None, encoders)
