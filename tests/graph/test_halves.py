import pytest
import torch
from torch.testing import assert_close

from rgsn import ops
from rgsn.graph import metapaths
from tests.graphs import random_dataset


@pytest.mark.parametrize("text", ["paper/author/paper", "paper/paper/author/paper"])
def test_a_meta_path_s_halves_give_its_means_and_their_gradient(text, monkeypatch):
    monkeypatch.setattr(metapaths, "LEAST_SAVING", 0)
    dataset, targets = random_dataset(), torch.tensor([7, -1, 30, 7])
    whole, path = dataset.block(), metapaths.parse(dataset.schema, text)
    edges, counts = metapaths.counted(whole, path, True), metapaths.matrix_of(whole, path)
    assert edges.halves is not None
    x = torch.randn(dataset.counts["paper"], 3, dtype=torch.float64, requires_grad=True)
    matrix = torch.from_numpy(counts.toarray()).double()[targets] * (targets >= 0)[:, None]
    expected = matrix @ x / matrix.sum(1, keepdim=True).clamp(min=1)
    (found,) = ops.spmm_means(x, [edges.select(targets)], None, [-1])
    assert_close(found, expected)
    assert_close(*(torch.autograd.grad(out.square().sum(), x) for out in (found, expected)))
    assert_close(ops.spmm(x, [edges.select(targets)], mean=False)[0], matrix @ x)
