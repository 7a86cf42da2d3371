"""Picks the kernels for a tensor's device."""

from importlib import import_module
from types import ModuleType

import torch
from torch import Tensor


def kernels(tensor: Tensor) -> ModuleType:
    """Imported on first use: CPU builds of torch come without Triton."""
    return import_module("rgsn.ops.cuda" if tensor.is_cuda else "rgsn.ops.cpu")


def is_traced() -> bool:
    """Whether kernels must be called as operators, for a compiler to see."""
    return torch.compiler.is_compiling()
