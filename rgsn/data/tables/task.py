"""The labels and the split of the target type's table."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from rgsn.data.splits import complete_splits
from rgsn.data.tables import values
from rgsn.data.tables.read import Table, is_list, quoted
from rgsn.data.tables.spec import Split, Task
from rgsn.errors import DataError
from rgsn.graph import SPLITS
from rgsn.graph.dataset import MOST_CLASSES, labelled

MOST_LABEL_CELLS = 2**31  # nodes times classes, of a multi-label task
SPELLINGS = {
    "train": ("train", "training", "trn", "tr"),
    "valid": ("valid", "val", "validation", "validate", "dev"),
    "test": ("test", "testing", "tst", "te"),
}


def read_labels(table: Table, task: Task) -> tuple[NDArray, list[str]]:
    """As `Dataset.labels`, and the classes' names."""
    items, rows = table.items(task.label, task.separator)
    items, where = pc.utf8_normalize(items, "NFC"), f"{table.title}, column {task.label}"
    if task.case == "fold":
        items = pc.utf8_lower(items)
    distinct = pc.unique(items)
    if not 2 <= len(distinct) <= MOST_CLASSES:
        raise DataError(
            f"{where}: there are {len(distinct):,} different labels. rgsn predicts classes, "
            f"from 2 to {MOST_CLASSES:,} of them."
        )
    names = sorted(distinct.to_pylist(), key=lambda name: (len(name) * name.isdecimal(), name))
    classes = pc.index_in(items, pa.array(names, items.type)).to_numpy()
    spelt: dict[str, int] = {}
    for index in np.argsort(-np.bincount(classes), kind="stable") if not task.case else []:
        if (usual := spelt.setdefault(names[index].lower(), index)) != index:
            table.refuse(
                rows[(classes == index).argmax()],
                task.label,
                f"{quoted(names[index])} and {quoted(names[usual])} differ only in letter case. "
                "Under predict, set `case: fold` for one class or `case: keep` for two",
            )
    if not (task.separator or is_list(table[task.label])):
        labels = np.full(len(table), -1)
        labels[rows] = classes
        return labels, names
    if len(table) * len(names) > MOST_LABEL_CELLS:
        raise DataError(
            f"{where}: {len(table):,} nodes times {len(names):,} labels is above the limit of "
            f"{MOST_LABEL_CELLS:,}."
        )
    labels = np.full((len(table), len(names)), -1, np.int8)
    labels[rows] = 0
    labels[rows, classes] = 1
    return labels, names


def read_splits(
    table: Table, split: Split, labels: NDArray, decimal: str | None
) -> dict[str, NDArray]:
    """A row without a label is in no split, whatever its cell says."""
    if split.column is None:
        parts = np.zeros(len(table), int)
    elif split.starts is None:
        parts = named_splits(table, split.column)
    else:
        parts = _by_time(table, split.column, split.starts, split.format, decimal)
    known = labelled(labels)
    given = {name: np.flatnonzero((parts == index) & known) for index, name in enumerate(SPLITS)}
    for name in SPLITS if split.starts else ["train"]:
        if not len(given[name]):
            raise DataError(f"{table.title}, column {split.column}: no labelled row is in {name}.")
    return complete_splits(given, labels, split.shares, split.seed)


def named_splits(table: Table, column: str) -> NDArray:
    """Each row's index in `SPLITS`, or -1."""
    names = pc.utf8_lower(table.text(column))
    parts = np.where(pc.is_in(names, values.GAPS), -1, -2)
    for index, name in enumerate(SPLITS):
        parts[np.asarray(pc.is_in(names, pa.array(SPELLINGS[name])))] = index
    table.check(column, parts > -2, lambda cell: f"{cell} is not train, valid, test or blank")
    return parts


def _by_time(
    table: Table, column: str, starts: tuple[str, str], spelling: str | None, decimal: str | None
) -> NDArray:
    bounds = pd.to_numeric(np.array(starts, object), errors="coerce")
    if np.isnan(bounds).any() or spelling or pa.types.is_temporal(table[column].type):
        dates = pd.to_datetime(list(starts), format="ISO8601", errors="coerce", utc=True)
        bounds, times = values.seconds_of(dates), values.times(table, column, spelling)
    else:
        times = values.numbers(table, column, decimal)
    if not bounds[0] < bounds[1]:
        raise DataError(
            "valid_from and test_from must be two numbers or two dates such as 2019-12-31, the "
            f"earlier first, not {starts[0]} and {starts[1]}."
        )
    return np.where(np.isnan(times), -1, np.searchsorted(bounds, times, "right"))
