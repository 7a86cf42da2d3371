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

from rgsn.graph.arrays import Ids, among, gather, ranges, stable_order
from rgsn.rewrite.language.typegraph import Attribute

MOST_UNINDEXED = 4096  # rows appended since the index was built, which a look-up scans
_versions = itertools.count()


class Column:
    """A growable tensor, with a `version` that is the same only while its values are."""

    def __init__(self, attribute: Attribute, journal: "Journal") -> None:
        self.buffer = torch.zeros(0, *attribute.shape, dtype=attribute.dtype)
        self.length, self.version, self.journal = 0, next(_versions), journal
        self.index: Index | None = None

    @property
    def values(self) -> Tensor:
        return self.buffer[: self.length]

    @property
    def array(self) -> NDArray:
        return self.buffer.numpy()[: self.length]

    def take(self, rows: Ids) -> Tensor:
        return gather(self.buffer, rows)

    def append(self, values: Tensor) -> None:
        if not len(values):
            return
        self.journal.record(self)
        end = self.length + len(values)
        if end > len(self.buffer):
            old, self.buffer = self.values, values.new_zeros(end + end // 4, *values.shape[1:])
            self.buffer[: self.length] = old
        self.buffer[self.length : end] = values
        self.length, self.version = end, next(_versions)

    def write(self, rows: Ids, values: Tensor) -> None:
        """Overwrites `rows`, which must be distinct."""
        if not len(rows):
            return
        self.journal.record(self, rows)
        if len(rows) == self.length:  # nothing is left of the old values, or of their gradients
            self.buffer = self.buffer.detach()
        self.buffer.index_copy_(0, torch.from_numpy(rows), values)
        self.version = next(_versions)

    def indexed(self) -> "Index":
        """An index of this column of ids, which is only ever appended to."""
        index = self.index
        if index is None or self.length - index.length > min(MOST_UNINDEXED, index.length // 8):
            index = self.index = Index(self)
        return index


class Index:
    """Finds the rows that hold given ids: an edge type's adjacency in CSR form."""

    def __init__(self, column: Column) -> None:
        self.column, self.length = column, column.length
        self.counts = np.append(np.bincount(column.array), 0)  # the 0 serves all later ids
        self.starts = self.counts.cumsum() - self.counts

    @cached_property
    def order(self) -> Ids:
        return stable_order(self.column.array[: self.length])

    def covers(self, ids: Ids) -> bool:
        """Whether every row is known to hold one of these distinct `ids`."""
        return self.count(ids) == self.column.length

    def count(self, ids: Ids) -> int:
        """How many indexed rows hold one of `ids`. Rows appended since are not counted."""
        return int(self.counts.take(ids, mode="clip").sum())

    def rows(self, ids: Ids) -> Ids:
        """The rows that hold one of `ids`, which must be distinct and ascending."""
        runs = self.starts.take(ids, mode="clip"), self.counts.take(ids, mode="clip")
        rows, recent = self.order[ranges(*runs)], self.column.array[self.length :]
        if len(recent):
            rows = np.concatenate([rows, self.length + among(recent, ids).nonzero()[0]])
        return rows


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
        self._undone(column.buffer)
        column.length, column.version = self.length, self.version
        if column.index is not None and column.index.length > self.length:
            column.index = None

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
                undo.extend(column, [(rows, column.take(rows))])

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
