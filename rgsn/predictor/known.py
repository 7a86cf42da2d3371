"""The ids of a changing graph's nodes."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from numpy.typing import NDArray
from torch import Tensor

from rgsn.data.names import MANY, Names, Text, canonical, group, positions
from rgsn.errors import DataError
from rgsn.graph.growing import Growing
from rgsn.graph.ids import Ids
from rgsn.predictor import frames

MOST_SCANS = 16  # through all ids, which together cost about as much as a dictionary of them


class IdList:
    """One type's ids, numbered as they first appear and found in any of their forms.

    They stay in Arrow's layout, so that opening millions of them to find a few costs little.
    """

    def __init__(self, offsets: Growing, characters: Growing) -> None:
        self.offsets, self.characters = offsets, characters
        self._scans, self._indexed = 0, Names([])

    @staticmethod
    def of(ids: Text) -> "IdList":
        """A copy of distinct ids."""
        offsets, characters = _laid_out(ids)
        return IdList(Growing(offsets), Growing(characters))

    def __len__(self) -> int:
        return len(self.offsets.rows) - 1

    def state(self) -> list[Growing]:
        """The constructor's arguments."""
        return [self.offsets, self.characters]

    @property
    def text(self) -> pa.Array:
        """All of them, uncopied."""
        return Ids(self.offsets.rows, self.characters.rows).text()

    def find(self, ids: Text) -> NDArray[np.int64]:
        """Each id's number, or -1."""
        if len(ids) >= MANY * len(self):
            return positions_by_order(_as_text(ids), self.text)
        self._scans += 1
        if self._scans <= MOST_SCANS:
            return _scan(_as_text(ids), self.text)
        if len(self._indexed):
            self._indexed.number(self.text[len(self._indexed) :])
        if len(self._indexed) != len(self):
            self._indexed = Names(self.text.to_pylist())
        return self._indexed.find(ids)

    def number(self, ids: Text) -> NDArray[np.int64]:
        """As `find`, but an unknown id gets the next number."""
        numbers = self.find(ids)
        if len(unknown := np.flatnonzero(numbers < 0)):
            new, places = group(_as_text(ids).take(unknown))
            numbers[unknown] = len(self) + places
            offsets, characters = _laid_out(new)
            self.offsets.extend(len(new)).copy_(offsets[1:] + len(self.characters.rows))
            self.characters.extend(len(characters)).copy_(characters)
        return numbers

    def truncate(self, count: int) -> None:
        """Forgets all but the first `count`."""
        self.offsets.truncate(count + 1)
        self.characters.truncate(int(self.offsets.rows[-1]))
        if len(self._indexed) > count:
            self._indexed = Names([])


class KnownNodes:
    """The ids that a changing graph has had, and which of those nodes are `present` now."""

    def __init__(self, ids: Mapping[str, IdList], present: Callable[[str], Tensor]) -> None:
        self.ids, self.present = ids, present

    def of_type(self, name: str) -> IdList:
        """The ids of one node type."""
        if name not in self.ids:
            raise DataError(f"{name} is not a node type. Choose from: {', '.join(self.ids)}.")
        return self.ids[name]

    def absent(self, name: str, numbers: Tensor) -> Tensor:
        """Which of these node numbers are unknown (-1), new or removed."""
        present = self.present(name)
        known = (numbers >= 0) & (numbers < len(present))
        return ~known.masked_scatter(known, present[numbers[known]])

    def missing(self, name: str, numbers: Tensor) -> Tensor:
        """The nodes that are present, but not among these `numbers`."""
        present = self.present(name)
        return present.index_fill(0, numbers[numbers < len(present)], False).nonzero()[:, 0]

    def numbers(self, name: str, ids: object, also: Tensor | None = None) -> Tensor:
        """The numbers of nodes that must be present, or else be among `also`."""
        text = frames.listed(ids)
        numbers = torch.from_numpy(self.of_type(name).find(text))
        missing = self.absent(name, numbers)
        if also is not None:
            missing &= ~torch.isin(numbers, also)
        if missing.any():
            raise DataError(f"No {name} has the id {text[int(missing.int().argmax())]!r}.")
        return numbers

    @contextmanager
    def forgetting_on_error(self) -> Iterator[None]:
        """Takes back the ids that were numbered inside the block if it raises."""
        with ExitStack() as undo:
            for ids in self.ids.values():
                undo.callback(ids.truncate, len(ids))
            yield
            undo.pop_all()


def positions_by_order(ids: pa.Array, known: pa.Array) -> NDArray[np.int64]:
    """As `positions` among distinct ids, but quick where most stand in the same place in both."""
    shared = min(len(ids), len(known))
    if ids.type != known.type:
        return positions(ids, known)
    found, moved = np.arange(len(ids)), np.ones(len(ids), bool)
    moved[:shared] = pc.not_equal(ids[:shared], known[:shared])
    if moved.any():
        others = ids.filter(moved)
        is_few = len(others) < MANY * len(known) and pa.types.is_large_string(ids.type)
        found[moved] = _scan(others, known) if is_few else positions(others, known)
    return found


def _scan(ids: pa.Array, known: pa.Array) -> NDArray[np.int64]:
    """As `positions`, but it hashes the few `ids` instead of all that are `known`."""
    found = _among(ids, known, pc.is_in(known, ids))
    if (found < 0).any():
        found = _among(ids, known, pc.is_in(canonical(known), canonical(ids)))
    return found


def _among(ids: pa.Array, known: pa.Array, candidates: pa.Array) -> NDArray[np.int64]:
    places = np.flatnonzero(candidates)
    return np.append(places, -1)[positions(ids, known.take(places))]


def _as_text(ids: Text) -> pa.Array:
    text = pa.array(ids, pa.large_string()) if isinstance(ids, list) else ids.cast("large_string")
    return text.combine_chunks() if isinstance(text, pa.ChunkedArray) else text


def _laid_out(ids: Text) -> tuple[Tensor, Tensor]:
    offsets, characters = Ids.of(_as_text(ids))
    assert characters is not None
    return offsets, characters
