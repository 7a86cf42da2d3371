"""Uniform draws without replacement, for many nodes at once."""

import torch
from torch import Tensor

from rgsn.ops import backend


@torch.library.custom_op("rgsn::draw", mutates_args=())
def draw(degrees: Tensor, streams: Tensor, key: Tensor, count: int) -> Tensor:
    """For each row, `count` distinct positions below its degree: all of them if it has no more.

    Floyd's algorithm on SplitMix64. A row's draw depends on `key` and its own stream alone, so it
    is the same on any device, with any number of threads and whatever else is in the batch.

    Args:
        degrees: int64 (rows,), each below 2**31.
        streams: int64 (rows,); rows with different values draw independently.
        key: int64 (1,). A tensor, so that each replay of a captured step can draw afresh.
        count: the number of positions wanted.

    Returns:
        int32 (rows, count), padded with -1.
    """
    picks = degrees.new_empty(len(degrees), count, dtype=torch.int32)
    backend.kernels(degrees).draw(degrees.contiguous(), streams.contiguous(), key, picks)
    return picks


@draw.register_fake
def _(degrees: Tensor, streams: Tensor, key: Tensor, count: int) -> Tensor:
    return degrees.new_empty(degrees.shape[0], count, dtype=torch.int32)
