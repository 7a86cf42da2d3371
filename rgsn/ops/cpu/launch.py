"""Running Numba kernels on torch's tensors and threads."""

import functools
import threading
from collections.abc import Callable
from typing import Any

import numba
import torch
from torch import Tensor

Array = Any  # inside a kernel: a NumPy array, typed by Numba

# No fastmath: with it, one seed does not always give the same bits (see `intrinsics.dot`).
OPTIONS = {"fastmath": False, "error_model": "numpy", "cache": True}

helper = numba.njit(inline="always", **OPTIONS)
_latest = threading.local()  # Numba keeps a number of threads for each calling thread


def _follow_torch(threads: int) -> None:
    numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))
    if torch.get_num_threads() != threads:  # Numba's start resets the OpenMP pool they share
        torch.set_num_threads(threads)
    _latest.threads = threads


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compiles `function`, to be called with tensors where it takes arrays."""
    compiled = numba.njit(parallel=True, nogil=True, **OPTIONS)(function)

    @functools.wraps(function)
    def launch(*arguments: Any) -> Any:
        if (threads := torch.get_num_threads()) != getattr(_latest, "threads", None):
            _follow_torch(threads)
        return compiled(*[a.numpy(force=True) if isinstance(a, Tensor) else a for a in arguments])

    return launch
