"""Every fast way of stepping follows plain dense AdamW on the same batches."""

import copy
import functools
from dataclasses import replace

import pytest
import torch
import torch._inductor.config
import torch.nn.functional as F
from torch.testing import assert_close

from rgsn import ops
from rgsn.ops import backend
from rgsn.settings import SamplerSettings
from rgsn.train.build import build_sampler
from rgsn.train.gpu.capture import PaddedStep, make_runner
from rgsn.train.optimizer import Optimizer
from rgsn.train.step import Step
from tests.graphs import RGCN, network_on, random_dataset, small_settings
from tests.train.recorder import imitate_capture

MIXED = {"paper": 4, "field": -9}


@pytest.fixture(autouse=True)
def flag_starts_alike(monkeypatch):
    """FLAG's first shift is random, and padding would change what is drawn."""

    def start(like, rows, width, bound):
        return torch.linspace(-bound, bound, width, dtype=like.dtype, device=like.device).repeat(
            rows, 1
        )

    monkeypatch.setattr(ops, "uniform", start)


def plain_step(network, optimizer, batch, labels, tricks):
    """FLAG as Kong et al. give it, with dense gradients for the tables."""
    passes, ids = tricks.flag_passes if tricks.flag else 1, batch.nodes["paper"]
    shape = len(labels if ids is None else ids), network.inputs.width
    shift = ops.uniform(next(network.parameters()), *shape, tricks.flag_step) * tricks.flag
    optimizer.zero_grad()
    for _ in range(passes):
        shift.requires_grad_()
        logits = network(batch, shift=shift)
        wanted = labels if batch.seeds is None else labels[batch.seeds]
        (F.cross_entropy(logits[wanted >= 0], wanted[wanted >= 0]) / passes).backward()
        shift = shift.detach() + tricks.flag_step * shift.grad.sign()
    optimizer.step()


def follow(settings, device, runner_for, epochs=4, widths=None):
    settings.tricks.flag_step = 0.05  # large enough to matter
    # A row with one live ReLU unit has a gradient of pure rounding error, whose sign FLAG takes.
    settings.model.width = 32
    dataset = random_dataset(widths=widths)
    network, graph = network_on(dataset, settings, device)
    plain, labels = copy.deepcopy(network), dataset.task.training_labels().to(device)
    optimizer = torch.optim.AdamW(plain.parameters(), lr=0.004, eps=1e-6, weight_decay=0.01)
    sampler, generator = build_sampler(dataset, graph, settings), torch.Generator().manual_seed(1)
    step = Step(network, dataset.task, labels, Optimizer(network, settings.optimizer, 100))
    run = runner_for(step, sampler)
    for _ in range(epochs):
        for request in sampler.epoch(generator):
            run(request)
            plain_step(plain, optimizer, sampler.sample(request), labels, settings.tricks)
        step.optimizer.catch_up()
        # A GPU's fused AdamW keeps its step count and bias corrections in single precision.
        assert_close(
            network.state_dict(), plain.state_dict(), atol=1e-6 if labels.is_cuda else 1e-9, rtol=0
        )
    return run


def padded(step, sampler, rooms=None, compiled=False):
    sample = sampler.padded() if rooms is None else functools.partial(sampler.sample_into, rooms)
    return PaddedStep(step, sampler, sample, sampler.epoch(torch.Generator())[0], compiled)


@pytest.mark.parametrize("sampler", [None, SamplerSettings("full")], ids=["neighbour", "full"])
@pytest.mark.parametrize(
    "options",
    [
        {"norm": False, **RGCN},
        {"flag": True, "norm": False, **RGCN},
        {},
        {"flag": True, "depth": 3},
    ],
)
def test_the_default_step(options, sampler, device):
    settings = small_settings(sampler=sampler, **options)
    run = follow(settings, device, functools.partial(make_runner, train=settings.train), epochs=6)
    assert isinstance(run, PaddedStep) == (device.type == "cuda")


def test_the_padded_step_on_either_set_of_kernels(kernel_device):
    rooms = [{"paper": 24, "author": 16, "field": 8, "institution": 5}]
    settings = small_settings(depth=1)
    assert (
        follow(settings, kernel_device, functools.partial(padded, rooms=rooms), epochs=1).overflows
        == 0
    )


@pytest.mark.parametrize("sampler", [None, SamplerSettings("full")], ids=["neighbour", "full"])
@pytest.mark.parametrize(("flag", "widths"), [(False, None), (True, MIXED)])
def test_the_step_can_be_captured_and_replayed(flag, widths, sampler, monkeypatch):
    recordings = imitate_capture(monkeypatch)
    follow(small_settings(flag=flag, sampler=sampler), "cpu", padded, epochs=6, widths=widths)
    assert len(recordings) == 4


