"""Users' own graphs as data sets: from tables, or from a DGL graph."""

import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from dgl import DGLGraph
from numpy.typing import NDArray
from torch import Tensor

from rgsn.data.cache import cached
from rgsn.data.raw import RawGraph
from rgsn.data.splits import complete_splits
from rgsn.dataset import Dataset
from rgsn.errors import DataError
from rgsn.graph import Features, Relation
from rgsn.graph.dataset import labelled
from rgsn.graph.schema import REVERSE
from rgsn.settings import Paths

Description = Path | str | Mapping[str, Any]
MASKS = {"train": ["train_mask"], "valid": ["val_mask", "valid_mask"], "test": ["test_mask"]}


def from_tables(
    description: Description, name: str = "tables", paths: Paths | None = None
) -> Dataset:
    """From a `graph.yaml`, or a mapping with the same keys whose files may be pandas frames."""
    from rgsn.data.tables.build import build  # brings in pandas and Arrow
    from rgsn.data.tables.spec import read_spec

    spec = read_spec(description)
    if isinstance(description, Mapping):
        return build(spec, name)
    path = Path(spec.title)
    entry = f"{name}-{hashlib.sha256(bytes(path.resolve())).hexdigest()[:12]}"
    cache = Path((paths or Paths()).cache).expanduser()
    return cached(entry, [path, *spec.paths], cache, lambda: build(spec, name))


def like_tables(description: Description, trained_on: Dataset) -> Dataset:
    """Newer tables to predict on: encoded as `trained_on` was, and without labels."""
    from rgsn.data.tables.build import build
    from rgsn.data.tables.spec import read_spec

    return build(read_spec(description), trained_on.name, trained_on)


def like_dgl(graph: DGLGraph, trained_on: Dataset, features: str) -> Dataset:
    """A newer DGL graph to predict on. Its nodes are matched by number."""
    if trained_on.ids or trained_on.target not in graph.ntypes:
        raise DataError("A DGL graph can only stand in for one with the same node types.")
    raw = _raw_graph(graph, features if trained_on.features else None, trained_on.target)
    return raw._replace(classes=trained_on.classes).to_dataset(trained_on.name, "user")


def from_dgl(
    graph: DGLGraph,
    target: str | None = None,
    label: str = "label",
    features: str | None = "feat",
    class_names: Sequence[str] = (),
    name: str = "dgl",
) -> Dataset:
    """From a graph whose node data holds the labels and, for any of its types, features.

    Labels are whole numbers, -1 or NaN where unknown; or for several labels a row of 0s and 1s.
    The split comes from `train_mask`, `val_mask` and `test_mask`; what is missing is drawn.
    """
    if features == label:
        raise DataError(f"{label!r} is the label, so it cannot also be the features.")
    data = {node: dict(graph.nodes[node].data) for node in graph.ntypes}
    found = [node for node in data if label in data[node] and target in (node, None)]
    if len(found) != 1:
        raise DataError(
            f"Exactly one node type must have the node data {label!r}, or be named as `target`. "
            f"The graph has: { ({node: list(keys) for node, keys in data.items()}) }."
        )
    (target,) = found
    labels = _labels(data[target][label].cpu())
    known, given = labelled(labels), {}
    for split, keys in MASKS.items():
        masks = [data[target][key].cpu().bool().numpy() for key in keys if key in data[target]]
        given[split] = np.flatnonzero(masks[0] & known if masks else [])
    if "train_mask" not in data[target]:
        given["train"] = np.setdiff1d(np.flatnonzero(known), np.r_[given["valid"], given["test"]])
    classes = len(class_names) or (labels.shape[1] if labels.ndim == 2 else int(labels.max()) + 1)
    splits = complete_splits(given, labels)
    raw = _raw_graph(graph, features, target)._replace(
        classes=classes, labels=labels, splits=splits
    )
    if features and not raw.features:
        _check_no_features_are_missed(data, features, label)
    return raw._replace(class_names=class_names).to_dataset(name, "user")


def _raw_graph(graph: DGLGraph, key: str | None, target: str) -> RawGraph:
    """Without labels. A relation gets a reverse unless the graph already has its mirror image."""
    counts = {node: graph.num_nodes(node) for node in graph.ntypes}
    ends = {
        r: [e.cpu().long().numpy() for e in graph.edges(etype=r)] for r in graph.canonical_etypes
    }
    edges = {relation: (sources, targets) for relation, (sources, targets) in ends.items()}
    one_way = frozenset(relation for relation in edges if _is_mirrored(relation, edges))
    features: dict[str, Features] = {
        node: graph.nodes[node].data[key].detach().cpu().float().reshape(count, -1).clone()
        for node, count in counts.items()
        if key in graph.nodes[node].data and count
    }
    return RawGraph(
        counts, edges, features, target, 0, np.full(counts[target], -1), {}, None, one_way
    )


def _is_mirrored(relation: Relation, edges: dict[Relation, tuple[NDArray, NDArray]]) -> bool:
    source, name, target = relation
    sources, targets = edges[relation]
    for other, (far, near) in edges.items():
        if other != relation and (other[0], other[2]) == (target, source):
            if REVERSE + name == other[1] or REVERSE + other[1] == name:
                return True
            if len(far) == len(sources) and np.array_equal(
                np.sort(sources << 32 | targets), np.sort(near << 32 | far)
            ):
                return True
    return False


def _labels(given: Tensor) -> NDArray:
    labels = torch.nan_to_num(given.double(), nan=-1).squeeze(-1)
    if labels.dim() > 2 or (labels != labels.round()).any():
        raise DataError("The labels must be whole numbers: rgsn predicts classes.")
    return labels.clamp(min=-1).long().numpy()


def _check_no_features_are_missed(data: dict[str, dict[str, Tensor]], key: str, label: str) -> None:
    for node, tensors in data.items():
        for other, tensor in tensors.items():
            if other != label and tensor.dim() == 2 and tensor.is_floating_point():
                raise DataError(
                    f"No node type has the node data {key!r}, but {node} has {other!r}. "
                    f"Pass features={other!r}, or features=None to learn without any."
                )
