"""Trains on a large generated table of links and writes every top list, beside implicit's ALS.

    python -m scripts.benchmark.links                  # a million users; results/links/scale.json
    python -m scripts.benchmark.links --scale 0.1 --out small.json

Each command runs in a process of its own, from the same Parquet file to a Parquet file of lists.
Both systems learn from the training links, and are scored on the same test links. ALS's settings
are the library's defaults but for 64 factors and a confidence of 10; they were not tuned.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import yaml
from scipy.sparse import csr_matrix  # the only form that implicit takes

from rgsn.outputs import write_output

USERS, ITEMS, LINKS = 10**6, 10**5, 10**7
TASTE_SIZE, LOYALTY, TOP = 200, 0.8, 10  # items in a taste; the share of links within a user's two
CHUNK, SCORED = 1000, 20_000  # users that ALS ranks at once; those whose test links are scored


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


def als(folder: Path) -> None:
    """Trains ALS, and writes each user's top list less all of the user's links."""
    from implicit.als import AlternatingLeastSquares
    from threadpoolctl import threadpool_limits  # type: ignore[import-untyped]

    from rgsn.tasks.ranking import Lists, Queries, link_matrix, ranking_scores

    table = pd.read_parquet(folder / "links.parquet")
    shape = int(table.user.max()) + 1, int(table.item.max()) + 1
    train, valid, test = (
        link_matrix(table.user[table.split == split], table.item[table.split == split], shape)
        for split in ("train", "valid", "test")
    )
    with threadpool_limits(1, "blas"):  # as the library asks
        model = AlternatingLeastSquares(64, alpha=10, random_state=0)
        model.fit(csr_matrix(train, dtype=np.float32), show_progress=False)
    known, users = csr_matrix(train + valid + test, dtype=np.float32), np.arange(shape[0])
    chunks = np.array_split(users, len(users) // CHUNK + 1)
    found = zip(*(model.recommend(ids, known[ids], TOP) for ids in chunks), strict=True)
    targets, scores = (np.concatenate(part).ravel() for part in found)
    lists = {"source": users.repeat(TOP), "target": targets, "score": scores}
    pd.DataFrame(lists).to_parquet(folder / "als.parquet")
    some, seen = np.flatnonzero(np.diff(test.indptr)), train + valid
    some = np.sort(np.random.default_rng(0).permutation(some)[:SCORED])
    ranked = Lists(*model.recommend(some, csr_matrix(seen[some], dtype=np.float32), 20))
    metrics = ranking_scores([(ranked, Queries(some, seen[some], test[some], train.sum(axis=0)))])
    (folder / "als.json").write_text(json.dumps(metrics))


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
