"""From settings to the objects that train."""

import math
import os
import warnings
from collections.abc import Callable
from dataclasses import replace
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from rgsn import sampling
from rgsn.dataset import Dataset
from rgsn.errors import SettingError
from rgsn.graph import DeviceGraph, views
from rgsn.graph.features import dense
from rgsn.nn import Layout, Network
from rgsn.nn.families import family_of
from rgsn.settings import Settings, check_choice, under_torchrun
from rgsn.train.distributed.group import process_group
from rgsn.train.gpu import host
from rgsn.train.metapath2vec import metapath2vec
from rgsn.train.optimizer import Optimizer
from rgsn.train.resume import TRAINING, Saver
from rgsn.train.side import attach_side, side_width
from rgsn.train.step import Step

# Each data set's latest view, for the next seed.
_views: WeakKeyDictionary[Dataset, tuple[object, DeviceGraph]] = WeakKeyDictionary()


def choose_device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if name.startswith("cuda") and not torch.cuda.is_available():
        raise SettingError(f"device={name}, but torch {torch.__version__} sees no GPU.")
    if name == "cuda" and under_torchrun():
        name = f"cuda:{os.environ['LOCAL_RANK']}"
    cards = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    check_choice("device", name, ["auto", "cpu", "cuda", *cards])
    return torch.device(name)


def build_graph(
    dataset: Dataset, settings: Settings | None = None, device: torch.device | str = "cpu"
) -> DeviceGraph:
    """The graph as the model of `settings` sees it."""
    settings = settings or Settings()
    model, view = settings.model, family_of(settings.model).view
    options = views.Options(
        dataset.target, tuple(model.metapaths), model.hops, settings.sampler.name == "full"
    )
    if view is views.fused:
        tricks = settings.tricks
        length = tricks.path_length if tricks.paths else 0
        options = options._replace(path_length=length, path_width=tricks.path_width)
    if _views.get(dataset, (None,))[0] != (view, options):
        _views.pop(dataset, None)
        _views[dataset] = (view, options), view(dataset, options)
    graph = _views[dataset][1]
    if model.input_width is None:
        graph = replace(
            graph, features={name: dense(rows) for name, rows in graph.features.items()}
        )
    return graph.to(device)


def layout_of(dataset: Dataset, graph: DeviceGraph, settings: Settings) -> Layout:
    """Features are used as they are if all are dense and have the input's width; else projected."""
    features, counts = graph.features, graph.whole.sizes
    widths = {name: features[name].shape[1] for name in sorted(features)}
    width = settings.model.input_width or widths.get(dataset.target, settings.model.width)
    ready = all(isinstance(rows, Tensor) and rows.shape[1] == width for rows in features.values())
    walks = settings.metapath2vec
    if walks.enabled and len(counts) > 1:
        raise SettingError("metapath2vec.enabled needs a model that reads the target type alone.")
    return Layout(
        graph.schema,
        {name: count for name, count in counts.items() if name not in features},
        {} if ready else widths,
        width,
        dataset.target,
        dataset.task.outputs,
        (counts[dataset.target], walks.width) if walks.enabled else None,
        side_width(dataset, settings.model, settings.tricks),
        counts[dataset.target] if settings.tricks.labels else None,
    )


def build_network(
    dataset: Dataset, graph: DeviceGraph, settings: Settings, saver: Saver | None = None
) -> Network:
    """Also prepares what is learned or filled in before training, unless that has begun."""
    saver, home = saver or Saver(), graph.host or graph
    layout = layout_of(dataset, home, settings)
    with home.device:
        network = Network(layout, settings.model, settings.tricks)
    if not saver.holds(TRAINING):
        if settings.tricks.ft and not graph.schema.paths:
            network.inputs.fill_tables(home)
        if network.appended is not None:
            network.appended.copy_(metapath2vec(dataset, settings.metapath2vec, home.device, saver))
    if network.side is not None and network.side.known is not None:
        network.side.known.copy_(dataset.task.label_rows(dataset.task.training_labels()))
    attach_side(network, dataset)
    if graph.host:
        host.move_all_but_tables(network, graph.device)
    return network


def build_sampler(
    dataset: Dataset, graph: DeviceGraph, settings: Settings, seeds: Tensor | None = None
) -> sampling.Sampler:
    """By default the seeds are the training split."""
    options, depth, target = settings.sampler, settings.model.depth, dataset.target
    train = dataset.splits["train"] if seeds is None else seeds
    fanouts, size = options.fanouts_for(depth), options.batch_size
    samplers: dict[str, Callable[[], sampling.Sampler]] = {
        "full": lambda: sampling.FullBatch(graph, target, depth),
        "rows": lambda: sampling.RowBatches(graph, target, train, size),
        "seeds": lambda: sampling.SeedBatches(graph, target, depth, train, size),
        "neighbour": lambda: sampling.NeighbourSampler(
            graph, target, train, fanouts, size, options.per_relation
        ),
        "instances": lambda: sampling.InstanceSampler(graph, target, train, fanouts, size),
        "cluster": lambda: sampling.ClusterSampler(
            dataset, graph, target, depth, options.parts, size
        ),
        "walk": lambda: sampling.WalkSampler(
            dataset, graph, target, depth, size, options.hops, options.steps
        ),
        "budget": lambda: sampling.BudgetSampler(
            graph, target, depth, size, options.steps, options.hops, options.budget
        ),
    }
    return samplers[options.name]()


def build_step(
    dataset: Dataset,
    graph: DeviceGraph,
    settings: Settings,
    network: Network | None = None,
    taught: Tensor | None = None,
) -> tuple[Step, sampling.Sampler]:
    """By default for a new network, on the training labels."""
    network = build_network(dataset, graph, settings) if network is None else network
    labels = dataset.task.training_labels() if taught is None else taught
    seeds = None if taught is None else (taught >= 0).any(1).nonzero()[:, 0]
    sampler = build_sampler(dataset, graph, settings, seeds)
    batches, group = len(sampler.epoch(torch.Generator())), process_group()
    if batches < group.size and group.is_main:
        warnings.warn(
            f"An epoch has {batches} batches for {group.size} processes, so some are idle. "
            "Use sampler.name=neighbour and a smaller sampler.batch_size.",
            stacklevel=1,
        )
    total_steps = settings.train.epochs * math.ceil(batches / group.size)
    optimizer = Optimizer(network, settings.optimizer, total_steps)
    return Step(network, dataset.task, labels.to(graph.device), optimizer), sampler


def check_compatible(settings: Settings) -> None:
    """Refuses, before any work is done, a sampler or protocol that the model cannot use."""
    family, sampler = family_of(settings.model), settings.sampler.name
    protocols = ["sampled"] if sampler in ("budget", "instances") else ["global"]
    if settings.model.family == "relational" and not settings.evaluation.svm:
        protocols.append("batched")
    for option, value, choices in [
        ("sampler.name", sampler, family.samplers),
        ("evaluation.protocol", settings.evaluation.protocol, protocols),
    ]:
        if value not in choices:
            raise SettingError(
                f"{option}={value} does not suit {settings.model.name} with these settings. "
                f"Choose from: {', '.join(choices)}."
            )
