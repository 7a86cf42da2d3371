"""The measurements on disk, and their tables and chart in docs/speed.md."""

import json
import math
from importlib.metadata import version
from itertools import cycle
from pathlib import Path
from typing import Any

import torch
from matplotlib.patches import Patch

from rgsn.files import write_text
from rgsn.report.figure import COLOURS, saved_figure
from rgsn.runs import provenance
from scripts.benchmark.harness import OURS, Timing

FORMAT = 1
BEGIN, END = "<!-- make benchmark writes from here -->", "<!-- to here -->"
PALETTE = (*COLOURS, "#0072B2")
GOAL = 2  # times the fastest peer

Stored = dict[str, Any]


def store(path: Path, title: str, rows: list[Timing], device: torch.device) -> None:
    about = provenance.describe(device)
    about["versions"]["torch-geometric"] = version("torch-geometric")
    lines = ",\n".join(f"  {json.dumps(_rounded(row))}" for row in rows)
    head = json.dumps({"format": FORMAT, "title": title, "provenance": about}, indent=1)
    write_text(path, f'{head[:-2]},\n "rows": [\n{lines}\n ]\n}}\n')


def _rounded(row: Timing) -> Timing:
    return {name: float(f"{v:.4g}") if isinstance(v, float) else v for name, v in row.items()}


def figure_of(row: Timing) -> str:
    if "failed" in row:
        return "failed"
    if "seconds" not in row:
        return f"{row['peak_gb']:.1f} GB"
    value, unit = (row["seconds"], "s") if row["seconds"] >= 1 else (row["seconds"] * 1e3, "ms")
    return f"{value:.{max(2 - math.floor(math.log10(value)), 0)}f} {unit}"


def by_work(rows: list[Timing]) -> dict[str, dict[str, Timing]]:
    works: dict[str, dict[str, Timing]] = {}
    for row in rows:
        works.setdefault(row["work"], {})[row["system"]] = row
    return works


def gain(systems: dict[str, Timing]) -> float | None:
    """How many times as fast as the fastest peer rgsn is."""
    peers = [
        row["seconds"] for system, row in systems.items() if system != OURS and "seconds" in row
    ]
    return min(peers) / systems[OURS]["seconds"] if peers else None


def _times(gain: float) -> str:
    return f"{gain:.1f}" if gain >= 0.1 else f"{gain:.2f}"


def table(rows: list[Timing]) -> list[str]:
    names = list(dict.fromkeys(row["system"] for row in rows))
    compared, profiled = len(names) > 1, any("products" in row for row in rows)
    lines = [["Work", *names] + ["Gain"] * compared + ["Products"] * profiled]
    lines.append([":--"] + ["--:"] * (len(lines[0]) - 1))
    for work, systems in by_work(rows).items():
        cells = [figure_of(systems[name]) if name in systems else "" for name in names]
        times, share = gain(systems), systems[OURS].get("products")
        cells += ["" if times is None else f"**{_times(times)}×**"] * compared
        lines.append([work, *cells] + ["" if share is None else f"{share:.0%}"] * profiled)
    return [f"| {' | '.join(line)} |" for line in lines]


def hardware_of(stored: Stored) -> str:
    about = stored["provenance"]
    versions = ", ".join(f"{name} {number}" for name, number in about["versions"].items())
    return f"{about['device']}, {about['threads']} threads; {versions}"


def read(results: Path, suites: list[str]) -> dict[str, dict[str, Stored]]:
    """For each kind of device, the suites that were run on one."""
    paths = {kind: [results / kind / f"{name}.json" for name in suites] for kind in ("cuda", "cpu")}
    return {
        kind: {path.stem: json.loads(path.read_text()) for path in files if path.exists()}
        for kind, files in paths.items()
    }


def figures(results: Path, suites: list[str]) -> str:
    """The part of the page between its two marks."""
    lines = []
    for kind, found in read(results, suites).items():
        lines += [f"## On a {'GPU' if kind == 'cuda' else 'CPU'}", ""]
        if not found:
            lines += ["Not measured.", ""]
            continue
        usual = hardware_of(next(iter(found.values())))
        chart = f"![rgsn's gain over the fastest peer](../results/benchmark/{kind}/chart.png)"
        lines += [f"{usual}.", "", chart, ""]
        for name, stored in found.items():
            other = "" if hardware_of(stored) == usual else f", on {hardware_of(stored)}"
            source = f"[measurements](../results/benchmark/{kind}/{name}.json)"
            lines += [
                f"### {stored['title']}",
                "",
                f"`make benchmark SUITES={name}`{other}; {source}.",
            ]
            lines += ["", *table(stored["rows"]), ""]
    return "\n".join(lines)


def draw(stem: Path, found: dict[str, Stored]) -> None:
    """A bar for each piece of work that has a peer, in two columns."""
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
                axes.bar_label(drawn, list(map(_times, gains)), padding=2, fontsize=7)
            axes.set_xscale("log")
            axes.use_sticky_edges = False
            axes.set_yticks(range(len(part)), [bar[0] for bar in part], fontsize=7)
            axes.set(ylim=(half - 0.4, -0.6), xlabel="times as fast as the fastest peer")
            axes.xaxis.set_major_formatter("{x:g}")
            axes.axvline(1, color="black", linewidth=0.8)
            axes.axvline(GOAL, color="grey", linewidth=0.8, linestyle=":")
            axes.margins(x=0.15)
        keys = [Patch(color=colour, label=name) for name, colour in colours.items()]
        figure.legend(handles=keys, loc="outside upper center", ncols=len(keys), frameon=False)


def publish(results: Path, suites: list[str], page: Path) -> None:
    for kind, found in read(results, suites).items():
        draw(results / kind / "chart", found)
    before, rest = page.read_text().split(BEGIN)
    write_text(page, f"{before}{BEGIN}\n\n{figures(results, suites)}\n{END}{rest.split(END)[1]}")
