"""Between the user's ids and class names, and node numbers and logits."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import torch
from torch import Tensor

from rgsn.errors import DataError
from rgsn.graph import Dataset
from rgsn.settings import check_range
from rgsn.train.metrics import chosen_labels

CHUNK_VALUES = 2**20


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


def class_names(dataset: Dataset) -> pa.Array:
    return pa.array(dataset.class_names or range(dataset.classes))


def predictions(
    dataset: Dataset, ids: pa.Array, logits: Tensor, multi_label: bool, top: int | None
) -> pd.DataFrame:
    """A row for each node and predicted label, or for each of its `top` likeliest."""
    check_range("top", 1 if top is None else top, 1)
    parts, size = [], max(CHUNK_VALUES // logits.shape[1], 1)
    for index, chunk in enumerate(logits.cpu().split(size)):
        kept, classes, chances = _likeliest(chunk, multi_label, top)
        parts.append((index * size + kept.nonzero()[:, 0], classes[kept], chances[kept]))
    rows, labels, values = (torch.cat(part).numpy() for part in zip(*parts, strict=True))
    columns = {"id": ids.take(rows), "label": class_names(dataset).take(labels)}
    return pa.table(columns | {"probability": values}).to_pandas()


def _likeliest(logits: Tensor, multi_label: bool, top: int | None) -> tuple[Tensor, Tensor, Tensor]:
    """Which of each node's likeliest classes to list; those classes; their probabilities."""
    counts = torch.full((len(logits),), min(top or 1, logits.shape[1]))
    if multi_label and top is None:
        counts = chosen_labels(logits).sum(1)
    most = int(counts.max()) if len(counts) else 1
    best, classes = logits.max(1, keepdim=True) if most == 1 else logits.topk(most, dim=1)
    chances = best.double().sigmoid() if multi_label else logits.softmax(1).gather(1, classes)
    return torch.arange(most) < counts[:, None], classes, chances.double()
