"""The measurements on disk, and their tables in Markdown."""

import json
import math
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import torch

from rgsn.files import write_text
from rgsn.runs import provenance
from scripts.benchmark.harness import OURS, Timing

FORMAT = 1
RESULTS = Path("results/benchmark")
GPU_CHECK = "cuda/check.json"  # in `RESULTS`
INTRODUCTION = """\
# All timings

`make benchmark` and `make gpu-check` write this page from the measurements beside it.
[Speed](../../docs/speed.md) has the main figures and the method.

**Gain** is the fastest peer's time over rgsn's.
A number in brackets is that system's validation score.
"""

Stored = dict[str, Any]


def store(path: Path, title: str, rows: list[Timing], device: torch.device) -> None:
    """Writes one suite's rows, with the hardware and versions that gave them."""
    about = _provenance(device)
    lines = ",\n".join(f"  {json.dumps(_rounded(row))}" for row in rows)
    head = json.dumps({"format": FORMAT, "title": title, "provenance": about}, indent=1)
    write_text(path, f'{head[:-2]},\n "rows": [\n{lines}\n ]\n}}\n')


def store_check(path: Path, parts: dict[str, Stored], device: torch.device) -> None:
    """Writes the outcome of each part of `make gpu-check`."""
    about = {"format": FORMAT, "device": device.type, "provenance": _provenance(device)}
    write_text(path, json.dumps(about | {"parts": parts}, indent=1) + "\n")


def load(path: Path) -> Stored:
    """Reads what `store` or `store_check` wrote."""
    stored = json.loads(path.read_text())
    if stored["format"] != FORMAT:
        raise SystemExit(f"{path} has format {stored['format']}, but this code reads {FORMAT}.")
    return stored


def _provenance(device: torch.device) -> Stored:
    about = provenance.describe(device)
    with suppress(PackageNotFoundError):
        about["versions"]["torch-geometric"] = version("torch-geometric")
    return about


def _rounded(row: Timing) -> Timing:
    return {name: float(f"{v:.4g}") if isinstance(v, float) else v for name, v in row.items()}


def format_cell(row: Timing) -> str:
    """Formats a row's time to three digits, or else its kernels or its memory."""
    if "failed" in row:
        return "failed"
    if "seconds" not in row and "launches" in row:
        return f"{row['launches']} launches, {row['gigabytes']:.2f} GB"
    if "seconds" not in row:
        return f"{row['peak_gb']:.1f} GB"
    value, unit = (row["seconds"], "s") if row["seconds"] >= 1 else (row["seconds"] * 1e3, "ms")
    score = row.get("score")
    note = "" if score is None else f" ({score if isinstance(score, str) else f'{score:.3f}'})"
    return f"{value:.{max(2 - math.floor(math.log10(value)), 0)}f} {unit}{note}"


def by_work(rows: list[Timing]) -> dict[str, dict[str, Timing]]:
    """Groups rows by their work, then by their system."""
    works: dict[str, dict[str, Timing]] = {}
    for row in rows:
        works.setdefault(row["work"], {})[row["system"]] = row
    return works


def fastest_peer(systems: dict[str, Timing]) -> Timing | None:
    """Returns the row of the peer that took the least time, if any ran."""
    peers = [row for system, row in systems.items() if system != OURS and "seconds" in row]
    return min(peers, key=lambda row: row["seconds"], default=None)


def gain(systems: dict[str, Timing]) -> float | None:
    """Returns the fastest peer's time over rgsn's, if both ran."""
    peer = fastest_peer(systems)
    return peer["seconds"] / systems[OURS]["seconds"] if peer and OURS in systems else None


def format_gain(gain: float) -> str:
    """Formats a gain to one decimal, or below 0.1 to one digit."""
    return f"{gain:.1f}" if gain >= 0.1 else f"{gain:.1g}"


