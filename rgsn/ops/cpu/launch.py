"""Running Numba kernels on torch's tensors and threads."""

import functools
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
import torch
from llvmlite import ir
from numba.extending import intrinsic
from torch import Tensor

Array = Any  # inside a kernel: a NumPy array, typed by Numba

# Sums may be reordered so that they vectorise; NaN and infinity keep their meaning.
OPTIONS = {"fastmath": {"reassoc", "contract", "nsz"}, "error_model": "numpy", "cache": True}
CACHE_LINE = 64

helper = numba.njit(inline="always", **OPTIONS)


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compiles `function`, to be called with tensors where it takes arrays."""
    compiled = numba.njit(parallel=True, nogil=True, **OPTIONS)(function)

    @functools.wraps(function)
    def launch(*arguments: Any) -> Any:
        threads = torch.get_num_threads()
        numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))
        if torch.get_num_threads() != threads:  # Numba's start resets the OpenMP pool they share
            torch.set_num_threads(threads)
        return compiled(*(a.detach().numpy() if isinstance(a, Tensor) else a for a in arguments))

    return launch


@intrinsic
def _prefetch(_: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer, int32 = ir.IntType(8).as_pointer(), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer, int32, int32, int32])
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind)
        read, keep_close, data = int32(0), int32(3), int32(1)
        builder.call(function, [builder.inttoptr(arguments[0], pointer), read, keep_close, data])

    return numba.void(numba.intp), generate


@helper
def prefetch(matrix: Array, row: int) -> None:
    """Starts loading a row that is needed soon. Harmless for a row that does not exist."""
    first = np.intp(matrix.ctypes.data) + row * matrix.strides[0]
    for offset in range(0, matrix.strides[0], CACHE_LINE):
        _prefetch(first + offset)
