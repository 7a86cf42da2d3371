import math

import pytest
import torch
from scipy.stats import chisquare

from rgsn import ops
from rgsn.ops import cpu, sample_positions, unique


def draws(degrees, count, key=1, device="cpu"):
    degrees = torch.as_tensor(degrees, device=device)
    streams = torch.arange(len(degrees), device=device)
    return sample_positions(degrees, streams, torch.tensor([key], device=device), count).cpu()


@pytest.mark.parametrize("count", [1, 3, 25, 40])
def test_picks_are_distinct_and_in_range(kernel_device, count):
    degrees = [0, 1, 2, count - 1, count, count + 1, 1000, 2**31 - 1] * 5
    for degree, row in zip(
        degrees, draws(degrees, count, device=kernel_device).tolist(), strict=True
    ):
        picks = [pick for pick in row if pick != -1]
        assert len(set(picks)) == len(picks) == min(degree, count)
        assert all(0 <= pick < degree for pick in picks)


def test_every_subset_is_equally_likely(device):
    subsets = (1 << draws([7] * 70_000, 3, device=device)).sum(1).unique(return_counts=True)[1]
    assert len(subsets) == math.comb(7, 3)
    assert chisquare(subsets).pvalue > 0.001


def test_a_hub_s_edges_are_equally_likely(device):
    picks = draws([700_000] * 8_000, 25, device=device)
    assert chisquare((picks // 7_000).flatten().bincount()).pvalue > 0.001
    assert chisquare((picks % 100).flatten().bincount()).pvalue > 0.001


def test_successive_keys_draw_independently():
    pairs = draws([10] * 50_000, 1, key=5) * 10 + draws([10] * 50_000, 1, key=6)
    assert chisquare(pairs.flatten().bincount()).pvalue > 0.001


def test_all_kernels_pick_the_same(kernel_device):
    degrees, key = torch.randint(200, (70,)), 2**62 - 12345
    expected = torch.empty(70, 20, dtype=torch.int32)
    cpu.sample_positions(degrees, torch.arange(70), torch.tensor([key]), expected)
    assert torch.equal(draws(degrees, 20, key, kernel_device), expected)


@pytest.mark.parametrize(("spare", "bound"), [(None, 200), (None, 2**50), (0, 200), (7, 200)])
def test_unique_matches_torch_s(device, spare, bound):
    ids = torch.randint(-1, 200, (300,), dtype=torch.int32, device=device)
    ids[:3] = torch.tensor([-1, 0, 199])
    expected, inverse = ids.unique(return_inverse=True)
    size = None if spare is None else len(expected) - 1 + spare
    found, places, count = unique(ids, bound, size)
    assert found.tolist() == expected[1:].tolist() + [-1] * (spare or 0)
    assert places.tolist() == (inverse - 1).tolist()
    assert count == len(expected) - 1


def test_unique_reports_an_overflow_and_stays_in_bounds(device):
    found, places, count = unique(torch.arange(10, dtype=torch.int32, device=device), 10, 4)
    assert (len(found), int(places.max()), int(count)) == (4, 3, 10)


@pytest.mark.parametrize("kernel", [True, False])
def test_induced_edges_are_those_whose_source_has_a_place(kernel, monkeypatch):
    offsets = torch.cat([torch.zeros(1), torch.randint(9, (40,)).cumsum(0)])
    edges = ops.Adjacency.of_offsets(offsets, torch.randint(30, (int(offsets[-1]),)))
    edges, places = (
        edges.select(torch.randperm(40)[:25]),
        (torch.randperm(30) - 15).clamp(min=-1).int(),
    )
    if not kernel:  # what a GPU runs
        monkeypatch.setattr(torch.Tensor, "is_cpu", False)
    kept = ops.induced_edges(edges, places)
    for row in range(25):
        expected = places[edges.sources[edges.starts[row] : edges.ends[row]]]
        assert (
            kept.sources[kept.starts[row] : kept.ends[row]].tolist()
            == expected[expected >= 0].tolist()
        )


@pytest.mark.parametrize("count", [1, 5, 40])
def test_the_cpu_s_one_call_draws_the_edges_and_weights_that_torch_s_formula_does(count):
    torch.manual_seed(count)
    pool = []
    for most, weighted in [(9, True), (1, False), (30, False), (4, True)]:
        offsets = torch.randint(most, (51,)).index_fill(0, torch.tensor(0), 0).cumsum(0)
        sources = torch.cat([torch.randint(99, (int(offsets[-1]),)), torch.tensor([-1])])
        weights = torch.rand(len(sources)) if weighted else None
        pool.append(ops.Adjacency.of_offsets(offsets, sources, weights))
    given = torch.randint(-1, 50, (80,), dtype=torch.int32), torch.tensor([3]), count, (4, 1)
    both = ops.draw_edges(pool, *given), ops.draw_edges(pool, *given, padded=True)
    for ours, padded in zip(*both, strict=True):
        torch.testing.assert_close(ours, padded.edge_list()[0], atol=0, rtol=0)
    with pytest.raises(IndexError):
        ops.draw_edges(pool, torch.tensor([50]), *given[1:])
