"""Running Numba kernels on torch's tensors and threads."""

import functools
import threading
import zlib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor

Array = Any  # inside a kernel: a NumPy array, typed by Numba
Arrays = Any  # a list of tensors, which a kernel reads by `intrinsics.array_at` or `matrix_at`

# No fastmath: with it, one seed does not always give the same bits (see `intrinsics.dot`).
OPTIONS = {"fastmath": False, "error_model": "numpy"}
# Only `prange`. Numba would also fuse loops, though it cannot see what a `routine` writes.
PARALLEL = dict.fromkeys(["fusion", "numpy", "setitem", "reduction", "comprehension"], False)
# Numba's cache notices edits only to a kernel's own file, so its name also stands for these.
SHARED = ("launch", "intrinsics", "vectors", "rows", "random", "sparse")
VERSION = zlib.crc32(b"".join(Path(__file__).with_stem(name).read_bytes() for name in SHARED))
PLAIN = {np.ndarray, int, float, bool}

helper = numba.njit(inline="always", **OPTIONS)
# Compiled once, not at each call, and without reference counts: it cannot make or return arrays.
routine = numba.njit(
    _nrt=False, forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True, **OPTIONS
)
_latest = threading.local()  # Numba keeps a number of threads for each calling thread


def _set_threads(threads: int) -> None:
    numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))
    if torch.get_num_threads() != threads:  # Numba's start resets the OpenMP pool they share
        torch.set_num_threads(threads)
    _latest.threads = threads


def addresses(tensors: Iterable[Tensor | None]) -> Arrays:
    """Each tensor's address and size, which hold only while the caller keeps it.

    Numba would compile a kernel anew for each length of a tuple of arrays.
    """
    table = list[int]()
    for tensor in tensors:
        if tensor is None:
            table += 0, 0
        elif tensor.is_contiguous():
            table += tensor.data_ptr(), tensor.numel()
        else:
            raise ValueError("A kernel's list holds a tensor that is not contiguous.")
    return np.array(table, np.int64).reshape(-1, 2)


@functools.cache
def absent(dtype: torch.dtype, dimensions: int = 1) -> Array:
    """The empty array that stands for an argument that is not given. Any row of it is empty."""
    return np.empty((0,) * dimensions, str(dtype).removeprefix("torch."))


def _converted(argument: Any) -> Any:
    if isinstance(argument, Tensor):
        return argument.numpy(force=True)
    return addresses(argument) if type(argument) is list else argument


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compiles `function` on first use, to be called with tensors where it takes arrays.

    Where it takes `Arrays`, it is called with a list of tensors or with their `addresses`.
    The machine code is cached on disk where that is possible, and else compiled in each process.
    """
    function.__qualname__ += f"_{VERSION:08x}"

    def jit(cache: bool = False) -> Any:
        parallel = "prange" in function.__code__.co_names and dict(PARALLEL)  # Numba empties it
        return numba.njit(function, cache=cache, parallel=parallel, nogil=True, **OPTIONS)

    try:
        compiled = jit(cache=True)
    except RuntimeError:  # Numba found no folder that it may write to
        compiled = jit()

    @functools.wraps(function)
    def launch(*arguments: Any) -> Any:
        nonlocal compiled
        if (threads := torch.get_num_threads()) != getattr(_latest, "threads", None):
            _set_threads(threads)
        arrays = [a if type(a) in PLAIN else _converted(a) for a in arguments]
        try:
            return compiled(*arrays)
        except OSError:  # the cache is unreadable or its disk is full; the kernel has not run
            compiled = jit()
            return compiled(*arrays)

    return launch
