"""Running Triton kernels on a tensor's own device."""

from typing import Any

import torch
from torch import Tensor


def launch(kernel: Any, programs: int, *arguments: Any, **constants: Any) -> None:
    """An empty tensor is passed as None, which a kernel tests for when it is compiled."""
    if programs:
        given = [None if isinstance(a, Tensor) and not a.numel() else a for a in arguments]
        with torch.cuda.device_of(arguments[0]):
            kernel[(programs,)](*given, **constants)


def empty(like: Tensor, *shape: int) -> Tensor:
    return like.new_empty(shape)


def zeros(like: Tensor, *shape: int) -> Tensor:
    return like.new_zeros(shape)
