"""Running Numba kernels on torch's tensors and threads."""

import functools
from collections.abc import Callable
from typing import Any

import numba
import torch
from torch import Tensor

Array = Any  # inside a kernel: a NumPy array, typed by Numba

# No fastmath: with it, one seed does not always give the same bits (see `intrinsics.dot`).
OPTIONS = {"fastmath": False, "error_model": "numpy", "cache": True}

helper = numba.njit(inline="always", **OPTIONS)


def _array(tensor: Tensor) -> Array:
    return (tensor.detach() if tensor.requires_grad else tensor).numpy()


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compiles `function`, to be called with tensors where it takes arrays."""
    compiled = numba.njit(parallel=True, nogil=True, **OPTIONS)(function)

    @functools.wraps(function)
    def launch(*arguments: Any) -> Any:
        threads = torch.get_num_threads()
        numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))
        if torch.get_num_threads() != threads:  # Numba's start resets the OpenMP pool they share
            torch.set_num_threads(threads)
        return compiled(*(_array(a) if isinstance(a, Tensor) else a for a in arguments))

    return launch
