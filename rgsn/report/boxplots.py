"""Each row's scores over its seeds, test and validation side by side."""

import hashlib
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from rgsn.files import digest_files
from rgsn.metric import Metric
from rgsn.report import figure as look
from rgsn.report import scores
from rgsn.report.scores import Series

PAPER_COLOUR = "#B2182B"
MOST_ROWS = 128
LONGEST_LABEL = 60
SOURCE = digest_files([Path(__file__), Path(look.__file__)])


def draw(title: str, rows: list[Series], metric: Metric, stem: Path, upright: bool = True) -> None:
    """Saves the figure as `stem`.pdf and .png, unless it is there already.

    Upright boxes are the paper's style; lying ones leave room for many rows and long labels.
    """
    metrics = scores.both_splits(metric)[::-1]
    if len(rows) > MOST_ROWS:
        title, rows = f"{title}: the first {MOST_ROWS} of {len(rows):,} rows", rows[:MOST_ROWS]
    values = [[list(scores.by_seed(m, row.runs).values()) for row in rows] for m in metrics]
    trivial = [scores.baseline(m, [run for row in rows for run in row.runs]) for m in metrics]
    content = title, metrics, values, trivial, [(row.label, row.paper) for row in rows]
    stamp = hashlib.sha256(repr((content, upright, SOURCE)).encode()).hexdigest()
    if look.is_current(stem, stamp):
        return
    inches = (7, 3) if upright else (7, 1.2 + 0.22 * len(rows))
    with look.saved_figure(stem, inches, stamp) as figure:
        shared: dict[str, Any] = {"sharex": not upright, "sharey": True}
        panels = figure.subplots(1, len(metrics), squeeze=False, **shared)[0]
        for axes, one, boxes, level in zip(panels, metrics, values, trivial, strict=True):
            _boxes(axes, boxes, upright)
            (_label_upright if upright else _label_lying)(axes, rows, one)
            if level is not None:
                line = axes.axhline if upright else axes.axvline
                line(level, color="0.4", linestyle="--", linewidth=0.8, label="trivial baseline")
        if upright:
            panels[0].set_ylabel(metric.unsplit.axis)
        if panels[0].get_legend_handles_labels()[0]:
            panels[0].legend(frameon=False, loc="best")
        figure.suptitle(title, fontsize=10)


def _boxes(axes: Axes, boxes: list[list[float]], upright: bool) -> None:
    turn = 1 if upright else -1
    for position in (n for n, values in enumerate(boxes) if not values):
        across = axes.get_xaxis_transform() if upright else axes.get_yaxis_transform()
        x, y = (position, 0.5)[::turn]
        style: dict[str, Any] = {"ha": "center", "va": "center", "color": "grey"}
        axes.text(x, y, "not run", rotation=90 * upright, transform=across, **style)
    drawn = {position: values for position, values in enumerate(boxes) if values}
    if not drawn:
        return
    parts = axes.boxplot(
        list(drawn.values()),
        positions=list(drawn),
        orientation="vertical" if upright else "horizontal",
        widths=0.55,
        showfliers=False,  # every seed is drawn as a dot
        patch_artist=True,
        manage_ticks=False,
        boxprops={"linewidth": 0.7},
        medianprops={"color": "black", "linewidth": 1.2},
        whiskerprops={"linewidth": 0.7},
        capprops={"linewidth": 0.7},
    )
    for position, box in zip(drawn, parts["boxes"], strict=True):
        box.set_facecolor(look.row_colour(position))
    places = [n + np.linspace(-0.18, 0.18, len(values) + 2)[1:-1] for n, values in drawn.items()]
    xs, ys = (np.concatenate(places), np.concatenate(list(drawn.values())))[::turn]
    axes.scatter(xs, ys, s=5, color="black", alpha=0.6, linewidths=0, zorder=3)
    axes.grid(axis="y" if upright else "x", color="0.9", linewidth=0.6)


def _label_upright(axes: Axes, rows: list[Series], metric: Metric) -> None:
    name = metric.name
    if printed := {n + 0.4: row.paper[name] for n, row in enumerate(rows) if name in row.paper}:
        means, deviations = zip(*printed.values(), strict=True)
        style: dict[str, Any] = {"markersize": 2.5, "linewidth": 0.8, "color": PAPER_COLOUR}
        axes.errorbar(
            list(printed), means, deviations, fmt="D", label="paper: mean ± s.d.", **style
        )
    labels = [row.label for row in rows]
    axes.set_xticks(range(len(rows)), labels, rotation=30, ha="right", rotation_mode="anchor")
    axes.set(title=metric.words.split()[0], xlim=(-0.6, len(rows) - 0.4))


def _label_lying(axes: Axes, rows: list[Series], metric: Metric) -> None:
    labels = [
        f"{row.label[:LONGEST_LABEL]}{'…' * (len(row.label) > LONGEST_LABEL)}  ({number})"
        for number, row in enumerate(rows, start=1)
    ]
    axes.set_yticks(range(len(rows)), labels)
    axes.tick_params(axis="y", left=False)
    axes.set(xlabel=metric.axis, ylim=(len(rows) - 0.4, -0.6))
