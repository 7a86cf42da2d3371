"""Random heavy-tailed relations in which nodes of one class prefer each other."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

LOYAL_ROUNDS = 8  # after these, a node that keeps drawing duplicates looks in every class


class Nodes(NamedTuple):
    classes: NDArray
    weights: NDArray  # how likely each is to be picked


def lognormal(rng: np.random.Generator, count: int, sigma: float) -> NDArray:
    """Evenly spaced quantiles in random order, so that the tail is not left to luck. Mean 1."""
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
    loyalty: float,
    *,
    cover: bool = False,
    loops: bool = True,
) -> tuple[NDArray, NDArray]:
    """Distinct edges that give each source exactly its degree.

    An edge picks its target by weight: with probability `loyalty` in its source's class, else
    among all. With `cover` every target has an edge; without `loops` no id links to itself.
    """
    order = np.argsort(targets.classes, kind="stable")
    running = np.concatenate([[0], targets.weights[order].cumsum()])
    borders = running[np.searchsorted(targets.classes[order], np.arange(source_classes.max() + 2))]

    def pick(sources: NDArray, loyalty: float) -> NDArray:
        low, high = borders[source_classes[sources]], borders[source_classes[sources] + 1]
        loyal = (rng.random(len(sources)) < loyalty) & (high > low)
        points = rng.uniform(np.where(loyal, low, 0), np.where(loyal, high, running[-1]))
        return order[np.searchsorted(running[1:-1], points, side="right")]

    sources = np.repeat(np.arange(len(source_degrees)), source_degrees)
    picked = pick(sources, loyalty)
    if cover:
        _cover(rng, picked, len(order))
    keys, rounds = sources << 32 | picked, 0
    while True:
        keys.sort()
        spoilt = np.diff(keys, prepend=-1) == 0
        if not loops:
            spoilt |= keys >> 32 == keys & 0xFFFFFFFF
        if not spoilt.any():
            return keys >> 32, keys & 0xFFFFFFFF
        sources, rounds = keys[spoilt] >> 32, rounds + 1
        keys[spoilt] = sources << 32 | pick(sources, loyalty if rounds <= LOYAL_ROUNDS else 0)


def _cover(rng: np.random.Generator, picked: NDArray, targets: int) -> None:
    """Hands each target that nobody picked an edge from one that has several."""
    one_edge = np.full(targets, -1)
    one_edge[picked] = np.arange(len(picked))
    spare = np.ones(len(picked), dtype=bool)
    spare[one_edge[one_edge >= 0]] = False
    missed = np.flatnonzero(one_edge < 0)
    picked[rng.choice(np.flatnonzero(spare), len(missed), replace=False)] = missed
