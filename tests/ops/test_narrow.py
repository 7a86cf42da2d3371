import torch
from torch.testing import assert_close

from rgsn.ops.cpu.narrow import NarrowProduct


def test_a_narrow_product_and_its_gradient_are_torch_s():
    torch.manual_seed(0)
    for rows, inner, columns in (37, 150, 3), (0, 5, 1), (9, 64, 8):
        matrix, x = torch.rand(rows, inner).double(), torch.rand(inner, columns).double()
        found, expected = NarrowProduct.apply(matrix, x.requires_grad_()), matrix @ x
        grad = torch.rand_like(expected)
        assert_close(found, expected)
        assert_close(*(torch.autograd.grad(out, x, grad) for out in (found, expected)))
