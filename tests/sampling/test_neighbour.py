from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare
from torch.testing import assert_close

from rgsn.graph import DeviceGraph
from rgsn.sampling import NeighbourSampler, Request
from tests.graphs import dataset_of, random_dataset


def sampler_for(dataset, fanouts, batch_size=8, per_relation=False, device="cpu"):
    graph = DeviceGraph.of(dataset, device)
    return NeighbourSampler(
        graph, dataset.target, dataset.splits["train"], fanouts, batch_size, per_relation
    )


def first_request(sampler, seed=0):
    return sampler.epoch(torch.Generator().manual_seed(seed))[0]


def hops_of(batch):
    """From the seeds outwards: the targets, and the edges, in the graph's own ids."""
    hops, inputs = [], batch.nodes
    for block in batch.blocks:
        targets = {
            t: torch.where(own.sources >= 0, inputs[t][own.sources], -1)
            for t, own in block.own.items()
            if len(inputs[t])
        }
        targets = {name: targets.get(name, inputs[name]) for name in block.sizes}
        edges = [
            (relation, int(inputs[relation[0]][source]), int(target))
            for relation, (starts, ends, sources, *_) in block.edges.items()
            for target, start, end in zip(targets[relation[2]], starts, ends, strict=True)
            for source in sources[start:end]
            if source >= 0
        ]
        hops.insert(0, ({(t, int(i)) for t, ids in targets.items() for i in ids if i >= 0}, edges))
        inputs = targets
    assert torch.equal(*inputs.values(), batch.seeds)
    return hops


@given(
    seed=st.integers(0, 99),
    fanouts=st.lists(st.sampled_from([1, 2, 4, 100, -1]), min_size=1, max_size=3),
    per_relation=st.booleans(),
)
def test_each_target_gets_its_fanout_of_distinct_true_edges(device, seed, fanouts, per_relation):
    dataset = random_dataset(seed)
    graph, sampler = dataset.graph, sampler_for(dataset, fanouts, 8, per_relation, device)
    true = {
        (r, int(s), int(t))
        for r in graph.canonical_etypes
        for s, t in zip(*graph.edges(etype=r), strict=True)
    }
    request = first_request(sampler, seed)
    reached = {("paper", int(node)) for node in request.seeds}

    def by_pool(edges):
        return Counter((r if per_relation else r[2], target) for r, _, target in edges)

    for fanout, (targets, edges) in zip(fanouts, hops_of(sampler.sample(request)), strict=True):
        assert targets == reached
        assert len(set(edges)) == len(edges)
        assert set(edges) <= true  # each with its own relation
        available = by_pool(edge for edge in true if (edge[0][2], edge[2]) in targets)
        assert by_pool(edges) == {
            pool: n if fanout == -1 else min(n, fanout) for pool, n in available.items()
        }
        reached |= {(relation[0], source) for relation, source, _ in edges}


def test_pooled_draws_are_uniform_over_all_relations_and_fresh_at_each_hop():
    papers = np.arange(6000)
    edges = {
        (name, f"{name}_of", "paper"): (
            np.tile(np.arange(count), len(papers)),
            papers.repeat(count),
        )
        for name, count in [("author", 2), ("field", 9)]
    }
    dataset = dataset_of({"paper": len(papers), "author": 2, "field": 9}, edges, {})
    sampler = sampler_for(dataset, [3, 3], batch_size=3000)
    (_, near), (_, far) = hops_of(sampler.sample(first_request(sampler)))
    counts = Counter((relation, source) for relation, source, _ in near)
    assert len(counts) == 11
    assert chisquare(list(counts.values())).pvalue > 0.001
    assert len(set(near) & set(far)) / len(near) == pytest.approx(3 / 11, abs=0.02)


def test_an_epoch_covers_the_seeds_once_and_keeps_the_short_batch():
    dataset, generator = random_dataset(), torch.Generator().manual_seed(0)
    first, second = (sampler_for(dataset, [2]).epoch(generator) for _ in range(2))
    assert [len(request.seeds) for request in first] == [8, 8, 4]
    assert sorted(torch.cat([r.seeds for r in first]).tolist()) == sorted(
        dataset.splits["train"].tolist()
    )
    assert first[0].seeds.tolist() != second[0].seeds.tolist()
    assert len({int(request.key) for request in first + second}) == 6


def test_one_seed_gives_the_same_samples_with_one_and_two_threads(threads):
    samples = []
    for count in (1, 2):
        threads(count)
        sampler = sampler_for(random_dataset(), [3, 2])
        batch = sampler.sample(first_request(sampler))
        samples.append(
            (batch.nodes, [[e.sources for e in block.edges.values()] for block in batch.blocks])
        )
    assert_close(*samples)


def test_padding_changes_no_node_or_edge(kernel_device):
    sampler = sampler_for(random_dataset(), [3, 2], device=kernel_device)
    request = first_request(sampler)
    short = Request(torch.cat([request.seeds, torch.full_like(request.seeds, -1)]), request.key)
    padded, fits = sampler.sample_into(
        [dict.fromkeys(sampler.graph.schema.node_types, 64)] * 2, short
    )
    assert fits
    assert hops_of(padded) == hops_of(sampler.sample(request))
    assert {len(ids) for ids in padded.nodes.values()} == {64}
