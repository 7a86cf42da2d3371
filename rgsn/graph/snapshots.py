"""A large state on disk, of which a small change rewrites little.

A state is nested dictionaries and lists of plain data and `Growing` tensors. Its file holds all of
it at one time. A second file, `<name>.changes`, may hold the rows that have changed since. Each is
written whole or not at all, and the second names the first's token, so that whichever of them is
there after a crash or a copy, they give a state that once was.
"""

import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from rgsn.graph import store
from rgsn.graph.growing import Growing, Patch
from rgsn.outputs import OverwriteError

Place = tuple[Any, ...]  # the keys that lead to a value in a state
MOST_CHANGED = 1 / 8  # of the file's bytes; past it, the whole file is written again


class Base(NamedTuple):
    """The file that a state's tensors are views of."""

    token: str
    stamps: tuple[Any, ...]  # which change if the file is replaced

    @staticmethod
    def of(path: Path, token: str) -> "Base":
        """The file that is at `path` now."""
        found = path.stat() if path.exists() else None
        return Base(token, (found.st_dev, found.st_ino, found.st_mtime_ns) if found else ())


def save(path: Path, version: int, state: dict[str, Any], base: Base | None = None) -> None:
    """Writes the state. If it was opened from `path`, as `base`, writes only what has changed."""
    arrays, beside = dict[Place, Growing](), _changes_of(path)
    rest = _replaced(state, (), lambda place, value: _set_aside(arrays, place, value))
    if beside.exists() and "patches" not in store.keys_of(beside):
        raise OverwriteError(f"{beside} was not written by rgsn, so it is kept. Move it away.")
    if base and arrays and base == Base.of(path, base.token):
        patches = {place: rows.patch() for place, rows in arrays.items()}
        if sum(each.rows.nbytes for each in patches.values()) < MOST_CHANGED * path.stat().st_size:
            plain = {place: tuple(each) for place, each in patches.items()}
            store.save_plain(beside, version, rest | {"token": base.token, "patches": plain})
            return
    whole = {place: rows.padded() for place, rows in arrays.items()}
    store.save_plain(path, version, rest | {"token": uuid.uuid4().hex, "arrays": whole})
    beside.unlink(missing_ok=True)


@contextmanager
def opening(
    path: Path, version: int, what: str, mapped: bool
) -> Iterator[tuple[dict[str, Any], Base]]:
    """Opens what `save` wrote, as `store.opening` does. Writing to it never alters the file."""
    base = Base.of(path, "")  # first, in case another process replaces the file meanwhile
    with store.opening(path, version, what, mapped) as state:
        base, patches = base._replace(token=state.get("token", "")), {}
        arrays = state.pop("arrays", {})
        if (beside := _changes_of(path)).exists():
            with store.opening(beside, version, what) as later:
                if later["token"] == base.token:
                    state, patches = later, later.pop("patches")

        def restored(place: Place, value: Any) -> Any:
            if place not in arrays:
                return value
            buffer, size = arrays[place]
            return Growing.on(buffer, size, Patch(*patches[place]) if patches else None)

        yield _replaced(state, (), restored), base


def _changes_of(path: Path) -> Path:
    return path.with_name(f"{path.name}.changes")


def _set_aside(arrays: dict[Place, Growing], place: Place, value: Any) -> Any:
    if not isinstance(value, Growing):
        return value
    arrays[place] = value
    return None


def _replaced(value: Any, place: Place, new: Callable[[Place, Any], Any]) -> Any:
    """A copy of nested dictionaries and lists, with `new` of everything else in them."""
    if type(value) is dict:
        return {key: _replaced(part, (*place, key), new) for key, part in value.items()}
    if type(value) is list:
        return [_replaced(part, (*place, index), new) for index, part in enumerate(value)]
    return new(place, value)
