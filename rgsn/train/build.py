"""From settings to the objects that train."""

from dataclasses import asdict
from typing import Any

import torch
from torch import Tensor

from rgsn.errors import SettingError
from rgsn.graph import Dataset, DeviceGraph
from rgsn.nn import Network
from rgsn.sampling import FullBatch, NeighbourSampler, Sampler
from rgsn.settings import Settings, check_choice


def choose_device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if name.startswith("cuda") and not torch.cuda.is_available():
        raise SettingError(f"device={name}, but torch {torch.__version__} sees no GPU.")
    cards = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    check_choice("device", name, ["auto", "cpu", "cuda", *cards])
    return torch.device(name)


def network_arguments(dataset: Dataset, settings: Settings) -> dict[str, Any]:
    """Features are used as they are if all are dense and have the input's width; else projected."""
    model, tricks, features = asdict(settings.model), settings.tricks, dataset.features
    del model["name"]
    ready = all(
        isinstance(rows, Tensor) and rows.shape[1] == model["input_width"]
        for rows in features.values()
    )
    return model | {
        "node_types": dataset.schema.node_types,
        "relations": dataset.schema.relations,
        "table_rows": {name: n for name, n in dataset.counts.items() if name not in features},
        "projected_widths": {}
        if ready
        else {name: features[name].shape[1] for name in sorted(features)},
        "target": dataset.target,
        "classes": dataset.classes,
        "norm": tricks.norm,
        "input_dropout": tricks.ft_dropout if tricks.ft else 0.0,
    }


def build_network(dataset: Dataset, graph: DeviceGraph, settings: Settings) -> Network:
    with graph.device:
        network = Network(**network_arguments(dataset, settings))
    if settings.tricks.ft:
        network.inputs.fill_tables(graph)
    return network


def build_sampler(dataset: Dataset, graph: DeviceGraph, settings: Settings) -> Sampler:
    sampler, depth = settings.sampler, settings.model.depth
    if sampler.name == "full":
        return FullBatch(graph, dataset.target, depth)
    return NeighbourSampler(
        graph,
        dataset.target,
        dataset.splits["train"],
        sampler.fanouts_for(depth),
        sampler.batch_size,
        sampler.per_relation,
    )