def test_a_batch_that_outgrows_its_padding_runs_whole(device, monkeypatch):
    if device.type == "cpu":
        imitate_capture(monkeypatch)
    near = {"paper": 14, "author": 9, "field": 8}
    rooms = [near, {"paper": 40, "author": 50, "field": 8, "institution": 5}]
    run = follow(small_settings(), device, functools.partial(padded, rooms=rooms), epochs=8)
    assert 3 < run.overflows < 18  # of 24 steps, so both ways ran, in turns


FUSED = {"family": "fused", "depth": 1, "side": True, "sampler": SamplerSettings("rows", 8), **RGCN}


@pytest.mark.parametrize("options", [FUSED | {"across": "sim"}, {"side": True}])
def test_propagated_inputs_can_be_captured(options, device, monkeypatch):
    recordings = imitate_capture(monkeypatch) if device.type == "cpu" else None
    follow(small_settings(**options), device, padded, epochs=6)
    assert recordings is None or len(recordings) == 4


COMPILED = {
    "rgsn-plus": (FUSED | {"across": "sim"}, None),
    "rgsn": ({}, None),
    "rgsn, one layer": ({"depth": 1}, None),
    "flag and projections": ({"flag": True}, MIXED),
    "gsn": ({"family": "homogeneous", "own": "tied", "sampler": SamplerSettings("full")}, None),
    "m-gsn": ({"family": "metapath", "sampler": SamplerSettings("full"), **RGCN}, MIXED),
}


@pytest.mark.parametrize("case", COMPILED)
@torch._inductor.config.patch({"cpp.vec_isa_ok": False, "compile_threads": 1})
def test_the_step_compiles_whole_and_once(case, device, monkeypatch):
    # On a CPU, Inductor builds C++ for every kernel: slowly, and more slowly if it is vectorised.
    backend = "inductor" if device.type == "cuda" or case == "rgsn, one layer" else "aot_eager"
    monkeypatch.setattr(
        torch, "compile", functools.partial(torch.compile, fullgraph=True, backend=backend)
    )
    torch.compiler.reset()
    (options, widths), runner = COMPILED[case], functools.partial(padded, compiled=True)
    follow(small_settings(**options), device, runner, widths=widths)
    with torch.compiler.set_stance("fail_on_recompile"):  # as for a table's next seed
        follow(replace(small_settings(**options), seed=1), device, runner, widths=widths)


ON_TRITON = {
    "r-gcn": ({"norm": False, **RGCN}, None),
    "flag and projections": ({"flag": True}, MIXED),
    "whole graph": ({"sampler": SamplerSettings("full")}, MIXED),
    "no own term": ({"own": "none", "sampler": SamplerSettings("seeds", 8)}, None),
    "rgsn-plus": COMPILED["rgsn-plus"],
    "gsn": COMPILED["gsn"],
    "m-gsn": COMPILED["m-gsn"],
}


@pytest.mark.parametrize("case", ON_TRITON)
def test_a_gpu_s_fused_kernels_give_the_formulas_gradients(case, triton_device, monkeypatch):
    options, widths = ON_TRITON[case]
    counts = {"paper": 9, "author": 4, "field": 3}
    edges = {("author", "writes", "paper"): 9, ("paper", "about", "field"): 8}
    dataset, settings = random_dataset(0, counts, edges, widths), small_settings(**options)
    settings.tricks.flag_passes, settings.tricks.flag_step = 2, 1e-12  # rounding may flip a sign
    network, graph = network_on(dataset, settings, triton_device)
    labels = dataset.task.training_labels().to(triton_device)
    step = Step(network, dataset.task, labels, Optimizer(network, settings.optimizer, 1))
    sampler = build_sampler(dataset, graph, settings)
    batch = sampler.sample(sampler.epoch(torch.Generator())[0])

    fused = step.gradients(batch)
    monkeypatch.setattr(backend, "use_gpu_kernel", lambda x: False)
    assert_close(fused, step.gradients(batch))


@pytest.mark.gpu
def test_each_replay_draws_new_masks_and_a_seed_repeats_them():
    def losses():
        torch.manual_seed(0)
        dataset, settings = random_dataset(), small_settings(ft=True, dropout=0.5)
        settings.optimizer.lr = 1e-12
        network, graph = network_on(dataset, settings, "cuda")
        labels = dataset.task.training_labels().cuda()
        step = Step(network, dataset.task, labels, Optimizer(network, settings.optimizer, 1))
        sampler = build_sampler(dataset, graph, settings)
        run, request = padded(step, sampler), sampler.epoch(torch.Generator())[0]
        return torch.stack([run(request).clone() for _ in range(30)])

    first = losses()
    assert len(first.round(decimals=8).unique()) == 30
    assert_close(losses(), first)
