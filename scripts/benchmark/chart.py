"""The chart of rgsn's gain over the fastest peer."""

import math
from itertools import cycle
from pathlib import Path

from matplotlib.patches import Patch

from rgsn.report.figure import COLOURS, saved_figure
from scripts.benchmark.page import Stored, by_work, format_gain, gain

PALETTE = (*COLOURS, "#0072B2", "#D55E00", "#332288", "#117733", "#882255")
GOAL = 2  # times the fastest peer


def draw(stem: Path, found: dict[str, Stored]) -> None:
    """Draws a bar for each piece of work that has a peer, in two columns."""
    bars = [
        (work, times, name)
        for name, stored in found.items()
        for work, systems in by_work(stored["rows"]).items()
        if (times := gain(systems))
    ]
    if not bars:
        return
    colours = dict(zip(dict.fromkeys(bar[2] for bar in bars), cycle(PALETTE)))
    half = math.ceil(len(bars) / 2)
    with saved_figure(stem, (9, 1 + 0.15 * half)) as figure:
        for axes, part in zip(
            figure.subplots(1, 2, sharex=True), (bars[:half], bars[half:]), strict=True
        ):
            for name in dict.fromkeys(bar[2] for bar in part):
                places, gains = zip(
                    *((at, bar[1]) for at, bar in enumerate(part) if bar[2] == name), strict=True
                )
                drawn = axes.barh(places, [g - 1 for g in gains], left=1, color=colours[name])
                axes.bar_label(drawn, list(map(format_gain, gains)), padding=2, fontsize=7)
            axes.set_xscale("log")
            axes.use_sticky_edges = False
            axes.set_yticks(range(len(part)), [bar[0] for bar in part], fontsize=7)
            axes.set(ylim=(half - 0.4, -0.6), xlabel="times as fast as the fastest peer")
            axes.xaxis.set_major_formatter("{x:g}")
            axes.axvline(1, color="black", linewidth=0.8)
            axes.axvline(GOAL, color="grey", linewidth=0.8, linestyle=":")
            axes.margins(x=0.15)
        keys = [Patch(color=colour, label=name) for name, colour in colours.items()]
        figure.legend(handles=keys, loc="outside upper center", ncols=6, frameon=False)
