"""Large outputs in recycled memory.

The system allocator hands a large block back as soon as it is freed, and touching fresh pages
takes several times as long as filling them. A step asks for much the same sizes as the last one.
"""

import math
import weakref
from collections import deque

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from rgsn.ops.cpu.launch import absent

MIN_BYTES = 2**20  # bytes; the allocator keeps smaller blocks itself
MAX_SPARE = 2**30  # bytes held for later
ALIGNMENT = 64  # as torch aligns: a row then spans the fewest cache lines
SLACK = 1.125  # a new block is this much too large, so that the next batch fits too

_spare: deque[NDArray] = deque()


def empty(like: Tensor, *shape: int) -> Tensor:
    """Like `like.new_empty(shape)`, but a large tensor reuses a freed block."""
    size = math.prod(shape) * like.element_size()
    if size < MIN_BYTES:
        return like.new_empty(shape)
    block = _take(size)
    values = np.ndarray(shape, absent(like.dtype).dtype, block)
    # torch holds `values` for as long as any tensor uses the memory.
    weakref.finalize(values, _give_back, block).atexit = False
    return torch.from_numpy(values)


def zeros(like: Tensor, *shape: int) -> Tensor:
    """Like `like.new_zeros(shape)`, but a large tensor reuses a freed block."""
    return empty(like, *shape).zero_()


def lasting_zeros(like: Tensor, *shape: int) -> Tensor:
    """`like.new_zeros(shape)` for a large table. On huge pages its rows are quicker to reach."""
    size = math.prod(shape) * like.element_size()
    if size < MIN_BYTES or not like.is_cpu:
        return like.new_zeros(shape)
    return torch.from_numpy(np.ndarray(shape, absent(like.dtype).dtype, _new_block(size))).zero_()


def release_memory() -> None:
    """Hands the spare memory back to the system."""
    _spare.clear()


def _take(size: int) -> NDArray:
    # A block is popped before it is looked at, so two threads never get the same one.
    for _ in range(len(_spare)):
        if (block := _pop()) is not None:
            if size <= len(block) <= size * SLACK**3:
                return block
            _spare.append(block)
    return _new_block(int(size * SLACK))


def _new_block(size: int) -> NDArray:
    block = np.empty(size + ALIGNMENT, np.uint8)  # NumPy, unlike torch, asks for huge pages
    return block[-block.ctypes.data % ALIGNMENT :]


def _give_back(block: NDArray) -> None:
    _spare.append(block)
    while sum(map(len, _spare.copy())) > MAX_SPARE:
        _pop()


def _pop() -> NDArray | None:
    try:
        return _spare.popleft()
    except IndexError:
        return None
