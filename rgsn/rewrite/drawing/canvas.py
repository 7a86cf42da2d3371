"""Puts a diagram on a page."""

from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import FancyArrowPatch, FancyBboxPatch
from numpy.typing import NDArray

from rgsn.files import atomic_write
from rgsn.rewrite.drawing.diagram import (
    ENSURED,
    FORMATS,
    LETTER,
    LINE,
    PAD,
    POINTS,
    RED,
    Box,
    Link,
    Pen,
)
from rgsn.rewrite.drawing.layout import arrange
from rgsn.settings import check_choice

MOST_PIXELS = 6000
SETTINGS: dict[Any, Any] = {
    "font.family": "DejaVu Sans Mono",
    "font.size": POINTS,
    "text.parse_math": False,
    "text.usetex": False,
    "pdf.fonttype": 42,
}


def render(
    path: Path, title: str, boxes: list[Box], links: list[Link], key: list[tuple[int, Box]]
) -> None:
    """The boxes of the `key` stand below the picture, each indented by its number."""
    check_choice("the ending", path.suffix.lower(), FORMATS)
    sizes = np.array([box.size for box in boxes]).reshape(-1, 2)
    numbers, bundles = {box: number for number, box in enumerate(boxes)}, defaultdict(list)
    for link in links:
        ends = numbers[link.source], numbers[link.target]
        bundles[min(ends), max(ends)].append(link)
    lines = {pair: _room(bundle) for pair, bundle in bundles.items() if pair[0] != pair[1]}
    centres = arrange(sizes, lines) if boxes else sizes
    places = dict(zip(boxes, centres, strict=True))
    left, bottom = (centres - sizes / 2).min(0) if boxes else (0, 0)
    for depth, box in key:
        bottom -= box.size[1] + (0.3 if box is key[0][1] else 0.06)
        places[box] = np.array([left + 0.25 * depth, bottom]) + box.size / 2
    corners = [at + side * box.size / 2 for box, at in places.items() for side in (-1, 1)]
    loops = Counter(link.source for link in links if link.source is link.target)
    corners += [places[box] + [0, box.size[1] / 2 + 0.25 * n + 0.1] for box, n in loops.items()]
    low, high = np.min(corners or [[0, 0]], 0) - 0.15, np.max(corners or [[0, 0]], 0) + 0.15
    high = np.array([max(high[0], low[0] + 0.3 + 1.32 * LETTER * len(title)), high[1] + 0.3])
    with matplotlib.rc_context(SETTINGS):
        figure = Figure(figsize=tuple(high - low))
        axes = figure.add_axes((0, 0, 1, 1), xlim=(low[0], high[0]), ylim=(low[1], high[1]))
        axes.set_axis_off()
        axes.text(low[0] + 0.15, high[1] - 0.1, title, va="top", size=1.25 * POINTS, weight="bold")
        for box, centre in places.items():
            _box(axes, box, centre)
        for bundle in bundles.values():
            for number, link in enumerate(bundle):
                _link(axes, link, places[link.source], places[link.target], number, bundle)
        with atomic_write(path) as file:
            dpi = min(150, MOST_PIXELS / max(high - low))
            figure.savefig(file, format=path.suffix[1:].lower(), dpi=dpi)


def _pens(pen: Pen) -> list[Pen]:
    return [Pen(RED, pen.width, "-"), pen] if pen is ENSURED else [pen]


def _box(axes: Axes, box: Box, centre: NDArray) -> None:
    (left, bottom), (width, height) = centre - box.size / 2, box.size
    for colour, thickness, dashes in _pens(box.pen):
        shape = FancyBboxPatch((left, bottom), width, height, "round,pad=0,rounding_size=0.05")
        shape.set(facecolor=box.fill, edgecolor=colour, linewidth=thickness, linestyle=dashes)
        axes.add_patch(shape).set_zorder(2)
        box = replace(box, fill="none")  # a second pen must not hide the first
    for row, (text, colour) in enumerate([(box.title, box.pen.colour), *box.lines]):
        top, weight = bottom + height - PAD - (row + 0.75) * LINE, "normal" if row else "bold"
        axes.text(left + PAD, top, text, color=colour, weight=weight)


def _room(bundle: list[Link]) -> float:
    return 0.3 + 0.4 * (len(bundle) > 1) + LETTER * max(5, *(len(link.label) for link in bundle))


def _link(
    axes: Axes, link: Link, start: NDArray, end: NDArray, number: int, bundle: list[Link]
) -> None:
    """The links between two boxes fan out, each bending towards a control point of its own."""
    if link.source is link.target:
        top, half = start + link.source.size * [0, 0.5], np.array([0.12 + 0.05 * number, 0])
        start, end, bend = top + half, top - half, 0.5 * (1 + number)
    else:
        side = 1 if link.source is bundle[0].source else -1
        aside = _aside(start, end)
        apart = 1.5 * abs(aside) @ [LETTER * (2 + max(len(x.label) for x in bundle)), LINE]
        bend = side * apart * (number - (len(bundle) - 1) / 2)
        control = (_rim(link.source, start, end) + _rim(link.target, end, start)) / 2 + bend * aside
        start, end = _rim(link.source, start, control), _rim(link.target, end, control)
        bend = (control - start) @ _aside(start, end)
    length = max(float(np.hypot(*(end - start))), 1e-9)
    for colour, width, dashes in _pens(link.pen):
        arrow = FancyArrowPatch(
            tuple(start),
            tuple(end),
            arrowstyle="-|>" if link.directed else "-",
            connectionstyle=f"arc3,rad={bend / length}",
            mutation_scale=9,
            shrinkA=0,
            shrinkB=1,
        )
        axes.add_patch(arrow).set(color=colour, linewidth=width, linestyle=dashes)
    x, y = (start + end + bend * _aside(start, end)) / 2
    backing = {"facecolor": "white", "edgecolor": "none", "pad": 0.8}
    axes.text(x, y, link.label, ha="center", va="center", color=link.pen.colour, bbox=backing)


def _aside(start: NDArray, end: NDArray) -> NDArray:
    """One inch to the right of the way from `start` to `end`."""
    return np.array([end[1] - start[1], start[0] - end[0]]) / max(np.hypot(*(end - start)), 1e-9)


def _rim(box: Box, centre: NDArray, towards: NDArray) -> NDArray:
    return centre + (towards - centre) * (box.size / 2 / abs(towards - centre).clip(1e-9)).min()
