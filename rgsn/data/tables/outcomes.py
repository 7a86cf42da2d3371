"""Labels that have become known, as rows that later examples may read."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from rgsn.data.names import positions
from rgsn.data.scaling import PARAMETERS, Encoder, fit_numbers, scale_numbers
from rgsn.data.tables.read import Table
from rgsn.data.tables.spec import Task

MOST_CLASSES = 256  # the commonest, that a known label tells apart


class Outcomes(NamedTuple):
    """The rows that have a label, those labels as features, and what encoded them."""

    rows: NDArray
    x: NDArray
    encoder: Encoder


def encode_numbers(
    column: str, numbers: NDArray, early: NDArray, fitted: Encoder | None
) -> Outcomes:
    """As a numeric column, scaled by `fitted` or else as the `early` rows are."""
    rows = np.flatnonzero(~np.isnan(numbers))
    if fitted is None:
        fitted = {"column": column, "kind": "numeric"} | fit_numbers(numbers[rows[early[rows]]])
    x = scale_numbers(numbers[rows], *(fitted[part] for part in PARAMETERS))
    return Outcomes(rows, x[:, None], fitted)


def encode_classes(
    table: Table, task: Task, early: NDArray, names: Sequence[str], fitted: Encoder | None
) -> Outcomes:
    """As a categorical column of the classes in `fitted`, or else of the commonest `names`."""
    items, rows = table.items(task.label, task.separator)
    items = pc.utf8_lower(items) if task.case == "fold" else items
    if fitted is None:
        classes = positions(items, pa.array(names, pa.large_string()))
        sizes = np.bincount(classes[early[rows] & (classes >= 0)])
        common = np.sort(np.argsort(-sizes, kind="stable")[:MOST_CLASSES])
        vocabulary = [names[index] for index in common if sizes[index]]
        fitted = {"column": task.label, "kind": "categorical", "vocabulary": vocabulary}
    columns = positions(items, pa.array(fitted["vocabulary"], pa.large_string()))
    known, places = np.unique(rows[columns >= 0], return_inverse=True)
    x = np.zeros((len(known), len(fitted["vocabulary"]) + 1), np.float32)
    x[places, columns[columns >= 0]] = 1
    return Outcomes(known, x, fitted)
