"""Compiles, for sm_90, each variant of a Triton kernel that some training steps would launch.

Run by test_triton.py in a process without the interpreter, which accepts more than the compiler.
"""

from types import SimpleNamespace
from unittest import mock

import torch
import triton
from triton.backends.compiler import GPUTarget

from rgsn import ops
from rgsn.ops import backend
from rgsn.train.build import build_graph, build_step
from tests.graphs import RGCN, random_dataset, small_settings

H100 = SimpleNamespace(
    get_current_device=lambda: 0,
    get_current_stream=lambda device: 0,
    get_current_target=lambda: GPUTarget("cuda", 90, 32),
)


def compile_instead(kernel, *arguments, run=triton.JITFunction.run, **options):
    assert run(kernel, *arguments, **options | {"warmup": True}).asm["cubin"]
    print(kernel.__name__)


def take_steps():
    dataset, widths = random_dataset(dtype=torch.float32), {"input_width": 128, "width": 64}
    for options in [{"flag": True, "dropout": 0.5, "ft": True}, {"norm": False, **RGCN}]:
        settings = small_settings(depth=1, **widths, **options)
        with mock.patch.object(backend, "runs_triton", return_value=False):
            step, sampler = build_step(dataset, build_graph(dataset, settings), settings)
            request, sample = sampler.epoch(torch.Generator())[0], sampler.padded()
            batch, _ = sample(request)
        sample(request)  # which gives nothing usable, since no kernel runs
        step(batch)


def launch_variants():
    for count in (1, 25, 1024):
        ops.sample_positions(
            *torch.zeros(2, 3, dtype=torch.int64), torch.zeros(1, dtype=torch.int64), count
        )
    grid = ops.Adjacency.of_grid(torch.zeros(3, 2))
    for dtype, width in [(torch.float32, 128), (torch.float32, 349), (torch.float64, 1)]:
        x, scores = (
            torch.ones(shape, dtype=dtype, requires_grad=True) for shape in [(2, width), (1, 2)]
        )
        weighted = grid._replace(weights=torch.ones(6))
        torch.cat(ops.spmm(x, [grid, grid], scores, [0, -1])).sum().backward()
        ops.spmm(x.detach(), [weighted], scores)[0].sum().backward()
        ops.spmm(x, [weighted], mean=False)[0].sum().backward()
        ops.edge_dots(torch.ones(1, 3, width, dtype=dtype), x[None], grid)
        if width == 128:
            hub = ops.Adjacency.of_offsets(torch.tensor([0, 5000]), torch.zeros(5001))
            torch.cat(ops.spmm(x, [hub, hub], scores, [0, -1])).sum().backward()
            ops.spmm(x.detach(), [hub._replace(weights=torch.ones(5001))], mean=False)
            ops.edge_dots(torch.ones(1, 1, width), x[None], hub)
        table = ops.ReplayedAdamW(x, lr=0.004, eps=1e-6, weight_decay=0.01 * (width > 1))
        table.step(None, table.read(torch.arange(2, dtype=torch.int32)))
        table.catch_up()


if __name__ == "__main__":
    backend.runs_triton, backend.use_cpu_kernel = lambda tensor: True, lambda x: False
    triton.runtime.driver.set_active(H100)
    triton.JITFunction.run = compile_instead
    take_steps()
    launch_variants()
