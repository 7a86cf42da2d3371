"""A tensor that can be appended to, and that knows which of its rows differ from a saved copy."""

from typing import NamedTuple

import torch
from torch import Tensor

from rgsn import ops

# Of the saved rows. Once more are rewritten, most pages of memory have one, so all count as new.
MOST_TOUCHED, ALWAYS_TRACKED = 1 / 32, 2**10
SAVED_SPARE, LEAST_SPARE = 1 / 64, 64  # rows that a file holds beyond those in use
NO_IDS = torch.zeros(0, dtype=torch.int64)


class Patch(NamedTuple):
    """What turns a saved tensor into a later version of it."""

    size: int
    ids: Tensor | None  # of `rows`; None if they are all of them
    rows: Tensor


class Growing:
    """A tensor, `rows`, with spare capacity to append to. Unwritten capacity costs no memory.

    Write to it through `put`, or report the rows to `touch`.
    """

    _saved: int | None  # the number of rows in the saved copy, if this still follows one
    _touched: Tensor  # those of them that were rewritten

    def __init__(self, rows: Tensor) -> None:
        self.rows = rows.detach()
        self._move(len(rows) * 5 // 4 + LEAST_SPARE)

    @staticmethod
    def on(buffer: Tensor, size: int, patch: Patch | None = None) -> "Growing":
        """From what `padded` gave, uncopied, and any later `patch`."""
        if patch and patch.ids is None:
            return Growing(patch.rows)
        self = Growing.__new__(Growing)
        self._buffer, self._saved, self._touched = buffer, size, NO_IDS
        self.rows = buffer[: patch.size if patch else size]
        if patch and patch.ids is not None:
            self.rows[patch.ids] = patch.rows
            self._touched = patch.ids[patch.ids < size]
        return self

    def padded(self) -> tuple[Tensor, int]:
        """`rows` uncopied, followed by a few rows of zeros; and their number without those."""
        size = len(self.rows)
        rows = self._buffer[: size + int(size * SAVED_SPARE) + LEAST_SPARE]
        rows[size:] = 0
        return _alone(rows), size

    def patch(self) -> Patch:
        """What has changed since the copy that this was opened `on`."""
        size = len(self.rows)
        if self._saved is None:
            return Patch(size, None, _alone(self.rows))
        ids = torch.cat([self._touched, torch.arange(self._saved, size)]).unique()
        return Patch(size, ids, self.rows[ids])

    def put(self, ids: Tensor | slice, rows: Tensor | bool) -> None:
        """`self.rows[ids] = rows`."""
        self.touch(ids)
        self.rows[ids] = rows

    def touch(self, ids: Tensor | slice) -> None:
        """Notes that these rows are rewritten. `rows` may then be another tensor."""
        if self._saved is not None:
            listed = torch.arange(ids.start, ids.stop) if isinstance(ids, slice) else ids
            self._touched = torch.cat([self._touched, listed])
            if len(self._touched) > MOST_TOUCHED * self._saved + ALWAYS_TRACKED:
                self._move(len(self._buffer))

    def extend(self, count: int) -> Tensor:
        """Appends `count` rows of zeros, and returns them."""
        size = len(self.rows)
        if size + count > len(self._buffer):
            self._move((size + count) * 3 // 2)
        self.rows = self._buffer[: size + count]
        return self.rows[size:].zero_()

    def truncate(self, size: int) -> None:
        """Takes back rows that `extend` appended."""
        self.rows = self.rows[:size]

    def _move(self, capacity: int) -> None:
        self._buffer = ops.empty(self.rows, capacity, *self.rows.shape[1:])
        self.rows = self._buffer[: len(self.rows)].copy_(self.rows)
        self._saved, self._touched = None, NO_IDS


def _alone(rows: Tensor) -> Tensor:
    """Uncopied, as a tensor of its own: torch.save writes all that a view is part of."""
    return torch.from_numpy(rows.numpy())
