import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from rgsn import ops
from rgsn.ops import Adjacency


def leaf(*shape, device="cpu"):
    return torch.randn(shape, dtype=torch.float64, device=device, requires_grad=True)


def random_counts(targets, sources, dense, device="cpu"):
    """A matrix of counts whose first row is empty, and the same as an adjacency."""
    counts = torch.randint(3, (targets, sources)).double().index_fill(0, torch.tensor(0), 0)
    offsets = F.pad((counts > 0).sum(1).cumsum(0), (1, 0))
    edges = Adjacency.of_offsets(offsets, counts.nonzero()[:, 1], counts[counts > 0])
    return counts.to(device), edges._replace(matrix=counts if dense else None).to(device)


def assert_same(ours, expected, leaves):
    push = torch.randn_like(ours)
    assert_close(ours, expected, atol=1e-11, rtol=0)
    assert_close(
        *(torch.autograd.grad(y, leaves, push) for y in (ours, expected)), atol=1e-10, rtol=0
    )


def masked_softmax(scores, counts):
    weights = scores.softmax(-1) * counts
    return weights / weights.sum(-1, keepdim=True).clamp(min=1e-300)


@pytest.mark.parametrize("dense", [False, True])
@pytest.mark.parametrize(("value_heads", "scale"), [(2, 1), (1, 1), (2, 30)])
def test_additive_attention(kernel_device, dense, value_heads, scale):
    counts, edges = random_counts(4, 40, dense and value_heads > 1, kernel_device)
    values, a, b = (
        leaf(*shape, device=kernel_device) for shape in [(value_heads, 40, 3), (2, 40), (2, 4)]
    )
    weights = masked_softmax(F.leaky_relu(scale * a[:, None] + b[:, :, None], 0.2), counts > 0)
    assert_same(
        ops.additive_attention(values, scale * a, b, edges, 0.2, 0.0),
        weights @ values,
        (values, a, b),
    )


@pytest.mark.parametrize("dense", [False, True])
def test_attention_dropout_falls_on_the_normalised_weights(dense):
    counts, edges = random_counts(30, 40, dense)
    values, a, b = leaf(2, 40, 3), leaf(2, 40), leaf(2, 30)

    def attend(values):
        torch.manual_seed(1)
        return ops.additive_attention(values, a, b, edges, 0.2, 0.25)

    kept = attend(torch.eye(40, dtype=torch.float64).repeat(2, 1, 1)) > 0
    assert kept.sum() / (2 * (counts > 0).sum()) == pytest.approx(0.75, abs=0.04)
    weights = masked_softmax(F.leaky_relu(a[:, None] + b[:, :, None], 0.2), counts > 0)
    assert_same(attend(values), (weights * kept / 0.75) @ values, (values, a, b))


@pytest.mark.parametrize("dense", [False, True])
def test_similarity_mean_and_spmm_count_each_instance(kernel_device, dense):
    counts, edges = random_counts(5, 40, dense, kernel_device)
    rows = torch.tensor([3, 0, 1], device=kernel_device)
    q, k, v = (leaf(n, 4, device=kernel_device) for n in (3, 40, 40))
    ours = ops.similarity_mean(ops.l2_normalize(q), ops.l2_normalize(k), v, edges.select(rows))
    assert_same(
        ours, masked_softmax(F.normalize(q) @ F.normalize(k).T, counts[rows]) @ v, (q, k, v)
    )
    assert_same(ops.spmm(v, [edges])[0], F.normalize(counts, p=1) @ v, v)
    assert_same(ops.spmm(v, [edges], mean=False)[0], counts @ v, v)
