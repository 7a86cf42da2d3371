"""Choosing among the edges of many nodes at once."""

import torch
import torch.nn.functional as F
from torch import Tensor

from rgsn.ops import backend, cpu
from rgsn.ops.sparse import Adjacency


def sample_positions(degrees: Tensor, streams: Tensor, key: Tensor, count: int) -> Tensor:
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
    return (_operator if backend.is_traced() else _draw)(degrees, streams, key, count)


def _draw(degrees: Tensor, streams: Tensor, key: Tensor, count: int) -> Tensor:
    picks = degrees.new_empty(len(degrees), count, dtype=torch.int32)
    backend.kernels(degrees).draw(degrees.contiguous(), streams.contiguous(), key, picks)
    return picks


_operator = torch.library.custom_op("rgsn::draw", _draw, mutates_args=())


@_operator.register_fake
def _(degrees: Tensor, streams: Tensor, key: Tensor, count: int) -> Tensor:
    return degrees.new_empty(degrees.shape[0], count, dtype=torch.int32)


def take_edges(edges: Adjacency, picks: Tensor, skipped: Tensor, padded: bool) -> Adjacency:
    """Each target's edges at the positions `picks - skipped`, where it has such an edge.

    Args:
        edges: its last source must be -1.
        picks: int32 (targets, count), as from `draw`.
        skipped: int64 (targets,).
        padded: keep a slot for every pick, so that no shape depends on the data.
    """
    if picks.is_cpu and not padded:
        return Adjacency.of_offsets(*cpu.take(*edges[:3], picks, skipped))
    positions = picks - skipped[:, None]
    exists = (positions >= 0) & (positions < edges.degrees[:, None])
    return Adjacency.of_grid(
        edges.sources[torch.where(exists, edges.starts[:, None] + positions, -1)]
    )


def induced_edges(edges: Adjacency, places: Tensor) -> Adjacency:
    """The edges whose source has a place, out of that place. `edges` has no padding.

    Args:
        places: int32 (sources,); -1 for none.
    """
    if places.is_cpu:
        return Adjacency.of_offsets(*cpu.among(*edges[:3], places))
    listed, targets = edges.edge_list()
    sources = places[listed.sources]
    inside = (sources >= 0).nonzero()[:, 0]
    degrees = targets[inside].bincount(minlength=len(listed.starts))
    return Adjacency.of_offsets(F.pad(degrees.cumsum(0), (1, 0)), sources[inside])
