"""What makes two runs differ: torch's own generators, and the order of a GPU's sums."""

import os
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


@contextmanager
def fixed_order() -> Iterator[None]:
    """Makes torch's and rgsn's GPU kernels add in a fixed order. One that cannot is an error."""
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")  # which torch then asks for
    before = torch.get_deterministic_debug_mode()
    torch.set_deterministic_debug_mode("error")
    try:
        yield
    finally:
        torch.set_deterministic_debug_mode(before)


def generator_states(device: torch.device) -> list[Tensor]:
    """The states of the host's random generator, and of the device's if it is a GPU."""
    return [generator.get_state() for generator in _generators(device)]


def set_generator_states(device: torch.device, states: list[Tensor]) -> None:
    """Restores what `generator_states` gave."""
    for generator, state in zip(_generators(device), states, strict=True):
        generator.set_state(state)


def _generators(device: torch.device) -> list[torch.Generator]:
    if device.type != "cuda":
        return [torch.default_generator]
    current = torch.cuda.current_device()  # also creates the GPUs' generators
    index = current if device.index is None else device.index
    return [torch.default_generator, torch.cuda.default_generators[index]]
