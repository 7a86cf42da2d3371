"""Places boxes so that the lines between them are short, and cross neither boxes nor each other."""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array, csgraph

GAP = 0.2  # inches between boxes
STARTS, TRIALS, SWEEPS, MOST_MOVES = 4, 80, 25, 600
OVERLAP, THROUGH, CROSSING, HIDDEN, SPREAD = 60.0, 12.0, 2.5, 25.0, 0.02  # what each fault costs


def arrange(sizes: NDArray, lines: dict[tuple[int, int], float]) -> NDArray:
    """The centres of boxes of these (width, height). The same input gives the same picture.

    `lines` gives, for two boxes, how much of the line between them must show.
    """
    pairs, lengths = np.array(list(lines), int).reshape(-1, 2), np.array(list(lines.values()))
    random, tried = np.random.default_rng(0), []
    for _ in range(STARTS):
        places = _by_distance(len(sizes), pairs, random) * (sizes.mean(0) + 3 * GAP)
        for move in range(min(SWEEPS * len(sizes), MOST_MOVES)):
            box, reach = move % len(sizes), random.choice([0.1, 0.5, 2.5], (TRIALS, 1))
            trials = places[box] + reach * random.normal(size=(TRIALS, 2))
            trials[0] = places[box]
            places[box] = trials[_costs(box, trials, places, sizes, pairs, lengths).argmin()]
        costs = [
            _costs(box, places[[box]], places, sizes, pairs, lengths) for box in range(len(sizes))
        ]
        tried.append((float(np.sum(costs)), places))
    return min(tried, key=lambda layout: layout[0])[1]


def _by_distance(count: int, pairs: NDArray, random: np.random.Generator) -> NDArray:
    """Stress majorisation: distances on the page follow those in the graph."""
    graph = coo_array((np.ones(len(pairs)), tuple(pairs.T)), shape=(count, count))
    hops = csgraph.shortest_path(graph.tocsr(), directed=False)
    hops[np.isinf(hops)] = max(hops[np.isfinite(hops)].max() * 0.6, 1)
    weights, places = (hops > 0) / hops.clip(1) ** 2, random.normal(size=(count, 2))
    for _ in range(100):
        apart = places[:, None] - places
        wanted = places + apart * (hops / np.hypot(*apart.T).clip(1e-9))[..., None]
        places = (
            places + np.einsum("ij,ijk->ik", weights, wanted) / weights.sum(1)[:, None].clip(1e-9)
        ) / 2
    places -= places.mean(0)
    return places @ np.linalg.eigh(places.T @ places)[1][:, ::-1]  # lying down


def _costs(
    box: int, trials: NDArray, places: NDArray, sizes: NDArray, pairs: NDArray, lengths: NDArray
) -> NDArray:
    """Of putting `box` at each of `trials`. Axes: trial, own line, other box or line, x and y."""
    others, own = np.delete(np.arange(len(places)), box), (pairs == box).any(1)
    ends, rest, here = pairs[own].sum(1) - box, pairs[~own], trials[:, None]
    room = (sizes[others] + sizes[box]) / 2 + GAP - abs(here - places[others])
    overlap = room.min(-1).clip(0)
    cost = OVERLAP * (overlap + 0.2 * (overlap > 0)).sum(1)
    cost += SPREAD * ((trials - places.mean(0)) ** 2 @ [1, 2])

    line = abs(here - places[ends]).clip(1e-9)
    length = np.hypot(line[..., 0], line[..., 1])
    covered = (sizes[box] / 2 / line).min(-1) + (sizes[ends] / 2 / line).min(-1)
    visible = length * (1 - covered)
    cost += (0.3 * visible**2 + HIDDEN * (lengths[own] - visible).clip(0)).sum(1)

    start, end = here[:, None], places[ends][:, None]
    through = _hits(start, end, places[others], sizes[others]) & (others != ends[:, None])
    cost += THROUGH * through.sum((1, 2))
    first, second = places[rest[:, 0]], places[rest[:, 1]]
    cost += THROUGH * _hits(first, second, here, sizes[box]).sum(1)
    crossed = _side(start, end, first) * _side(start, end, second) < -1e-9
    crossed &= _side(first, second, start) * _side(first, second, end) < -1e-9
    return cost + CROSSING * crossed.sum((1, 2))


def _side(start: NDArray, end: NDArray, point: NDArray) -> NDArray:
    along, to = end - start, point - start
    return along[..., 0] * to[..., 1] - along[..., 1] * to[..., 0]


def _hits(start: NDArray, end: NDArray, centre: NDArray, size: NDArray) -> NDArray:
    """Whether a line passes through a box, or close by it."""
    half, along = size / 2 + GAP / 2, abs(end - start)
    near = abs((start + end) / 2 - centre) < half + along / 2
    reach = half[..., 0] * along[..., 1] + half[..., 1] * along[..., 0]
    return near[..., 0] & near[..., 1] & (abs(_side(start, end, centre)) < reach)
