"""The labels and the split of a graph object, from its node data."""

import re
from collections.abc import Sequence
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from rgsn.data.graphs.read import UserGraph, to_array
from rgsn.data.splits import complete_splits
from rgsn.errors import DataError
from rgsn.graph import check_ids
from rgsn.tasks.classes import MOST_CLASSES

SPELLINGS = {"train": "train|training", "valid": "val|valid|validation|dev", "test": "test|testing"}
SPLIT_FIELDS = {
    split: re.compile(rf"mask_({names})|({names})(_?masks?|_idx|_index)", re.IGNORECASE)
    for split, names in SPELLINGS.items()
}


def find_target(graph: UserGraph, label: str, target: str | None) -> str:
    """The one node type that has the field `label`."""
    data = graph.node_data
    found = [name for name in data if label in data[name] and target in (name, None)]
    if len(found) != 1:
        raise DataError(
            f"Exactly one node type must have the node data {label!r}, or be named as `target`. "
            f"The graph has: { ({name: list(fields) for name, fields in data.items()}) }."
        )
    return found[0]


def read_classes(
    graph: UserGraph, target: str, field: str, names: Sequence[str]
) -> tuple[NDArray, int, list[str]]:
    """Returns the labels with -1 where unknown, the number of classes, and their names."""
    given, where = graph.dense(target, field), f"The labels {field!r} of {target}"
    if given.dtype.kind == "f":
        given = np.where(np.isnan(given), -1, given)
        if (np.isinf(given) | (given != given.round())).any():
            raise DataError(
                f"{where} must be whole numbers, which stand for classes. "
                f"To predict a number, pass value={field!r}."
            )
    labels = np.maximum(given.astype(np.int64), -1)
    if labels.shape[1] > 1:
        return _read_label_rows(labels, where, names)
    labels = labels[:, 0]
    classes = np.unique(labels[labels >= 0])
    if len(classes) < 2:
        found = f"only the class {classes[0]}" if len(classes) else "no class"
        raise DataError(f"{where} hold {found}. NaN and negative numbers mean that it is unknown.")
    if names and classes[-1] >= len(names):
        raise DataError(f"{where} go up to {classes[-1]}, but class_names has {len(names)} names.")
    if not names and classes[-1] >= MOST_CLASSES:  # codes, such as postcodes, not positions
        labels = np.where(labels < 0, -1, np.searchsorted(classes, labels))
        names = [str(code) for code in classes]
    return labels, len(names) or int(classes[-1]) + 1, list(map(str, names))


def _read_label_rows(
    rows: NDArray, where: str, names: Sequence[str]
) -> tuple[NDArray, int, list[str]]:
    """Several labels for each node; or, if every row is one-hot, one class."""
    width = rows.shape[1]
    if rows.max(initial=0) > 1:
        raise DataError(f"{where} have {width} columns, so each must hold 0s and 1s.")
    if names and len(names) != width:
        raise DataError(f"{where} have {width} columns, but class_names has {len(names)} names.")
    known = rows.max(axis=1) >= 0
    if (rows[known] >= 0).all() and (rows[known].sum(axis=1) == 1).all():
        rows = np.where(known, rows.argmax(axis=1), -1)
    return rows, width, list(map(str, names))


def read_values(graph: UserGraph, target: str, field: str) -> NDArray:
    """The numbers to predict as float64, with NaN where unknown."""
    values = graph.dense(target, field).astype(np.float64)
    if values.shape[1] != 1 or np.isinf(values).any():
        raise DataError(f"{field!r} of {target} must be one finite number, or NaN, for each node.")
    return values[:, 0]


def split_fields(graph: UserGraph, target: str) -> dict[str, str]:
    """The field that gives each split, for those that have one. The usual name comes first."""
    fields = sorted(graph.node_data[target], key=lambda field: not field.endswith("_mask"))
    return {
        split: matching[0]
        for split, pattern in SPLIT_FIELDS.items()
        if (matching := [field for field in fields if pattern.fullmatch(field)])
    }


def read_splits(
    graph: UserGraph, target: str, labels: NDArray, notes: list[str]
) -> dict[str, NDArray]:
    """The labelled nodes of each mask. A split without any is drawn from the training nodes."""
    rows, fields = labels.reshape(len(labels), -1), split_fields(graph, target)
    known = ~np.isnan(labels) if labels.dtype.kind == "f" else rows.max(axis=1) >= 0
    masks = {split: _read_mask(graph, target, field, notes) for split, field in fields.items()}
    for first, second in combinations(masks, 2):
        if len(both := np.flatnonzero(masks[first] & masks[second] & known)):
            raise DataError(
                f"{fields[first]} and {fields[second]} overlap in {len(both):,} {target} nodes, "
                f"of which the first is {both[0]}. A node can be in one split only."
            )
    for split, mask in masks.items():
        if not (mask & known).any():
            if split == "train":
                raise DataError(f"{fields[split]} holds no {target} node with a label.")
            notes.append(f"{fields[split]} holds no labelled node, so that split was drawn.")
        elif unknown := np.count_nonzero(mask & ~known):
            notes.append(f"{unknown:,} nodes of {fields[split]} have no label, and were left out.")
    valid, test = (masks.get(split, np.zeros_like(known)) for split in ("valid", "test"))
    masks = {"train": masks.get("train", ~(valid | test)), "valid": valid, "test": test}
    return complete_splits({s: np.flatnonzero(mask & known) for s, mask in masks.items()}, labels)


def _read_mask(graph: UserGraph, target: str, field: str, notes: list[str]) -> NDArray:
    """From truth values, from 0s and 1s, or from node numbers as in `train_idx`."""
    count, values = graph.counts[target], to_array(graph.node_data[target][field])
    if field.lower().endswith(("_idx", "_index")) and (len(values) < count or values.max() > 1):
        return np.isin(np.arange(count), check_ids(values, count, f"{field} of {target}"))
    values = graph.dense(target, field)
    if values.shape[1] > 1:
        notes.append(f"{field} holds {values.shape[1]} splits, of which the first is used.")
    if len(wrong := values[(values != 0) & (values != 1)]):
        raise DataError(f"{field} of {target} must hold only 0 and 1, but holds {wrong[0]}.")
    return values[:, 0].astype(bool)
