"""Columns of ids, which are never changed, so that tables share them and what is derived from them.

Two things spare most passes over a large table. The column 0, 1, 2… is known by sight, and looking
something up by it costs nothing: that is how an edge that each node has once is followed. And what
is derived from large columns is remembered while they live, so levels and rules that walk the same
path, or group by the same nodes, do it once.
"""

import functools
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from rgsn.graph import arrays
from rgsn.graph.arrays import Ids

FEWEST_REMEMBERED = 2**12  # rows; fewer are quicker to derive again
Result = TypeVar("Result")

_countings: "weakref.WeakValueDictionary[int, Ids]" = weakref.WeakValueDictionary()


def counting(count: int) -> Ids:
    """0, 1, … up to `count`, as the one array that `is_counting` knows."""
    ids = _countings.get(count)
    if ids is None:
        ids = _countings[count] = np.arange(count)
    return ids


def is_counting(ids: Ids) -> bool:
    """Whether `ids` came from `counting`. It does not read them."""
    return _countings.get(len(ids)) is ids


def recognized(ids: Ids) -> Ids:
    """`ids`, or the `counting` array if it equals that."""
    if len(ids) and ids[-1] == len(ids) - 1 and not is_counting(ids) and is_ascending(ids):
        return counting(len(ids))
    return ids


def is_ascending(ids: Ids) -> bool:
    """Whether each id is larger than the one before."""
    if is_counting(ids) or len(ids) < 2:
        return True
    return ids[-1] - ids[0] >= len(ids) - 1 and bool((ids[1:] > ids[:-1]).all())


def rows_where(mask: NDArray[np.bool_]) -> Ids:
    """The places at which `mask` is true."""
    return counting(len(mask)) if mask.all() else mask.nonzero()[0]


def _remembered(function: Callable[..., Result]) -> Callable[..., Result]:
    """Keeps a result until one of the columns that it was derived from is freed.

    The result must not hold one of them, or neither would ever be.
    """
    results: dict[tuple[int, ...], tuple[Result, list[Any]]] = {}

    @functools.wraps(function)
    def derive(*columns: Ids) -> Result:
        if len(columns[-1]) < FEWEST_REMEMBERED:
            return function(*columns)
        if (key := tuple(map(id, columns))) not in results:
            watches = [weakref.ref(ids, lambda _: results.pop(key, None)) for ids in columns]
            results[key] = function(*columns), watches
        return results[key][0]

    return derive


_select = _remembered(np.ndarray.take)
_histogram = _remembered(np.bincount)
_bound = _remembered(arrays.bound_of)


@_remembered
def _distinct(ids: Ids) -> Ids:
    if len(ids) < FEWEST_REMEMBERED or _bound(ids) > len(ids):
        return recognized(arrays.distinct(ids))
    return rows_where(_histogram(ids) > 0)  # which a join will want too


@_remembered
def memo_of(*columns: Ids) -> dict[Any, Any]:
    """A place for results that depend on these columns, which all tables that have them share."""
    return {}


def bound_of(ids: Ids) -> int:
    """One more than the largest id."""
    return len(ids) if is_counting(ids) else _bound(ids)


def select(ids: Ids, rows: Ids) -> Ids:
    """`ids[rows]`."""
    if is_counting(ids):
        return rows
    return ids if len(rows) == len(ids) and is_counting(rows) else _select(ids, rows)


def histogram(ids: Ids, length: int = 0) -> Ids:
    """`np.bincount`, with at least `length` entries."""
    counts = np.ones(len(ids), np.int64) if is_counting(ids) else _histogram(ids)
    if len(counts) < length:
        return np.concatenate([counts, np.zeros(length - len(counts), np.int64)])
    return counts


def distinct(ids: Ids) -> Ids:
    """The different ids, in ascending order."""
    return ids if is_counting(ids) else _distinct(ids)


def ascending_order(columns: Sequence[Ids]) -> Ids:
    """The stable order of rows by their first column, then by their second, and so on."""
    if is_ascending(columns[0]):
        return counting(len(columns[0]))
    return recognized(arrays.stable_order(arrays.pack(columns)))


def narrowest_first(columns: Sequence[Ids]) -> list[int]:
    """An order for large columns that does not depend on how a rule lists them."""
    places = list(range(len(columns)))
    if len(columns) > 1 and len(columns[0]) >= FEWEST_REMEMBERED:
        places.sort(key=lambda place: bound_of(columns[place]))
    return places


class Groups(NamedTuple):
    """The different rows of some columns."""

    numbers: Ids  # each row's place among the `keys`
    keys: Sequence[Ids]  # the different rows, in ascending order


def grouped(columns: Sequence[Ids]) -> Groups:
    """Groups the equal rows of `columns`."""
    if is_ascending(columns[0]):
        return Groups(counting(len(columns[0])), columns)
    if len(columns) == 1 and is_counting(keys := distinct(columns[0])):
        return Groups(columns[0], [keys])
    return _grouped(*columns)


@_remembered
def _grouped(*columns: Ids) -> Groups:
    numbers, first = arrays.ranked(arrays.pack(columns))
    return Groups(numbers, [recognized(ids[first]) for ids in columns])


def join_codes(large: Sequence[Ids], small: Sequence[Ids]) -> tuple[Ids, Ids, int]:
    """A code for each row of two tables, equal where a row of one equals a row of the other.

    Also returns a bound on the codes, which is not much larger than the tables.
    """
    split = len(large[0])
    if len(large) == 1:
        bound = max(bound_of(large[0]), bound_of(small[0]))
        if arrays.is_near(bound, split + len(small[0])):
            return large[0], small[0], bound
    if split < FEWEST_REMEMBERED:
        codes, first = arrays.ranked(_packed_together(large, small))
        return codes[:split], codes[split:], len(first)
    order = narrowest_first(large)
    large, small = ([side[place] for place in order] for side in (large, small))
    numbers, keys = grouped(large)
    count = len(keys[0])
    if all(ours is theirs for ours, theirs in zip(small, keys, strict=True)):
        return numbers, counting(count), count
    others, sought = grouped(small)
    if sought is keys:
        return numbers, others, count
    known, wanted = np.split(_packed_together(keys, sought), [count])
    places = known.searchsorted(wanted)
    places[known.take(places, mode="clip") != wanted] = count  # which no row of `large` has
    return numbers, select(recognized(places), others), count + 1


def _packed_together(one: Sequence[Ids], other: Sequence[Ids]) -> Ids:
    return arrays.pack([np.concatenate(parts) for parts in zip(one, other, strict=True)])
