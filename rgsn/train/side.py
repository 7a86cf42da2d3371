"""Giving a network its side inputs: meta-path features, and propagated labels."""

import torch
from torch import Tensor

from rgsn.dataset import Dataset
from rgsn.nn import Network
from rgsn.paths.features import ITSELF, path_features
from rgsn.paths.labels import label_features, label_paths
from rgsn.settings import ModelSettings, Tricks


def side_width(dataset: Dataset, model: ModelSettings, tricks: Tricks) -> int:
    classes = dataset.task.outputs
    paths = len(label_paths(dataset, dataset.target, classes, tricks.path_length)) * tricks.labels
    return paths * classes + sum(x.shape[1] for x in _paths(dataset, model, tricks))


def attach_side(network: Network, dataset: Dataset) -> None:
    """From the graph, and from the labels that the network holds."""
    if (side := network.side) is None:
        return
    side.values = None  # which may be gigabytes
    features = _paths(dataset, network.model, network.tricks)
    parts = [(rows / len(features) ** 0.5).half() for rows in features]
    if side.known is not None:
        parts.append(
            label_features(dataset, dataset.target, side.known.cpu(), network.tricks.path_length)
        )
    values = parts[0] if len(parts) == 1 else torch.cat(parts, dim=1)
    side.values = values.to(side.linear.weight.device)


def _paths(dataset: Dataset, model: ModelSettings, tricks: Tricks) -> list[Tensor]:
    if not tricks.paths or model.family == "fused":  # which reads them as its relations
        return []
    found = path_features(dataset, dataset.target, tricks.path_length, tricks.path_width)
    return [rows for name, rows in found.items() if name != ITSELF]
