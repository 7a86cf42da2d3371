import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from rgsn import ops
from rgsn.ops.cpu import functions, matmul

SIZES = st.sampled_from([1, 5, 6, 7, 63, 64, 65, 129, 385, 1100])


@pytest.fixture(params=[True, False], ids=["kernel", "torch"], autouse=True)
def either_product(request, monkeypatch):
    """The kernel is right on any processor, though it pays only on some."""
    monkeypatch.setattr(matmul, "USE_KERNEL", request.param)


@given(rows=SIZES, inner=SIZES, width=SIZES, biased=st.booleans(), turned=st.booleans())
def test_values_and_gradients_are_torch_s(rows, inner, width, biased, turned):
    """Small whole numbers, whose sums are exact in any order."""
    x, weight, bias, push = (
        torch.randint(-3, 4, shape).float().requires_grad_()
        for shape in [
            (inner, rows) if turned else (rows, inner),
            (width, inner),
            (width,),
            (rows, width),
        ]
    )
    given = x.T if turned else x, weight, bias if biased else None
    results = [
        (out, *torch.autograd.grad(out, (x, weight, bias), push, materialize_grads=True))
        for out in (functions.Linear.apply(*given), F.linear(*given))
    ]
    assert_close(*results, atol=0, rtol=0)


def test_a_large_product_of_slices():
    x, weight = torch.randn(3000, 200)[::2, 3:131], torch.randn(70, 128)
    expected = x.double() @ weight.double().T
    assert_close(ops.linear(x, weight).double(), expected, atol=1e-4, rtol=0)


def test_shapes_that_do_not_fit_are_torch_s_error():
    with pytest.raises(RuntimeError, match="cannot be multiplied"):
        ops.linear(torch.ones(3000, 128), torch.ones(70, 127))


def test_the_kernel_s_bits_are_the_same_on_any_threads(threads, monkeypatch):
    monkeypatch.setattr(matmul, "USE_KERNEL", True)
    a, b, results = torch.randn(9000, 70), torch.randn(9000, 50), []
    for count in (1, 2):
        threads(count)
        results.append(matmul.matmul(a.T, b))
    assert torch.equal(*results)
