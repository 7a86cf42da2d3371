"""Incremental updates of R-GSN beside a full pass, through the library, on a graph like ogbn-mag.

python -m scripts.updates [--dataset synthetic-mag] [name=value ...]

The weights are untrained, which changes no timing.
"""

import argparse
import statistics
import time
from typing import Any

import numpy as np
import pandas as pd
import torch

import rgsn
from rgsn.cli import jobs
from rgsn.cli.config import configure
from rgsn.infer import infer
from rgsn.train import provenance
from rgsn.train.build import build_network
from scripts.timing import publish, seconds

CPU = torch.device("cpu")


def changes(dataset: rgsn.Dataset) -> dict[str, list[dict[str, Any]]]:
    """Arguments of `Live.update`, several of each kind."""
    rng, counts = np.random.default_rng(0), dataset.counts
    hub = int(dataset.graph.in_degrees(etype="has_topic").argmax())

    def written(count: int) -> dict[str, Any]:
        pairs = rng.integers([counts["author"], counts["paper"]], size=(count, 2))
        return {"add_edges": {"writes": pairs.tolist()}}

    def paper(number: int) -> dict[str, Any]:
        features = rng.normal(size=(1, dataset.features["paper"].shape[1]))
        edges = {"writes": [(rng.integers(counts["author"]), number)], "has_topic": [(number, hub)]}
        return {"nodes": {"paper": pd.DataFrame(features, [number])}, "add_edges": edges}

    return {
        "one author-paper edge": [written(1) for _ in range(50)],
        "100 such edges": [written(100) for _ in range(5)],
        "a new paper, in the field of all papers": [paper(counts["paper"] + n) for n in range(3)],
    }


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dataset", default="synthetic-mag", choices=["synthetic-mag", "mini-mag"])
    parser.add_argument("overrides", nargs="*", help="options of `rgsn train`")
    arguments = parser.parse_intermixed_args(argv)
    config = configure([f"dataset={arguments.dataset}", *arguments.overrides])
    dataset, settings = jobs.load(config), config.settings
    graph = rgsn.build_graph(dataset, settings)
    network = build_network(dataset, graph, settings).eval()
    weights = infer(network, graph).weights
    full = min(seconds(lambda: infer(network, graph, None, weights), CPU) for _ in range(2))
    started = time.perf_counter()
    live = rgsn.Predictor(network, weights, dataset, settings).live()
    live.update(add_edges={"writes": [(0, 0)]})  # indexes the ids
    setup = time.perf_counter() - started

    rows: list[dict[str, Any]] = [{"change": "a full pass", "seconds": full}]
    rows.append({"change": "going live, once", "seconds": setup})
    table = [
        ["Change", "Median (ms)", "Slowest (ms)", "Vectors recomputed", "Times a full pass's speed"]
    ]
    table += [[row["change"], f"{1000 * row['seconds']:,.0f}", "", "", ""] for row in rows]
    for name, cases in changes(dataset).items():
        times, counts = [], []
        for case in cases:
            started = time.perf_counter()
            counts.append(live.update(**case).recomputed)
            times.append(time.perf_counter() - started)
        median, count = statistics.median(times), statistics.median_low(counts)
        rows.append({"change": name, "seconds": median, "slowest": max(times), "recomputed": count})
        shown = [f"{1000 * value:,.1f}" for value in (median, max(times))]
        table.append([name, *shown, f"{count:,}", f"{full / median:,.1f}"])
    title = f"Incremental updates of R-GSN on {dataset.name} (a generated stand-in)"
    publish(
        config.results_folder("benchmark") / "updates-cpu",
        title,
        table,
        rows,
        provenance.describe(CPU),
    )


if __name__ == "__main__":
    main()
