"""Incremental updates of R-GSN, through the library. Its weights are untrained.

No peer has such updates. DGL predicts again for the nodes that a change can reach.
"""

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
from scripts.benchmark.peers import libraries
from scripts.benchmark.peers.batches import targets_first
from scripts.benchmark.peers.twin import Twin

GRAPH = "synthetic-mag"
FULL_PASS = "a full pass, for comparison"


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
    yield Entry(GRAPH, libraries.DGL, functools.partial(time_dgl, Job(GRAPH)))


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
        FULL_PASS: {"seconds": seconds(lambda: infer(network, graph, None, weights))},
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


@torch.no_grad()
def time_dgl(job: Job, device: torch.device) -> Timings:
    """Times DGL finding the papers that new edges reach, and predicting from their neighbourhoods.

    Its edit of the graph is free, since it runs on the graph as it was. Where a full pass over
    ready-made blocks is quicker, that counts.
    """
    import dgl

    (dataset, settings), library = job.load(), libraries.library_of(libraries.DGL)
    graph, depth, target = rgsn.build_graph(dataset, settings), settings.model.depth, dataset.target
    twin, stock = Twin(library, dataset, graph, settings).eval(), dataset.graph
    nodes, hops = targets_first(graph.full_batch(target, depth), graph)
    full_pass = functools.partial(twin, nodes, list(map(library.convert, hops)))
    whole = min(seconds(full_pass) for _ in range(2))  # the first converts the blocks' formats
    sampler = dgl.dataloading.MultiLayerFullNeighborSampler(depth)

    def predict_again(pairs: torch.Tensor) -> None:
        reached, _ = dgl.khop_out_subgraph(stock, {"author": pairs[0], target: pairs[1]}, depth - 1)
        twin(*sampler.sample_blocks(stock, {target: reached.nodes[target].data[dgl.NID]})[::2])

    timings: Timings = {FULL_PASS: {"seconds": whole}}
    for work, cases in changes(dataset).items():
        times = [whole]  # a new paper in the field of all papers reaches them all
        if "nodes" not in cases[0]:
            pairs = [torch.tensor(case["add_edges"]["writes"]).T.contiguous() for case in cases[:5]]
            predict_again(pairs[0])
            times = [seconds(functools.partial(predict_again, each)) for each in pairs]
        timings[work] = {"seconds": min(statistics.median(times), whole)}
    return timings


UPDATES = Suite("Incremental updates of R-GSN on synthetic-mag", entries)