def table(rows: list[Timing]) -> list[str]:
    """Returns the lines of a Markdown table, with a column for each system."""
    names = list(dict.fromkeys(row["system"] for row in rows))
    compared = len(names) > 1
    lines = [["Work", *names] + ["Gain"] * compared]
    lines.append([":--"] + ["--:"] * (len(lines[0]) - 1))
    for work, systems in by_work(rows).items():
        cells = [format_cell(systems[name]) if name in systems else "" for name in names]
        times = gain(systems)
        cells += ["" if times is None else f"**{format_gain(times)}×**"] * compared
        lines.append([work, *cells])
    return [f"| {' | '.join(line)} |" for line in lines]


def hardware_of(stored: Stored) -> str:
    """Describes the device and versions of stored measurements."""
    about = stored["provenance"]
    versions = ", ".join(f"{name} {number}" for name, number in about["versions"].items())
    return f"{about['device']}, {about['threads']} threads; {versions}"


def read(results: Path, suites: list[str]) -> dict[str, dict[str, Stored]]:
    """Returns, for each kind of device, the stored suites."""
    paths = {kind: [results / kind / f"{name}.json" for name in suites] for kind in ("cuda", "cpu")}
    return {
        kind: {path.stem: load(path) for path in files if path.exists()}
        for kind, files in paths.items()
    }


def check_tables(parts: dict[str, Stored]) -> list[str]:
    """Returns the lines that show each part of `make gpu-check`, its failures and its timings."""
    lines = ["| Part | Result | Cases passed | Seconds |", "| :-- | :-- | --: | --: |"]
    for name, part in parts.items():
        passed = f"{sum('error' not in case for case in part['cases'])} of {len(part['cases'])}"
        lines.append(f"| {name} | {part['state']} | {passed} | {part['seconds']:.0f} |")
    cases = [case for part in parts.values() for case in part["cases"]]
    if failed := [f"- Failed: `{case['name']}`" for case in cases if "error" in case]:
        lines += ["", *failed]
    if differences := [case["difference"] for case in cases if "difference" in case]:
        lines += ["", f"A step's loss differs from the CPU's by at most {max(differences):.2%}."]
    if rows := check_rows(parts):
        lines += ["", *table(rows)]
    return lines


def check_rows(parts: dict[str, Stored]) -> list[Timing]:
    """Returns the timings among the parts of `make gpu-check`."""
    return [
        row for part in parts.values() for case in part["cases"] for row in case.get("rows", [])
    ]


def read_check(results: Path) -> Stored | None:
    """Returns the outcome of `make gpu-check`, if it has run on a GPU."""
    path = results / GPU_CHECK
    return stored if path.exists() and (stored := load(path))["device"] == "cuda" else None


def all_tables(results: Path, suites: list[str]) -> str:
    """Returns the page that shows every stored measurement."""
    lines, check = [INTRODUCTION], read_check(results)
    for kind, found in read(results, suites).items():
        lines += [f"## On a {'GPU' if kind == 'cuda' else 'CPU'}", ""]
        if kind == "cuda" and check:
            lines += [_source("make gpu-check", check, GPU_CHECK), ""]
            lines += [*check_tables(check["parts"]), ""]
        elif not found:
            lines += ["Not measured.", ""]
        if (results / kind / "chart.png").exists():
            lines += [f"![rgsn's gain over the fastest peer]({kind}/chart.png)", ""]
        for name, stored in found.items():
            source = _source(f"make benchmark SUITES={name}", stored, f"{kind}/{name}.json")
            lines += [f"### {stored['title']}", "", source, "", *table(stored["rows"]), ""]
    return "\n".join(lines)


def _source(command: str, stored: Stored, path: str) -> str:
    commit = stored["provenance"]["commit"]
    when = f" at commit {commit[:7]}{'+' * commit.endswith('+')}" if commit else ""
    return f"`{command}`{when}, on {hardware_of(stored)}; [measurements]({path})."
