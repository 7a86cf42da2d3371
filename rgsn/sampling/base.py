"""What the training loop asks of a sampler."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from rgsn.graph import Batch


class Request(NamedTuple):
    """Fixes a batch completely: sampling it again gives the same nodes and edges."""

    seeds: Tensor  # int32 ids; -1 is padding
    key: Tensor  # int64 (1,)


# Gives a batch whose shapes never change, and whether all that was sampled fitted into them.
PaddedSample = Callable[[Request], tuple[Batch, Tensor]]


class Sampler(Protocol):
    def epoch(self, generator: torch.Generator) -> list[Request]:
        """One epoch's requests, the longest first."""

    def sample(self, request: Request) -> Batch: ...

    def padded(self) -> PaddedSample | None:
        """None if batches differ too much in size to be padded."""
