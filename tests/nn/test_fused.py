"""The CPU's fused kernels against the layer's own four steps, run as torch's formulas."""

import itertools

import pytest
import torch
from torch.testing import assert_close

from rgsn import ops
from rgsn.graph import DeviceGraph
from rgsn.nn import Mean, RelationalLayer, Sim, SimAttention, SimNeighbours, Sum, messages
from rgsn.ops import backend
from rgsn.sampling import NeighbourSampler
from tests.graphs import random_dataset

PARTS = list(itertools.product([Mean, SimAttention], [Sum, Sim], [False, True]))


def batch_of(kind):
    graph = DeviceGraph.of(random_dataset())
    if kind == "whole":
        batch = graph.full_batch("paper", 1)
    else:
        sampler = NeighbourSampler(graph, "paper", torch.arange(20), [4, 3], 20)
        (request,) = sampler.epoch(torch.Generator())
        batch = sampler.padded()(request)[0] if kind == "padded" else sampler.sample(request)
    sizes = {n: graph.whole.sizes[n] if ids is None else len(ids) for n, ids in batch.nodes.items()}
    return graph.schema, batch.blocks[0], sizes


def assert_fusing_changes_nothing(monkeypatch, kind, *parts):
    torch.manual_seed(0)
    schema, block, sizes = batch_of(kind)
    layer, norm = RelationalLayer(schema, 70, 66, *parts).double(), torch.nn.LayerNorm(70).double()
    x = {name: torch.randn(size, 70).double().requires_grad_() for name, size in sizes.items()}
    leaves, results = [*x.values(), *layer.parameters(), *norm.parameters()], []
    for parameter in leaves:
        parameter.data += torch.randn_like(parameter) / 10
    for _ in range(2):
        scaled = {"paper": ops.gather_scaled(x["paper"].detach(), None, None, 0.0, norm)}
        out = layer(block, x | scaled if layer.reads_scaled else x)
        loss = sum(rows.sin().sum() for rows in out.values())
        results.append((out, torch.autograd.grad(loss, leaves, materialize_grads=True)))
        monkeypatch.setattr(backend, "use_cpu_kernel", lambda x: False)
    assert_close(*results, atol=1e-9, rtol=0)


@pytest.mark.parametrize("kind", ["whole", "sampled", "padded"])
@pytest.mark.parametrize(("within", "across", "norm"), PARTS)
def test_any_parts_on_any_block(within, across, norm, kind, monkeypatch):
    assert_fusing_changes_nothing(monkeypatch, kind, within, across, norm)


@pytest.mark.parametrize(
    "parts",
    [
        (SimAttention, Sim, True, "tied"),
        (SimAttention, Sim, True, "none"),
        (Mean, Sim, False, "none", "output"),
        (SimNeighbours, Sim, False, "separate", "messages"),
    ],
)
def test_other_own_terms_and_units_with_transforms_first(parts, monkeypatch):
    monkeypatch.setattr(messages, "LEAST_SAVING", 0)
    assert_fusing_changes_nothing(monkeypatch, "whole", *parts)
