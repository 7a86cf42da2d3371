"""Weighted aggregation, and sums, under every sampler."""

import dgl
import numpy as np
import pytest
import torch
from torch.testing import assert_close

import rgsn
from rgsn.graph import Block, DeviceGraph, views
from rgsn.graph.blocks import total_weights
from rgsn.graph.summaries import edge_summaries
from rgsn.infer import infer
from rgsn.nn import Mean, NeighbourSum, RelationalLayer, SimAttention, SimNeighbours, Sum, chunked
from rgsn.ops import spmm
from rgsn.sampling import NeighbourSampler, Request
from rgsn.sampling.subgraph import induced
from rgsn.settings import SamplerSettings
from tests.graphs import network_on, small_settings
from tests.visits import VISIT, description, visits

ROWS = visits()
REPEATED = rgsn.from_tables(description(ROWS))
WEIGHTED = rgsn.from_tables(description(ROWS, weight="amount"))
BACK = "store", "rev_visits", "person"


def inputs():
    return {name: torch.randn(count, 4) for name, count in REPEATED.counts.items()}


@pytest.mark.parametrize("within", [Mean, NeighbourSum, SimAttention, SimNeighbours])
def test_a_repeated_edge_counts_as_in_a_graph_that_lists_it_each_time(within):
    ends = ROWS.person.tolist(), ROWS.store.tolist()
    listed = dgl.heterograph({VISIT: ends, BACK: ends[::-1]})
    layer, x = RelationalLayer(listed, 4, 3, within), inputs()
    assert_close(layer(REPEATED.block(), x), layer(listed, x))


@pytest.mark.parametrize("norm", [False, True])
def test_a_sum_is_exact_for_few_edges_and_grows_slowly_at_a_hub(norm):
    sizes = torch.tensor([0, 1, 3, 4, 100, 10_000])
    targets = torch.arange(6).repeat_interleave(sizes)
    graph = dgl.heterograph({VISIT: (targets * 0, targets)})
    layer = RelationalLayer(graph, 4, 3, NeighbourSum, Sum, norm)
    x = {"person": torch.randn(1, 4), "store": torch.randn(6, 4)}
    factors = torch.tensor([0, 1, 3, 4, 4 + 4 * np.log(25), 4 + 4 * np.log(2500)]).float()
    update = layer.updates[1]
    expected = update.own(x["store"]) + factors[:, None] * layer.transforms[0](x["person"])
    assert_close(
        layer(graph, x)["store"], update.norm(expected) if norm else expected, atol=5e-3, rtol=1e-3
    )


@pytest.mark.parametrize("padded", [False, True])
def test_a_sampled_sum_is_unbiased(padded):
    graph, seeds = DeviceGraph.of(WEIGHTED), torch.arange(6).int()
    sampler, x = NeighbourSampler(graph, "store", seeds, [8], 6), torch.rand(60, 2)
    sample = sampler.padded() if padded else lambda request: (sampler.sample(request), None)
    sums = []
    for key in range(300):
        batch, _ = sample(Request(seeds, torch.tensor([key])))
        sums += spmm(x[batch.nodes["person"]], [batch.blocks[0].edges[VISIT]], mean=False)
    (exact,) = spmm(x, [graph.whole.edges[VISIT]], mean=False)
    assert_close(torch.stack(sums).mean(0), exact, rtol=0.06, atol=0)


def test_a_subgraph_keeps_the_weights_of_its_edges_and_scales_them_for_those_that_it_lacks():
    whole, nodes = WEIGHTED.block(), {"person": torch.arange(0, 60, 2), "store": torch.arange(6)}
    kept = induced(whole, nodes).edges[VISIT]
    (full,) = spmm(torch.eye(60), [whole.edges[VISIT]], mean=False)
    factors = (full > 0).sum(1) / (full[:, ::2] > 0).sum(1)
    assert_close(spmm(torch.eye(30), [kept], mean=False)[0], full[:, ::2] * factors[:, None])
    ones = induced(Block.of(WEIGHTED.graph).with_weights(), nodes).edges[VISIT]
    assert_close(total_weights(ones, torch.ones(30)), (full > 0).sum(1).float())


@pytest.mark.parametrize("within", ["mean", "sum", "sim_attn", "sim"])
def test_every_way_to_run_a_network_agrees(within, monkeypatch):
    settings = small_settings(within=within, sampler=SamplerSettings(fanouts=[60, 60]))
    settings.tricks.degrees = True
    network, graph = network_on(WEIGHTED, settings, dtype=torch.float32)
    expected, seeds = network(graph.full_batch("person", 2)), torch.arange(60).int()
    sampler = NeighbourSampler(graph, "person", seeds, [60, 60], 60)
    request = Request(seeds, torch.tensor([0]))
    monkeypatch.setattr(chunked, "CHUNK_VALUES", 100)
    found = [network(sampler.sample(request)), network(sampler.padded()(request)[0])]
    for outputs in (*found, infer(network, graph).logits):
        assert_close(outputs, expected, atol=1e-4, rtol=0)


def test_meta_paths_and_ft_follow_the_weights():
    rows = np.zeros((6, 60))
    np.add.at(rows, (ROWS.store, ROWS.person), 1)
    (paths,) = views.metapath_counts(REPEATED, views.Options("person")).whole.edges.values()
    np.testing.assert_array_equal(spmm(torch.eye(60), [paths], mean=False)[0], rows.T @ rows)
    means = DeviceGraph.of(REPEATED).spread({"person": torch.eye(60)})["store"]
    np.testing.assert_allclose(means, rows / rows.sum(1, keepdims=True), rtol=1e-5)


def test_summaries_are_those_of_the_rows_grouped_by_node():
    dataset = rgsn.from_tables(description(ROWS, weight="amount", categorical="paid"))
    (name, found), *others = edge_summaries(dataset, "person").items()
    assert (name, others) == ("visits edges to store", [])
    first = dataset.edge_encoders[VISIT][1]["vocabulary"][0]
    groups = ROWS.assign(w=ROWS.amount / ROWS.amount.median(), x=ROWS.paid == first).groupby(
        "person"
    )
    totals = np.log1p([groups.size(), groups.store.nunique(), groups.w.sum()])
    columns = groups.x.mean(), np.arcsinh(groups.x.sum()), groups.x.min(), groups.x.max()
    np.testing.assert_allclose(found[:, [0, 1, 2, 3, 6, 9, 12]].T, [*totals, *columns], rtol=1e-5)


def test_a_padded_sum_with_weights_and_degrees_compiles_whole():
    settings = small_settings(within="sum")
    settings.tricks.degrees = True
    network, graph = network_on(WEIGHTED, settings, dtype=torch.float32)
    request = Request(torch.arange(8).int(), torch.tensor([0]))
    sampler = NeighbourSampler(graph, "person", request.seeds, [3, 2], 8)
    sample, run = (
        torch.compile(function, fullgraph=True, dynamic=False, backend="aot_eager")
        for function in (sampler.padded(), network)
    )
    assert_close(run(sample(request)[0]), network(sampler.sample(request)))
