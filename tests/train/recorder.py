"""CUDA graph capture, imitated on a CPU.

As on a GPU, a replay repeats the recorded operations on the recorded tensors and runs none of the
Python between them, and an operation that needs a value on the host cannot be recorded.
"""

import contextlib
import functools
import gc
from types import SimpleNamespace

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from rgsn.ops import backend, cpu
from rgsn.train.gpu import capture

NEEDS_THE_HOST = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}


class Recording(TorchDispatchMode):
    active = None

    def __init__(self):
        super().__init__()
        self.calls, self.already_run = [], True  # unlike capture, recording has side effects

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        if operation is torch.ops.aten.index.Tensor:
            assert all(index is None or index.dtype != torch.bool for index in arguments[1])
        else:
            assert not NEEDS_THE_HOST & set(operation.tags), f"{operation} waits for the device"
        assert operation is not torch.ops.aten.lift_fresh.default, "a copy from the host"
        result = operation(*arguments, **options or {})
        if operation.namespace != "profiler" and not operation.is_view:
            self.calls.append((functools.partial(operation, *arguments, **options or {}), result))
        return result

    @torch.no_grad()
    def replay(self):
        for call, result in [] if self.already_run else self.calls:
            for recorded, fresh in zip(tree_leaves(result), tree_leaves(call()), strict=True):
                if isinstance(recorded, torch.Tensor):
                    recorded.copy_(fresh)
        self.already_run = False


def imitate_capture(monkeypatch):
    """Returns the list that recordings are added to."""
    recordings, adamw, initialise = [], cpu.adamw, capture.Replay.__init__
    stream = SimpleNamespace(wait_stream=lambda other: None)

    @contextlib.contextmanager
    def graph(recording, pool, stream):
        assert not gc.isenabled(), "a collection could free an older graph during this capture"
        recordings.append(recording)
        Recording.active = recording
        with recording:
            yield
        Recording.active = None

    def recorded_adamw(*arguments):  # the one kernel that does not pass through torch's dispatcher
        if Recording.active is not None:
            Recording.active.calls.append((functools.partial(adamw, *arguments), None))
        with torch._C._DisableTorchDispatch():
            adamw(*arguments)

    monkeypatch.setattr(backend, "use_cpu_kernel", lambda x: False)
    monkeypatch.setattr(backend, "is_traced", lambda: True)
    monkeypatch.setattr(cpu, "adamw", recorded_adamw)
    monkeypatch.setattr(
        capture.Replay,
        "__init__",
        lambda self, f, _, *shared: initialise(self, f, torch.device("cuda"), *shared),
    )
    monkeypatch.setattr(torch.cuda, "Stream", lambda device: stream)
    monkeypatch.setattr(torch.cuda, "current_stream", lambda: stream)
    monkeypatch.setattr(torch.cuda, "stream", contextlib.nullcontext)
    monkeypatch.setattr(torch.cuda, "graph_pool_handle", object)
    monkeypatch.setattr(torch.cuda, "CUDAGraph", Recording)
    monkeypatch.setattr(torch.cuda, "graph", graph)
    return recordings
