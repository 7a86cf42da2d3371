"""Files of tensors and plain data, which carry a format number and hold no code."""

import pickle
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import torch

from rgsn.errors import DataError
from rgsn.files import atomic_write
from rgsn.records import check_format

DAMAGE = BadZipFile, pickle.UnpicklingError, EOFError, RuntimeError, LookupError, TypeError


def save_plain(path: Path, version: int, values: dict[str, Any]) -> None:
    """Writes `values` and the format's `version`, whole or not at all."""
    with atomic_write(path) as file:
        torch.save({"format": version} | values, file)


def is_intact(path: Path) -> bool:
    """Whether the file's checksums hold. `torch.load` does not look at them."""
    with path.open("rb") as file:
        try:
            with ZipFile(file) as archive:
                return archive.testzip() is None
        except (BadZipFile, EOFError, ValueError, RuntimeError, OSError, zlib.error):
            return False


@contextmanager
def opening(path: Path, version: int, what: str, mapped: bool = False) -> Iterator[dict[str, Any]]:
    """Opens what `save_plain` wrote. Whatever the block finds wrong with it becomes a `DataError`.

    `mapped` tensors are views of the file, for a caller that copies all that it keeps.
    """
    try:
        if not is_intact(path):
            raise BadZipFile
        stored = torch.load(path, map_location="cpu", weights_only=True, mmap=mapped)
        check_format(path, stored["format"], version)
        yield stored
    except DAMAGE as error:
        raise DataError(f"{path} is damaged, or is not {what} of rgsn.") from error


def keys_of(path: Path) -> list[str]:
    """The names of what `save_plain` wrote to `path`; none if it is some other file."""
    try:
        return list(torch.load(path, map_location="cpu", weights_only=True, mmap=True))
    except (*DAMAGE, OSError, ValueError):
        return []
