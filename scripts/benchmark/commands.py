"""Whole commands, from start to exit, with their data and the CPU's kernels cached."""

import functools
import os
import shlex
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
from scripts.benchmark import links, loading, rewriting
from scripts.benchmark.harness import HUGE_PAGES, OURS, Entry, Suite, Timings, seconds
from scripts.benchmark.peers.libraries import PYG

ROOT = Path(__file__).parents[2]
TRAIN = "train dataset=imdb"
COMPARED = {"start-up: one epoch on imdb": 1, "75 epochs on imdb": 75}
SHORT, REPEATS = 4, 3  # a sequence is repeated if none of its commands takes this many seconds
PROGRAMS = {"python": [], "rgsn": ["-m", "rgsn"], "torchrun": ["-m", "torch.distributed.run"]}
QUICKSTART = "rgsn table table4 dataset=mini-mag seeds=3"
TABLES = "dataset=tables dataset.path=graph.yaml"
USES = [
    "rgsn predict run=runs",
    "rgsn embed run=runs out=vectors.parquet",
    "rgsn explain run=runs node=item-00000000",
]


class Sequence(NamedTuple):
    """Commands that run one after another in one folder, where `prepare` has put their files."""

    commands: list[str]
    about: str = ""
    prepare: Callable[[Path], object] | None = None


def with_tables(edges: int) -> Sequence:
    """Returns the commands that train R-GSN on generated tables and use the model."""
    commands = [
        f"rgsn data {TABLES}",
        f"rgsn train {TABLES} model=rgsn train.epochs=1",
        *USES,
        "rgsn predict run=runs dataset.path=newer.yaml",
        "rgsn update run=runs dataset.path=graph.yaml",
        "rgsn update run=runs dataset.path=newer.yaml",
    ]
    return Sequence(commands, f", {edges:,} edges", functools.partial(write_versions, edges))


def with_default_model(edges: int) -> Sequence:
    """Returns the commands that train the default model, to its end, and use it."""
    prepare = functools.partial(write_versions, edges)
    return Sequence(["rgsn train", *USES], f", the default model, {edges:,} edges", prepare)


def with_times() -> Sequence:
    """Returns the commands from a shop's tables to a forecast."""
    commands = ["init roastery predict=customers forecast=orders", "train", "predict"]
    prepare = functools.partial(copy_folder, ROOT / "examples" / "roastery")
    return Sequence([f"rgsn {command}" for command in commands], ", a forecast", prepare)


def with_links(count: int) -> Sequence:
    """Returns the commands that learn generated links and list each user's best."""
    prepare = functools.partial(links.generate, scale=count / links.LINKS)
    return Sequence(["rgsn train", "rgsn predict top=10"], f", {count:,} links", prepare)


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
    commands += ["top user=reader count=5"]  # the first list after a change fills a cache
    prepare = functools.partial(write_engagements, count)
    return Sequence([f"rgsn recommend {c}" for c in commands], f", {count:,} engagements", prepare)


def write_engagements(count: int, folder: Path) -> None:
    """Writes generated engagements, and one more by a new reader."""
    engagements = rewriting.generate(count, "long-tail")
    engagements.to_csv(folder / "all.csv", index=False)
    engagements.head(1).assign(user="reader").to_csv(folder / "one.csv", index=False)


def copy_folder(source: Path, folder: Path) -> None:
    """Copies `source` into `folder`."""
    shutil.copytree(source, folder / source.name)


SEQUENCES = [
    Sequence(['python -c "import torch"'], ", for comparison"),
    Sequence(["rgsn --help"]),
    Sequence([f"rgsn {TRAIN}"]),
    Sequence(["rgsn train dataset=dblp"]),
    Sequence([f"rgsn {TRAIN} model=rgsn-plus"]),
    Sequence([f"rgsn {TRAIN} row=table6/mgsn_sim_n"]),
    Sequence(["rgsn tune dataset=mini-mag trials=5"]),
    Sequence(["rgsn train -m dataset=mini-mag model=rgcn,rgsn seed=0,1,2", "rgsn compare"]),
    Sequence([QUICKSTART], ", which is `make quickstart`"),
    Sequence(
        ["rgsn report"], ", of this repository", functools.partial(copy_folder, ROOT / "results")
    ),
    Sequence(["rgsn grenn"]),
    with_default_model(10**4),
    with_times(),
    with_links(10**5),
    *map(with_tables, (10**4, 10**7)),
    *map(with_engagements, (10**4, 10**6)),
]
ON_CPU = [Sequence(["torchrun --standalone --nproc-per-node 2 -m rgsn train dataset=mini-mag"])]


def entries(device: torch.device) -> Iterator[Entry]:
    """One for each sequence, and training on IMDB beside a PyG script."""
    for work, epochs in COMPARED.items():
        train = Sequence([f"rgsn {TRAIN} train.epochs={epochs} train.early_stopping=false"])
        yield Entry(work, OURS, functools.partial(time_commands, [work], train))
        yield Entry(work, PYG, functools.partial(time_script, work, "imdb", epochs))
    for sequence in SEQUENCES + ON_CPU * (device.type == "cpu"):
        works = [f"`{command}`{sequence.about}" for command in sequence.commands]
        yield Entry(" ".join(works), OURS, functools.partial(time_commands, works, sequence))


def time_commands(works: list[str], sequence: Sequence, device: torch.device) -> Timings:
    """Times each command of `sequence`."""
    lines = [shlex.split(command) for command in sequence.commands]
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
    # As in a user's install: W&B logs offline, and Python keeps its bytecode.
    usual = {"PYTHONPATH": paths, "WANDB_MODE": "offline", "PYTHONDONTWRITEBYTECODE": ""}
    environment = os.environ | variables | hidden | usual
    rounds = list[list[float]]()
    while not rounds or (len(rounds) < REPEATS and max(rounds[0]) < SHORT):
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
