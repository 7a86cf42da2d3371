"""Incremental updates of R-GSN, through the library. Its weights are untrained."""

import functools
import statistics
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import torch

import rgsn
from rgsn.infer import infer
from rgsn.train.build import build_network
from scripts.benchmark.graphs import Job
from scripts.benchmark.harness import OURS, Entry, Suite, Timings, seconds

GRAPH = "synthetic-mag"


def changes(dataset: rgsn.Dataset) -> dict[str, list[dict[str, Any]]]:
    """Returns arguments of `Live.update`, several of each kind."""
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


def entries(device: torch.device) -> Iterator[Entry]:
    yield Entry(GRAPH, OURS, functools.partial(time_updates, Job(GRAPH)))


def time_updates(job: Job, device: torch.device) -> Timings:
    """Times a full pass, the start of a live model and each kind of change, on the CPU."""
    dataset, settings = job.load()
    graph = rgsn.build_graph(dataset, settings)
    network = build_network(dataset, graph, settings).eval()
    weights, made = infer(network, graph).weights, list[rgsn.Live]()

    def start() -> None:
        made.append(rgsn.Predictor(network, weights, dataset, settings).live())
        made[0].update(add_edges={"writes": [(0, 0)]})  # indexes the ids

    timings: Timings = {
        "a full pass, for comparison": {
            "seconds": seconds(lambda: infer(network, graph, None, weights))
        },
        "going live, once": {"seconds": seconds(start)},
    }
    counts = list[int]()

    def update(change: dict[str, Any]) -> None:
        counts.append(made[0].update(**change).recomputed)

    for work, cases in changes(dataset).items():
        times = [seconds(functools.partial(update, change)) for change in cases]
        recomputed = statistics.median_low(counts[-len(cases) :])
        timings[work] = {"seconds": statistics.median(times), "recomputed": recomputed}
    return timings


UPDATES = Suite("Incremental updates of R-GSN on synthetic-mag", entries)
