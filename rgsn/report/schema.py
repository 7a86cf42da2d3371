"""Figures 5 and 8: a graph's node types and relations, with its meta-paths beside them."""

import textwrap
from collections import Counter
from itertools import cycle, pairwise
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Circle, FancyArrowPatch
from numpy.typing import NDArray

from rgsn.records import Statistics
from rgsn.report.figure import COLOURS, saved_figure
from rgsn.report.results import ORIGINS

RADIUS = 0.36  # of a node type's disc; the ring of discs has radius 1.5


def draw(graph: Statistics, stem: Path) -> None:
    colours = dict(zip(graph.nodes, cycle(COLOURS)))
    with saved_figure(stem, (7, 3.4) if graph.metapaths else (4.2, 3.6)) as figure:
        panels = figure.subplots(1, 1 + bool(graph.metapaths), squeeze=False)[0]
        _types(panels[0], graph, colours)
        if graph.metapaths:
            _metapaths(panels[1], graph, colours)
        for axes in panels:
            axes.set_aspect("equal")
            axes.set_axis_off()
        figure.suptitle(graph.name + ORIGINS.get(graph.origin, ""), fontsize=10)


def _types(axes: Axes, graph: Statistics, colours: dict[str, str]) -> None:
    order = _ring_order(graph)
    step = 2 * np.pi / len(order)
    first = np.pi / 2 + (step / 2 if len(order) > 3 else 0)  # a square lies flat
    angles = first + step * np.arange(len(order))
    places = dict(zip(order, 1.5 * np.stack([np.cos(angles), np.sin(angles)], 1), strict=True))
    for name, place in places.items():
        border = 1.6 if name == graph.target else 0.5
        axes.add_patch(
            Circle(place, RADIUS, facecolor=colours[name], edgecolor="black", linewidth=border)
        )
        words = textwrap.wrap(name.replace("_", " "), 11)
        label = "\n".join([*words, f"{graph.nodes[name]:,}"])
        axes.text(place[0], place[1], label, ha="center", va="center", fontsize=6.5)
    drawn = Counter[frozenset[str]]()
    for source, name, target, count in graph.edges:
        earlier = drawn[frozenset((source, target))]
        drawn[frozenset((source, target))] += 1
        _arrow(axes, places[source], places[target], earlier, f"{name}\n{count:,}")
    axes.set_title(f"Schema (labels are on {graph.target})")
    axes.autoscale_view()
    axes.margins(0.1)


def _ring_order(graph: Statistics) -> list[str]:
    """Each type next to one that it is linked to where that is possible, so few arrows cross."""
    links = {(s, t) for s, _, t, _ in graph.edges} | {(t, s) for s, _, t, _ in graph.edges}
    left = sorted(graph.nodes, key=lambda name: sum(a == name != b for a, b in links))
    order = [left.pop(0)]
    while left:
        order.append(next((name for name in left if (order[-1], name) in links), left[0]))
        left.remove(order[-1])
    return order


def _arrow(axes: Axes, start: NDArray, end: NDArray, earlier: int, label: str) -> None:
    """Relations between the same types bend further and further apart."""
    if np.array_equal(start, end):
        outwards = start / np.linalg.norm(start)
        aside = np.array([-outwards[1], outwards[0]])
        start, end = (start + RADIUS * (0.8 * outwards + side * aside) for side in (-0.6, 0.6))
        bend = 1.6 + 1.5 * earlier
    else:
        step = RADIUS * (end - start) / np.linalg.norm(end - start)
        start, end, bend = start + step, end - step, 0.5 * ((earlier + 1) // 2) * (-1) ** earlier
    style = f"arc3,rad={bend}"
    axes.add_patch(
        FancyArrowPatch(
            tuple(start),
            tuple(end),
            arrowstyle="-|>",
            connectionstyle=style,
            mutation_scale=9,
            linewidth=0.8,
            color="0.25",
        )
    )
    across = np.array([end[1] - start[1], start[0] - end[0]])
    middle = (start + end) / 2 + across * bend * (0.85 if bend > 1.5 else 0.5)
    axes.text(
        middle[0],
        middle[1],
        label,
        ha="center",
        va="center",
        fontsize=6.5,
        bbox={"facecolor": "white", "edgecolor": "none", "pad": 1},
    )
    axes.update_datalim([middle])


def _metapaths(axes: Axes, graph: Statistics, colours: dict[str, str]) -> None:
    longest = max(len(types) for types, _ in graph.metapaths)
    for row, (types, instances) in enumerate(graph.metapaths):
        for left, right in pairwise(range(len(types))):
            axes.plot([left, right], [-row, -row], color="0.25", linewidth=0.8, zorder=0)
        for column, name in enumerate(types):
            axes.add_patch(
                Circle(
                    (column, -row), 0.3, facecolor=colours[name], edgecolor="black", linewidth=0.5
                )
            )
            axes.text(column, -row, name[0].upper(), ha="center", va="center")
        axes.text(longest + 1, -row, f"{instances:,}", ha="right", va="center", fontsize=7)
    axes.set(
        title="Meta-paths and their instances",
        xlim=(-0.5, longest + 1.1),
        ylim=(0.5 - len(graph.metapaths), 0.5),
    )
    axes.set_anchor("N")
