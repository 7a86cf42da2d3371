"""torch's own generators, which draw initial weights, dropout masks and FLAG's first shift."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor


@contextmanager
def seeded(device: torch.device, seed: int) -> Iterator[None]:
    """Seeds the host's and the device's generator, and puts both back afterwards."""
    before = generator_states(device)
    for generator in _generators(device):
        generator.manual_seed(seed)
    try:
        yield
    finally:
        set_generator_states(device, before)


def generator_states(device: torch.device) -> list[Tensor]:
    return [generator.get_state() for generator in _generators(device)]


def set_generator_states(device: torch.device, states: list[Tensor]) -> None:
    for generator, state in zip(_generators(device), states, strict=True):
        generator.set_state(state)


def _generators(device: torch.device) -> list[torch.Generator]:
    if device.type != "cuda":
        return [torch.default_generator]
    current = torch.cuda.current_device()  # also creates the cards' generators
    card = current if device.index is None else device.index
    return [torch.default_generator, torch.cuda.default_generators[card]]
