"""Gathering, sorting and grouping by id columns, each in time that follows its input."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

Ids = NDArray[np.int64]
FEW = 2**14  # rows, for which the allocator is quick enough
DENSE = 8  # keys index a table directly if it is at most this many times as long as they are


def gather(values: Tensor, rows: Ids) -> Tensor:
    """`values[rows]`."""
    index = torch.from_numpy(rows)
    if len(rows) < FEW or values.requires_grad:
        return values.index_select(0, index)
    return torch.index_select(values, 0, index, out=allocate(values, len(rows)))


def allocate(like: Tensor, count: int) -> Tensor:
    """Room for `count` rows like those of `like`.

    NumPy asks for huge pages, whose first touch costs a third of what torch's small ones do.
    """
    if count < FEW or not (size := count * like.shape[1:].numel() * like.element_size()):
        return like.new_empty(count, *like.shape[1:])
    room = torch.from_numpy(np.empty(size, np.uint8)).view(like.dtype)
    return room.view(count, *like.shape[1:]).data  # no view, as far as autograd knows


def ranges(starts: Ids, counts: Ids) -> Ids:
    """`start, start + 1, …` for each start and its count, one run after another."""
    positions = np.repeat(starts - (counts.cumsum() - counts), counts)
    positions += np.arange(len(positions))
    return positions


def bound_of(keys: Ids) -> int:
    """One more than the largest key."""
    return int(keys.max()) + 1 if len(keys) else 0


def distinct(ids: Ids) -> Ids:
    """`np.unique`, but faster."""
    bound = bound_of(ids)
    if bound <= DENSE * len(ids):
        seen = np.zeros(bound, bool)
        seen[ids] = True
        return seen.nonzero()[0]
    ids = np.sort(ids)
    return ids[np.concatenate([[True], ids[1:] != ids[:-1]])]


def among(ids: Ids, ascending: Ids) -> NDArray[np.bool_]:
    """`np.isin`, for ids that are already sorted."""
    if not len(ascending):
        return np.zeros(len(ids), bool)
    return ascending.take(ascending.searchsorted(ids), mode="clip") == ids


def stable_order(keys: Ids) -> Ids:
    """A stable argsort, which is much faster than NumPy's."""
    return np.arange(len(keys)) if (keys[1:] >= keys[:-1]).all() else _sorted(keys)[1]


def _sorted(keys: Ids) -> tuple[Ids, Ids]:
    """The keys in ascending order, and their rows. It sorts (key, row) packed in one number."""
    bits = len(keys).bit_length()
    if bound_of(keys).bit_length() > (room := 63 - bits):  # by the low bits, then by the others
        order = _sorted(keys & ((1 << room - 1) - 1))[1]
        order = order[_sorted(keys[order] >> room - 1)[1]]
        return keys[order], order
    packed, order = keys << bits, np.arange(len(keys))
    packed |= order
    packed.sort()
    np.bitwise_and(packed, (1 << bits) - 1, out=order)
    packed >>= bits
    return packed, order


def pack(columns: Sequence[Ids]) -> Ids:
    """Packs each row into one number, which compares as the rows do."""
    keys = columns[0]
    for column in columns[1:]:
        bound = bound_of(column)
        if bound_of(keys) * bound >= 2**63:
            keys = np.unique(keys, return_inverse=True)[1]
        keys = keys * bound
        keys += column
    return keys


def is_near(bound: int, rows: int) -> bool:
    """Whether a table that is indexed by keys below `bound` is cheap beside so many `rows`."""
    return bound <= DENSE * rows + 4096


def ranked(keys: Ids) -> tuple[Ids, Ids]:
    """Returns each key's place among the different ones, ascending, and the first row of each."""
    if is_near(bound := bound_of(keys), len(keys)):
        first = np.full(bound, len(keys))
        np.minimum.at(first, keys, np.arange(len(keys)))
        seen = (first < len(keys)).nonzero()[0]
        first, places = first[seen], first
        places[seen] = np.arange(len(seen))
        return places[keys], first
    ascending, order = _sorted(keys)
    starts = np.concatenate([[True], ascending[1:] != ascending[:-1], [True]]).nonzero()[0]
    numbers = ascending  # whose memory is free now
    numbers[order] = np.arange(len(starts) - 1).repeat(starts[1:] - starts[:-1])
    return numbers, order[starts[:-1]]


def group(columns: Sequence[Ids]) -> tuple[Ids, Ids]:
    """Returns each row's group of equal rows, numbered as they appear, and each group's first."""
    numbers, first = ranked(pack(columns))
    order, places = stable_order(first), np.empty_like(first)
    places[order] = np.arange(len(first))
    return places[numbers], first[order]
