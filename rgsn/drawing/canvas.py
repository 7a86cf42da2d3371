"""Draws a diagram with Matplotlib."""

from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import FancyArrowPatch, FancyBboxPatch, Patch
from matplotlib.path import Path as Curve
from matplotlib.patheffects import Normal, PathPatchEffect
from numpy.typing import NDArray

from rgsn.drawing.diagram import FONT_SIZE, FORMATS, LINE_HEIGHT, PAD, Box, Diagram, Pen, text_size
from rgsn.drawing.layout import arrange
from rgsn.outputs import output_file
from rgsn.settings import check_choice

MOST_PIXELS, MARGIN, TITLE_HEIGHT = 6000, 0.15, 0.3
STYLE: dict[Any, Any] = {
    "font.family": "DejaVu Sans Mono",
    "font.size": FONT_SIZE,
    "text.parse_math": False,
    "text.usetex": False,
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
}


def render(diagram: Diagram, *paths: Path) -> None:
    """Lays the diagram out, and saves it under each path as PNG, PDF or SVG."""
    for path in paths:
        check_choice("the ending", path.suffix[1:].lower(), FORMATS)
    (right, top), centres, routes = arrange(diagram)
    right, bottom = max(right, 1.32 * text_size([diagram.title])[0]), -MARGIN * bool(diagram.legend)
    for indent, row in diagram.legend:
        left, bottom = 0.25 * indent, bottom - 0.06 - max(box.size[1] for box in row)
        for box in row:
            centres[box] = np.array([left, bottom]) + box.size / 2
            left += box.size[0] + 0.04
        right = max(right, left)
    low, high = np.array([0, bottom]) - MARGIN, np.array([right, top + TITLE_HEIGHT]) + MARGIN
    with matplotlib.rc_context(STYLE):
        figure = Figure(figsize=tuple(high - low))
        axes = figure.add_axes((0, 0, 1, 1), xlim=(low[0], high[0]), ylim=(low[1], high[1]))
        axes.set_axis_off()
        axes.text(0, top + TITLE_HEIGHT, diagram.title, va="top", size="large", weight="bold")
        for box, centre in centres.items():
            _draw_box(axes, box, centre)
        for link, (points, label) in zip(diagram.links, routes, strict=True):
            curve = Curve(points, [Curve.MOVETO] + [Curve.CURVE4] * (len(points) - 1))
            head, colour = "-|>" if link.directed else "-", link.pen.colour
            arrow = FancyArrowPatch(path=curve, arrowstyle=head, mutation_scale=9, fc=colour)
            _stroke(axes, arrow, link.pen)
            axes.text(label[0], label[1], link.label, ha="center", va="center", color=colour)
        for path in paths:
            kind, dpi = path.suffix[1:].lower(), min(150, MOST_PIXELS / max(high - low))
            undated = {"CreationDate": None} if kind == "pdf" else None
            with output_file(path) as file:
                figure.savefig(file, format=kind, dpi=dpi, metadata=undated)


def _stroke(axes: Axes, patch: Patch, pen: Pen) -> None:
    patch.set(edgecolor=pen.colour, linewidth=pen.width, linestyle=pen.dashes)
    if pen.gaps:
        dashes = PathPatchEffect(fc="none", ec=pen.colour, lw=pen.width, ls=pen.dashes)
        patch.set(edgecolor=pen.gaps, linestyle="-", path_effects=[Normal(), dashes])
    axes.add_patch(patch)


def _draw_box(axes: Axes, box: Box, centre: NDArray) -> None:
    (left, bottom), (width, height) = centre - box.size / 2, box.size
    shape = "round,pad=0,rounding_size=0.05"
    frame = FancyBboxPatch((left, bottom), width, height, shape, facecolor=box.fill, zorder=2)
    _stroke(axes, frame, box.pen)
    for row, (text, colour) in enumerate([(box.title, box.pen.colour), *box.lines]):
        baseline = bottom + height - PAD - (row + 0.75) * LINE_HEIGHT
        axes.text(left + PAD, baseline, text, color=colour, weight="normal" if row else "bold")
