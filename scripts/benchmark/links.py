"""Link prediction beside implicit's ALS, EASE and LightGCN, with each one's validation score.

    make benchmark SUITES=links                        # through the library, in a few minutes
    python -m scripts.benchmark.links                  # a million users; results/links/scale.json
    python -m scripts.benchmark.links --scale 0.1 --out small.json

All systems learn from the same training links, and no peer was tuned on the generated ones. rgsn's
training includes scoring every validation and test user; a peer's scoring is not timed.
For a million users each command runs in a process of its own, from a Parquet file to one of lists.
"""

import argparse
import functools
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd
import torch
import yaml

import rgsn
from rgsn.environment import Paths
from rgsn.outputs import write_output
from rgsn.tasks.links import LinkRanking
from rgsn.tasks.ranking import Queries, in_chunks, link_matrix, ranking_scores
from scripts.benchmark import link_peers
from scripts.benchmark.harness import OURS, Entry, Suite, Timings, seconds

USERS, ITEMS, LINKS = 10**6, 10**5, 10**7
TASTE_SIZE, LOYALTY, TOP = 200, 0.8, 10  # items in a taste; the share of links within a user's two
SCORED = 20_000  # users whose links score a peer at the full scale
CHUNK_LENGTH = 2**12  # a peer ranks for 1,024 users at once
MOVIELENS = "movielens-directors"  # timed too, if it is in $RGSN_DATA
SCALES, WARM_UP = (0.01, 0.1), 2e-4
LIGHTGCN = "PyG's LightGCN"  # which would take many minutes at the larger scale
PEERS = {"implicit's ALS": link_peers.als, "EASE": link_peers.ease, LIGHTGCN: link_peers.lightgcn}


