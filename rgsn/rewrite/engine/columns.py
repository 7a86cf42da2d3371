"""The growable arrays that a graph is made of, and the journal that undoes changes to them."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from rgsn.graph.arrays import DENSE, Ids, allocate, among, gather, ranges, stable_order
from rgsn.rewrite.engine.ids import histogram, is_counting, recognized
from rgsn.rewrite.language.typegraph import Attribute

MOST_UNINDEXED = 4096  # rows appended since the index was built, which a look-up scans
_versions = itertools.count()


class Column:
    """A growable tensor, with a `version` that is the same only while its values are.

    It keeps the tensor that first fills or wholly replaces it, and lends its values without a copy.
    Nobody may change those, so it copies them before it writes there itself.
    """

    def __init__(self, attribute: Attribute, journal: "Journal") -> None:
        self.buffer = torch.zeros(0, *attribute.shape, dtype=attribute.dtype)
        self.length, self.version, self.journal = 0, next(_versions), journal
        self.index: Index | None = None
        self._lent = 0  # the first rows of the buffer, which others may hold
        self._ids: Ids | None = None  # as last lent
        self._array: NDArray | None = None

    @property
    def values(self) -> Tensor:
        """The values, for use before the next change."""
        return self.buffer[: self.length]

    @property
    def array(self) -> NDArray:
        """The same in NumPy."""
        if self._array is None:
            self._array = self.buffer.numpy()[: self.length]
        return self._array

    @property
    def ids(self) -> Ids:
        """All of a column of ids, to keep. It is the same array until the column changes."""
        if self._ids is None:
            self._ids, self._lent = recognized(self.array), max(self._lent, self.length)
        return self._ids

    def take(self, rows: Ids) -> Tensor:
        """A copy of the values at `rows`."""
        return gather(self.buffer, rows)

    def read(self, rows: Ids) -> Tensor:
        """The values at `rows`, to keep but not to change."""
        if len(rows) != self.length or not is_counting(rows) or self.buffer.requires_grad:
            return self.take(rows)
        self._lent = max(self._lent, self.length)
        return self.buffer.data[: self.length]  # so autograd takes no append for a change of it

    def append(self, values: Tensor) -> None:
        """Adds rows. The caller must not change `values` afterwards."""
        if not len(values):
            return
        self.journal.record(self)
        end = self.length + len(values)
        if self.length or not self._adopt(values):
            if end > len(self.buffer) or self.length < self._lent:
                self._move(end + end // 4)
            self.buffer[self.length : end] = values
        self.become(end, next(_versions))

    def append_ids(self, ids: Ids) -> None:
        """Adds rows to a column of ids. If they are all that it has, it lends this very array."""
        self.append(torch.from_numpy(ids))
        if self.length == len(ids):
            self._ids = recognized(ids)

    def write(self, rows: Ids, values: Tensor) -> None:
        """Overwrites `rows`, which must be distinct. The caller must not change `values`."""
        if not len(rows):
            return
        self.journal.record(self, rows)
        whole = len(rows) == self.length
        if not (whole and is_counting(rows) and self._adopt(values)):
            if whole:  # nothing is left of the old values, or of their gradients
                self.buffer = self.buffer.detach()
            self.writable().index_copy_(0, torch.from_numpy(rows), values)
        self.become(self.length, next(_versions))

    def writable(self) -> Tensor:
        """The buffer, once nobody else holds it."""
        if self._lent:
            self._move(len(self.buffer))
        return self.buffer

    def become(self, length: int, version: int) -> None:
        """Ends a change, or its undoing."""
        self.length, self.version, self._ids, self._array = length, version, None, None
        if self.index is not None and self.index.length > length:
            self.index = None

    def indexed(self) -> "Index":
        """An index of this column of ids, which is only ever appended to."""
        index = self.index
        if index is None or self.length - index.length > min(MOST_UNINDEXED, index.length // 8):
            index = self.index = Index(self)
        return index

    def _adopt(self, values: Tensor) -> bool:
        if adopted := values.is_contiguous() and not values.requires_grad:
            self.buffer, self._lent = values, len(values)
        return adopted

    def _move(self, capacity: int) -> None:
        with torch.set_grad_enabled(self.buffer.requires_grad):  # which no mode may cut off
            old, self.buffer, self._lent = self.values, allocate(self.buffer, capacity), 0
            self.buffer[: self.length] = old


class Index:
    """Finds the rows that hold given ids: an edge type's adjacency in CSR form.

    All its methods take distinct `ids` in ascending order.
    """

    def __init__(self, column: Column) -> None:
        self.column, self.length = column, column.length
        # Where row i holds id i, there is nothing to look up.
        self.counts = None if is_counting(column.ids) else histogram(column.ids)

    @cached_property
    def _runs(self) -> tuple[Ids, Ids]:
        """The rows in the order of their ids, and where each id's rows start."""
        assert self.counts is not None
        return stable_order(self.column.array[: self.length]), self.counts.cumsum() - self.counts

    def covers(self, ids: Ids) -> bool:
        """Whether every row is known to hold one of `ids`."""
        return self.count(ids) == self.column.length

    def count(self, ids: Ids) -> int:
        """How many indexed rows hold one of `ids`. Rows appended since are not counted."""
        ids = self._indexed(ids)
        return len(ids) if self.counts is None else int(self.counts[ids].sum())

    def rows(self, ids: Ids) -> Ids:
        """The rows that hold one of `ids`."""
        rows = old = self._indexed(ids)
        if self.counts is not None:
            counts = self.counts[old]
            if counts.sum() * DENSE > self.length:  # a scan needs no sorting, and keeps the order
                wanted = np.zeros(len(self.counts), bool)
                wanted[old] = True
                rows = wanted[self.column.array[: self.length]].nonzero()[0]
            else:
                order, starts = self._runs
                rows = order[ranges(starts[old], counts)]
        if len(recent := self.column.array[self.length :]):
            rows = np.concatenate([rows, self.length + among(recent, ids).nonzero()[0]])
        return rows

    def _indexed(self, ids: Ids) -> Ids:
        return ids[: ids.searchsorted(self.length if self.counts is None else len(self.counts))]


