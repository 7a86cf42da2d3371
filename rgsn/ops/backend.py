"""Picks the kernels for a tensor's device."""

from importlib import import_module
from types import ModuleType

import torch
from torch import Tensor


def kernels(tensor: Tensor) -> ModuleType:
    """Imported on first use: CPU builds of torch come without Triton."""
    return import_module("rgsn.ops.cuda" if tensor.is_cuda else "rgsn.ops.cpu")


def empty(like: Tensor, *shape: int) -> Tensor:
    """On a CPU, in recycled memory."""
    return kernels(like).empty(like, *shape)


def is_traced() -> bool:
    """Whether kernels must be called as operators, for a compiler to see."""
    return torch.compiler.is_compiling()


def fuses(x: Tensor) -> bool:
    """Whether a CPU kernel stands in for a formula in torch, which a compiler would fuse itself."""
    return (
        x.is_cpu
        and x.dtype in (torch.float32, torch.float64)
        and not torch.compiler.is_compiling()
        and not torch.is_autocast_enabled("cpu")
    )
