import pytest
import torch
from torch.testing import assert_close

from rgsn.ops import ReplayedAdamW


def compare(device, dtype, reads, rows, width, tolerance, **constants):
    """`reads` lists the rows of each step; -1 is padding."""
    dense = torch.nn.Parameter(torch.randn(rows, width, dtype=dtype, device=device))
    optimizer, replayed = (
        torch.optim.AdamW([dense], **constants),
        ReplayedAdamW(dense.detach().clone(), **constants),
    )
    for ids in reads:
        ids = torch.as_tensor(ids, dtype=torch.int32, device=device)
        real, grad = ids >= 0, 0.01 * torch.randn(len(ids), width, dtype=dtype, device=device)
        assert_close(
            replayed.read(ids), dense.detach()[ids] * real[:, None], atol=tolerance, rtol=0
        )
        replayed.step(ids, grad)
        dense.grad = torch.zeros_like(dense).index_put((ids[real],), grad[real])
        optimizer.step()
    assert_close(replayed.read(), dense.detach(), atol=tolerance, rtol=0)


@pytest.mark.parametrize(
    "constants",
    [
        {"lr": 0.004, "eps": 1e-6, "weight_decay": 0.01},
        {"lr": 0.01, "eps": 1e-8, "weight_decay": 0.0},
    ],
)
def test_follows_dense_adamw(kernel_device, constants):
    reads = [(torch.randperm(9)[:2] - 1).tolist() for _ in range(15)]
    compare(kernel_device, torch.float64, reads, 9, 5, 1e-12, **constants)


@pytest.mark.parametrize(
    ("dtype", "gap", "tolerance"), [(torch.float32, 200, 2e-5), (torch.float64, 400, 1e-12)]
)
def test_a_row_that_sleeps_until_its_momentum_is_gone(kernel_device, dtype, gap, tolerance):
    reads = [[0, 1], [0], *[[]] * gap, [0], [0]]
    compare(kernel_device, dtype, reads, 3, 4, tolerance, lr=0.004, eps=1e-6, weight_decay=0.01)


def test_an_epoch_in_single_precision(device):
    reads = [torch.randperm(2000)[:30] for _ in range(615)]
    compare(device, torch.float32, reads, 2000, 128, 5e-5, lr=0.004, eps=1e-6, weight_decay=0.01)


def test_reading_twice_replays_once(kernel_device):
    table = ReplayedAdamW(
        torch.ones(2, 3, device=kernel_device), lr=0.1, eps=1e-6, weight_decay=1.0
    )
    first, second = torch.tensor([[0], [1]], dtype=torch.int32, device=kernel_device)
    table.step(first, torch.ones(1, 3, device=kernel_device))
    for _ in range(2):
        assert_close(table.read(second).cpu(), torch.full((1, 3), 0.9))
