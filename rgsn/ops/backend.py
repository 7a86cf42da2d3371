"""Picks the kernels for a tensor's device."""

from importlib import import_module
from types import ModuleType

import torch
from torch import Tensor


def kernels(tensor: Tensor) -> ModuleType:
    """Returns the module of kernels for this tensor's device.

    It is imported on first use, because CPU builds of torch come without Triton. Every tensor
    passed to one of its kernels must be contiguous.
    """
    return import_module("rgsn.ops.cuda" if runs_triton(tensor) else "rgsn.ops.cpu")


def runs_triton(tensor: Tensor) -> bool:
    """Whether the tensor is on a GPU."""
    return tensor.is_cuda


def empty(like: Tensor, *shape: int) -> Tensor:
    """Like `like.new_empty(shape)`. On a CPU, a large tensor reuses freed memory."""
    return kernels(like).empty(like, *shape)


def is_traced() -> bool:
    """Whether `torch.compile` is tracing, so that kernels must be called as custom operators."""
    return torch.compiler.is_compiling()


def use_cpu_kernel(x: Tensor) -> bool:
    """Whether to run a fused Numba kernel on `x` instead of the same formula in torch."""
    return (
        x.is_cpu
        and x.dtype in (torch.float32, torch.float64)
        and not torch.compiler.is_compiling()
        and not torch.is_autocast_enabled("cpu")
    )


def use_gpu_kernel(x: Tensor) -> bool:
    """Whether to run a fused Triton kernel on `x` instead of the same formula in torch.

    Some of them add in no fixed order, so a deterministic run does without.
    """
    return (
        runs_triton(x)
        and x.element_size() >= 4  # not half precision
        and not torch.compiler.is_compiling()
        and not torch.is_autocast_enabled("cuda")
        and not torch.are_deterministic_algorithms_enabled()
    )
