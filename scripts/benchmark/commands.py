"""Whole commands, from start to exit, with their data and the CPU's kernels cached."""

import functools
import os
import shutil
import statistics
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

import rgsn
from rgsn.graph.features import dense
from scripts.benchmark.harness import HUGE_PAGES, OURS, Entry, Suite, Timings, seconds
from scripts.benchmark.peers.libraries import PYG

ROOT = Path(__file__).parents[2]
TRAIN = "train dataset=imdb"
COMPARED = {"start-up: one epoch on imdb": 1, "75 epochs on imdb": 75}
SHORT, REPEATS = 20, 3  # a command of under this many seconds is repeated
# Each with what must have run before it.
ALONE = {
    "--help": "",
    TRAIN: "",
    "train dataset=dblp": "",
    f"{TRAIN} model=rgsn-plus": "",
    f"{TRAIN} row=table6/mgsn_sim_n": "",
    "predict run=runs out=out.csv": f"{TRAIN} train.epochs=1",
    "embed run=runs out=out.parquet": f"{TRAIN} train.epochs=1",
    "report": "",  # of a copy of this repository's results
    "grenn": "",
    "table table4 dataset=mini-mag seeds=3": "",
}
FULL_SIZE = {
    "cpu": "train dataset=synthetic-mag row=table4/rgsn2",
    "cuda": "table table4 dataset=synthetic-mag",
}


def entries(device: torch.device) -> Iterator[Entry]:
    for work, epochs in COMPARED.items():
        command = f"{TRAIN} train.epochs={epochs} train.early_stopping=false"
        yield Entry(work, OURS, functools.partial(time_command, work, command, ""))
        yield Entry(work, PYG, functools.partial(time_script, work, "imdb", epochs))
    for command, first in (ALONE | {FULL_SIZE[device.type]: ""}).items():
        work = f"`rgsn {command}`"
        yield Entry(work, OURS, functools.partial(time_command, work, command, first))


def time_command(work: str, command: str, first: str, device: torch.device) -> Timings:
    for word in f"{command} {first}".split():
        if word.startswith("dataset="):
            rgsn.load_dataset(word.removeprefix("dataset="))  # fills its cache
    lines = [["-m", "rgsn", *line.split()] for line in (first, command) if line]
    return {work: {"seconds": _timed(lines, device, {}), "peak_gb": None}}


def time_script(work: str, name: str, epochs: int, device: torch.device) -> Timings:
    dataset = rgsn.load_dataset(name)
    features = {name: dense(rows) for name, rows in dataset.features.items()}
    edges = {r: torch.stack(dataset.graph.edges(etype=r)) for r in dataset.schema.relations}
    edges = {r: pairs for r, pairs in edges.items() if r[0] in features and r[2] in features}
    with TemporaryDirectory() as folder:
        path = Path(folder) / "graph.pt"
        torch.save((features, edges, dataset.target, dataset.labels, dataset.splits), path)
        line = [str(Path(__file__).with_name("peers") / "pyg_script.py"), str(path), str(epochs)]
        return {work: {"seconds": _timed([line], device, {HUGE_PAGES: "1"}), "peak_gb": None}}


def _timed(lines: list[list[str]], device: torch.device, variables: dict[str, str]) -> float:
    """The last of these Python commands, in an empty folder each time."""
    paths = os.pathsep.join([str(ROOT), *filter(None, [os.environ.get("PYTHONPATH")])])
    hidden = {"CUDA_VISIBLE_DEVICES": ""} if device.type == "cpu" else {}
    environment = os.environ | variables | hidden | {"PYTHONPATH": paths}
    times = list[float]()
    while len(times) < REPEATS and sum(times[:1]) < SHORT:
        with TemporaryDirectory() as folder:
            environment["TORCHINDUCTOR_CACHE_DIR"] = f"{folder}/compiled"  # compiling is counted
            if "report" in lines[-1]:
                shutil.copytree(ROOT / "results", Path(folder) / "results")
            run = functools.partial(
                subprocess.run, cwd=folder, env=environment, check=True, stdout=subprocess.DEVNULL
            )
            spent = [seconds(functools.partial(run, [sys.executable, *line])) for line in lines]
        times.append(spent[-1])
    return statistics.median(times)


COMMANDS = Suite("Whole commands", entries)
