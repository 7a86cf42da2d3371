"""Running the step as CUDA graphs, so that its hundreds of kernels cost the host two launches."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Generic, TypeVar

import torch
from torch import Tensor

from rgsn.sampling import Request, Sampler
from rgsn.sampling.base import PaddedSample
from rgsn.settings import TrainSettings
from rgsn.train.loss import batch_loss
from rgsn.train.step import Step

Result = TypeVar("Result")

WARM_UP_CALLS = 3  # compile kernels and create the optimiser's state, which capture must not see
# Input rows over the whole job, from which compiling (about half a minute) is worth the wait.
LONG_JOB = 10**8
MAX_VARIANTS = 4096  # of the compiled step in one process; further ones run uncompiled


class Replay(Generic[Result]):
    """Calls `function`; on a GPU, after a few real calls, replays a recording of it instead.

    The function must read only tensors that stay in place. A replay overwrites the last result.
    """

    def __init__(self, function: Callable[[], Result], device: torch.device) -> None:
        self.function, self.calls = function, 0
        self.stream = torch.cuda.Stream(device) if device.type == "cuda" else None
        self.graph: torch.cuda.CUDAGraph | None = None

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
            with _without_garbage_collection(), torch.cuda.graph(graph, stream=self.stream):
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


class PaddedStep(Generic[Result]):
    """Samples into fixed shapes and steps on them. A batch that does not fit runs unpadded."""

    def __init__(
        self,
        step: Callable[..., Result],
        sampler: Sampler,
        sample: PaddedSample,
        longest: Request,
        compiled: bool,
    ) -> None:
        self.step, self.sampler, self.overflows = step, sampler, 0
        self.request = request = Request(longest.seeds.clone(), longest.key.clone())
        loss_of: Callable[..., Tensor] = batch_loss
        if compiled:
            sample, loss_of = _compile(sample), _compile(batch_loss)
        self.sample = Replay(lambda: sample(request), request.key.device)
        for _ in range(WARM_UP_CALLS):  # the step is recorded on the recorded sampler's tensors
            self.sample()
        # A list and not an attribute: a cycle through `self` would hold on to the GPU's memory.
        self.latest = latest = [self.sample()[0]]
        self.train = Replay(lambda: step(latest[0], loss_of), request.key.device)

    def __call__(self, request: Request) -> Result:
        seeds = self.request.seeds
        if len(request.seeds) < len(seeds):
            seeds.fill_(-1)
        seeds[: len(request.seeds)] = request.seeds
        self.request.key.copy_(request.key)
        self.latest[0], fits = self.sample()
        if fits:  # the step's one wait for the device
            return self.train()
        self.overflows += 1
        return self.step(self.sampler.sample(request))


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
    requests = sampler.epoch(torch.Generator())
    compiled = train.compile
    if compiled is None:
        nodes = sampler.sample(requests[0]).nodes.values()
        rows = sum(len(step.labels if ids is None else ids) for ids in nodes)
        compiled = rows * len(requests) * train.epochs >= LONG_JOB
    return PaddedStep(work, sampler, sample, requests[0], compiled)


def _compile(function: Callable[..., Result]) -> Callable[..., Result]:
    """Compiles `function`, lifting torch's limit of 8 variants, which a sweep would exceed."""
    limits = {"recompile_limit": MAX_VARIANTS, "accumulated_recompile_limit": MAX_VARIANTS}
    return torch._dynamo.config.patch(limits)(torch.compile(function, dynamic=False))
