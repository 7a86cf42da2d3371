"""What holds for every kernel: any strides, no crowded cell, and no need for a cache folder."""

import errno
import os
import runpy
from pathlib import Path

import numba
import pytest
import torch
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

from rgsn import ops
from rgsn.ops import Adjacency, backend
from rgsn.ops.cpu import launch
from rgsn.train.randomness import fixed_order


def strided(tensor):
    """The same values, with a gap after each."""
    return torch.stack([tensor, torch.zeros_like(tensor)], -1)[..., 0]


def adamw(edges, x, scores, layout):
    rows = layout(torch.tensor([4, 1], dtype=torch.int32, device=x.device))
    table = ops.ReplayedAdamW(x.detach().contiguous().clone(), 0.1, 1e-6, 0.01)
    table.step(rows, x.detach()[:2])
    return table.read(rows) + x[:2]


def sample(edges, x, scores, layout):
    key = torch.ones(1, dtype=torch.int64, device=x.device)
    picks = ops.sample_positions(layout(edges.degrees), edges.starts, key, 2)
    (taken,) = ops.draw_edges([edges._replace(weights=None)], layout(picks[:, 0]), key, 2, (1, 0))
    return x[ops.unique(layout(taken.sources), len(x))[0]]


CALLS = {
    "spmm": lambda e, x, s, _: ops.spmm(x, [e], s)[0],
    "edge_dots": lambda e, x, s, _: ops.edge_dots(x[None, :3], x[None], e),
    "edge_sum": lambda e, x, s, _: ops.edge_sum(e.weights[None] * s[0, 0], x[None], e),
    "additive_attention": lambda e, x, s, _: ops.additive_attention(x[None], s, None, e, 0.2, 0),
    "similarity_mean": lambda e, x, s, _: ops.similarity_mean(x[:3] / 9, x / 9, x, e),
    "l2_normalize": lambda e, x, s, _: ops.l2_normalize(x),
    "cosines": lambda e, x, s, _: ops.cosines(x, x[:2]),
    "msg_norm": lambda e, x, s, _: ops.msg_norm(x[:3], x[3:], s[0, 0]),
    "weighted_sum": lambda e, x, s, _: ops.weighted_sum([x[:3], x[3:]], s[0, :2]),
    "gather_rows": lambda e, x, s, _: ops.gather_rows(x.detach(), e.sources[:6], x),
    "relu_dropout": lambda e, x, s, _: ops.relu_dropout(x, 0) + ops.relu_dropout(x, 0, s[0, :1]),
    "flag_ascent": lambda e, x, s, layout: x + ops.flag_ascent(layout(x.detach() + 1), x - 0, 0.5),
    "adamw": adamw,
    "sampling": sample,
}


@pytest.mark.parametrize("name", CALLS)
def test_strides_change_no_value_or_gradient(name, kernel_device):
    results = []
    for layout in (torch.Tensor.contiguous, strided):
        torch.manual_seed(0)
        like = {"dtype": torch.float64, "device": kernel_device}
        x, scores = (torch.randn(shape, **like).requires_grad_() for shape in [(6, 20), (1, 6)])
        edges = Adjacency.of_grid(torch.randint(6, (3, 3))).to(kernel_device)
        edges = Adjacency(*map(layout, [*edges[:3], torch.rand(9, **like)]))
        out = CALLS[name](edges, layout(x), layout(scores), layout)
        push = layout(torch.randn(out.shape, **like))
        results.append((out, torch.autograd.grad(out, (x, scores), push, materialize_grads=True)))
    assert_close(*results, atol=1e-12, rtol=0)


def test_triton_s_launcher_refuses_a_strided_tensor(device):
    cuda = pytest.importorskip("rgsn.ops.cuda")
    numbers = torch.arange(4, device=device)
    with pytest.raises(ValueError, match="sample_kernel was given a tensor that is not contiguous"):
        cuda.sample_positions(strided(numbers), numbers, numbers[:1], numbers.int()[:, None])


class Crowding(TorchDispatchMode):
    """`worst` is the most writes that one scattering operation has aimed at one cell."""

    worst = 0

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        name = operation.__name__.lstrip("_")
        if name.startswith(("index_put", "index_add", "index_copy", "scatter")):
            index = arguments[1][0] if name.startswith("index_put") else arguments[2]
            self.worst = max([self.worst, *index.unique(return_counts=True)[1].tolist()])
        return operation(*arguments, **options or {})


def test_in_deterministic_mode_padding_does_not_crowd_one_cell(monkeypatch):
    """A GPU then makes the writes to one cell one after another."""
    cuda = pytest.importorskip("rgsn.ops.cuda")
    device = "cuda" if torch.cuda.is_available() else "cpu"
    monkeypatch.setattr(backend, "kernels", lambda tensor: cuda)
    ids = torch.full((4, 100), -1, dtype=torch.int32, device=device)
    ids[:, 0] = torch.tensor([7, 3, 9, 3])
    x = torch.randn(10, 4, device=device, requires_grad=True)
    with fixed_order(), Crowding() as crowding, monkeypatch.context() as patch:
        patch.setattr(torch.Tensor, "is_cpu", False)
        found, inverse, count = ops.unique(ids.flatten(), 10)
        rows, edges = ops.gather_rows(x, found), Adjacency.of_grid(inverse.view(4, 100))
        ops.spmm(rows, [edges], ops.cosines(rows, x[:1]))[0].sum().backward()
    assert (found.tolist(), int(count), crowding.worst) == ([3, 7, 9], 3, 1)
    assert inverse.view(4, 100)[:, :2].tolist() == [[1, -1], [0, -1], [2, -1], [0, -1]]


KERNEL = """
from numba import prange
from rgsn.ops.cpu.launch import kernel

@kernel
def add_one(x):
    for row in prange(len(x)):
        x[row] += 1
"""


@pytest.mark.parametrize("obstacle", ["no folder", "a full disk"])
def test_a_cpu_kernel_runs_when_it_cannot_be_cached(obstacle, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    Path("kernels.py").write_text(KERNEL)
    if obstacle == "no folder":
        Path("__pycache__").touch()  # stops root too, as permissions would not
        monkeypatch.setenv("HOME", os.devnull)
        monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
        monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    else:
        monkeypatch.setattr("numba.core.caching.IndexDataCacheFile.save", full)
    x = torch.zeros(3)
    runpy.run_path(str(Path("kernels.py").absolute()))["add_one"](x)
    assert x.tolist() == [1, 1, 1]


def test_a_cached_kernel_is_not_reused_after_a_shared_routine_changed(monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    Path("kernels.py").write_text(KERNEL)
    for version, compiled in (1, 1), (1, 1), (2, 2):
        monkeypatch.setattr(launch, "VERSION", version)
        runpy.run_path(str(Path("kernels.py").absolute()))["add_one"](torch.zeros(3))
        assert len(list(Path("__pycache__").glob("*.nbc"))) == compiled


def test_a_list_of_tensors_must_be_contiguous():
    with pytest.raises(ValueError, match="not contiguous"):
        launch.addresses([torch.ones(3), strided(torch.ones(3))])


def test_triton_gets_a_folder_when_there_is_no_home(monkeypatch):
    triton = pytest.importorskip("triton")
    from rgsn.ops.cuda.launch import ensure_cache_folder

    for folder, kept in [(str(Path("mine").absolute()), True), (f"{os.devnull}/.triton", False)]:
        monkeypatch.setenv("TRITON_CACHE_DIR", folder)
        ensure_cache_folder()
        assert (triton.knobs.cache.dir == folder) == kept
        assert Path(triton.knobs.cache.dir).is_dir()
