"""Features and tables in host memory give the same training, and never reach the card whole."""

from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch
from torch.testing import assert_close

import rgsn
from rgsn.settings import OptimizerSettings, SamplerSettings
from rgsn.train.gpu import host
from tests.graphs import COUNTS, random_dataset, small_settings
from tests.processes import Process
from tests.train.card import Card

LARGE = COUNTS | {"author": 3000, "field": 2000}
CASES = {
    "dense features": ({}, None, OptimizerSettings()),
    "projected and sparse": ({"ft": True}, {"paper": 4, "field": -9}, OptimizerSettings()),
    "dense gradients": ({}, None, OptimizerSettings(decoupled=False, clip=0.5)),
    "flag": ({"flag": True}, None, OptimizerSettings()),
}


def both_ways(case):
    options, widths, optimizer = CASES[case]
    dataset = random_dataset(counts=LARGE, widths=widths, dtype=torch.float32)
    settings = replace(small_settings(**options), optimizer=optimizer)
    settings.tricks.flag_step = 0.0  # its first shift would come from another generator
    expected = rgsn.fit(dataset, settings)
    settings.device = "auto"
    settings.train.host_memory = True
    found = rgsn.fit(dataset, settings)
    assert_close(found.network.state_dict(), expected.network.state_dict(), atol=5e-3, rtol=0)
    assert_close(found.metrics["test_loss"], expected.metrics["test_loss"], atol=5e-3, rtol=0)
    return found, expected


def on_an_imitated_card(case):
    patch = pytest.MonkeyPatch()
    with Card(patch) as card, torch.autograd.set_multithreading_enabled(False):
        found, expected = both_ways(case)
    assert_close(found.network.state_dict(), expected.network.state_dict(), atol=1e-4, rtol=0)
    assert 0 < card.most_rows < 100


@pytest.mark.parametrize("case", CASES)
def test_only_a_batch_s_rows_go_to_the_card(case):
    Process(on_an_imitated_card, case).succeeds()


@pytest.mark.gpu
@pytest.mark.parametrize("case", CASES)
def test_on_a_gpu(case):
    found, _ = both_ways(case)
    assert all(parameter.is_cpu for parameter in found.network.parameters())


def test_inputs_stay_on_the_host_when_they_would_crowd_the_card(monkeypatch):
    settings, gpu = small_settings(), torch.device("cuda")
    graph = rgsn.build_graph(random_dataset(dtype=torch.float32), settings)
    needed = 4 * 6 * (40 + 3 * (50 + 8 + 5))

    def stays(memory, settings=settings):
        properties = SimpleNamespace(total_memory=memory)
        monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: properties)
        return host.stays_on_host(graph, settings, gpu)

    assert (stays(4 * needed - 1), stays(4 * needed)) == (True, False)
    assert not stays(1, replace(settings, sampler=SamplerSettings("full")))
    assert not stays(1, replace(settings, train=replace(settings.train, host_memory=False)))
    assert not host.stays_on_host(graph, settings, torch.device("cpu"))
