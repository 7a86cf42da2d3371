"""Times a training step of rgsn beside stock DGL and PyG, each in a process of its own.

python -m scripts.benchmark [--dataset synthetic-mag] [--steps N] [name=value ...]
"""

import argparse
import json
import multiprocessing
import os
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import torch

from rgsn.cli import jobs
from rgsn.cli.config import Config, configure
from rgsn.files import write_text
from rgsn.graph import Dataset, DeviceGraph
from rgsn.infer import infer
from rgsn.report.results import ORIGINS
from rgsn.train import provenance
from rgsn.train.build import build_network, build_sampler, choose_device
from rgsn.train.capture import make_runner
from rgsn.train.loop import torch_state
from rgsn.train.step import Step
from scripts import peers

WARM_UP_STEPS = 8
PEER_STEPS = {"cpu": 30, "cuda": 200}  # each of a peer's steps costs the same


class Contender(NamedTuple):
    label: str
    row: str
    peer: Callable[..., peers.PeerStep] | None = None
    cpu_only: bool = False
    huge_pages: bool = False


CONTENDERS = [
    Contender("stock DGL R-GCN", "rgcn", peers.stock_dgl, cpu_only=True),
    Contender("stock DGL R-GCN, THP_MEM_ALLOC_ENABLE=1", "rgcn", peers.stock_dgl, True, True),
    Contender("stock PyG R-GCN, sampling not counted", "rgcn", peers.stock_pyg),
    Contender("rgsn R-GCN", "rgcn"),
    Contender("rgsn R-GSN(2+)", "rgsn2"),
    Contender("rgsn R-GSN(3+), with FLAG", "rgsn3"),
]


def seconds(work: Callable[[], object], device: torch.device) -> float:
    synchronize = torch.get_device_module(device).synchronize
    synchronize()
    started = time.perf_counter()
    work()
    synchronize()
    return time.perf_counter() - started


def time_peer(
    contender: Contender, data: Dataset, config: Config, device: torch.device, steps: int | None
) -> dict[str, Any]:
    assert contender.peer is not None
    step, edges = contender.peer(data, config.settings, device)
    steps = min(steps or PEER_STEPS[device.type], PEER_STEPS[device.type])
    for _ in range(WARM_UP_STEPS):
        step()
    spent = seconds(lambda: [step() for _ in range(steps)], device)
    return {"step_ms": 1e3 * spent / steps, "steps": steps, "edges": edges}


def time_rgsn(
    data: Dataset, config: Config, device: torch.device, steps: int | None
) -> dict[str, Any]:
    """A whole epoch and the catch-up that ends it: early steps have little AdamW to replay."""
    settings, graph = config.settings, DeviceGraph.of(data, device)
    network, sampler = build_network(data, graph, settings), build_sampler(data, graph, settings)
    step = Step(network, data.training_labels().to(device), settings.optimizer, settings.tricks)
    run_step, requests = (
        make_runner(step, sampler, settings.train),
        sampler.epoch(torch.Generator())[:steps],
    )
    for _ in range(WARM_UP_STEPS):
        run_step(requests[0])

    def epoch() -> None:
        for request in requests:
            run_step(request)
        step.catch_up()

    spent = seconds(epoch, device)
    held_out = torch.cat([data.splits["valid"], data.splits["test"]])
    infer(network, graph, held_out)
    return {
        "step_ms": 1e3 * spent / len(requests),
        "steps": len(requests),
        "edges": peers.count_edges(sampler.sample(requests[0])),
        "evaluation_s": seconds(lambda: infer(network, graph, held_out), device),
    }


def measure(contender: Contender, overrides: list[str], steps: int | None) -> dict[str, Any]:
    config = configure([f"row=table4/{contender.row}", *overrides])
    data, device = jobs.load(config), choose_device(config.device)
    with torch_state(device, config.seed):  # TF32 for the peers too
        if contender.peer:
            timing = time_peer(contender, data, config, device, steps)
        else:
            timing = time_rgsn(data, config, device, steps)
    peaks = provenance.peak_memory(device)
    return {"system": contender.label, **timing, "peak_gb": peaks.get("gpu", peaks["host"]) / 1e9}


def markdown(title: str, rows: list[dict[str, Any]], about: dict[str, Any]) -> str:
    peer = rows[0]["system"].partition(",")[0]
    lines = [
        f"# {title}\n",
        f"| System | ms a step | Speed against {peer} | Edges a batch "
        "| Exact evaluation (s) | Peak memory (GB) |",
        "| :-- | --: | --: | --: | --: | --: |",
    ]
    for row in rows:
        evaluation = f"{row['evaluation_s']:.2f}" if "evaluation_s" in row else ""
        speed = rows[0]["step_ms"] / row["step_ms"]
        lines.append(
            f"| {row['system']} | {row['step_ms']:.1f} | {speed:.2f}× "
            f"| {row['edges']:,} | {evaluation} | {row['peak_gb']:.1f} |"
        )
    versions = ", ".join(f"{name} {number}" for name, number in about["versions"].items())
    return "\n".join([*lines, f"\n{about['device']}, {about['threads']} threads; {versions}.\n"])


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--dataset", default="synthetic-mag", choices=["synthetic-mag", "ogbn-mag", "mini-mag"]
    )
    parser.add_argument("--steps", type=int, help="time only this many steps, for a quick look")
    parser.add_argument("overrides", nargs="*", help="options of `rgsn train`")
    arguments = parser.parse_args(argv)
    overrides = [f"dataset={arguments.dataset}", "model.head=false", *arguments.overrides]
    config = configure(overrides)
    device, rows = choose_device(config.device), []

    def apart(function: Callable[..., Any], *given: Any) -> Any:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            return process.submit(function, *given).result()

    origin = apart(_origin, config)  # builds the cache, so that no contender's memory includes that
    for contender in CONTENDERS:
        if device.type == "cpu" or not contender.cpu_only:
            with mock.patch.dict(os.environ, THP_MEM_ALLOC_ENABLE=str(int(contender.huge_pages))):
                rows.append(apart(measure, contender, overrides, arguments.steps))
            print(f"{contender.label}: {rows[-1]['step_ms']:.1f} ms a step", flush=True)

    about = provenance.describe(device)
    about["versions"]["torch_geometric"] = version("torch_geometric")
    title = f"A training step on {arguments.dataset}{ORIGINS.get(origin, '')}"
    folder, text = (
        Path(config.paths.results, "benchmark", arguments.dataset),
        markdown(title, rows, about),
    )
    write_text(
        folder / f"{device.type}.json",
        json.dumps({"provenance": about, "rows": rows}, indent=2) + "\n",
    )
    write_text(folder / f"{device.type}.md", text)
    print(f"\n{text}")


def _origin(config: Config) -> str:
    return jobs.load(config).origin


if __name__ == "__main__":
    main()
