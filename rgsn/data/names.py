"""A growing set of the user's ids, numbered as they first appear."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Text: TypeAlias = list[str] | pa.Array | pa.ChunkedArray
MANY = 1 / 8  # of the known ids; Arrow hashes them all faster than a dict looks up this share


class Names:
    def __init__(self, names: list[str]) -> None:
        self.names = names

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def numbers(self) -> dict[str, int]:
        return {name: number for number, name in enumerate(self.names)}

    def find(self, text: Text, missing: int = -1) -> NDArray[np.int64]:
        if len(text) < MANY * len(self):
            listed = text if isinstance(text, list) else text.to_pylist()
            return np.array([self.numbers.get(name, missing) for name in listed], np.int64)
        found = pc.index_in(_arrow(text), _arrow(self.names))
        return found.fill_null(missing).to_numpy().astype(np.int64)

    def number(self, text: Text) -> NDArray[np.int64]:
        """As `find`, but an unknown id gets the next number."""
        numbers = self.find(text)
        if len(unknown := np.flatnonzero(numbers < 0)):
            new = (fresh := _arrow(text).take(unknown)).unique()
            numbers[unknown] = len(self) + pc.index_in(fresh, new).to_numpy()
            if "numbers" in vars(self):
                self.numbers |= {name: at for at, name in enumerate(new.to_pylist(), len(self))}
            self.names += new.to_pylist()
        return numbers

    def _truncate(self, count: int) -> None:
        for name in self.names[count:]:
            vars(self).get("numbers", {}).pop(name, None)
        del self.names[count:]


@contextmanager
def forgetting_on_error(*sets: Names) -> Iterator[None]:
    """The ids that were numbered inside the block stay only if it ends well."""
    with ExitStack() as undo:
        for names in sets:
            undo.callback(names._truncate, len(names))
        yield
        undo.pop_all()


def _arrow(text: Text) -> pa.Array | pa.ChunkedArray:
    kind = pa.large_string()
    return pa.array(text, kind) if isinstance(text, list) else text.cast(kind)
