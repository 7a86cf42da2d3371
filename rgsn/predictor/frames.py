"""Between the user's ids and class names, and node numbers and logits."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import torch
from torch import Tensor

from rgsn.dataset import Dataset
from rgsn.errors import DataError
from rgsn.settings import check_range
from rgsn.tasks import Task


def ids_of(dataset: Dataset, node_type: str) -> pa.Array:
    """Text from tables; otherwise the nodes' numbers."""
    if node_type in dataset.ids:
        return dataset.ids[node_type].text()
    return pa.array(np.arange(dataset.counts[node_type]))


def as_ids(text: list[str], dataset: Dataset) -> pa.Array:
    """Target nodes' ids, as numbers again where they were that."""
    ids = pa.array(text, pa.large_string())
    numbered = dataset.target not in dataset.ids and all(map(str.isdecimal, text))
    return ids.cast(pa.int64()) if numbered else ids


def listed(ids: Any) -> list[str]:
    """As text. One id stands for a list of one."""
    ids = ids.tolist() if hasattr(ids, "tolist") else ids
    several = isinstance(ids, Iterable) and not isinstance(ids, str)
    return [str(one).strip() for one in (ids if several else [ids])]


def numbers_of(dataset: Dataset, node_type: str, ids: object) -> Tensor:
    wanted = pa.array(listed(ids), pa.large_string())
    found = pc.index_in(wanted, ids_of(dataset, node_type).cast(wanted.type))
    if found.null_count:
        raise DataError(f"No {node_type} has the id {wanted.filter(found.is_null())[0].as_py()!r}.")
    return torch.tensor(found.to_numpy()).long()


def predictions(task: Task, ids: pa.Array, outputs: Tensor, top: int | None) -> pd.DataFrame:
    """The task's columns for these `outputs`, after a column of their nodes' `ids`."""
    check_range("top", 1 if top is None else top, 1)
    rows, columns = task.predictions(outputs.cpu(), top)
    return pd.DataFrame({"id": ids.take(rows.numpy()).to_pandas()} | columns)
