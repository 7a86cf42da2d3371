"""`spmm_means` with its scores' directions, against dense matrices."""

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from rgsn import ops

SOURCES, SCORE_ROWS = 300, [1, -1, 0, 1]


def leaf(*shape):
    return torch.randn(shape, dtype=torch.float64, requires_grad=True)


def adjacencies():
    """With padding, targets without edges, hubs, weights, a selection, and no targets at all."""
    padded = torch.randint(-1, SOURCES, (40, 3)).index_fill(0, torch.tensor(4), -1)
    hubs = ops.Adjacency.of_grid(torch.randint(SOURCES, (3, 333)))
    hubs = hubs._replace(weights=torch.rand(999)).select(torch.tensor([2, -1, 0, 2]))
    grids = padded, torch.arange(70)[:, None], torch.zeros(0, 2)
    first, own, nobody = map(ops.Adjacency.of_grid, grids)
    return [first, own, hubs, nobody]


def dense_means(h, edges, scores):
    listed, targets = edges.edge_list()
    weights = (listed.sources >= 0) * (1.0 if listed.weights is None else listed.weights)
    matrix = h.new_zeros(len(edges.starts), len(h))
    matrix.index_put_((targets, listed.sources), weights.to(h), accumulate=True)
    return F.normalize(matrix * scores.exp(), p=1, eps=1e-100) @ h


def both_ways(kind, scored, width):
    torch.manual_seed(0)
    x, u, gain, bias = leaf(SOURCES, width), leaf(2, width), leaf(width), leaf(width)
    rows = {"learned": x, "constant": x.detach(), "scaled": ops.Scaled(x.detach(), gain, bias)}[
        kind
    ]
    edges, h = adjacencies(), ops.materialize(rows)
    ours = ops.spmm_means(rows, edges, ops.cosines(rows, u) if scored else None, SCORE_ROWS, u)
    scores = F.pad(u @ F.normalize(h).T * scored, (0, 0, 0, 1))
    expected = [dense_means(h, e, scores[row]) for e, row in zip(edges, SCORE_ROWS, strict=True)]
    outs = torch.cat(ours), torch.cat(expected)
    push, leaves = torch.randn_like(outs[0]), (x, u, gain, bias)
    return [(out, torch.autograd.grad(out, leaves, push, materialize_grads=True)) for out in outs]


@pytest.mark.parametrize("width", [3, 64, 150])
@pytest.mark.parametrize(
    ("kind", "scored"),
    [
        ("learned", True),
        ("learned", False),
        ("constant", True),
        ("scaled", True),
        ("scaled", False),
    ],
)
def test_values_and_gradients(kind, scored, width):
    assert_close(*both_ways(kind, scored, width), atol=1e-10, rtol=0)


@pytest.mark.parametrize("kind", ["learned", "scaled"])
def test_the_bits_are_the_same_on_any_threads(kind, threads):
    results = []
    for count in (1, 2):
        threads(count)
        results.append(both_ways(kind, True, 70)[0])
    assert_close(*results, atol=0, rtol=0)
