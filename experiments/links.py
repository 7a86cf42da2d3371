"""Link prediction beside popularity, EASE and LightGCN, and beside repeating the past.

    python -m experiments.links                    # needs $RGSN_DATA/movielens-directors and rel-f1
    python -m experiments.links seeds=3 embedders=false

All systems rank the same candidates, and are scored by the same code. Each baseline's settings and
epoch are chosen on validation. The tables go to results/links.
"""

import json
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from numpy.typing import NDArray

import rgsn
from rgsn.cli.config import configure
from rgsn.cli.options import parse
from rgsn.data.relbench import load_relbench
from rgsn.environment import Paths
from rgsn.links.snapshot import Snapshot
from rgsn.links.walks import Step, Steps
from rgsn.metric import LOSS
from rgsn.outputs import write_output
from rgsn.report.page import Grid, Page, markdown
from rgsn.runs import provenance
from rgsn.settings import Settings
from rgsn.tasks.links import Episode, LinkRanking
from rgsn.tasks.ranking import Lists, ranking_scores

Scores = dict[str, float]
PENALTIES = 50, 100, 200, 400, 800  # EASE's
DECAYS, LIGHTGCN_EPOCHS, LIGHTGCN_BATCH = (1e-4, 1e-3), 150, 8192
EMBEDDER_EPOCHS = 20
YEAR = 365 * 86_400.0


@dataclass
class Options:
    """`embedders` also trains R-GSN and R-GCN, once each, which takes minutes."""

    seeds: int = 3
    embedders: bool = True
    paths: Paths = field(default_factory=Paths)


def movielens(folder: Path, **predict: str) -> rgsn.Dataset:
    """Every rating is a link, and the table's own split is used."""
    ratings, posts = folder / "engagements.csv.gz", folder / "posts.csv"
    user, post, author = ({"node": name, "column": name} for name in ("user", "post", "author"))
    description = {
        "nodes": {"user": {}, "post": {"file": posts, "id": "post"}, "author": {}},
        "edges": [
            {"file": ratings, "relation": "rated", "source": user, "target": post},
            {"file": posts, "relation": "by", "source": post, "target": author},
        ],
        "predict": {"link": "rated", "split": "split", **predict},
    }
    return rgsn.from_tables(description, folder.name)


def scored(task: LinkRanking, scores_at: Callable[[Episode], NDArray], *splits: str) -> Scores:
    """The metrics of a baseline that gives a matrix of all pairs, as these small graphs allow."""
    found: Scores = {}
    for split in splits:
        asked = [(scores_at(episode), task.queries(episode)) for episode in task.episodes(split)]
        lists = [(Lists.of_all(x[q.sources].astype(np.float32), q.known), q) for x, q in asked]
        found |= {f"{split}_{k}": v for k, v in ranking_scores(lists, task.map_k).items()}
    return found


def best_of(task: LinkRanking, tried: Iterator[tuple[str, NDArray]]) -> tuple[str, Scores]:
    """The setting whose scores rank the validation links best. Only it is scored on the test."""
    main = task.metrics[0].on("valid").name
    name, best = max(tried, key=lambda pair: scored(task, lambda _: pair[1], "valid")[main])
    return name, scored(task, lambda _: best, "valid", "test")


def ease(task: LinkRanking) -> Iterator[tuple[str, NDArray]]:
    """Exact EASE (Steck, 2019), by Woodbury's identity, since there are fewer users than films."""
    x = task.matrix(task.splits["train"]).toarray().astype(np.float64)
    for penalty in PENALTIES:
        solved = np.linalg.solve(x @ x.T + penalty * np.eye(len(x)), x)
        yield f"λ = {penalty}", x @ x.T @ solved / (1 - (x * solved).sum(0))


def lightgcn(task: LinkRanking) -> Iterator[tuple[str, NDArray]]:
    """PyG's LightGCN with 3 layers of 64, trained by BPR; its scores every tenth epoch."""
    from torch_geometric.nn import LightGCN
    from torch_geometric.nn.conv.gcn_conv import gcn_norm
    from torch_geometric.utils import to_torch_csr_tensor

    (users, items), table = task.sizes, task.table.select(task.splits["train"])
    links = torch.stack([table.sources, table.targets + users])
    edges, weights = gcn_norm(
        torch.cat([links, links.flip(0)], 1), None, users + items, False, False
    )
    adjacency = to_torch_csr_tensor(edges, weights, users + items)
    for decay in DECAYS:
        torch.manual_seed(0)
        model = LightGCN(users + items, 64, 3, normalize=False)
        optimizer = torch.optim.Adam(model.parameters(), 0.01)
        for epoch in range(1, LIGHTGCN_EPOCHS + 1):
            for batch in links[:, torch.randperm(links.shape[1])].split(LIGHTGCN_BATCH, 1):
                negatives = torch.stack([batch[0], users + torch.randint(items, batch[0].shape)])
                pairs = torch.cat([batch, negatives], 1)
                good, bad = model(adjacency, pairs).chunk(2)
                optimizer.zero_grad()
                model.recommendation_loss(good, bad, pairs.unique(), decay).backward()
                optimizer.step()
            if epoch % 10 == 0:
                vectors = model.get_embedding(adjacency).detach()
                yield f"L2 {decay:g}, epoch {epoch}", (vectors[:users] @ vectors[users:].T).numpy()


