from contextlib import nullcontext

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

from rgsn.ops import Adjacency, edge_dots, spmm
from rgsn.train.randomness import fixed_order


def dense_spmm(x, edges, scores, mean):
    rows = []
    for start, end in zip(edges.starts.tolist(), edges.ends.tolist(), strict=True):
        real = edges.sources[start:end] >= 0
        sources = edges.sources[start:end][real]
        weights = (
            x.new_ones(len(sources)) if edges.weights is None else edges.weights[start:end][real]
        )
        if scores is not None:
            weights = weights * scores[sources].softmax(0)
        rows.append((weights / weights.sum() if mean else weights) @ x[sources])
    return torch.stack(rows)


def random_edges(targets, sources, longest, weighted, device):
    offsets = torch.cat([torch.zeros(1), torch.randint(longest + 1, (targets,)).cumsum(0)])
    count = int(offsets[-1])
    weights = torch.rand(count, dtype=torch.float64) + 0.5 if weighted else None
    return Adjacency.of_offsets(offsets, torch.randint(-1, sources, (count,)), weights).to(device)


@settings(max_examples=15)
@given(
    seed=st.integers(0, 999),
    width=st.sampled_from([1, 5, 64, 349]),
    longest=st.sampled_from([0, 3, 70]),
    weighted=st.booleans(),
    mode=st.sampled_from(["sum", "mean", "softmax"]),
)
def test_values_and_gradients_match_a_loop(kernel_device, seed, width, longest, weighted, mode):
    torch.manual_seed(seed)
    relations = [random_edges(count, 9, longest, weighted, kernel_device) for count in (4, 2, 3)]
    assert_matches_a_loop(relations, width, mode)


@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize("mode", ["sum", "mean", "softmax"])
def test_hubs_are_shared_among_programs(kernel_device, mode, ordered, monkeypatch):
    hubs = pytest.importorskip("rgsn.ops.cuda.hubs")
    monkeypatch.setattr(hubs, "HUB", 8)
    monkeypatch.setattr(hubs, "PIECE", 3)
    offsets = torch.tensor([0, 8, 19, 19, 26, 35, 36])
    weights = torch.rand(37, dtype=torch.float64) + 0.5
    whole = Adjacency.of_offsets(offsets, torch.randint(-1, 9, (37,)), weights).to(kernel_device)
    whole.sources[8:11] = -1  # a piece of padding alone
    twice = whole.select(torch.tensor([4, 1, 3, 4, -1], device=kernel_device))
    with fixed_order() if ordered else nullcontext():
        assert_matches_a_loop([whole, twice, whole._replace(weights=None)], 5, mode)
    a, b = (torch.randn(1, rows, 4, device=kernel_device) for rows in (6, 9))
    listed, targets = whole.edge_list()
    expected = (a[0, targets] * b[0, listed.sources]).sum(1) * (listed.sources >= 0)
    assert_close(edge_dots(a, b, whole)[0, :36], expected)


def assert_matches_a_loop(relations, width, mode):
    like = {"dtype": torch.float64, "device": relations[0].starts.device, "requires_grad": True}
    x, scores = torch.randn(9, width, **like), torch.randn(2, 9, **like)
    rows = [1, -1, 0] if mode == "softmax" else [-1] * 3

    ours = torch.cat(
        spmm(x, relations, scores if mode == "softmax" else None, rows, mean=mode != "sum")
    )
    parts = zip(relations, rows, strict=True)
    expected = torch.cat(
        [dense_spmm(x, e, scores[r] if r >= 0 else None, mode != "sum") for e, r in parts]
    )

    assert_close(ours, expected, atol=1e-12, rtol=0)
    push = torch.randn_like(ours)
    grads = [
        torch.autograd.grad(out, (x, scores), push, materialize_grads=True)
        for out in (ours, expected)
    ]
    assert_close(*grads, atol=1e-11, rtol=0)


def test_scores_far_out_of_the_exponent_s_range(kernel_device):
    x = torch.eye(4, device=kernel_device)
    scores = torch.tensor([[500.0, 499, -500, -501]], device=kernel_device, requires_grad=True)
    edges = Adjacency.of_grid(torch.tensor([[0, 1], [2, 3]], device=kernel_device))
    (out,) = spmm(x, [edges], scores)
    (out[0, 0] + out[1, 2]).backward()
    p = torch.tensor(1.0).sigmoid()
    assert_close(out.cpu(), torch.tensor([[p, 1 - p, 0, 0], [0, 0, p, 1 - p]]))
    assert_close(scores.grad.cpu(), p * (1 - p) * torch.tensor([[1.0, -1, 1, -1]]))


@pytest.mark.parametrize(("targets", "sources"), [(0, 3), (3, 0), (0, 0)])
def test_no_targets_or_no_sources(kernel_device, targets, sources):
    x = torch.ones(sources, 4, device=kernel_device, requires_grad=True)
    (out,) = spmm(x, [Adjacency.of_grid(torch.full((targets, 2), -1, device=kernel_device))])
    out.sum().backward()
    assert out.shape == (targets, 4)
    assert not out.any()
    assert not x.grad.any()


def test_same_bits_with_one_and_two_threads(threads):
    x, scores = torch.randn(50, 33, requires_grad=True), torch.randn(1, 50, requires_grad=True)
    edges, results = random_edges(400, 50, 30, False, "cpu"), []
    for count in (1, 2):
        threads(count)
        (out,) = spmm(x, [edges], scores)
        results.append((out, *torch.autograd.grad(out.square().sum(), (x, scores))))
    assert_close(*results, atol=0, rtol=0)


def test_the_operator_is_described_correctly_to_the_compiler():
    x, scores = torch.randn(9, 4, requires_grad=True), torch.randn(1, 9, requires_grad=True)
    starts, ends, sources, *_ = random_edges(5, 9, 4, False, "cpu")
    arguments = x, scores, [starts], [ends], [sources], [torch.empty(0)], [0], True
    assert set(torch.library.opcheck(torch.ops.rgsn.spmm.default, arguments).values()) == {
        "SUCCESS"
    }
