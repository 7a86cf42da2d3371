"""Evaluation, prediction and the SVM probe. The weights are untrained, which changes no timing."""

import functools
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

import rgsn
from rgsn.infer import Inference, infer
from rgsn.train.build import build_graph, build_network
from rgsn.train.svm import HELD_OUT, SEEDS, svm_scores
from scripts.benchmark.graphs import Job
from scripts.benchmark.harness import OURS, Entry, Suite, Timings, median_seconds, seconds
from scripts.benchmark.peers import libraries
from scripts.benchmark.peers.batches import Nodes, targets_first
from scripts.benchmark.peers.twin import Twin

JOBS = {
    "synthetic-mag": Job("synthetic-mag", "row=table4/rgsn2"),
    "100 relations": Job("100 relations", "model=rgsn"),
    "a hub": Job("hub", "model=rgsn"),
    "imdb": Job("imdb", "model=rgsn"),
}
FEW = 10
PROBED = ("imdb", "dblp")


def works(name: str) -> tuple[str, str, str]:
    """Returns the names of the three things that are timed on a graph."""
    return f"exact evaluation, {name}", f"predict all nodes, {name}", f"predict {FEW} nodes, {name}"


def entries(device: torch.device) -> Iterator[Entry]:
    for name, job in JOBS.items():
        for about, model in {name: job, f"{name}, R-GCN": job.as_rgcn()}.items():
            yield Entry(about, OURS, functools.partial(time_ours, about, model))
            for peer in [libraries.DGL] * (device.type == "cpu") + [libraries.SPARSE]:
                yield Entry(about, peer, functools.partial(time_peer, about, model, peer))
    for name in PROBED:
        for system in (OURS, "scikit-learn"):
            job = Job(name, "row=table6/mgsn_sim_n")
            yield Entry(f"SVM, {name}", system, functools.partial(time_probe, job, system))


def untrained(job: Job, device: torch.device) -> tuple[rgsn.Predictor, Callable[[], Inference]]:
    """Returns an untrained predictor, and a function that evaluates it on held-out nodes."""
    dataset, settings = job.load()
    graph = build_graph(dataset, settings, device)
    network = build_network(dataset, graph, settings).eval()
    held_out = torch.cat([dataset.splits["valid"], dataset.splits["test"]])
    evaluate = functools.partial(infer, network, graph, held_out)
    return rgsn.Predictor(network, evaluate().weights, dataset, settings), evaluate


def time_ours(name: str, job: Job, device: torch.device) -> Timings:
    """Times rgsn's evaluation, and its predictions for all nodes and for a few."""
    predictor, evaluate = untrained(job, device)
    few = predictor.dataset.splits["test"][:FEW].tolist()
    calls: list[Callable[[], object]] = [
        evaluate,
        predictor.predict,
        lambda: predictor.predict(few),
    ]
    return {
        work: {"seconds": median_seconds(call, device)}
        for work, call in zip(works(name), calls, strict=True)
    }


@torch.no_grad()
def time_peer(name: str, job: Job, peer: str, device: torch.device) -> Timings:
    """Times a peer on ready-made blocks, whose last layer has the held-out nodes or all."""
    import dgl

    (dataset, settings), library = job.load(), libraries.library_of(peer)
    graph, target = build_graph(dataset, settings, device), dataset.target
    twin, whole = (
        Twin(library, dataset, graph, settings).eval(),
        graph.full_batch(target, settings.model.depth),
    )
    held_out = torch.cat([dataset.splits["valid"], dataset.splits["test"]]).to(device)
    fewer = whole._replace(blocks=[*whole.blocks[:-1], whole.blocks[-1].select(target, held_out)])

    def predict(nodes: Nodes, hops: list[Any]) -> object:
        return twin(nodes, hops).softmax(1).max(1)

    timings = {}
    for index, batch in enumerate([fewer, whole]):
        nodes, plain = targets_first(batch, graph)
        call = functools.partial(predict, nodes, list(map(library.convert, plain)))
        timings[works(name)[index]] = {"seconds": median_seconds(call, device)}
    timings[works(name)[0]] = min(timings.values(), key=lambda timing: timing["seconds"])
    if peer == libraries.DGL:
        sampler = dgl.dataloading.MultiLayerFullNeighborSampler(settings.model.depth)
        few = {target: dataset.splits["test"][:FEW]}
        spent = median_seconds(lambda: twin(*sampler.sample_blocks(dataset.graph, few)[::2]))
        timings[works(name)[2]] = {"seconds": spent}
    return timings


def time_probe(job: Job, system: str, device: torch.device) -> Timings:
    """Times the SVM probe on trained embeddings, since those decide the solver's time."""
    dataset, settings = job.load()
    settings.evaluation.svm, settings.train.epochs, settings.device = False, 20, "cpu"
    test = dataset.splits["test"].sort().values
    network = rgsn.fit(dataset, settings).network
    given = infer(network, build_graph(dataset, settings), test).embeddings, dataset.labels[test]
    probe, scores = svm_scores if system == OURS else plain_probe, dict[str, float]()
    probe(given[0][:200], torch.arange(200) % 2)  # imports
    spent = seconds(lambda: scores.update(probe(*given)))
    return {f"the SVM probe, {job.graph}": {"seconds": spent, "check": scores["svm_macro_f1_20"]}}


def plain_probe(embeddings: Tensor, labels: Tensor) -> dict[str, float]:
    """Runs Table 6's SVM probe with scikit-learn alone, one fit after another."""
    from sklearn.metrics import f1_score
    from sklearn.model_selection import train_test_split
    from sklearn.svm import LinearSVC

    warnings.simplefilter("ignore")
    scores = dict[str, list[float]]()
    for share in HELD_OUT:
        for seed in SEEDS:
            parts = train_test_split(
                embeddings.numpy(), labels.numpy(), test_size=share, random_state=seed
            )
            predicted = LinearSVC(dual=False).fit(parts[0], parts[2]).predict(parts[1])
            for average in ("macro", "micro"):
                found = scores.setdefault(f"svm_{average}_f1_{round(100 * (1 - share))}", [])
                found.append(f1_score(parts[3], predicted, average=average))
    return {name: float(np.mean(values)) for name, values in scores.items()}


INFERENCE = Suite("Evaluation and prediction with R-GSN and R-GCN, and Table 6's probe", entries)
