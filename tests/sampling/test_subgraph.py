import dgl
import pytest
import torch
from torch.testing import assert_close

from rgsn.graph import DeviceGraph, views, with_reverses
from rgsn.infer import infer
from rgsn.sampling import (
    BudgetSampler,
    ClusterSampler,
    InstanceSampler,
    Request,
    SeedBatches,
    WalkSampler,
)
from rgsn.settings import SamplerSettings
from rgsn.train.build import build_graph
from tests import archives
from tests.graphs import RGCN, dataset_of, network_on, random_dataset, small_settings

MAG = archives.MAG.to_dataset("mag", "stand-in")


def subgraph_sampler(name, device="cpu"):
    """Deep enough that the first block holds every type. Also returns the graph it draws from."""
    if name == "budget":
        graph = views.directed(
            MAG,
            views.Options(
                "paper",
            ),
        ).to(device)
        return BudgetSampler(graph, "paper", 3, 8, 3, 3, 10), views.directed_graph(MAG)
    graph = DeviceGraph.of(MAG, device)
    sampler = (
        ClusterSampler(MAG, graph, "paper", 3, 8, 3)
        if name == "cluster"
        else WalkSampler(MAG, graph, "paper", 3, 30, 2, 3)
    )
    return sampler, MAG.graph


@pytest.mark.parametrize("name", ["cluster", "walk", "budget"])
def test_a_batch_is_dgl_s_induced_subgraph_and_every_edge_keeps_its_relation(name, device):
    sampler, graph = subgraph_sampler(name, device)
    for request in sampler.epoch(torch.Generator().manual_seed(0)):
        batch = sampler.sample(request)
        expected = dgl.node_subgraph(graph, {t: ids.long().cpu() for t, ids in batch.nodes.items()})
        assert 0 < expected.num_edges() < graph.num_edges()
        for relation in graph.canonical_etypes:
            edges, targets = batch.blocks[0].edges[relation].edge_list()
            ours = torch.stack([edges.sources, targets]).T.tolist()
            assert sorted(ours) == sorted(torch.stack(expected.edges(etype=relation)).T.tolist())
        assert_close(sampler.sample(request).nodes, batch.nodes)
        assert torch.equal(batch.seeds, batch.nodes["paper"])


def test_an_epoch_of_clusters_covers_every_node_once_and_cuts_fewer_edges_than_chance():
    sampler, graph = subgraph_sampler("cluster")
    batches = [sampler.sample(request) for request in sampler.epoch(torch.Generator())]
    for name, count in MAG.counts.items():
        assert sorted(torch.cat([batch.nodes[name] for batch in batches]).tolist()) == list(
            range(count)
        )
    sources, targets = dgl.to_homogeneous(graph).edges()
    assert (sampler.part_of[sources] == sampler.part_of[targets]).double().mean() > 2 / 8


def test_the_budget_sampler_keeps_its_limits_and_dates_its_nodes():
    sampler, graph = subgraph_sampler("budget")
    request = sampler.epoch(torch.Generator())[0]
    batch = sampler.sample(request)
    years = batch.blocks[0].years
    assert (len(batch.nodes["paper"]), len(batch.nodes["author"])) == (8 + 3 * 10, 3 * 10)
    seeds = torch.isin(batch.seeds, request.seeds)
    assert seeds.sum() == 8
    assert torch.equal(years["paper"][seeds], MAG.years[batch.seeds[seeds]])
    for author, year in zip(batch.nodes["author"].tolist(), years["author"], strict=True):
        through_institution = (
            graph.out_degrees(author, "affiliated_with") and year in years["institution"]
        )
        assert year in MAG.years[graph.successors(author, "writes")] or through_institution


def test_the_budget_sampler_draws_in_proportion_to_the_square():
    # Seeds 0 and 1 give author 0 a budget of 1/2 + 1, and author 1 of 1/2.
    edges = with_reverses({("author", "writes", "paper"): ([0, 1, 0, 2, 3], [0, 0, 1, 2, 2])})
    dataset = dataset_of({"paper": 4, "author": 4}, edges, {"paper": torch.ones(4, 2)})
    sampler = BudgetSampler(
        views.directed(
            dataset,
            views.Options(
                "paper",
            ),
        ),
        "paper",
        1,
        3,
        1,
        1,
        2,
    )
    batches = [
        sampler.sample(Request(torch.arange(3).int(), torch.tensor([key]))) for key in range(1500)
    ]
    # Two of the weights 9, 1, 1, 1 are drawn: the first is missed with probability 3/12 · 2/11.
    missed = sum(0 not in batch.nodes["author"] for batch in batches) / len(batches)
    assert missed == pytest.approx(3 / 12 * 2 / 11, abs=0.015)


@pytest.mark.parametrize("depth", [1, 2])
def test_seed_batches_give_the_whole_graph_s_logits(depth, device):
    dataset = random_dataset()
    network, graph = network_on(
        dataset, small_settings(family="metapath", depth=depth, within="sim"), device
    )
    sampler, exact = (
        SeedBatches(graph, "paper", depth, dataset.splits["train"], 7),
        infer(network, graph),
    )
    batch = sampler.sample(sampler.epoch(torch.Generator())[0])
    assert_close(network(batch, weights=exact.weights), exact.logits[batch.seeds])


@pytest.mark.parametrize("depth", [1, 2])
def test_sampling_every_instance_gives_the_full_batch_s_logits(depth, device):
    dataset, texts = random_dataset(), ["paper/author/paper", "author/institution/author"]
    settings = small_settings(False, family="magnn", depth=depth, width=6, metapaths=texts, **RGCN)
    sampler = InstanceSampler(
        build_graph(dataset, settings, device),
        "paper",
        dataset.splits["test"],
        [500, -1][:depth],
        7,
    )
    settings.sampler = SamplerSettings("full")
    network, graph = network_on(dataset, settings, device)
    batch = sampler.sample(sampler.epoch(torch.Generator())[0])
    assert_close(network(batch), infer(network, graph).logits[batch.seeds])
