"""Small data sets and networks for tests."""

from dataclasses import replace

import numpy as np
import torch
from scipy import sparse

from rgsn.dataset import Dataset
from rgsn.graph import SparseRows, heterograph, with_reverses
from rgsn.settings import ModelSettings, SamplerSettings, Settings, TrainSettings, Tricks
from rgsn.tasks import Classification
from rgsn.train.build import build_graph, build_network

WIDTH = 6
COUNTS = {"paper": 40, "author": 50, "field": 8, "institution": 5}
EDGES = {
    ("author", "writes", "paper"): 90,
    ("paper", "cites", "paper"): 50,
    ("paper", "about", "field"): 70,
    ("author", "works_at", "institution"): 35,
}
RGCN = {"within": "mean", "across": "sum"}


def dataset_of(counts, edges, features, target="paper", labels=None, classes=3):
    count = counts[target]
    labels = torch.arange(count) % classes if labels is None else labels
    ids = torch.randperm(count, generator=torch.Generator().manual_seed(0))
    parts = ids.tensor_split([count // 2, 3 * count // 4])
    splits = dict(zip(("train", "valid", "test"), parts, strict=True))
    task = Classification(target, labels, splits, classes)
    return Dataset("toy", heterograph(counts, edges), features, task=task)


def with_task(dataset, **changes):
    return replace(dataset, task=replace(dataset.task, **changes))


def random_dataset(
    seed=0, counts=COUNTS, edges=EDGES, widths=None, reverse=True, dtype=torch.float64
):
    """A negative width asks for sparse features."""
    rng = np.random.default_rng(seed)
    ends = {
        r: (rng.integers(counts[r[0]], size=n), rng.integers(counts[r[2]], size=n))
        for r, n in edges.items()
    }
    features = {
        name: torch.tensor(rng.normal(size=(counts[name], width)), dtype=dtype)
        if width > 0
        else SparseRows.of(sparse.random_array((counts[name], -width), density=0.3, rng=rng))
        for name, width in ({"paper": WIDTH} if widths is None else widths).items()
    }
    return dataset_of(
        counts, with_reverses(ends) if reverse else ends, features, next(iter(counts))
    )


def small_settings(
    norm=True, ft=False, flag=False, epochs=2, sampler=None, device="cpu", side=False, **model
):
    """No dropout unless it is asked for."""
    return Settings(
        model=replace(ModelSettings(input_width=WIDTH, width=5, dropout=0.0), **model),
        tricks=Tricks(
            norm,
            ft,
            flag,
            ft_dropout=model.get("dropout", 0.0),
            paths=side,
            labels=side,
            path_length=2,
            degrees=False,
        ),
        sampler=sampler or SamplerSettings(batch_size=8, fanouts=[3, 2]),
        train=TrainSettings(epochs=epochs, early_stopping=False),
        device=str(device),
    )


def network_on(dataset, settings, device="cpu", dtype=torch.float64):
    """A network whose gains and biases are random too, so that each of them matters."""
    graph = build_graph(dataset, settings, device)
    network = build_network(
        dataset, graph, replace(settings, tricks=replace(settings.tricks, ft=False))
    )
    with torch.no_grad():
        for parameter in network.to(dtype).parameters():
            parameter.add_(0.3 * torch.randn_like(parameter))
    if graph.paths:  # whose features are always float32
        graph = replace(graph, features={name: x.to(dtype) for name, x in graph.features.items()})
    return network, graph
