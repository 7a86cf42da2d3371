"""Test and validation accuracy of each row over its seeds, side by side."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from rgsn.report.figure import COLOURS, saved_figure
from rgsn.report.results import Results

PAPER_COLOUR = "#B2182B"
OTHER_SPLIT = {"valid": "test", "test": "valid"}


def draw(results: Results, stem: Path) -> None:
    with saved_figure(stem, (7, 3)) as figure:
        test, valid = figure.subplots(1, 2, sharey=True)
        _panel(test, results, "test", "Test")
        _panel(valid, results, "valid", "Validation")
        test.set_ylabel("Accuracy (%)")
        if results.beside_paper:
            test.legend(frameon=False, loc="best")
        figure.suptitle(f"{results.spec.title} on {results.data_title}", fontsize=10)


def _panel(axes: Axes, results: Results, split: str, title: str) -> None:
    rows = results.spec.rows
    models = list(dict.fromkeys(record.config["model"]["name"] for record in results.records))
    for position, row in enumerate(rows):
        values = results.scores(row, f"{split}_accuracy")
        if not values:
            axes.text(
                position,
                0.5,
                "not run",
                rotation=90,
                ha="center",
                va="center",
                color="grey",
                transform=axes.get_xaxis_transform(),
            )
            continue
        model = results.runs[row.name][0].config["model"]["name"]
        axes.boxplot(
            values,
            positions=[position],
            widths=0.55,
            showfliers=False,  # every seed is drawn as a dot
            patch_artist=True,
            boxprops={"facecolor": COLOURS[models.index(model) % len(COLOURS)], "linewidth": 0.7},
            medianprops={"color": "black", "linewidth": 1.2},
            whiskerprops={"linewidth": 0.7},
            capprops={"linewidth": 0.7},
        )
        offsets = np.linspace(-0.18, 0.18, len(values) + 2)[1:-1]
        axes.scatter(
            position + offsets, values, s=5, color="black", alpha=0.6, linewidths=0, zorder=3
        )
    if results.beside_paper:
        printed = OTHER_SPLIT[split] if results.spec.swapped else split
        means, deviations = zip(*(getattr(row.paper, printed) for row in rows), strict=True)
        style: dict[str, Any] = {
            "fmt": "D",
            "markersize": 2.5,
            "linewidth": 0.8,
            "color": PAPER_COLOUR,
        }
        axes.errorbar(
            np.arange(len(rows)) + 0.4, means, deviations, label="paper: mean ± s.d.", **style
        )
    axes.set_xticks(
        range(len(rows)),
        [row.label for row in rows],
        rotation=30,
        ha="right",
        rotation_mode="anchor",
    )
    axes.set(title=title, xlim=(-0.6, len(rows) - 0.4))
    axes.grid(axis="y", color="0.9", linewidth=0.6)
