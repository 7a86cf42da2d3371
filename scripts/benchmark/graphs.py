"""What the benchmark trains on: rgsn's data sets, and random graphs in other shapes."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch

from rgsn.cli import jobs
from rgsn.cli.config import configure
from rgsn.data.standins import RECIPES
from rgsn.dataset import Dataset
from rgsn.graph import Relation, topology_of, with_reverses
from rgsn.settings import Settings
from rgsn.tasks import SPLITS, Classification

MAG = RECIPES["synthetic-mag"]
RGCN = "model.within=mean model.across=sum tricks.norm=false tricks.ft=false"
# The target type and the relations of published data sets.
SCHEMAS = {
    "ogbn-arxiv": ("paper", [("paper", "cites", "paper")]),
    "imdb": ("movie", [("director", "directs", "movie"), ("actor", "acts_in", "movie")]),
    "dblp": (
        "author",
        [
            ("author", "writes", "paper"),
            ("paper", "has_term", "term"),
            ("paper", "published_in", "venue"),
        ],
    ),
}


def random_graph(
    counts: dict[str, int],
    edges: dict[Relation, int],
    width: int = 128,
    hub: bool = False,
    classes: int = MAG.classes,
    split_ends: tuple[float, float] = (0.855, 0.943),
) -> Dataset:
    """Generates a graph in which each relation's in-degrees have a long tail.

    The first type of `counts` has features and random labels. `hub` adds a node linked to all.
    """
    rng, ends = np.random.default_rng(0), {}
    for relation, count in edges.items():
        sources, targets = counts[relation[0]], counts[relation[2]]
        popular = rng.permutation(targets)[(rng.random(count) ** 2 * targets).astype(np.int64)]
        ends[relation] = rng.integers(sources, size=count), popular
    for name, count in counts.items() if hub else []:
        ends[name, f"{name}_meets", "hub"] = np.arange(count), np.zeros(count, np.int64)
    graph = topology_of(counts | ({"hub": 1} if hub else {}), with_reverses(ends))
    name, count = next(iter(counts.items()))
    features = torch.from_numpy(rng.standard_normal((count, width), np.float32))
    parts = np.split(rng.permutation(count), [int(count * end) for end in split_ends])
    splits = dict(zip(SPLITS, map(torch.from_numpy, parts), strict=True))
    labels, years = (torch.from_numpy(rng.integers(n, size=count)) for n in (classes, 10))
    task = Classification(name, labels, splits, classes)
    return Dataset("random", graph, {name: features}, origin="stand-in", years=years, task=task)


def like_mag(times: float, width: int = 128, hub: bool = False) -> Dataset:
    """Generates a random graph with ogbn-mag's schema and `times` its size."""
    scholars = MAG.scholars
    assert scholars is not None
    nodes = {
        "paper": sum(MAG.splits),
        "author": scholars.authors,
        "field_of_study": scholars.fields,
        "institution": scholars.institutions,
    }
    links = {
        ("author", "writes", "paper"): scholars.writes,
        ("paper", "cites", "paper"): MAG.cites,
        ("paper", "has_topic", "field_of_study"): scholars.has_topic,
        ("author", "affiliated_with", "institution"): scholars.affiliated_with,
    }
    counts = {name: round(count * times) for name, count in nodes.items()}
    edges = {relation: round(count * times) for relation, count in links.items()}
    return random_graph(counts, edges, width, hub)


def like(name: str, nodes: int) -> Dataset:
    """Generates a graph with the schema of a data set in `SCHEMAS`, and `nodes` of each type."""
    target, relations = SCHEMAS[name]
    types = [target, *(node_type for s, _, t in relations for node_type in (s, t))]
    counts, edges = dict.fromkeys(types, nodes), dict.fromkeys(relations, 2 * nodes)
    return random_graph(counts, edges, classes=3, split_ends=(0.2, 0.3))


def many_relations() -> Dataset:
    """Generates a graph with ten types, and 50 relations with their reverses."""
    types = ["paper", *(f"type{index}" for index in range(1, 10))]
    pairs = [(types[index % 10], types[(index + 1 + index // 10) % 10]) for index in range(50)]
    edges = {(a, f"relation{index}", b): 40_000 for index, (a, b) in enumerate(pairs)}
    return random_graph(dict.fromkeys(types, 20_000), edges)


SHAPES: dict[str, Callable[[], Dataset]] = {
    "tiny": functools.partial(like_mag, 0.001, hub=True),
    "tenth": functools.partial(like_mag, 0.1),
    "hub": functools.partial(like_mag, 0.1, hub=True),
    "100 wide": functools.partial(like_mag, 0.1, 100),
    "100 relations": many_relations,
    "tenfold": functools.partial(like_mag, 10, 32),
}


class Job(NamedTuple):
    """What to train: a data set's name or one of `SHAPES`, and options of `rgsn train`.

    A shape is trained with ogbn-mag's recipes.
    """

    graph: str
    options: str = ""

    def as_rgcn(self) -> "Job":
        """Returns the same job with R-GCN as its model."""
        return self._replace(options=f"{self.options} {RGCN}")

    def load(self) -> tuple[Dataset, Settings]:
        """Returns the job's data set and settings."""
        name = "synthetic-mag" if self.graph in SHAPES else self.graph
        config = configure([f"dataset={name}", *self.options.split()])
        return SHAPES[self.graph]() if self.graph in SHAPES else jobs.load(config), config.settings