def repeated(dataset: rgsn.Dataset) -> tuple[str, Scores]:
    """The circuits of each driver's results so far, with a half-life; then the popular ones."""
    task, origins = cast(LinkRanking, dataset.task), dataset.given_edges()
    ends = [("results", "drivers"), ("results", "races"), ("races", "circuits")]
    keys = [next(relation for relation in origins if relation[::2] == pair) for pair in ends]

    def counts(episode: Episode, years: float) -> NDArray:
        steps = Steps(Snapshot(dataset, episode), years * YEAR)
        own = steps.matrix(Step(keys[0], True), 1) @ steps.matrix(Step(keys[1]))
        visits = (own @ steps.matrix(Step(keys[2]))).toarray()
        return visits + 1e-6 * visits.mean(0)

    def scores(years: float, *splits: str) -> Scores:
        return scored(task, lambda episode: counts(episode, years), *splits)

    best = max((0.5, 1, 2, 4, 1000), key=lambda years: scores(years, "valid")["valid_map_10"])
    return f"half-life {best:g} years", scores(best, "valid", "test")


def timed(system: str, work: Callable[[], tuple[str, Scores]]) -> dict[str, Any]:
    """A row of a table."""
    started = time.process_time()
    chosen, scores = work()
    row = {"system": system, "chosen": chosen, "cpu_seconds": time.process_time() - started}
    print(row | scores, flush=True)
    return row | scores


def trained(dataset: rgsn.Dataset, model: str, seeds: int) -> list[dict[str, Any]]:
    """A row for each seed of one of our models."""

    def run(seed: int) -> tuple[str, Scores]:
        named = {"auto": rgsn.auto_settings, "rgsn-plus": rgsn.plus_settings}
        options = ["dataset=tables", "dataset.path=unread", f"model={model}"]
        options.append(f"train.epochs={EMBEDDER_EPOCHS}")
        settings: Settings = (
            named[model](dataset) if model in named else configure(options).settings
        )
        settings.seed = seed
        return f"{EMBEDDER_EPOCHS} epochs" * (model not in named), rgsn.fit(
            dataset, settings
        ).metrics

    return [timed(model, lambda: run(seed)) for seed in range(seeds)]  # noqa: B023


def publish(folder: Path, name: str, title: str, dataset: rgsn.Dataset, rows: list[dict]) -> None:
    """Writes the rows, and their table: the main metric on validation, and all on the test."""
    metrics = [metric for metric in dataset.task.metrics if metric != LOSS]
    shown = [metrics[0].on("valid"), *(metric.on("test") for metric in metrics)]
    lines = []
    for system in dict.fromkeys(row["system"] for row in rows):
        own = [row for row in rows if row["system"] == system]
        columns = [[row[metric.name] for row in own] for metric in shown]
        cells = [
            f"{np.mean(x):.4f}" + (f" ± {np.std(x, ddof=1):.4f}" if x[1:] else "") for x in columns
        ]
        label = system + f" ({own[0]['chosen']})" * bool(own[0]["chosen"])
        lines.append([label, *cells, f"{np.mean([row['cpu_seconds'] for row in own]):.0f}"])
    header = ["System", *(metric.words for metric in shown), "CPU seconds"]
    grid = Grid([("", header)], "l" + "r" * (len(header) - 1), lines)
    note = "± is the standard deviation over seeds. A baseline's seconds include all its settings."
    about = {"provenance": provenance.describe(torch.device("cpu")), "rows": rows}
    write_output(folder / f"{name}.json", json.dumps(about, indent=1) + "\n")
    write_output(folder / f"{name}.md", markdown(Page(title, [grid], "", [note], [])))


def main(arguments: list[str]) -> None:
    options = parse(Options, arguments)
    data, out = Path(options.paths.data).expanduser(), Path(options.paths.results) / "links"
    dataset = movielens(data / "movielens-directors")
    task = cast(LinkRanking, dataset.task)
    rows = [
        timed("Popularity", lambda: ("", task.baseline())),
        timed("EASE", lambda: best_of(task, ease(task))),
        timed("LightGCN, of PyG", lambda: best_of(task, lightgcn(task))),
    ]
    for model in ("rgcn", "rgsn") if options.embedders else ():
        rows += trained(dataset, model, 1)
    rows += trained(dataset, "rgsn-plus", options.seeds) + trained(dataset, "auto", options.seeds)
    publish(out, "movielens-directors", "Ranking films on movielens-directors", dataset, rows)

    dataset = movielens(data / "movielens-directors", value="strength")
    rows = [timed("Median", lambda: ("", dataset.task.baseline()))]
    rows += trained(dataset, "auto", options.seeds)
    publish(out, "movielens-values", "Predicting ratings on movielens-directors", dataset, rows)

    dataset = load_relbench(data / "rel-f1", "driver-circuit-compete", paths=options.paths)
    rows = [timed("Popularity", lambda: ("", dataset.task.baseline()))]
    rows += [timed("Repeating the past", lambda: repeated(dataset))]
    rows += trained(dataset, "auto", options.seeds)
    publish(out, "driver-circuit-compete", "rel-f1: driver-circuit-compete", dataset, rows)


if __name__ == "__main__":
    main(sys.argv[1:])
