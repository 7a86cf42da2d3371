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

from rgsn.device import choose_device
from rgsn.runs import provenance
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
    """One table of the benchmark: its title, and its entries on a device."""

    title: str
    entries: Callable[[torch.device], Iterable[Entry]]


def seconds(work: Callable[[], object], device: torch.device = CPU) -> float:
    """Times one call of `work`, including what it queued on `device`."""
    synchronize = torch.get_device_module(device).synchronize
    synchronize()
    started = time.perf_counter()
    work()
    synchronize()
    return time.perf_counter() - started


def median_seconds(
    work: Callable[[], object], device: torch.device = CPU, warm_up: int = 1
) -> float:
    """Returns the median time of at least three calls, repeated for `BUDGET` seconds."""
    for _ in range(warm_up):
        work()
    times = list[float]()
    while len(times) < 3 or sum(times) < BUDGET:
        times.append(seconds(work, device))
    return statistics.median(times)


def measure_here(entry: Entry, device_name: str) -> list[Timing]:
    """Runs an entry in this process. Returns a row for each piece of work."""
    device = choose_device(device_name)
    if device.type == "cuda":
        torch.cuda.init()
        torch.cuda.reset_peak_memory_stats(device)
    with torch_state(device, 0):  # TF32 for the peers too
        timings = entry.measure(device)
    peaks = provenance.peak_memory(device)
    peak = {"peak_gb": peaks["gpu" if device.type == "cuda" else "host"] / 1e9}
    return [{"work": work, "system": entry.system} | peak | it for work, it in timings.items()]


def measure_in_process(entry: Entry, device: torch.device) -> list[Timing]:
    """Runs an entry in a new process, so that its peak memory is its own.

    On a CPU a peer's process is forked from a server, to start sooner. A peer that fails gets a
    row that says so.
    """
    helped = entry.huge_pages and entry.system != OURS and device.type == "cpu"
    multiprocessing.set_forkserver_preload(PRELOADED)
    with (
        mock.patch.dict(os.environ, {HUGE_PAGES: "1"} if helped else {}),
        ProcessPoolExecutor(
            1, multiprocessing.get_context("forkserver" if helped else "spawn")
        ) as pool,
    ):
        try:
            return pool.submit(measure_here, entry, str(device)).result()
        except Exception as error:  # such as a lack of memory
            if entry.system == OURS:
                raise
            print(f"{entry.system} failed: {error!r}", flush=True)
            return [{"work": entry.about, "system": entry.system, "failed": type(error).__name__}]
