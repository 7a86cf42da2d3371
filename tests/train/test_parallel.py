"""Two processes equal one that averages the gradients of their two batches."""

import copy
import os
import socket
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch.testing import assert_close

import rgsn
from rgsn.settings import OptimizerSettings, SamplerSettings
from rgsn.train.build import build_sampler
from rgsn.train.distributed import parallel
from rgsn.train.distributed.group import process_group
from rgsn.train.gpu import capture
from rgsn.train.optimizer import Optimizer
from rgsn.train.step import Step
from tests.graphs import COUNTS, network_on, random_dataset, small_settings
from tests.processes import LIMIT, ROOT, Process, command, exit_codes, results, until, wandb_runs
from tests.train.recorder import imitate_capture
from tests.train.test_loop import AWKWARD
from tests.train.test_step import padded

LOOPBACK = {"MASTER_ADDR": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": ""}
SMALL = ["model.width=8", "model.input_width=8", "sampler.fanouts=[3]", "sampler.batch_size=400"]
SMALL += ["train.early_stopping=false"]
OPTIMIZERS = {
    "replayed tables": OptimizerSettings(),
    "dense tables": OptimizerSettings(decoupled=False, clip=0.5),
    "captured": OptimizerSettings(),
    "captured, dense tables": OptimizerSettings(decoupled=False),
    "whole graph": OptimizerSettings(),
}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return str(server.getsockname()[1])


def two(start, *arguments):
    """With the environment that torchrun would give them."""
    shared = LOOPBACK | {"MASTER_PORT": free_port(), "WORLD_SIZE": "2"}
    return [start(*arguments, RANK=rank, LOCAL_RANK=rank, **shared) for rank in "01"]


def averaged_step(network, optimizer, batches, labels, clip):
    """Plain torch, with dense gradients. Each batch draws its dropout from a seed of its own."""
    seeds = torch.randint(2**32, (2,)).tolist()
    optimizer.zero_grad()
    for batch, seed in zip(batches, seeds, strict=False):
        with torch.random.fork_rng():
            torch.manual_seed(seed)
            wanted = labels if batch.seeds is None else labels[batch.seeds]
            (F.cross_entropy(network(batch), wanted, ignore_index=-1) / len(batches)).backward()
    if clip:
        torch.nn.utils.clip_grad_norm_(network.parameters(), clip)
    optimizer.step()


def compare_with_one_process(case):
    group, patch, options = process_group(), pytest.MonkeyPatch(), OPTIMIZERS[case]
    sampler = SamplerSettings("full") if case == "whole graph" else None
    settings = small_settings(dropout=0.0 if "captured" in case else 0.5, sampler=sampler)
    dataset = random_dataset()
    torch.manual_seed(group.rank)  # the first's weights must prevail
    network, graph = network_on(dataset, settings)
    labels, sampler = dataset.task.training_labels(), build_sampler(dataset, graph, settings)
    if "captured" in case:
        recordings = imitate_capture(patch)
        patch.setattr(parallel, "runner_of", lambda work, _, sampler, __: padded(work, sampler))
    step = Step(network, dataset.task, labels, Optimizer(network, options, 100))
    run = parallel.ParallelStep(step, sampler, settings.train, group)
    plain, generator = copy.deepcopy(network), torch.Generator().manual_seed(1)
    rates = {"lr": 0.004, "eps": 1e-6, "weight_decay": 0.01}
    adam = torch.optim.Adam(plain.parameters(), **rates, decoupled_weight_decay=options.decoupled)
    for epoch in range(7):  # the second process needs six steps to capture both of its buffers
        requests = sampler.epoch(generator)  # three, so that one process sits a step out
        for together in filter(None, [requests[:2], requests[2:]]):
            torch.manual_seed(epoch)
            run(together)
            torch.manual_seed(epoch)
            averaged_step(plain, adam, list(map(sampler.sample, together)), labels, options.clip)
    step.optimizer.catch_up()
    assert_close(network.state_dict(), plain.state_dict(), atol=1e-9, rtol=0)
    assert_close(network.state_dict(), group.broadcast(network.state_dict()), atol=0, rtol=0)
    if "captured" in case:
        assert isinstance(run.gradients, capture.PaddedStep)
        assert len(recordings) == 4


@pytest.mark.parametrize("case", OPTIMIZERS)
def test_two_ranks_equal_one_process_that_averages_their_gradients(case):
    for process in two(Process, compare_with_one_process, case):
        process.succeeds()


def count_what_is_sent():
    sent, patch = [], pytest.MonkeyPatch()
    for name, at in {"all_reduce": 0, "all_gather": 1}.items():

        def counted(*arguments, collective=getattr(dist, name), at=at):  # noqa: B008
            sent.append(arguments[at].numel())
            return collective(*arguments)

        patch.setattr(dist, name, counted)
    dataset = random_dataset(counts=COUNTS | {"author": 100_000}, dtype=torch.float32)
    for optimizer in (OptimizerSettings(), OptimizerSettings(clip=1.0, one_cycle=True)):
        sent.clear()
        rgsn.fit(dataset, replace(small_settings(epochs=1), optimizer=optimizer))
        assert 0 < sum(sent) < 5_000  # the authors' table alone holds 600,000 values


def fit_awkward_graphs():
    for options in AWKWARD.values():
        dataset = random_dataset(dtype=torch.float32, **options)
        state = rgsn.fit(dataset, small_settings(ft=True, dropout=0.5)).network.state_dict()
        assert_close(state, process_group().broadcast(state), atol=0, rtol=0)


def test_all_processes_end_with_the_same_weights_on_awkward_graphs():
    for process in two(Process, fit_awkward_graphs):
        process.succeeds()


def test_only_touched_rows_travel():
    for process in two(Process, count_what_is_sent):
        process.succeeds()


def test_a_team_that_loses_a_process_stops_and_resumes_to_the_same_bits():
    arguments = ["train", *SMALL, "train.epochs=4", "tricks.flag=true", "save_every=0"]
    for process in two(command, *arguments, "paths.runs=whole", "save_every=null"):
        process.succeeds()
    first, second = two(command, *arguments)
    until(lambda: any(path.stat().st_size for path in Path("runs").glob("*/*/log.txt")))
    second.kill()
    assert first.wait() == 1
    assert "lost touch" in first.err
    assert "Traceback" not in first.err
    first, second = (process.succeeds() for process in two(command, *arguments))
    assert "resumed" in first.out
    assert results("runs") == results("whole")
    outputs = [process.succeeds().out for process in two(command, *arguments)]
    assert ("reused" in outputs[0], outputs[1]) == (True, "")
    assert "reused" not in command(*arguments, "save_every=null").succeeds().out  # another recipe


def test_torchrun_makes_one_run_and_one_wandb_run():
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    torchrun += ["--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    subprocess.run(
        [*torchrun, "-m", "rgsn", "train", *SMALL, "train.epochs=2", "wandb.mode=offline"],
        env=os.environ | LOOPBACK | {"PYTHONPATH": str(ROOT)},
        check=True,
        timeout=LIMIT,
    )
    ((_, history, _),), (log,) = results("runs").values(), wandb_runs()
    assert (len(history), exit_codes(log)) == (2, [0])
    assert log["run"][0]["config"]["update"]["processes"] == 2


def test_a_sweep_is_refused_under_torchrun():
    for process in two(command, "train", "-m", "seed=0,1"):
        assert process.wait() == 1
        assert "hydra/launcher=joblib" in process.err
