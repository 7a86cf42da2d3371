"""Counts what a GPU's step launches and moves. It needs no GPU: Triton's kernels are not run."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from rgsn.ops import backend
from rgsn.train.build import build_graph, build_step
from scripts.benchmark.graphs import Job
from scripts.benchmark.harness import OURS, Entry, Suite, Timings
from scripts.benchmark.models import FLAG, RGSN

JOBS = {
    "R-GSN(2+)": Job("synthetic-mag", RGSN),
    "R-GSN(3+), with FLAG": Job("synthetic-mag", FLAG),
    "R-GCN": Job("synthetic-mag", RGSN).as_rgcn(),
}


class Counter(TorchDispatchMode):
    """Counts an operation as a launch that moves each of its tensors once.

    Where one is given int32 ids, it moves no more rows of a matrix than there are ids.
    """

    launches = bytes = 0

    def __torch_dispatch__(self, operation: Any, _: Any, given: Any = (), named: Any = None) -> Any:
        result = operation(*given, **named or {})
        if not (operation.is_view or "empty" in operation.__name__ or "view" in operation.__name__):
            self.add(given, result)
        return result

    def add(self, *arguments: Any) -> None:
        """Counts one launch."""
        tensors = [part for part in tree_leaves(arguments) if isinstance(part, Tensor)]
        lists = [t for t in tensors if t.dtype == torch.int32 and t.numel() > 1]
        with torch._C._DisableTorchDispatch():
            ids = int((min(lists, key=len) >= 0).sum()) if lists else None
        self.launches += 1
        for tensor in tensors:
            looked_up = ids is not None and tensor.dim() == 2 and len(tensor) > ids
            self.bytes += tensor.nbytes // len(tensor) * ids if ids and looked_up else tensor.nbytes


@contextmanager
def counting() -> Iterator[Counter]:
    """Makes CPU tensors take a GPU's path, on which Triton's kernels are only counted."""
    from triton.runtime import KernelInterface

    counter = Counter()
    with (
        mock.patch.object(backend, "runs_triton", return_value=True),
        mock.patch.object(backend, "use_cpu_kernel", return_value=False),
        mock.patch.object(
            KernelInterface, "__getitem__", return_value=lambda *a, **_: counter.add(a)
        ),
        counter,
    ):
        yield counter


def entries(device: torch.device) -> Iterator[Entry]:
    """Yields an entry for each model. The count is the same anywhere, so a GPU gets none."""
    for work, job in JOBS.items() if device.type == "cpu" else ():
        yield Entry(work, OURS, functools.partial(count, work, job))


def count(work: str, job: Job, device: torch.device) -> Timings:
    """Counts one step on a padded batch, with the optimiser's update."""
    dataset, settings = job.load()
    step, sampler = build_step(dataset, build_graph(dataset, settings), settings)
    sample = sampler.padded()
    assert sample is not None
    batch, _ = sample(sampler.epoch(torch.Generator())[0])
    with counting() as counted:
        step(batch)
    return {work: {"launches": counted.launches, "gigabytes": counted.bytes / 1e9}}


KERNELS = Suite("What a GPU's step on synthetic-mag launches and moves, without sampling", entries)