def generate(folder: Path, scale: float) -> None:
    """Users with two tastes each, and skewed numbers of links for users and for items."""
    random = np.random.default_rng(0)
    users, items, links = (round(count * scale) for count in (USERS, ITEMS, LINKS))
    activity, drawn = random.lognormal(0, 0.8, users), round(1.1 * links)
    user = np.append(np.arange(users), random.choice(users, drawn, p=activity / activity.sum()))
    tastes = (items // TASTE_SIZE * random.random((users, 2)) ** 1.5).astype(int)
    taste = tastes[user, random.integers(2, size=len(user))]
    liked = taste * TASTE_SIZE + (TASTE_SIZE * random.random(len(user)) ** 2.5).astype(int)
    other = (items * random.random(len(user)) ** 3).astype(int)
    item = np.where(random.random(len(user)) < LOYALTY, liked, other)
    table = pd.DataFrame({"user": user, "item": item}).drop_duplicates()[:links]
    parts = random.choice(3, len(table), p=[0.8, 0.1, 0.1])
    table["split"] = pd.Categorical.from_codes(parts, pd.Index(["train", "valid", "test"]))
    table.to_parquet(folder / "links.parquet", index=False)
    ends = {side: {"node": n, "column": n} for side, n in [("source", "user"), ("target", "item")]}
    description = {
        "nodes": {"user": {}, "item": {}},
        "edges": [{"file": "links.parquet", "relation": "bought", **ends}],
        "predict": {"link": "bought", "split": "split"},
    }
    (folder / "graph.yaml").write_text(yaml.safe_dump(description))


def entries(device: torch.device) -> Iterator[Entry]:
    """Each system on each data set. The peers, and rgsn's first stage, run on a CPU alone."""
    inputs: dict[str, float | Path] = {f"{USERS * scale:,.0f} users": scale for scale in SCALES}
    if (folder := Path(Paths().data).expanduser() / MOVIELENS).is_dir():
        inputs = {MOVIELENS: folder} | inputs
    for about, source in inputs.items() if device.type == "cpu" else ():
        for system in (OURS, *PEERS):
            if system != LIGHTGCN or isinstance(source, Path) or source == SCALES[0]:
                yield Entry(about, system, functools.partial(time_links, about, source, system))


def time_links(about: str, source: float | Path, system: str, device: torch.device) -> Timings:
    """Times training, and every user's top list, from a data set that is in memory."""
    _time_links(about, WARM_UP, system)  # which imports modules, and loads kernels
    return _time_links(about, source, system)


def _time_links(about: str, source: float | Path, system: str) -> Timings:
    from experiments.links import movielens

    with tempfile.TemporaryDirectory() as folder:
        if isinstance(source, Path):
            dataset = movielens(source)
        else:
            generate(Path(folder), source)
            dataset = rgsn.from_tables(Path(folder) / "graph.yaml")
    task, made = cast(LinkRanking, dataset.task), list[Any]()
    if system == OURS:
        training = seconds(lambda: made.append(rgsn.Predictor.fit(dataset)))
        listing, score = seconds(lambda: made[0].predict(top=TOP)), made[0].metrics["valid_ndcg_20"]
    else:
        training = seconds(lambda: made.append(PEERS[system](task)))
        everyone = task.queries(task.everything(), np.arange(task.sizes[0]))
        listing = seconds(lambda: [made[0](q, TOP) for q in in_chunks(everyone, CHUNK_LENGTH)])
        score = ndcg_20(made[0], task.queries(task.episodes("valid")[0]))
    return {
        f"train, {about}": {"seconds": training, "score": score},
        f"every top {TOP}, {about}": {"seconds": listing},
    }


def ndcg_20(rank: link_peers.Ranker, queries: Queries) -> float:
    """A peer's main score."""
    return ranking_scores((rank(q, 20), q) for q in in_chunks(queries, CHUNK_LENGTH))["ndcg_20"]


LINK_PREDICTION = Suite("Link prediction, with the validation NDCG@20", entries)


def als(folder: Path) -> None:
    """Trains ALS, and writes each user's top list less all of the user's links."""
    table = pd.read_parquet(folder / "links.parquet")
    shape = int(table.user.max()) + 1, int(table.item.max()) + 1
    train, valid, test = (
        link_matrix(table.user[table.split == split], table.item[table.split == split], shape)
        for split in ("train", "valid", "test")
    )
    rank, seen, users = link_peers.als_on(train), train + valid, np.arange(shape[0])
    everyone = Queries(users, seen + test, test, train.sum(axis=0))
    found = zip(*(rank(q, TOP) for q in in_chunks(everyone, CHUNK_LENGTH)), strict=True)
    targets, scores = (np.concatenate(part).ravel() for part in found)
    lists = {"source": users.repeat(TOP), "target": targets, "score": scores}
    pd.DataFrame(lists).to_parquet(folder / "als.parquet")
    some = np.flatnonzero(np.diff(test.indptr))
    some = np.sort(np.random.default_rng(0).permutation(some)[:SCORED])
    score = ndcg_20(rank, Queries(some, seen[some], test[some], everyone.popularity))
    (folder / "als.json").write_text(json.dumps({"ndcg_20": score}))


def measured(*arguments: str) -> dict[str, float]:
    """Runs Python with these arguments. Returns its wall and CPU seconds and its peak memory."""
    started, process = time.perf_counter(), subprocess.Popen([sys.executable, *arguments])
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{' '.join(arguments)} failed.")
    found = {
        "seconds": round(time.perf_counter() - started, 1),
        "cpu_seconds": round(usage.ru_utime + usage.ru_stime, 1),
        "peak_gib": round(usage.ru_maxrss / 2**20, 2),
    }
    print(*arguments[1:3], found, flush=True)
    return found


def compare(folder: Path, scale: float) -> dict[str, Any]:
    """Generates the data in `folder`, and measures both systems on it."""
    measured("-m", __spec__.name, "--scale", str(scale), "--generate", str(folder))
    places = [f"paths.{name}={folder / name}" for name in ("runs", "cache")]
    data = "dataset=tables", f"dataset.path={folder / 'graph.yaml'}", "wandb.mode=disabled"
    out = f"run={folder / 'runs'}", f"top={TOP}", f"out={folder / 'lists.parquet'}"
    results: dict[str, Any] = {
        "rgsn train": measured("-m", "rgsn", "train", *data, *places),
        "rgsn predict": measured("-m", "rgsn", "predict", *out),
        "implicit ALS": measured("-m", __spec__.name, "--als", str(folder)),
    }
    record = json.loads(next(folder.glob("runs/*/*/record.json")).read_text())
    theirs, table = (
        json.loads((folder / "als.json").read_text()),
        pd.read_parquet(folder / "links.parquet"),
    )
    results["test_ndcg_20"] = {
        "rgsn": record["metrics"]["test_ndcg_20"],
        "popularity": record["baseline"]["test_ndcg_20"],
        f"implicit ALS, on {SCORED:,} of the users": theirs["ndcg_20"],
    }
    sizes = {"users": table.user.nunique(), "items": table.item.nunique(), "links": len(table)}
    sizes["rows written"] = len(pd.read_parquet(folder / "lists.parquet", columns=["rank"]))
    return (
        sizes | results | {"load_average": os.getloadavg()[1], "provenance": record["provenance"]}
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1.0)
    parser.add_argument("--out", type=Path, default=Path("results/links/scale.json"))
    for step in ("--generate", "--als"):
        parser.add_argument(step, type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.generate:
        generate(options.generate, options.scale)
    elif options.als:
        als(options.als)
    else:
        with tempfile.TemporaryDirectory() as folder:
            text = json.dumps(compare(Path(folder), options.scale), indent=2)
        write_output(options.out, text + "\n")
        print(text)


if __name__ == "__main__":
    main()
