"""Compiles, for sm_90, each variant of a Triton kernel that some training steps would launch.

Run by test_triton.py in a process without the interpreter, which accepts more than the compiler.
"""

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from rgsn import ops
from rgsn.ops import backend, cuda
from rgsn.ops.update_autograd import update_with_gradient

TYPES = {torch.float32: "*fp32", torch.float64: "*fp64", torch.int32: "*i32", torch.int64: "*i64"}


def compile_instead(kernel, grid, warmup, num_warps=4, **constants):
    def compile_for(*arguments):
        named = dict(zip(kernel.arg_names, arguments, strict=False))
        fixed = constants | {name: None for name, value in named.items() if value is None}
        signature = {
            name: "constexpr"
            if name in fixed
            else TYPES.get(getattr(named[name], "dtype", None), "i32")
            for name in kernel.arg_names
        }
        source, target = ASTSource(kernel, signature, fixed), GPUTarget("cuda", 90, 32)
        assert triton.compile(source, target=target, options={"num_warps": num_warps}).asm["cubin"]
        print(kernel.__name__)

    return compile_for


def launch_variants():
    for count in (1, 25, 1024):
        ops.sample_positions(
            *torch.zeros(2, 3, dtype=torch.int64), torch.zeros(1, dtype=torch.int64), count
        )
    for width, relations, count in [(64, 7, 4), (5, 0, 1)]:
        stack = torch.ones(4, 3, width, requires_grad=True)
        parameters = [torch.ones(size) for size in [(width,), (), (width,), (width,)][:count]]
        options = count > 1, 1e-12, relations, 1e-5, 1e-5
        update_with_gradient(stack, parameters, torch.tensor(3), options).sum().backward()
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
    backend.kernels = lambda tensor: cuda
    triton.JITFunction.run = lambda kernel, *arguments, **options: compile_instead(
        kernel, **options
    )(*arguments)
    launch_variants()
