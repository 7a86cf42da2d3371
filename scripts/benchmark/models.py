"""Which training steps are timed: R-GSN's, at odd shapes too, and every other model's."""

import functools
from collections.abc import Iterator
from contextlib import AbstractContextManager
from unittest import mock

import torch

from rgsn.cli.config import load_table
from rgsn.graph import metapaths, views
from rgsn.sampling.base import shuffled
from rgsn.train.build import build_graph, build_step
from rgsn.train.evaluation import Evaluator
from rgsn.train.gpu.capture import make_runner
from rgsn.train.metapath2vec import metapath2vec
from scripts.benchmark.graphs import Job
from scripts.benchmark.harness import OURS, Entry, Suite, Timings, median_seconds, seconds
from scripts.benchmark.peers.libraries import COMPILED, DGL, PYG, SPARSE, STOCK_DGL
from scripts.benchmark.training import against_rgcn, entries

RGSN, FLAG = "row=table4/rgsn2", "row=table4/rgsn3"
STAND_INS = ("synthetic-mag", "mini-mag")
SHAPES = {
    **{graph: Job(graph, RGSN) for graph in STAND_INS},
    "a tenth of ogbn-mag": Job("tenth", RGSN),
    "100 wide": Job("100 wide", f"{RGSN} model.input_width=100 model.width=100"),
    "512 wide": Job("tenth", f"{RGSN} model.width=512"),
    "fan-outs of 64 and 48": Job("tenth", f"{RGSN} sampler.fanouts=[64,48]"),
    "three layers": Job("tenth", f"{RGSN} model.depth=3"),
    "a hub of all nodes": Job("hub", RGSN),
    "that hub, full batch": Job("hub", f"{RGSN} sampler.name=full model.head=true"),
    "100 relations": Job("100 relations", RGSN),
    "ten times ogbn-mag, 32 wide": Job("tenfold", f"{RGSN} model.input_width=32"),
}
# The recipes for ogbn-mag, with a tenth of the parts, roots and seeds for a tenth of the graph.
TENTHS = {
    "clustergcn": "sampler.parts=500 sampler.batch_size=50",
    "graphsaint": "sampler.batch_size=2000",
    "sign": "sampler.batch_size=5000",
}
WALK_STEPS = 8
LEFT_OUT = ("rgcn", "rgsn", "mgsn_mean", "mgsn_sim")  # timed elsewhere, or with (N)


def steps(device: torch.device) -> Iterator[Entry]:
    """Yields the entries that set R-GSN's step beside stock R-GCN's."""
    for graph in STAND_INS:
        works = {
            f"R-GSN(2+), {graph}": Job(graph, RGSN),
            f"R-GCN, {graph}": Job(graph, RGSN).as_rgcn(),
        }
        if device.type == "cuda":
            works[f"R-GSN(2+), deterministic, {graph}"] = Job(
                graph, f"{RGSN} train.deterministic=true"
            )
        peers = [STOCK_DGL] * (graph == "synthetic-mag") + [DGL, PYG, SPARSE, COMPILED]
        yield from against_rgcn(works, peers, device)
        flag = {f"R-GSN(3+), with FLAG, {graph}": Job(graph, FLAG)}
        yield from against_rgcn(flag, [DGL, PYG, SPARSE], device)


def shapes(device: torch.device) -> Iterator[Entry]:
    """Yields the entries that time one model on graphs of many shapes."""
    for work, job in SHAPES.items():
        peers = [DGL, SPARSE] + [PYG, COMPILED] * (work in STAND_INS)
        yield from entries(f"R-GSN(2+), {work}", job, peers, device)
        if work not in STAND_INS:  # `steps` has their R-GCN
            yield from entries(f"R-GCN, {work}", job.as_rgcn(), peers, device)


