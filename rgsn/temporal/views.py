"""The view of a timed graph for each model that can respect time. The others are refused."""

from dataclasses import replace

import torch

from rgsn.dataset import Dataset
from rgsn.errors import SettingError
from rgsn.graph import Block, DeviceGraph, Features, Schema
from rgsn.settings import Settings
from rgsn.temporal.features import asof_features
from rgsn.temporal.sampler import timed_graph

AS_OF = "as-of features"  # the one path of rgsn-plus's layer, which holds all the columns


def timed_view(
    dataset: Dataset, settings: Settings, device: torch.device | str = "cpu"
) -> DeviceGraph:
    """As-of features for rgsn-plus; for R-GSN and R-GCN, what temporal sampling draws from.

    The features are computed on `device`. The view itself is in host memory.
    """
    check_respects_time(settings)
    if settings.model.family == "relational":
        fanouts = settings.sampler.fanouts_for(settings.model.depth)
        return replace(
            timed_graph(dataset), fanouts=fanouts, batch_size=settings.sampler.batch_size
        )
    found, target = asof_features(dataset, device), dataset.target
    features: dict[str, Features] = {target: found.fitted.standardised(found.values)}
    whole = Block({target: len(found.values)}, {})
    return DeviceGraph(Schema((target,), ()), whole, features, paths=(AS_OF,))


def check_respects_time(settings: Settings) -> None:
    """Refuses a model or an option that would read the whole graph."""
    model, tricks = settings.model, settings.tricks
    sampled, sampler = model.family == "relational", settings.sampler.name
    refused = {
        f"model={model.name}": model.family not in ("relational", "fused"),
        f"sampler.name={sampler}": sampler != ("neighbour" if sampled else "rows"),
        f"model.across={model.across}": not sampled and model.across not in ("sim", "sum"),
        "tricks.paths=true": sampled and tricks.paths,
        "tricks.labels=true": tricks.labels,
        f"tricks.stages={tricks.stages}": tricks.stages,
        "metapath2vec.enabled=true": settings.metapath2vec.enabled,
        f"evaluation.protocol={settings.evaluation.protocol}": settings.evaluation.protocol
        != "global",
    }
    for option in (option for option, is_refused in refused.items() if is_refused):
        raise SettingError(
            f"{option} cannot respect time: an example would see rows that came after it. Use the "
            "defaults of model=auto, rgsn-plus, rgsn or rgcn; or, to let it see the whole graph, "
            "set `transductive: true` under split."
        )
