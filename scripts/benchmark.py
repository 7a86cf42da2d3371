"""Times a training step of rgsn beside stock DGL and PyG, each in a process of its own.

python -m scripts.benchmark [--dataset synthetic-mag] [--steps N] [name=value ...]
"""

import argparse
import os
from collections.abc import Callable
from typing import Any, NamedTuple
from unittest import mock

import torch

from rgsn.cli import jobs
from rgsn.cli.config import Config, configure
from rgsn.graph import Dataset
from rgsn.infer import infer
from rgsn.report.results import ORIGINS
from rgsn.train import provenance
from rgsn.train.build import build_graph, build_step, choose_device
from rgsn.train.capture import make_runner
from rgsn.train.loop import torch_state
from scripts import peers
from scripts.timing import apart, origin_of, peak_gb, publish, seconds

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
    settings, graph = config.settings, build_graph(data, config.settings, device)
    step, sampler = build_step(data, graph, settings)
    network, run_step = step.network, make_runner(step, sampler, settings.train)
    requests = sampler.epoch(torch.Generator())[:steps]
    for _ in range(WARM_UP_STEPS):
        run_step(requests[0])

    def epoch() -> None:
        for request in requests:
            run_step(request)
        step.optimizer.catch_up()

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
    return {"system": contender.label, **timing, "peak_gb": peak_gb(device)}


def cells(row: dict[str, Any], peer_ms: float) -> list[str]:
    evaluation = f"{row['evaluation_s']:.2f}" if "evaluation_s" in row else ""
    timing = f"{row['step_ms']:.1f}", f"{peer_ms / row['step_ms']:.2f}×"
    return [row["system"], *timing, f"{row['edges']:,}", evaluation, f"{row['peak_gb']:.1f}"]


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

    origin = apart(origin_of, config)
    for contender in CONTENDERS:
        if device.type == "cpu" or not contender.cpu_only:
            with mock.patch.dict(os.environ, THP_MEM_ALLOC_ENABLE=str(int(contender.huge_pages))):
                rows.append(apart(measure, contender, overrides, arguments.steps))
            print(f"{contender.label}: {rows[-1]['step_ms']:.1f} ms a step", flush=True)

    peer = rows[0]["system"].partition(",")[0]
    header = [
        "System",
        "ms a step",
        f"Speed against {peer}",
        "Edges a batch",
        "Exact evaluation (s)",
        "Peak memory (GB)",
    ]
    publish(
        config.results_folder("benchmark") / device.type,
        f"A training step on {arguments.dataset}{ORIGINS.get(origin, '')}",
        [header, *(cells(row, rows[0]["step_ms"]) for row in rows)],
        rows,
        provenance.describe(device),
    )


if __name__ == "__main__":
    main()
