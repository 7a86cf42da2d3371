"""Refusals of graph objects, with advice in terms of `from_dgl`'s arguments."""

from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray

from rgsn.data.checks import SAMPLE, check_classes, find_leak
from rgsn.data.graphs.read import UserGraph
from rgsn.data.scaling import Matrix
from rgsn.dataset import Dataset
from rgsn.errors import DataError


def check_fields_exist(graph: UserGraph, fields: list[str], others: set[str]) -> None:
    """A graph may lack the usual field, but only if nothing else in it looks like features."""
    for field in fields:
        if any(field in data for data in graph.node_data.values()):
            continue
        missing = f"No node type has the node data {field!r}"
        for node, data in graph.node_data.items():
            for other in (other for other in data if other not in {*others, *fields}):
                if len(getattr(data[other], "shape", ())) > 1:
                    raise DataError(
                        f"{missing}, but {node} has {other!r}. "
                        f"Pass features={other!r}, or features=None to learn without any."
                    )
        if fields != [graph.feature_field]:
            listed = {node: list(data) for node, data in graph.node_data.items()}
            raise DataError(f"{missing}. The graph has: {listed}.")


def check_labels(labels: NDArray, field: str, target: str) -> None:
    """Refuses labels that are all alike, or that look like measurements."""
    try:
        check_classes(labels, f"The labels {field!r} of {target}")
    except DataError as error:
        raise DataError(f"{error} To predict a number, pass value={field!r}.") from None


def check_no_leak(dataset: Dataset, labels: NDArray, allowed: Collection[str]) -> None:
    """Refuses a feature or a relation that is the class under another name."""
    if leak := find_leak(dataset, dataset.target, labels, allowed=allowed):
        raise DataError(
            f"The label is copied by {leak.description}: the two match one to one, so the model "
            "would be handed the answer. Leave it out or, if it is truly known before the label "
            f"is, pass allow=[{leak.name!r}]."
        )


def check_value_is_no_feature(fields: dict[str, Matrix], values: NDArray, node: str) -> None:
    """Refuses a column that holds the number to predict. A sample of nodes is compared."""
    rows = np.flatnonzero(~np.isnan(values) & (values != 0))
    rows = rows[:: len(rows) // SAMPLE + 1]
    for field, x in fields.items():
        seen = x[rows] if isinstance(x, np.ndarray) else x[rows].toarray()
        copies = np.flatnonzero(np.isclose(seen, values[rows, None], 1e-6, 0).all(axis=0))
        if len(copies) and len(np.unique(values[rows])) > 2:
            raise DataError(
                f"Column {copies[0]} of {field!r} is the value to predict, so the model would be "
                "handed the answer. Leave it out."
            )
