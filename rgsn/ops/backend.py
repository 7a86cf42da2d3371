"""Picks the kernels for a tensor's device."""

from importlib import import_module
from types import ModuleType

from torch import Tensor


def kernels(tensor: Tensor) -> ModuleType:
    """Imported on first use: CPU builds of torch come without Triton."""
    return import_module("rgsn.ops.cuda" if tensor.is_cuda else "rgsn.ops.cpu")
