"""Gathering, sorting and grouping by id columns, each in time that follows its input."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from rgsn.ops.cpu import empty

Ids = NDArray[np.int64]
FEW = 2**14  # rows, for which the allocator is quick enough
DENSE = 8  # keys index a table directly if it is at most this many times as long as they are


def gather(values: Tensor, rows: Ids) -> Tensor:
    """`values[rows]`."""
    index = torch.from_numpy(rows)
    if len(rows) < FEW or values.requires_grad or values.dtype != torch.float64:
        return values.index_select(0, index)
    # Into recycled memory: fresh pages would cost several times as much as the copy.
    return torch.index_select(values, 0, index, out=empty(values, len(rows), *values.shape[1:]))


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
    """A stable argsort. It sorts (key, row) packed in one number, which is much faster."""
    if (keys[1:] >= keys[:-1]).all():
        return np.arange(len(keys))
    bits = len(keys).bit_length()
    if bound_of(keys).bit_length() + bits > 63:
        return keys.argsort(stable=True)
    packed = keys << bits
    packed |= np.arange(len(keys))
    packed.sort()
    packed &= (1 << bits) - 1
    return packed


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


def encode(columns: Sequence[Ids]) -> tuple[Ids, int]:
    """Returns a code for each row, equal for equal rows, and a fairly tight bound on the codes."""
    keys = pack(columns)
    if _is_near(bound := bound_of(keys), len(keys)):
        return keys, bound
    codes, values = pd.factorize(keys, size_hint=FEW)  # else its table is sized for no repeats
    return codes, len(values)


def encode_both(one: Sequence[Ids], other: Sequence[Ids]) -> tuple[Ids, Ids, int]:
    """`encode` for the rows of two tables together."""
    split, bound = len(one[0]), max(bound_of(one[0]), bound_of(other[0]))
    if len(one) == 1 and _is_near(bound, split + len(other[0])):
        return one[0], other[0], bound
    codes, bound = encode([np.concatenate(parts) for parts in zip(one, other, strict=True)])
    return codes[:split], codes[split:], bound


def _is_near(bound: int, rows: int) -> bool:
    return bound <= DENSE * rows + 4096


def group(columns: Sequence[Ids]) -> tuple[Ids, Ids]:
    """Returns each row's group of equal rows, numbered as they appear, and each group's first."""
    codes, bound = encode(columns)
    rows = np.arange(len(codes))
    first = np.full(bound, len(codes))
    np.minimum.at(first, codes, rows)
    first = first[codes]
    leads = first == rows
    return (leads.cumsum() - 1)[first], leads.nonzero()[0]
