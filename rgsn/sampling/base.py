"""What the training loop asks of a sampler, and what samplers share."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from rgsn.graph import Batch


class Request(NamedTuple):
    """Fixes a batch completely: sampling it again gives the same nodes and edges."""

    seeds: Tensor  # int32 ids; -1 is padding
    key: Tensor  # int64 (1,)


# Gives a batch whose shapes never change, and whether all that was sampled fitted into them.
PaddedSample = Callable[[Request], tuple[Batch, Tensor]]


class Sampler:
    """Cuts an epoch into requests, and samples a batch for each."""

    def epoch(self, generator: torch.Generator) -> list[Request]:
        """One epoch's requests, the longest first."""
        raise NotImplementedError

    def sample(self, request: Request) -> Batch:
        """The batch that `request` fixes."""
        raise NotImplementedError

    def padded(self) -> PaddedSample | None:
        """None if batches differ too much in size to be padded."""
        return None


def requests_for(batches: Sequence[Tensor], generator: torch.Generator) -> list[Request]:
    """A request for each batch of seeds, with a random key of its own."""
    keys = torch.randint(2**62, (len(batches), 1), generator=generator).to(batches[0].device)
    return [Request(*pair) for pair in zip(batches, keys, strict=True)]


def shuffled(
    seeds: Tensor, batch_size: int, generator: torch.Generator, device: torch.device
) -> list[Request]:
    """Each of `seeds` once. The last batch may be short."""
    order = torch.randperm(len(seeds), generator=generator)
    return requests_for(seeds.cpu()[order].int().to(device).split(batch_size), generator)
