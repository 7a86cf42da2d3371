"""From settings to the objects that train."""

import math
import warnings
from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from rgsn import sampling
from rgsn.dataset import Dataset
from rgsn.errors import SettingError
from rgsn.graph import DeviceGraph, views
from rgsn.graph.features import dense
from rgsn.models import Layout, Network
from rgsn.models.families import family_of
from rgsn.paths.features import path_view
from rgsn.paths.inputs import PathInputs
from rgsn.paths.layer import PathLayer
from rgsn.settings import Settings, Tricks
from rgsn.temporal.sampler import TemporalSampler, TimedGraph
from rgsn.temporal.views import timed_view
from rgsn.train.distributed.group import process_group
from rgsn.train.gpu import host
from rgsn.train.metapath2vec import metapath2vec
from rgsn.train.optimizer import Optimizer
from rgsn.train.resume import TRAINING, Saver
from rgsn.train.step import Step

# Each data set's latest view, for the next seed.
_views: WeakKeyDictionary[Dataset, tuple[object, DeviceGraph]] = WeakKeyDictionary()


def build_graph(
    dataset: Dataset, settings: Settings | None = None, device: torch.device | str = "cpu"
) -> DeviceGraph:
    """The graph as a model sees it, which `rgsn.infer.infer` takes.

    Args:
        dataset: the data set.
        settings: those of the model; by default R-GSN's.
        device: where its tensors go.
    """
    settings = settings or Settings()
    if dataset.timing:
        return timed_view(dataset, settings, device).to(device)
    model, tricks, view = settings.model, settings.tricks, family_of(settings.model).view
    options = views.Options(
        dataset.target,
        tuple(model.metapaths),
        model.hops,
        settings.sampler.name == "full",
        deepcopy(tricks) if view is path_view else Tricks(),
        model.within == "mean",
    )
    if _views.get(dataset, (None,))[0] != (view, options):
        _views.pop(dataset, None)
        _views[dataset] = (view, options), view(dataset, options)
    degrees = dataset.origin == "user" if tricks.degrees is None else tricks.degrees
    graph = views.with_edge_inputs(_views[dataset][1], dataset, degrees, model.within == "sum")
    if model.input_width is None:
        graph = replace(
            graph, features={name: dense(rows) for name, rows in graph.features.items()}
        )
    return graph.to(device)


def layout_of(dataset: Dataset, graph: DeviceGraph, settings: Settings) -> Layout:
    """The shapes of a network for this data set and its view `graph`.

    Features are used as they are if all are dense and have the input's width; else projected.
    """
    features, counts = graph.features, graph.whole.sizes
    widths = {name: features[name].shape[1] for name in sorted(features)}
    given = None if graph.paths else settings.model.input_width  # that layer projects each path
    width = given or widths.get(dataset.target, settings.model.width)
    ready = all(isinstance(rows, Tensor) and rows.shape[1] == width for rows in features.values())
    walks = settings.metapath2vec
    if walks.enabled and (len(counts) > 1 or graph.paths or settings.model.family == "sign"):
        raise SettingError(
            "metapath2vec.enabled needs a model that reads the target's features alone."
        )
    tricks = replace(settings.tricks, paths=settings.tricks.paths and not graph.paths)
    label_width = dataset.task.label_rows(dataset.labels[:0]).shape[1] if tricks.labels else 0
    return Layout(
        graph.schema,
        {name: count for name, count in counts.items() if name not in features},
        {} if ready else widths,
        width,
        dataset.target,
        dataset.task.outputs,
        (counts[dataset.target], walks.width) if walks.enabled else None,
        PathInputs.width(dataset, dataset.target, tricks, label_width),
        (counts[dataset.target], label_width) if tricks.labels else None,
        graph.paths,
        {name: rows.shape[1] for name, rows in graph.summaries.items()},
    )


def build_network(
    dataset: Dataset, graph: DeviceGraph, settings: Settings, saver: Saver | None = None
) -> Network:
    """A new network, with FT's tables, MetaPath2vec's embeddings and its propagated inputs.

    The first two are skipped if `saver` holds weights that will replace them.
    """
    saver, home = saver or Saver(), graph.host or graph
    layout = layout_of(dataset, home, settings)
    with home.device:
        network = Network(layout, settings.model, settings.tricks)
    if not saver.holds(TRAINING):
        if settings.tricks.ft and not graph.schema.paths:
            network.inputs.fill_tables(home)
        network.inputs.fit_summaries(home)
        if network.appended is not None:
            network.appended.copy_(metapath2vec(dataset, settings.metapath2vec, home.device, saver))
    if network.path_inputs is not None and network.path_inputs.known is not None:
        network.path_inputs.known.copy_(dataset.task.label_rows(dataset.task.training_labels()))
    network.propagate_inputs(dataset)
    if graph.host:
        host.move_all_but_tables(network, graph.device)
    return network


def without_padding(graph: DeviceGraph, network: Network) -> DeviceGraph:
    """The graph to train `network` on: for rgsn-plus on a CPU, with its rows packed.

    Noise on the inputs is drawn for every column, so a network with any keeps them all.
    """
    layer, target = network.layers[0], network.target
    noisy = network.inputs.dropout or network.tricks.flag
    if not isinstance(layer, PathLayer) or noisy or graph.device.type != "cpu":
        return graph
    return replace(graph, features={target: layer.pack(dense(graph.features[target]))})


def build_sampler(
    dataset: Dataset, graph: DeviceGraph, settings: Settings, seeds: Tensor | None = None
) -> sampling.Sampler:
    """The sampler that `settings` names, for `seeds` or by default the training split."""
    options, depth, target = settings.sampler, settings.model.depth, dataset.target
    train = dataset.splits["train"] if seeds is None else seeds
    if isinstance(graph, TimedGraph):
        return TemporalSampler(graph, train)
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
    pseudo_labels: Tensor | None = None,
) -> tuple[Step, sampling.Sampler]:
    """The training step and its sampler; by default for a new network, on the training labels."""
    network = build_network(dataset, graph, settings) if network is None else network
    labels = dataset.task.training_labels() if pseudo_labels is None else pseudo_labels
    seeds = None if pseudo_labels is None else (pseudo_labels >= 0).any(1).nonzero()[:, 0]
    sampler = build_sampler(dataset, graph, settings, seeds)
    optimizer = build_optimizer(network, settings, sampler)
    return Step(network, dataset.task, labels.to(graph.device), optimizer), sampler


def build_optimizer(network: Network, settings: Settings, sampler: sampling.Sampler) -> Optimizer:
    """The optimiser, whose schedule spans all the epochs of `sampler`."""
    batches, group = len(sampler.epoch(torch.Generator())), process_group()
    if batches < group.size and group.is_main:
        warnings.warn(
            f"An epoch has {batches} batches for {group.size} processes, so some are idle. "
            "Use sampler.name=neighbour and a smaller sampler.batch_size.",
            stacklevel=1,
        )
    total_steps = settings.train.epochs * math.ceil(batches / group.size)
    return Optimizer(network, settings.optimizer, total_steps)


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
