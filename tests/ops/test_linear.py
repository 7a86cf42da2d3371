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


@given(
    rows=st.sampled_from([0, 1, 7, 400, 1100]),
    inner=st.sampled_from([1, 65, 129]),
    width=st.sampled_from([1, 64, 70]),
    done=st.lists(st.booleans(), min_size=1, max_size=3),
)
def test_a_stack_of_products_is_each_product(rows, inner, width, done):
    def whole(*shape):
        return torch.randint(-3, 4, shape).float().requires_grad_()

    xs = [whole(rows, width if finished else inner) for finished in done]
    weights = [None if finished else whole(width, inner) for finished in done]
    leaves, push = xs + [w for w in weights if w is not None], whole(len(done), rows, width)
    expected = torch.stack([x if w is None else x @ w.T for x, w in zip(xs, weights, strict=True)])
    outs = ops.stacked_linear(xs, weights), expected
    assert_close(*[(out, torch.autograd.grad(out, leaves, push)) for out in outs], atol=0, rtol=0)


@pytest.mark.parametrize("odd", [torch.ones(4, 2), torch.ones(5, 3), torch.ones(4, 3).double()])
def test_a_stack_refuses_rows_that_do_not_fit(odd):
    with pytest.raises(RuntimeError, match="do not give"):
        ops.stacked_linear([torch.ones(4, 3), odd], [torch.ones(2, 3)] * 2)