@dataclass
class _UndoRecord:
    """The length, version and overwritten rows that restore one column."""

    length: int
    version: int
    overwritten: list[tuple[Ids, Tensor]] = field(default_factory=list)
    size: int = 0
    is_snapshot: bool = False

    def extend(self, column: Column, overwritten: list[tuple[Ids, Tensor]]) -> None:
        if self.is_snapshot:
            return
        self.overwritten += overwritten
        self.size += sum(len(rows) for rows, _ in overwritten)
        if self.size > 2 * column.length:  # one copy, so that a long loop's journal stays small
            copy = self._undone(column.values.clone())[: self.length]
            self.overwritten, self.is_snapshot = [(np.arange(self.length), copy)], True

    def restore(self, column: Column) -> None:
        if self.overwritten:
            self._undone(column.writable())
        column.become(self.length, self.version)

    def _undone(self, values: Tensor) -> Tensor:
        for rows, old in reversed(self.overwritten):
            values.index_copy_(0, torch.from_numpy(rows), old)
        return values


class Journal:
    """An undo log for nested transactions."""

    def __init__(self) -> None:
        self._open: list[dict[Column, _UndoRecord]] = []

    def record(self, column: Column, rows: Ids | None = None) -> None:
        """Call this before appending to `column`, or before overwriting its `rows`."""
        if self._open:
            undo = self._open[-1].setdefault(column, _UndoRecord(column.length, column.version))
            if rows is not None and not undo.is_snapshot:
                undo.extend(column, [(rows, column.read(rows))])

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Undoes the block's changes if it raises; else hands them to the outer one."""
        changed: dict[Column, _UndoRecord] = {}
        self._open.append(changed)
        try:
            yield
        except BaseException:
            for column, undo in changed.items():
                undo.restore(column)
            raise
        finally:
            self._open.pop()
        for column, undo in changed.items() if self._open else ():
            outer = self._open[-1].setdefault(column, undo)
            if outer is not undo:
                outer.extend(column, undo.overwritten)
