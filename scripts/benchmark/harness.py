"""Clocks, and a process for each contender."""

import multiprocessing
import os
import statistics
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from typing import Any, NamedTuple
from unittest import mock

import torch

from rgsn.runs import provenance
from rgsn.train.build import choose_device
from rgsn.train.loop import torch_state

OURS = "rgsn"
CPU = torch.device("cpu")
BUDGET = 2.0  # seconds for which a short piece of work is repeated
# It spares a peer on a large graph up to half of its time, and slows one on a small graph.
HUGE_PAGES = "THP_MEM_ALLOC_ENABLE"
PRELOADED = ["dgl", "torch_geometric", "rgsn.cli.jobs", "scripts.benchmark.harness"]

Timing = dict[str, Any]  # "seconds", and whatever else is worth keeping
Timings = dict[str, Timing]  # by the name of the work


class Entry(NamedTuple):
    """One process: `measure(device)` times one system on one or more pieces of work."""

    about: str
    system: str
    measure: Callable[[torch.device], Timings]
    huge_pages: bool = True  # for a peer


class Suite(NamedTuple):
    title: str
    entries: Callable[[torch.device], Iterable[Entry]]


def seconds(work: Callable[[], object], device: torch.device = CPU) -> float:
    synchronize = torch.get_device_module(device).synchronize
    synchronize()
    started = time.perf_counter()
    work()
    synchronize()
    return time.perf_counter() - started


def typical(work: Callable[[], object], device: torch.device = CPU, warm_up: int = 1) -> float:
    """The median of at least three calls."""
    for _ in range(warm_up):
        work()
    times = list[float]()
    while len(times) < 3 or sum(times) < BUDGET:
        times.append(seconds(work, device))
    return statistics.median(times)


def measured(entry: Entry, device_name: str) -> list[Timing]:
    device = choose_device(device_name)
    with torch_state(device, 0):  # TF32 for the peers too
        timings = entry.measure(device)
    peaks = provenance.peak_memory(device)
    peak = {"peak_gb": peaks.get("gpu", peaks["host"]) / 1e9}
    return [{"work": work, "system": entry.system} | peak | it for work, it in timings.items()]


def apart(entry: Entry, device: torch.device) -> list[Timing]:
    """In a new process, so that its memory is its own. CPU peers' are forks, to start sooner."""
    helped = entry.huge_pages and entry.system != OURS and device.type == "cpu"
    multiprocessing.set_forkserver_preload(PRELOADED)
    with (
        mock.patch.dict(os.environ, {HUGE_PAGES: "1"} if helped else {}),
        ProcessPoolExecutor(
            1, multiprocessing.get_context("forkserver" if helped else "spawn")
        ) as pool,
    ):
        try:
            return pool.submit(measured, entry, str(device)).result()
        except Exception as error:  # such as a lack of memory
            if entry.system == OURS:
                raise
            print(f"{entry.system} failed: {error!r}", flush=True)
            return [{"work": entry.about, "system": entry.system, "failed": type(error).__name__}]
