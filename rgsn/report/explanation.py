"""One prediction's causes as bars, and beside them the strongest neighbours."""

import textwrap
from itertools import cycle
from pathlib import Path

from rgsn.report.figure import COLOURS, save, styled_figure

GREY = "0.6"  # of a cause that has no neighbour in the picture


def draw(
    path: Path,
    title: str,
    relations: list[tuple[str, float]],
    neighbours: list[tuple[str, str, float]],
    quantity: str = "log-odds",
) -> None:
    """Saves the bar charts. A neighbour is (relation, name, effect), in its relation's colour."""
    colours = dict(zip(dict.fromkeys(name for name, _, _ in neighbours), cycle(COLOURS)))
    panels = {"Causes": [(name, name, effect) for name, effect in relations]}
    panels |= {"Neighbours": neighbours} if neighbours else {}
    rows = max(map(len, panels.values()))
    with styled_figure((3.8 * len(panels), 1.1 + 0.27 * rows)) as figure:
        all_axes = figure.subplots(1, len(panels), sharex=True, squeeze=False)[0]
        for axes, (heading, bars) in zip(all_axes, panels.items(), strict=True):
            groups, labels, effects = zip(*bars, strict=True)
            axes.barh(
                range(len(bars)), effects, 0.7, color=[colours.get(name, GREY) for name in groups]
            )
            axes.set_yticks(range(len(bars)), [_short(label, 32) for label in labels])
            axes.axvline(0, color="0.25", linewidth=0.8)
            axes.set(title=heading, ylim=(rows - 0.5, -0.5), xlabel=f"effect on the {quantity}")
        # Matplotlib's own wrapping would read a user's dollar signs as maths.
        figure.suptitle(textwrap.fill(_short(title, 90), 45 * len(panels)), fontsize=10)
        save(figure, path)


def _short(text: str, width: int) -> str:
    return text if len(text) <= width else f"{text[: width - 1]}…"
