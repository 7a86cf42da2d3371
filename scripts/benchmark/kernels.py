"""Counts the launches and bytes of the loss and its gradient as compiled for an H100.

It needs no GPU: the step is traced on the CPU, and Inductor plans it on tensors that only claim to
be on one. This leans on Inductor's private parts, so it holds for the tested versions of torch.
"""

import copy
import functools
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from types import SimpleNamespace
from typing import Any
from unittest import mock

import torch
from torch._subclasses import FakeTensor

from rgsn.train.build import build_graph, build_step
from rgsn.train.loss import batch_loss
from scripts.benchmark.graphs import Job
from scripts.benchmark.harness import OURS, Entry, Suite, Timings
from scripts.benchmark.models import FLAG, RGSN

GPU = torch.device("cuda", 0)
H100 = SimpleNamespace(
    name="H100",
    gcnArchName="",
    major=9,
    minor=0,
    multi_processor_count=132,
    regs_per_multiprocessor=65536,
    max_threads_per_multi_processor=2048,
    max_threads_per_block=1024,
    warp_size=32,
)
JOBS = {
    "R-GSN(2+)": Job("synthetic-mag", RGSN),
    "R-GSN(3+), with FLAG": Job("synthetic-mag", FLAG),
    "R-GCN": Job("synthetic-mag", RGSN).as_rgcn(),
}


def entries(device: torch.device) -> Iterator[Entry]:
    """Yields an entry for each model. A GPU's timings hold its real count, so it gets none."""
    for work, job in JOBS.items() if device.type == "cpu" else ():
        yield Entry(work, OURS, functools.partial(count, work, job))


def count(work: str, job: Job, device: torch.device) -> Timings:
    """Counts one step. A library's product, or an operator of rgsn's, counts as one launch."""
    from torch._functorch.aot_autograd import make_boxed_func
    from torch._inductor.compile_fx import compile_fx

    dataset, settings = job.load()
    step, sampler = build_step(dataset, build_graph(dataset, settings), settings)
    sample, totals = sampler.padded(), Counter[str]()
    assert sample is not None

    def planned(graph: torch.fx.GraphModule, inputs: list[Any], **options: Any) -> Any:
        cost = plan(graph, inputs, options.get("is_backward", False))
        outputs: Any = graph.graph.output_node().args[0]
        results = [None if node is None else node.meta["val"] for node in outputs]

        def run(*_: Any) -> list[Any]:
            totals.update(cost)
            return [None if r is None else torch.zeros(r.shape, dtype=r.dtype) for r in results]

        return make_boxed_func(run)

    compiler = functools.partial(compile_fx, inner_compile=planned)
    loss_of = torch.compile(batch_loss, dynamic=False, backend=lambda *given: compiler(*given))
    batch, _ = sample(sampler.epoch(torch.Generator())[0])
    with (
        torch._inductor.config.patch(force_disable_caches=True, compile_threads=1),
    ):
        step.gradients(batch, loss_of)
    return {work: {"launches": totals["launches"], "gigabytes": totals["bytes"] / 1e9}}


def plan(graph: torch.fx.GraphModule, inputs: list[Any], backward: bool) -> dict[str, int]:
    """Returns the launches and bytes that Inductor schedules for `graph` on an H100."""
    from torch._inductor import compile_fx, ir, scheduler
    from torch._inductor.fx_passes.post_grad import post_grad_passes
    from torch._inductor.graph import GraphLowering
    from torch._inductor.virtualized import V

    graph, mode = copy.deepcopy(graph), torch._guards.detect_fake_mode(inputs)
    assert mode is not None
    with _as_if_on_an_h100(), V.set_fake_mode(mode), torch.no_grad():
        compile_fx.record_original_output_strides(graph)
        compile_fx.view_to_reshape(graph)
        compile_fx.fake_tensor_prop(graph, inputs)
        post_grad_passes(graph, False)
        _move_to_gpu(graph)
        with mode:
            inputs = [x.new_empty_strided(x.shape, x.stride(), device=GPU) for x in inputs]
        compile_fx.fake_tensor_prop(graph, inputs)
        lowering = GraphLowering(graph, inputs, mode.shape_env, is_backward=backward)
        with (
            compile_fx.DebugContext(),
            V.set_graph_handler(lowering),
            V.set_extern_kernel_nodes([]),
        ):
            lowering.run(*inputs)
            lowering.init_wrapper_code()
            nodes = [
                node
                for node in scheduler.Scheduler(lowering.operations).nodes
                if not isinstance(node, scheduler.NopKernelSchedulerNode)
                and not isinstance(getattr(node, "node", None), ir.MultiOutput)
            ]
            moved = sum(node.get_read_write_buffers_sizes() for node in nodes)
    return {"launches": len(nodes), "bytes": moved}


def _move_to_gpu(graph: torch.fx.GraphModule) -> None:
    for node in graph.graph.nodes:
        node.args, node.kwargs = torch.fx.node.map_aggregate(
            (node.args, node.kwargs), lambda a: GPU if isinstance(a, torch.device) else a
        )
    graph.recompile()


def _as_if_on_an_h100() -> ExitStack:
    answers = {
        "torch.cuda.get_device_properties": H100,
        "torch.cuda.get_device_capability": (H100.major, H100.minor),
        "torch._dynamo.device_interface.CudaInterface.get_device_properties": H100,
        "torch.cuda.current_device": 0,
        "torch._inductor.scheduler.has_triton": True,
    }
    patches = ExitStack()
    for name, answer in answers.items():
        patches.enter_context(mock.patch(name, return_value=answer))
    # A CPU build of torch refuses `x[i]` on a GPU's tensor, with which Inductor looks up a seed.
    patches.enter_context(mock.patch.object(FakeTensor, "__getitem__", lambda x, i: x.select(0, i)))
    return patches


KERNELS = Suite("What the loss and its gradient launch and move, as compiled for an H100", entries)
