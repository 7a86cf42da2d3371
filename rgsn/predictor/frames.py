"""Between the user's ids and class names, and node numbers and logits."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import torch
from torch import Tensor

from rgsn.data.names import lookalikes, positions
from rgsn.dataset import Dataset
from rgsn.errors import DataError
from rgsn.settings import check_range
from rgsn.tasks import Task


def ids_of(dataset: Dataset, node_type: str) -> pa.Array:
    """The user's ids of that type's nodes: text from tables, `dgl.NID`, or the nodes' numbers."""
    if node_type in dataset.ids:
        return dataset.ids[node_type].text()
    return pa.array(np.arange(dataset.counts[node_type]))


def as_ids(text: list[str], dataset: Dataset) -> pa.Array:
    """Target nodes' ids, as integers again where they were that."""
    ids, own = pa.array(text, pa.large_string()), dataset.ids.get(dataset.target)
    numbered = (own is None or own.characters is None) and all(map(str.isdecimal, text))
    return ids.cast(pa.int64()) if numbered else ids


def listed(ids: Any) -> list[str]:
    """One id, or any collection of them, as a list of text."""
    ids = ids.tolist() if hasattr(ids, "tolist") else ids
    several = isinstance(ids, Iterable) and not isinstance(ids, str)
    return [str(one).strip() for one in (ids if several else [ids])]


def numbers_of(dataset: Dataset, node_type: str, ids: object) -> Tensor:
    """The node numbers of the user's `ids`, which must all be known."""
    wanted, known = listed(ids), ids_of(dataset, node_type)
    found = positions(wanted, known)
    if (found < 0).any():
        missing = wanted[found.argmin()]
        near = "".join(f" Did you mean {i!r}?" for i in lookalikes([missing], known).values())
        raise DataError(f"No {node_type} has the id {missing!r}.{near}")
    return torch.tensor(found)


def predictions(
    task: Task, ids: pa.Array, places: Tensor, outputs: Tensor, top: int | None
) -> pd.DataFrame:
    """The nodes' `ids`, the task's columns for their `outputs`, their split and their true label.

    `task` is that of training, and `places` are the nodes' numbers in it, or -1.
    """
    check_range("top", 1 if top is None else top, 1)
    rows, columns = task.predictions(outputs.cpu(), top)
    places = places[rows]
    labels = task.labels[places]
    labels[places < 0] = task.unknown
    splits = np.where(places >= 0, task.split_names[places.numpy()], None)
    return pd.DataFrame(
        {"id": ids.take(rows.numpy()).to_pandas()}
        | columns
        | {"split": splits}
        | task.truth(labels)
    )
