"""What the benchmarks share."""

import json
import multiprocessing
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

import torch

from rgsn.cli import jobs
from rgsn.cli.config import Config
from rgsn.files import write_text
from rgsn.report.page import Grid, Page, markdown
from rgsn.train import provenance


def seconds(work: Callable[[], object], device: torch.device) -> float:
    synchronize = torch.get_device_module(device).synchronize
    synchronize()
    started = time.perf_counter()
    work()
    synchronize()
    return time.perf_counter() - started


def apart(function: Callable[..., Any], *arguments: Any) -> Any:
    """Calls `function` in a fresh process, so that its peak memory is its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def origin_of(config: Config) -> str:
    """Also builds the data's cache, so that no measured process has to."""
    return jobs.load(config).origin


def peak_gb(device: torch.device) -> float:
    peaks = provenance.peak_memory(device)
    return peaks.get("gpu", peaks["host"]) / 1e9


def publish(
    stem: Path,
    title: str,
    table: list[list[str]],
    rows: list[dict[str, Any]],
    about: dict[str, Any],
) -> None:
    """Writes `table`, whose first line is its header, and the measurements behind it."""
    about["versions"] |= {d.name: d.version for d in distributions(name="torch_geometric")}
    versions = ", ".join(f"{name} {number}" for name, number in about["versions"].items())
    grid = Grid([("", table[0])], "l" + "r" * (len(table[0]) - 1), table[1:])
    text = markdown(
        Page(title, [grid], f"{about['device']}, threads: {about['threads']}; {versions}.", [], [])
    )
    write_text(
        stem.with_suffix(".json"), json.dumps({"provenance": about, "rows": rows}, indent=2) + "\n"
    )
    write_text(stem.with_suffix(".md"), text)
    print(f"\n{text}")
