import torch

from rgsn import ops


def test_a_broadcast_scalar_gets_one_thread_s_gradient_on_any_number(threads):
    x, weight = torch.randn(5000, 64), torch.tensor(0.3, requires_grad=True)
    threads(1)
    expected = torch.autograd.grad(x * weight, weight, x)
    for count in (2, 3):
        threads(count)
        assert torch.autograd.grad(x * ops.broadcast(weight, x), weight, x) == expected
        assert torch.get_num_threads() == count
