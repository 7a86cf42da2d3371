"""Running the step as CUDA graphs, so that its hundreds of kernels cost the host two launches."""

import functools
import gc
import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Generic, TypeVar

import torch
from torch import Tensor

from rgsn.graph import Batch
from rgsn.sampling import Request, Sampler
from rgsn.sampling.base import PaddedSample
from rgsn.settings import TrainSettings
from rgsn.train.loss import batch_loss
from rgsn.train.step import Step

Result = TypeVar("Result")

WARM_UP_CALLS = 2  # compile and tune kernels, which capture must not see
MAX_VARIANTS = 4096  # of the compiled step in one process; further ones run uncompiled


class Replay(Generic[Result]):
    """Calls `function`; on a GPU, after a few real calls, replays a recording of it instead.

    The function must read only tensors that stay in place. A replay overwrites the last result.

    Args:
        shared: a `Replay` that never runs at the same time, whose working memory this one uses.
    """

    def __init__(
        self,
        function: Callable[[], Result],
        device: torch.device,
        shared: "Replay[Result] | None" = None,
    ) -> None:
        self.function, self.calls = function, 0
        self.graph: torch.cuda.CUDAGraph | None = None
        self.stream: torch.cuda.Stream | None = None
        self.pool: Any = None
        if shared is not None:
            self.stream, self.pool = shared.stream, shared.pool
        elif device.type == "cuda":
            self.stream, self.pool = torch.cuda.Stream(device), torch.cuda.graph_pool_handle()

    def __call__(self) -> Result:
        if self.stream is None:
            return self.function()
        self.calls += 1
        if self.calls <= WARM_UP_CALLS:
            self.stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self.stream):
                result = self.function()
            torch.cuda.current_stream().wait_stream(self.stream)
            return result
        if self.graph is None:
            graph = torch.cuda.CUDAGraph()
            with _without_garbage_collection(), torch.cuda.graph(graph, self.pool, self.stream):
                self.result = self.function()
            self.graph = graph
        self.graph.replay()
        return self.result


@contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """A collection could free an earlier job's CUDA graph, which CUDA forbids during a capture."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class _Buffer(Generic[Result]):
    """The tensors of one padded batch, with the recordings that fill them and step on them."""

    def __init__(
        self,
        step: Callable[[Batch], Result],
        sample: PaddedSample,
        longest: Request,
        other: "_Buffer[Result] | None" = None,
    ) -> None:
        self.request = request = Request(longest.seeds.clone(), longest.key.clone())
        self.device = device = request.key.device
        self.sample = Replay(lambda: sample(request), device)
        for _ in range(WARM_UP_CALLS):  # the step is recorded on the recorded sampler's tensors
            self.sample()
        # A list and not an attribute: a cycle through `self` would hold on to the GPU's memory.
        self.latest = latest = [self.sample()[0]]
        self.step: Replay[Result]
        self.step = Replay(lambda: step(latest[0]), device, other.step if other else None)
        # Urgent, or each of its short kernels would queue behind a long one of the step.
        self.stream = torch.get_device_module(device).Stream(priority=-1)
        self.release()

    def fill(self, request: Request) -> bool:
        """Samples on this buffer's own stream, and waits to tell whether the batch fitted."""
        with torch.get_device_module(self.device).stream(self.stream):
            seeds = self.request.seeds
            if len(request.seeds) < len(seeds):
                seeds.fill_(-1)
            seeds[: len(request.seeds)] = request.seeds
            self.request.key.copy_(request.key)
            self.latest[0], fits = self.sample()
            return bool(fits)

    def release(self) -> None:
        """Lets the next `fill` start as soon as the work that is queued now has finished."""
        self.stream.wait_stream(torch.get_device_module(self.device).current_stream())


class PaddedStep(Generic[Result]):
    """Samples into fixed shapes and steps on them. A batch that does not fit runs unpadded.

    Two buffers take turns, so that a GPU samples into one while it still steps on the other.
    """

    def __init__(
        self,
        step: Callable[..., Result],
        sampler: Sampler,
        sample: PaddedSample,
        longest: Request,
        compiled: bool,
    ) -> None:
        self.step, self.sampler, self.overflows = step, sampler, 0
        if compiled:
            sample, step = _compile(sample), functools.partial(step, loss_of=_compile(batch_loss))
        first = _Buffer(step, sample, longest)
        self.buffers = itertools.cycle([first, _Buffer(step, sample, longest, first)])

    def __call__(self, request: Request) -> Result:
        buffer = next(self.buffers)
        if not buffer.fill(request):
            self.overflows += 1
            return self.step(self.sampler.sample(request))
        result = buffer.step()
        buffer.release()
        return result


def make_runner(step: Step, sampler: Sampler, train: TrainSettings) -> Callable[[Request], Tensor]:
    """Returns a function that samples a request and runs `step` on it, the fastest way."""
    return runner_of(step, step, sampler, train)


def runner_of(
    work: Callable[..., Result], step: Step, sampler: Sampler, train: TrainSettings
) -> Callable[[Request], Result]:
    """Like `make_runner`, but runs `work`, which is `step` itself or a part of it."""
    captured = step.labels.is_cuda and train.capture and step.capturable and not train.deterministic
    sample = sampler.padded() if captured else None
    if sample is None:
        return lambda request: work(sampler.sample(request))
    return PaddedStep(
        work, sampler, sample, sampler.epoch(torch.Generator())[0], bool(train.compile)
    )


def _compile(function: Callable[..., Result]) -> Callable[..., Result]:
    """Compiles `function`, lifting torch's limit of 8 variants, which a sweep would exceed."""
    limits = {"recompile_limit": MAX_VARIANTS, "accumulated_recompile_limit": MAX_VARIANTS}
    return torch._dynamo.config.patch(limits)(torch.compile(function, dynamic=False))
