"""What samplers are built from: choosing edges and renumbering nodes, for many nodes at once."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from rgsn.ops import backend, cpu
from rgsn.ops.sparse import Adjacency

# On a CPU, `unique` scans a bit for every possible id, unless sorting the given ones is quicker.
BITS_PER_ID = 2048  # that are scanned in the time that sorting takes for one id
SORT_OVERHEAD = 512  # the time to start a sort, in ids


def sample_positions(degrees: Tensor, streams: Tensor, key: Tensor, count: int) -> Tensor:
    """Samples `count` distinct positions below each row's degree, or all if there are no more.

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
    return (_operator if backend.is_traced() else _sample)(degrees, streams, key, count)


def _sample(degrees: Tensor, streams: Tensor, key: Tensor, count: int) -> Tensor:
    picks = degrees.new_empty(len(degrees), count, dtype=torch.int32)
    kernels = backend.kernels(degrees)
    kernels.sample_positions(degrees.contiguous(), streams.contiguous(), key, picks)
    return picks


_operator = torch.library.custom_op("rgsn::sample_positions", _sample, mutates_args=())


@_operator.register_fake
def _(degrees: Tensor, streams: Tensor, key: Tensor, count: int) -> Tensor:
    return degrees.new_empty(degrees.shape[0], count, dtype=torch.int32)


def draw_edges(
    pool: Sequence[Adjacency],
    ids: Tensor,
    key: Tensor,
    count: int,
    streams: tuple[int, int],
    padded: bool = False,
) -> list[Adjacency]:
    """Draws up to `count` of each node's in-edges, from all of `pool` together.

    The positions are drawn among a node's edges laid end to end, relation after relation. A drawn
    edge's weight is divided by its chance of being drawn.

    Args:
        pool: the edges of some relations into one node type. Each one's last source must be -1.
        ids: the nodes; -1 is padding.
        key: as for `sample_positions`.
        streams: (a, b), which give a node the stream `a * id + b`.
        padded: keep a slot for every pick, so that no shape depends on the data.
    """
    if ids.is_cpu and not padded:
        return [Adjacency(*parts) for parts in cpu.draw_edges(pool, ids, key, count, streams)]
    if backend.use_gpu_kernel(ids) and all(edges.weights is None for edges in pool):
        return backend.kernels(ids).draw_edges(pool, ids, key, count, streams)
    pool, passed = [edges.select(ids) for edges in pool], [torch.zeros_like(ids, dtype=torch.int64)]
    for edges in pool:
        passed.append(passed[-1] + edges.degrees)
    degrees, drawn = passed.pop(), []
    picks = sample_positions(degrees, ids.long() * streams[0] + streams[1], key, count)
    for edges, skipped in zip(pool, passed, strict=True):
        taken = _take_edges(edges, picks, skipped)
        if edges.weights is not None:
            # The weights are picked as the sources were: their bits pass for int32.
            bits = Adjacency(edges.starts, edges.ends, edges.weights.view(torch.int32))
            weights = _take_edges(bits, picks, skipped).sources.view(torch.float32)
            factors = (degrees / count).clamp(min=1).to(weights)
            weights = weights * factors.repeat_interleave(count, output_size=len(weights))
            taken = Adjacency(taken.starts, taken.ends, taken.sources, weights)
        drawn.append(taken)
    return drawn


def _take_edges(edges: Adjacency, picks: Tensor, skipped: Tensor) -> Adjacency:
    """Each target's edges at the positions `picks - skipped`, where it has such an edge."""
    positions = picks - skipped[:, None]
    exists = (positions >= 0) & (positions < edges.degrees[:, None])
    sources = edges.sources[torch.where(exists, edges.starts[:, None] + positions, -1)]
    # Each target's edges move to the front of its slots, so that kernels never walk the padding.
    count, filled = picks.shape[1], exists.cumsum(1)
    from_the_back = count - 1 - torch.arange(count, device=picks.device) + filled
    slots = torch.where(exists, filled - 1, from_the_back)
    grid = Adjacency.of_grid(torch.empty_like(sources).scatter(1, slots, sources))
    return Adjacency(grid.starts, grid.starts + exists.sum(1), grid.sources)


def induced_edges(edges: Adjacency, places: Tensor) -> Adjacency:
    """Keeps the edges whose source is in a subgraph, and renumbers those sources.

    Args:
        edges: without padding.
        places: int32 (sources,), each source's number in the subgraph, or -1 if it is outside.
    """
    if places.is_cpu:
        return Adjacency.of_offsets(*cpu.induced_edges(*edges.csr(), places))
    listed, targets = edges.edge_list()
    sources = places[listed.sources]
    inside = (sources >= 0).nonzero()[:, 0]
    degrees = targets[inside].bincount(minlength=len(listed.starts))
    return Adjacency.of_offsets(F.pad(degrees.cumsum(0), (1, 0)), sources[inside])


def unique(ids: Tensor, bound: int, size: int | None = None) -> tuple[Tensor, Tensor, Tensor]:
    """Like `torch.unique` with `return_inverse`, for int32 ids below `bound`; -1 is padding.

    Args:
        size: pad the distinct ids with -1 to this length, so that no shape depends on the data.

    Returns:
        The distinct ids in ascending order, each id's index among them (-1 for padding), and
        their count. If the count is above `size`, the other two results are incomplete.
    """
    if size is None and ids.is_cpu and bound <= BITS_PER_ID * (len(ids) + SORT_OVERHEAD):
        return cpu.unique(ids, bound)
    if size is None:
        # Not by `index_put` as below: in deterministic mode a GPU writes to one cell serially,
        # and most of a batch's slots are padding. A deterministic step is never given a size.
        found, inverse = F.pad(ids, (1, 0), value=-1).unique(return_inverse=True)
        return found[1:], inverse[1:].int() - 1, ids.new_full((), len(found) - 1)
    if backend.use_gpu_kernel(ids):
        return backend.kernels(ids).unique(ids, bound, size)
    # Ids are shifted by one so that padding has a cell of its own, which is never marked.
    cells = ids.long() + 1
    seen = ids.new_zeros(bound + 1).index_put((cells,), (ids >= 0).int())
    running = seen.cumsum(0, dtype=torch.int32)
    count, inverse = running[-1], running[cells] - 1
    inverse = torch.where(inverse < size, inverse, -1)
    found = ids.new_full((size + 1,), -1).index_put((inverse.long() + 1,), ids)
    return found[1:], inverse, count
