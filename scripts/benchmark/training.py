"""A training step of any model, in rgsn or in a peer."""

import functools
import itertools
import time
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.profiler import profile, schedule

from rgsn.train.build import build_graph, build_sampler, build_step
from rgsn.train.gpu.capture import make_runner
from rgsn.train.loop import torch_state
from scripts.benchmark.graphs import Job
from scripts.benchmark.harness import OURS, Entry, Timing, Timings, median_seconds, seconds
from scripts.benchmark.peers import libraries
from scripts.benchmark.peers.batches import count_edges, targets_first
from scripts.benchmark.peers.twin import Twin, stepper

WARM_UP = {"cpu": 3, "cuda": 8}  # steps; a GPU's include compiling and capture
READY_BATCHES = 8
LONGEST = 10.0  # seconds, after which an epoch is cut short unless it is wanted whole


def entries(work: str, job: Job, peers: list[str], device: torch.device) -> Iterator[Entry]:
    """Yields entries for rgsn's step and for peers that run the same model."""
    yield Entry(work, OURS, functools.partial(time_ours, work, job, False))
    yield from _twins([work], job, peers, device)


def against_rgcn(works: dict[str, Job], peers: list[str], device: torch.device) -> Iterator[Entry]:
    """Yields entries for whole epochs of rgsn, and for peers that run the first job as R-GCN."""
    for work, job in works.items():
        yield Entry(work, OURS, functools.partial(time_ours, work, job, True))
    yield from _twins(list(works), next(iter(works.values())).as_rgcn(), peers, device)


def _twins(works: list[str], job: Job, peers: list[str], device: torch.device) -> Iterator[Entry]:
    for peer in libraries.available(peers, device):
        huge_pages = peer != libraries.STOCK_DGL and not job.graph.startswith("mini")
        yield Entry(works[0], peer, functools.partial(time_peer, works, job, peer), huge_pages)


def time_ours(work: str, job: Job, whole: bool, device: torch.device) -> Timings:
    """Times rgsn's step as its share of an epoch, with the tables' final catch-up.

    Early steps have little to replay. Unless `whole`, the epoch is cut off after `LONGEST`.
    """
    dataset, settings = job.load()
    with torch_state(device, 0, settings.train.deterministic):
        step, sampler = build_step(dataset, build_graph(dataset, settings, device), settings)
        run = make_runner(step, sampler, settings.train)
        requests, done = sampler.epoch(torch.Generator()), list[object]()
        for _ in range(WARM_UP[device.type]):
            run(requests[0])

        def epoch() -> None:
            deadline = time.perf_counter() + LONGEST
            done.clear()
            for request in requests:
                done.append(run(request))
                if not whole and time.perf_counter() > deadline:
                    break
            step.optimizer.catch_up()

        spent = seconds(epoch, device)
        if spent < LONGEST / 4:
            spent = median_seconds(epoch, device, warm_up=0)
        counts = {"steps": len(done), "edges": count_edges(sampler.sample(requests[0]))}
        return {
            work: {"seconds": spent / len(done)}
            | counts
            | profiled(lambda: run(requests[0]), device)
        }


def profiled(work: Callable[[], object], device: torch.device) -> Timing:
    """Returns the costliest operations' milliseconds."""
    with profile(schedule=schedule(wait=0, warmup=1, active=1, repeat=1)) as events:
        work()
        events.step()
        seconds(work, device)
    if device.type == "cpu":
        spent = {e.key: e.self_cpu_time_total / 1e3 for e in events.key_averages()}
    else:
        kernels = (e for e in events.key_averages() if e.device_type.name == "CUDA")
        spent = {e.key[:80]: e.self_device_time_total / 1e3 for e in kernels}
    spent = {name: time for name, time in spent.items() if not name.startswith("ProfilerStep")}
    costliest = sorted(spent, key=lambda name: -spent[name])[:8]
    return {"profile_ms": {name: round(spent[name], 2) for name in costliest}}


def time_peer(works: list[str], job: Job, peer: str, device: torch.device) -> Timings:
    """Times a peer's step. Only DGL's neighbour sampler is counted: other batches are free."""
    from scripts.benchmark.peers.stock_dgl import DGL, sampled

    (dataset, settings), library = job.load(), libraries.library_of(peer)
    if library.layer_for(settings) is None:
        return {}
    graph, labels = (
        build_graph(dataset, settings, device),
        dataset.task.training_labels().to(device),
    )
    sampler = build_sampler(dataset, graph, settings)
    requests = sampler.epoch(torch.Generator())
    ours = [
        sampler.sample(r)
        for r in requests[:READY_BATCHES]
        if len(r.seeds) == len(requests[0].seeds)
    ]
    batches: Iterator[Any]
    if library is DGL and settings.sampler.name == "neighbour":
        batches = sampled(dataset, settings, count_edges(ours[0]))
        edges = sum(block.num_edges() for block in next(batches)[1])
    else:
        plain = [(*targets_first(batch, graph), batch.seeds) for batch in ours]
        batches = itertools.cycle(
            [(n, list(map(library.convert, hops)), s) for n, hops, s in plain]
        )
        edges = count_edges(ours[0])
    step = stepper(Twin(library, dataset, graph, settings), settings, library.compiled)

    def run() -> None:
        nodes, hops, seeds = next(batches)
        step(nodes, hops, labels if seeds is None else labels[seeds])

    warm_up = len(ours) if library.compiled else min(len(ours), WARM_UP[device.type])
    timing = {"seconds": median_seconds(run, device, warm_up), "edges": edges}
    return dict.fromkeys(works, timing)
