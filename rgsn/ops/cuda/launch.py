"""Running Triton kernels on a tensor's own device."""

import atexit
import os
import shutil
import tempfile
from pathlib import Path
from typing import Any

import torch
import triton
from torch import Tensor


def launch(kernel: Any, programs: int, *arguments: Any, **constants: Any) -> None:
    """Runs `programs` instances of `kernel`. An empty tensor reaches it as None.

    Of `constants`, a kernel is given those that it names, and Triton's own lower-case options.
    A kernel sees only a tensor's address, so a strided one is refused rather than misread.
    """
    if any(isinstance(a, Tensor) and not a.is_contiguous() for a in arguments):
        raise ValueError(f"{kernel.fn.__name__} was given a tensor that is not contiguous")
    if programs:
        given = [None if isinstance(a, Tensor) and not a.numel() else a for a in arguments]
        named = {k: v for k, v in constants.items() if k in kernel.arg_names or k.islower()}
        with torch.cuda.device_of(arguments[0]):
            kernel[(programs,)](*given, **named)


def empty(like: Tensor, *shape: int) -> Tensor:
    return like.new_empty(shape)


def zeros(like: Tensor, *shape: int) -> Tensor:
    return like.new_zeros(shape)


def ensure_cache_folder() -> None:
    """Gives Triton a temporary folder to compile in, if it may not write to its usual one."""
    folder = Path(triton.knobs.cache.dir)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        os.environ["TRITON_CACHE_DIR"] = temporary = tempfile.mkdtemp(prefix="rgsn-triton-")
        atexit.register(shutil.rmtree, temporary, ignore_errors=True)


ensure_cache_folder()
