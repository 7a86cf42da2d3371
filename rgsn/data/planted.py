"""Random heavy-tailed relations in which nodes of one class prefer each other."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

IN_CLASS_ROUNDS = 8  # after these, a node that keeps drawing duplicates looks in every class


class Nodes(NamedTuple):
    """The nodes of one type, as candidates for an edge's target."""

    classes: NDArray
    weights: NDArray  # how likely each is to be picked


def lognormal(rng: np.random.Generator, count: int, sigma: float) -> NDArray:
    """Log-normal weights with mean 1, as shuffled quantiles, so the tail is not left to luck."""
    from scipy.special import ndtri  # slow to import

    values = np.exp(sigma * ndtri((np.arange(count) + 0.5) / count))
    return rng.permutation(values / values.mean())


def degrees(weights: NDArray, total: int, least: int, most: int) -> NDArray:
    """Whole numbers from `least` to `most` that follow `weights` and add up to `total`."""

    def scaled(factor: float) -> NDArray:
        return np.clip(np.floor(weights * factor), least, most).astype(np.int64)

    low, high = 0.0, most / weights.min()
    for _ in range(60):
        middle = (low + high) / 2
        low, high = (middle, high) if scaled(middle).sum() <= total else (low, middle)
    chosen = scaled(low)
    chosen[np.flatnonzero(chosen < most)[: total - chosen.sum()]] += 1
    return chosen


def link(
    rng: np.random.Generator,
    source_classes: NDArray,
    source_degrees: NDArray,
    targets: Nodes,
    homophily: float,
    *,
    cover: bool = False,
    loops: bool = True,
) -> tuple[NDArray, NDArray]:
    """Distinct edges that give each source exactly its degree.

    An edge picks its target by weight: with probability `homophily` in its source's class, else
    among all. With `cover` every target has an edge; without `loops` no id links to itself.
    """
    order = np.argsort(targets.classes, kind="stable")
    cumulative = np.concatenate([[0], targets.weights[order].cumsum()])
    borders = cumulative[
        np.searchsorted(targets.classes[order], np.arange(source_classes.max() + 2))
    ]

    def pick(sources: NDArray, homophily: float) -> NDArray:
        low, high = borders[source_classes[sources]], borders[source_classes[sources] + 1]
        in_class = (rng.random(len(sources)) < homophily) & (high > low)
        points = rng.uniform(np.where(in_class, low, 0), np.where(in_class, high, cumulative[-1]))
        return order[np.searchsorted(cumulative[1:-1], points, side="right")]

    sources = np.repeat(np.arange(len(source_degrees)), source_degrees)
    picked = pick(sources, homophily)
    if cover:
        _cover(rng, picked, len(order))
    keys, rounds = sources << 32 | picked, 0
    while True:
        keys.sort()
        redrawn = np.diff(keys, prepend=-1) == 0
        if not loops:
            redrawn |= keys >> 32 == keys & 0xFFFFFFFF
        if not redrawn.any():
            return keys >> 32, keys & 0xFFFFFFFF
        sources, rounds = keys[redrawn] >> 32, rounds + 1
        keys[redrawn] = sources << 32 | pick(sources, homophily if rounds <= IN_CLASS_ROUNDS else 0)


def _cover(rng: np.random.Generator, picked: NDArray, targets: int) -> None:
    """Hands each target that nobody picked an edge from one that has several."""
    one_edge = np.full(targets, -1)
    one_edge[picked] = np.arange(len(picked))
    spare = np.ones(len(picked), dtype=bool)
    spare[one_edge[one_edge >= 0]] = False
    missed = np.flatnonzero(one_edge < 0)
    picked[rng.choice(np.flatnonzero(spare), len(missed), replace=False)] = missed
