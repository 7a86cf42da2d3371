"""A GPU's kernels for steps 2 to 4 give what the paper's formulas give."""

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from rgsn.ops.update_autograd import update_with_gradient

RELATIONS, EPS = 7, 1e-5


def unit_rows(x):
    length = x.norm(dim=-1, keepdim=True)
    return x * (length > 0) / length.clamp(min=1e-12)


def reference(stack, parameters, targets, unit, sim):
    z, messages = stack[0] + parameters[0], unit_rows(stack[1:]) if unit else stack[1:]
    if sim:
        p = F.pad(messages.sum(1) / targets, (0, 0, 0, RELATIONS - len(messages)))
        p, q = (v / (v.norm(dim=-1, keepdim=True) + EPS) for v in (p, p.mean(0)))
        messages = messages * (p @ q).softmax(0)[: len(messages), None, None]
    if len(parameters) == 1:
        return z + messages.sum(0)
    _, scale, gain, shift = parameters
    updated = z + scale * z.norm(dim=1, keepdim=True) * unit_rows(messages.sum(0))
    return F.layer_norm(updated, gain.shape, gain, shift, EPS)


@pytest.mark.parametrize(
    ("shape", "unit", "sim", "norm"),
    [
        ((4, 70, 64), True, True, True),
        ((2, 9, 349), True, True, True),
        ((3, 40, 5), False, True, False),
        ((4, 40, 5), True, False, True),
        ((3, 40, 5), False, False, False),
        ((3, 0, 5), True, True, True),
    ],
)
def test_the_update_and_its_gradients(shape, unit, sim, norm, triton_device):
    like = {"dtype": torch.float64, "device": triton_device}
    stack, width = torch.randn(shape, **like), shape[2]
    stack[1:, :2] = 0  # targets without neighbours
    stack[3:] = 0  # and a relation without edges
    sizes = [(width,), (), (width,), (width,)][: 4 if norm else 1]
    leaves = [part.requires_grad_() for part in [stack, *(torch.randn(s, **like) for s in sizes)]]
    targets = torch.tensor(max(shape[1] - 2, 1), device=triton_device)

    options = unit, 1e-12, RELATIONS * sim, EPS, EPS
    ours = update_with_gradient(stack, leaves[1:], targets, options)
    expected = reference(stack, leaves[1:], targets, unit, sim)

    assert_close(ours, expected)
    grad = torch.randn_like(ours)
    assert_close(*(torch.autograd.grad(out, leaves, grad) for out in (ours, expected)))
