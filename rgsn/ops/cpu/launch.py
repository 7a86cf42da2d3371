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
OPTIONS = {"fastmath": False, "error_model": "numpy"}

helper = numba.njit(inline="always", **OPTIONS)
_latest = threading.local()  # Numba keeps a number of threads for each calling thread


def _set_threads(threads: int) -> None:
    numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))
    if torch.get_num_threads() != threads:  # Numba's start resets the OpenMP pool they share
        torch.set_num_threads(threads)
    _latest.threads = threads


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compiles `function` on first use, to be called with tensors where it takes arrays.

    The machine code is cached on disk where that is possible, and else compiled in each process.
    """
    jit = functools.partial(numba.njit, function, parallel=True, nogil=True, **OPTIONS)
    try:
        compiled = jit(cache=True)
    except RuntimeError:  # Numba found no folder that it may write to
        compiled = jit()

    @functools.wraps(function)
    def launch(*arguments: Any) -> Any:
        nonlocal compiled
        if (threads := torch.get_num_threads()) != getattr(_latest, "threads", None):
            _set_threads(threads)
        arrays = [a.numpy(force=True) if isinstance(a, Tensor) else a for a in arguments]
        try:
            return compiled(*arrays)
        except OSError:  # the cache is unreadable or its disk is full; the kernel has not run
            compiled = jit()
            return compiled(*arrays)

    return launch
