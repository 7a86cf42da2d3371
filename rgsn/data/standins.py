"""Generated graphs in the shape of ogbn-mag and ogbn-arxiv.

Every node has a hidden class. A paper's features are its class's centre plus noise, and each
relation prefers its source's class, so neither features nor edges alone give the best accuracy.
"""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from rgsn.data.planted import Nodes, degrees, link, lognormal
from rgsn.data.raw import RawGraph
from rgsn.graph import Features, Relation
from rgsn.tasks import SPLITS

WIDTH = 128
# The size of ogbn-mag's venues at some ranks; the others are interpolated.
VENUE_SIZES = {
    1: 30_902,
    5: 24_463,
    10: 12_534,
    20: 7_101,
    50: 3_289,
    100: 1_780,
    200: 671,
    349: 200,
}
# Citations received, relative to a training paper's: the held-out papers are the youngest.
SPLIT_CITATIONS = (1.0, 0.33, 0.13)


class Scholars(NamedTuple):
    """The counts of ogbn-mag's nodes and edges beyond papers and citations."""

    authors: int
    fields: int
    institutions: int
    writes: int
    has_topic: int
    affiliated_with: int


class Recipe(NamedTuple):
    """The sizes of a generated graph, and how much its features and edges say about the class."""

    splits: tuple[int, int, int]  # papers in each
    classes: int
    cites: int
    cite_homophily: float  # the chance that a citation is drawn within the paper's class
    signal: float  # the length of a class's centre, in standard deviations of the noise
    scholars: Scholars | None = None


RECIPES = {
    "synthetic-arxiv": Recipe((90_941, 29_799, 48_603), 40, 1_166_243, 0.45, 2.0),
    "mini-mag": Recipe(
        (2_400, 800, 800), 16, 16_000, 0.26, 1.5, Scholars(5_000, 400, 50, 16_000, 24_000, 4_600)
    ),
    "mini-arxiv": Recipe((3_000, 1_000, 1_500), 10, 30_000, 0.45, 1.5),
    "synthetic-mag": Recipe(
        (629_571, 64_879, 41_939),
        349,
        5_416_271,
        0.29,
        2.0,
        Scholars(1_134_649, 59_965, 8_740, 7_145_660, 7_505_078, 1_043_998),
    ),
}


def generate(recipe: Recipe) -> RawGraph:
    """The graph of a recipe. It is the same on every call."""
    rng, papers = np.random.default_rng(0), sum(recipe.splits)
    shares = _class_shares(recipe.classes)
    labels = rng.choice(recipe.classes, papers, p=shares)
    split_of = rng.permutation(np.repeat(np.arange(len(SPLITS)), recipe.splits))
    splits = {split: np.flatnonzero(split_of == index) for index, split in enumerate(SPLITS)}

    centres = rng.standard_normal((recipe.classes, WIDTH), dtype=np.float32)
    features = rng.standard_normal((papers, WIDTH), dtype=np.float32)
    features += (centres * (recipe.signal / WIDTH**0.5))[labels]

    cited = Nodes(labels, lognormal(rng, papers, 1.4) * np.array(SPLIT_CITATIONS)[split_of])
    references = degrees(lognormal(rng, papers, 1.1), recipe.cites, 0, min(609, papers // 20))
    counts = {"paper": papers}
    edges = {
        ("paper", "cites", "paper"): link(
            rng, labels, references, cited, recipe.cite_homophily, loops=False
        )
    }
    if scholars := recipe.scholars:
        counts |= {
            "author": scholars.authors,
            "field_of_study": scholars.fields,
            "institution": scholars.institutions,
        }
        edges |= _scholar_edges(rng, scholars, labels, shares)
    years = np.where(split_of == 0, rng.integers(2010, 2018, papers), 2017 + split_of)
    inputs: dict[str, Features] = {"paper": torch.from_numpy(features)}
    return RawGraph(counts, edges, inputs, "paper", recipe.classes, labels, splits, years)


def _class_shares(classes: int) -> NDArray:
    ranks, sizes = np.log(list(VENUE_SIZES)), np.log(list(VENUE_SIZES.values()))
    shares = np.exp(np.interp(np.log(np.arange(1, classes + 1)), ranks, sizes))
    return shares / shares.sum()


def _scholar_edges(
    rng: np.random.Generator, sizes: Scholars, labels: NDArray, shares: NDArray
) -> dict[Relation, tuple[NDArray, NDArray]]:
    papers = len(labels)

    def nodes(count: int, sigma: float) -> Nodes:
        return Nodes(rng.choice(len(shares), count, p=shares), lognormal(rng, count, sigma))

    authors, institutions = nodes(sizes.authors, 1.6), nodes(sizes.institutions, 1.9)
    written = degrees(authors.weights, sizes.writes, 1, min(1_046, papers // 20))
    authorships = Nodes(labels, lognormal(rng, papers, 1.7) + 0.6)
    affiliations = degrees(lognormal(rng, sizes.authors, 0.5), sizes.affiliated_with, 0, 10)

    # The last field is linked to every paper, as one of ogbn-mag's is.
    topics = degrees(lognormal(rng, papers, 0.25), sizes.has_topic - papers, 0, 13)
    about = link(rng, labels, topics, nodes(sizes.fields - 1, 2.6), 0.2, cover=True)
    hub = np.arange(papers), np.full(papers, sizes.fields - 1)
    return {
        ("author", "writes", "paper"): link(
            rng, authors.classes, written, authorships, 0.4, cover=True
        ),
        ("author", "affiliated_with", "institution"): link(
            rng, authors.classes, affiliations, institutions, 0.3, cover=True
        ),
        ("paper", "has_topic", "field_of_study"): (
            np.append(about[0], hub[0]),
            np.append(about[1], hub[1]),
        ),
    }
