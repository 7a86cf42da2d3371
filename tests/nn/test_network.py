import math

import pytest
import torch
import torch.nn.functional as F
from scipy import sparse
from torch.testing import assert_close

import rgsn
from rgsn.graph import DeviceGraph, with_reverses
from rgsn.settings import SamplerSettings
from rgsn.train.build import build_network
from tests.graphs import WIDTH, dataset_of, network_on, random_dataset, small_settings, with_task


def dense(rows):
    if isinstance(rows, torch.Tensor):
        return rows
    starts, ends, columns, values, *_ = rows.entries
    offsets = torch.cat([starts, ends[-1:]])
    return torch.tensor(sparse.csr_array((values, columns, offsets), rows.shape).toarray())


def neighbour_means(graph, name, known):
    relations = [r for r in graph.canonical_etypes if r[2] == name and r[0] in known]
    sums, degrees = torch.zeros(graph.num_nodes(name), WIDTH), torch.zeros(graph.num_nodes(name), 1)
    for relation in relations:
        for source, target in zip(*graph.edges(etype=relation), strict=True):
            sums[target] += known[relation[0]][source]
            degrees[target] += 1
    return sums / (degrees + 1e-5)


@pytest.mark.parametrize("width", [WIDTH, 9, -20])
def test_ft_fills_tables_outwards_from_the_features(width):
    dataset = random_dataset(widths={"paper": width}, dtype=torch.float32)
    inputs = build_network(dataset, DeviceGraph.of(dataset), small_settings(ft=True)).inputs
    papers = dense(dataset.features["paper"])
    for projection in inputs.projections:
        papers = (papers @ projection.weight + projection.bias).detach()
    expected = {
        name: neighbour_means(dataset.graph, name, {"paper": papers})
        for name in ("author", "field")
    }
    expected["institution"] = neighbour_means(dataset.graph, "institution", expected)
    if inputs.projections:  # whose tables start small
        expected = {n: rows * 0.05 / rows.square().mean().sqrt() for n, rows in expected.items()}
    assert_close(inputs.tables, expected)


def test_without_ft_tables_start_in_xavier_s_range():
    dataset = random_dataset()
    for table in build_network(
        dataset, DeviceGraph.of(dataset), small_settings()
    ).inputs.tables.values():
        assert 0.8 < table.abs().max() / math.sqrt(6 / (len(table) + WIDTH)) <= 1


@pytest.mark.parametrize("ft", [False, True])
@pytest.mark.parametrize("norm", [False, True])
def test_ft_alone_turns_on_input_dropout_and_it_comes_before_the_norm(ft, norm):
    dataset = random_dataset(dtype=torch.float32)
    graph = DeviceGraph.of(dataset)
    inputs = build_network(dataset, graph, small_settings(norm, ft, dropout=0.5)).inputs
    x, features = inputs(graph.features, {"paper": None})["paper"], dataset.features["paper"]
    plain = F.layer_norm(features, [WIDTH]) if norm else features
    assert torch.allclose(x, plain, atol=1e-5) != ft
    assert torch.allclose(x.mean(1), torch.zeros(len(x)), atol=1e-5) == norm
    assert_close(inputs.eval()(graph.features, {"paper": None})["paper"], plain)


def test_types_may_have_features_of_different_widths_or_none(device):
    dataset = random_dataset(widths={"paper": WIDTH, "author": -30, "field": 2})
    network, graph = network_on(dataset, small_settings(norm=False), device)
    ids = torch.tensor([4, 0, 3], dtype=torch.int32, device=device)
    x = network.inputs(graph.features, dict.fromkeys(dataset.counts, ids))
    assert network.inputs.table_types == ["institution"]
    assert_close(x["institution"], network.inputs.tables["institution"][ids])
    for name, projection in zip(
        network.inputs.projected_types, network.inputs.projections, strict=True
    ):
        rows = dense(dataset.features[name]).to(projection.weight)[ids]
        assert_close(x[name], rows @ projection.weight + projection.bias)


def test_the_head_gives_two_classes_graded_confidence():
    dataset = with_task(random_dataset(), classes=2, labels=torch.arange(40) % 2)
    graph, spreads = DeviceGraph.of(dataset), {}
    for head in (False, True):
        network = build_network(dataset, graph, small_settings(head=head)).double()
        spreads[head] = (
            network(graph.full_batch("paper", 2)).softmax(1).amax(1).diff().abs().median()
        )
    assert spreads[False] < 1e-4 < 1e-2 < spreads[True]


def test_without_an_own_term_a_normed_network_learns_a_neighbour_s_feature():
    papers, x = torch.arange(200), torch.randn(200, 1, generator=torch.Generator().manual_seed(0))
    edges = with_reverses(
        {
            ("paper", "cites", "paper"): (papers, papers),
            ("author", "writes", "paper"): (papers, papers),
        }
    )
    labels = (x[:, 0] > 0).long()
    dataset = dataset_of({"paper": 200, "author": 200}, edges, {"author": x}, "paper", labels, 2)
    settings = small_settings(epochs=30, own="none", width=16, sampler=SamplerSettings("full"))
    assert rgsn.fit(dataset, settings).metrics["test_roc_auc"] > 0.9
