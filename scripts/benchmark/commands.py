"""Whole commands, from start to exit, with their data and the CPU's kernels cached."""

import functools
import os
import shutil
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import torch

import rgsn
from rgsn.graph.features import dense
from scripts.benchmark import loading, rewriting
from scripts.benchmark.harness import HUGE_PAGES, OURS, Entry, Suite, Timings, seconds
from scripts.benchmark.peers.libraries import PYG

ROOT = Path(__file__).parents[2]
TRAIN = "train dataset=imdb"
COMPARED = {"start-up: one epoch on imdb": 1, "75 epochs on imdb": 75}
SHORT, REPEATS = 20, 3  # commands that take under this many seconds in all are repeated
PROGRAMS = {"rgsn": ["-m", "rgsn"], "torchrun": ["-m", "torch.distributed.run"]}
SWEEP = "rgsn train -m dataset=mini-mag model=rgcn,rgsn seed=0,1,2"
USES = ["rgsn predict run=runs", "rgsn embed run=runs out=vectors.parquet"]


class Sequence(NamedTuple):
    """Commands that run one after another in one folder, where `prepare` has put their files."""

    commands: list[str]
    about: str = ""
    prepare: Callable[[Path], object] | None = None


def with_tables(edges: int) -> Sequence:
    """Returns the commands that train on generated tables and use the model."""
    tables = "dataset=tables dataset.path=graph.yaml"
    commands = [
        f"rgsn data {tables}",
        f"rgsn train {tables} train.epochs=1",
        *USES,
        "rgsn explain run=runs node=item-00000000",
        "rgsn predict run=runs dataset.path=newer.yaml",
        "rgsn update run=runs dataset.path=graph.yaml",
        "rgsn update run=runs dataset.path=newer.yaml",
    ]
    return Sequence(commands, f", {edges:,} edges", functools.partial(write_versions, edges))


def write_versions(edges: int, folder: Path) -> None:
    """Writes tables, and a newer version of them with one more edge."""
    loading.write_tables(folder, edges)
    shutil.copy(folder / "edges.csv", folder / "newer.csv")
    with (folder / "newer.csv").open("a") as newer:
        newer.write("user-00000000,item-00000000\n")
    (folder / "newer.yaml").write_text(loading.GRAPH.replace("edges.csv", "newer.csv"))


def with_engagements(count: int) -> Sequence:
    """Returns the recommender's commands on generated engagements."""
    commands = ["fit engagements=all.csv", "add engagements=one.csv", "top user=reader"]
    prepare = functools.partial(write_engagements, count)
    return Sequence([f"rgsn recommend {c}" for c in commands], f", {count:,} engagements", prepare)


def write_engagements(count: int, folder: Path) -> None:
    engagements = rewriting.generate(count, "long-tail")
    engagements.to_csv(folder / "all.csv", index=False)
    engagements.head(1).assign(user="reader").to_csv(folder / "one.csv", index=False)


def copy_results(folder: Path) -> None:
    shutil.copytree(ROOT / "results", folder / "results")


SEQUENCES = [
    Sequence(["rgsn --help"]),
    Sequence([f"rgsn {TRAIN}"]),
    Sequence(["rgsn train dataset=dblp"]),
    Sequence([f"rgsn {TRAIN} model=rgsn-plus"]),
    Sequence([f"rgsn {TRAIN} row=table6/mgsn_sim_n"]),
    Sequence(["rgsn tune dataset=mini-mag trials=5"]),
    Sequence([SWEEP, "rgsn compare"]),
    Sequence([f"{SWEEP} hydra/launcher=joblib"]),
    Sequence(["rgsn table table4 dataset=mini-mag seeds=3"]),
    Sequence(["rgsn report"], ", of this repository", copy_results),
    Sequence(["rgsn grenn"]),
    *map(with_tables, (10**4, 10**7)),
    *map(with_engagements, (10**4, 10**6)),
]
BY_DEVICE = {
    "cpu": [
        Sequence(["torchrun --standalone --nproc-per-node 2 -m rgsn train dataset=mini-mag"]),
        Sequence(["rgsn train dataset=synthetic-mag row=table4/rgsn2"]),
    ],
    "cuda": [Sequence(["rgsn table table4 dataset=synthetic-mag"])],
}


def entries(device: torch.device) -> Iterator[Entry]:
    for work, epochs in COMPARED.items():
        train = Sequence([f"rgsn {TRAIN} train.epochs={epochs} train.early_stopping=false"])
        yield Entry(work, OURS, functools.partial(time_commands, [work], train))
        yield Entry(work, PYG, functools.partial(time_script, work, "imdb", epochs))
    for sequence in SEQUENCES + BY_DEVICE[device.type]:
        works = [f"`{command}`{sequence.about}" for command in sequence.commands]
        yield Entry(" ".join(works), OURS, functools.partial(time_commands, works, sequence))


def time_commands(works: list[str], sequence: Sequence, device: torch.device) -> Timings:
    """Times each command of `sequence`."""
    lines = [command.split() for command in sequence.commands]
    for word in {word for line in lines for word in line} - {"dataset=tables"}:
        if word.startswith("dataset="):
            rgsn.load_dataset(word.removeprefix("dataset="))  # fills its cache
    calls = [[*PROGRAMS[program], *arguments] for program, *arguments in lines]
    times = _timed(calls, device, {}, sequence.prepare)
    return {w: {"seconds": spent, "peak_gb": None} for w, spent in zip(works, times, strict=True)}


def time_script(work: str, name: str, epochs: int, device: torch.device) -> Timings:
    """Times a plain PyG script that trains on the same graph."""
    dataset = rgsn.load_dataset(name)
    features = {name: dense(rows) for name, rows in dataset.features.items()}
    edges = {r: torch.stack(dataset.graph.edges(etype=r)) for r in dataset.schema.relations}
    edges = {r: pairs for r, pairs in edges.items() if r[0] in features and r[2] in features}
    with TemporaryDirectory() as folder:
        path = Path(folder) / "graph.pt"
        torch.save((features, edges, dataset.target, dataset.labels, dataset.splits), path)
        line = [str(Path(__file__).with_name("peers") / "pyg_script.py"), str(path), str(epochs)]
        (spent,) = _timed([line], device, {HUGE_PAGES: "1"})
        return {work: {"seconds": spent, "peak_gb": None}}


def _timed(
    lines: list[list[str]],
    device: torch.device,
    variables: dict[str, str],
    prepare: Callable[[Path], object] | None = None,
) -> list[float]:
    """Returns each Python command's median time. Every round runs in a new folder."""
    paths = os.pathsep.join([str(ROOT), *filter(None, [os.environ.get("PYTHONPATH")])])
    hidden = {"CUDA_VISIBLE_DEVICES": ""} if device.type == "cpu" else {}
    environment = os.environ | variables | hidden | {"PYTHONPATH": paths}
    rounds = list[list[float]]()
    while not rounds or (len(rounds) < REPEATS and sum(rounds[0]) < SHORT):
        with TemporaryDirectory() as folder:
            environment["TORCHINDUCTOR_CACHE_DIR"] = f"{folder}/compiled"  # compiling is counted
            if prepare:
                prepare(Path(folder))
                environment["RGSN_CACHE"] = f"{folder}/cache"
            run = functools.partial(
                subprocess.run, cwd=folder, env=environment, check=True, stdout=subprocess.DEVNULL
            )
            calls = (functools.partial(run, [sys.executable, *line]) for line in lines)
            rounds.append(list(map(seconds, calls)))
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


COMMANDS = Suite("Whole commands", entries)