def others(device: torch.device) -> Iterator[Entry]:
    """Yields the entries for the other rows of Tables 3, 5 and 6."""
    tables = {
        "table3": ["tenth"],
        "table5": ["synthetic-arxiv", "mini-arxiv"],
        "table6": ["imdb", "dblp"],
    }
    for table, graphs in tables.items():
        spec = load_table(table)
        for graph in graphs:
            for row in spec.rows:
                job = Job(graph, f"row={spec.overlay_of(row)} {TENTHS.get(row.name, '')}")
                work = f"{row.label}, {graph.replace('tenth', 'a tenth of ogbn-mag')}"
                if row.name == "metapath2vec":
                    for system in (OURS, PYG):
                        yield Entry(work, system, functools.partial(time_walks, work, job, system))
                elif row.name not in LEFT_OUT:
                    yield from entries(work, job, peers_of(row.name), device)
    for graph in tables["table6"]:
        job = Job(graph, "model=rgsn")
        yield from entries(f"R-GSN, {graph}", job, [DGL, SPARSE], device)
        yield from entries(f"R-GCN, {graph}", job.as_rgcn(), [DGL, SPARSE], device)
        yield from entries(f"rgsn-plus, {graph}", Job(graph, "model=rgsn-plus"), [], device)


def peers_of(row: str) -> list[str]:
    """Returns the peers that can run a table row's model."""
    if row in ("mlp", "sign"):
        return [PYG, COMPILED]
    return [DGL, PYG] if row in ("gat", "han", "hgt", "mgsn_sim_n") else [DGL, SPARSE]


def few_walks(steps: int) -> AbstractContextManager[object]:
    """Cuts each of MetaPath2vec's epochs to `steps` batches, inside the block."""
    return mock.patch("rgsn.train.metapath2vec.shuffled", lambda *a: shuffled(*a)[:steps])


def time_walks(work: str, job: Job, system: str, device: torch.device) -> Timings:
    """Times a step of MetaPath2vec's skip-gram, with its walks."""
    dataset, settings = job.load()
    options = settings.metapath2vec
    options.epochs = 1
    if system == OURS:

        def timed(count: int) -> float:
            with few_walks(count):
                return seconds(lambda: metapath2vec(dataset, options, device), device)

        _, one, many = map(timed, (1, 1, 1 + WALK_STEPS))
        return {work: {"seconds": (many - one) / WALK_STEPS}}
    from torch_geometric.nn import MetaPath2Vec

    graph = views.directed_graph(dataset)
    cycle = metapaths.parse(dataset.schema.of(graph), str(options.cycle))
    edges = {relation: torch.stack(graph.edges(etype=relation)) for relation in cycle}
    sizes = options.length, options.window, options.walks, options.negatives
    model = MetaPath2Vec(edges, options.width, cycle, *sizes, dataset.counts, sparse=True).to(
        device
    )
    optimizer = torch.optim.SparseAdam(list(model.parameters()), options.lr)
    batches = iter(model.loader(batch_size=options.batch_size, shuffle=True))

    def step() -> None:
        optimizer.zero_grad()
        model.loss(*(walks.to(device) for walks in next(batches))).backward()
        optimizer.step()

    return {work: {"seconds": median_seconds(step, device)}}


def sizes(device: torch.device) -> Iterator[Entry]:
    """Yields the entries that measure the peak memory of Table 3's models."""
    spec = load_table("table3")
    for row in spec.rows:
        job = Job("synthetic-mag", f"row={spec.overlay_of(row)}")
        yield Entry(row.label, OURS, functools.partial(use_memory, row.label, job))


def use_memory(work: str, job: Job, device: torch.device) -> Timings:
    """Prepares a model, takes two steps and evaluates it, for the peak memory alone."""
    dataset, settings = job.load()
    with few_walks(1):
        graph = build_graph(dataset, settings, device)
        step, sampler = build_step(dataset, graph, settings)
    run, request = make_runner(step, sampler, settings.train), sampler.epoch(torch.Generator())[0]
    for _ in range(2):
        run(request)
    step.optimizer.catch_up()
    evaluator = Evaluator(dataset, graph, sampler, settings)
    if settings.evaluation.protocol == "sampled":  # its batches all take the same memory
        evaluator.valid = evaluator.valid[: settings.evaluation.batch_size]
    evaluator.validate(step.network)
    return {work: {}}


STEPS = Suite("A training step against stock R-GCN, sampling included", steps)
ODD_SHAPES = Suite("A step against the same model, on graphs of many shapes", shapes)
OTHERS = Suite("A step of every other model", others)
MEMORY = Suite("The peak memory of Table 3's models on synthetic-mag", sizes)
