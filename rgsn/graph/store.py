"""Files of tensors and plain data, which carry a format number and hold no code."""

import os
import pickle
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import torch

from rgsn.errors import DataError
from rgsn.files import atomic_write
from rgsn.records import check_format

DAMAGE = BadZipFile, pickle.UnpicklingError, EOFError, RuntimeError, LookupError, TypeError
LARGE = 2**25  # bytes, from which a file remembers that it was found intact
CHECKED = "user.rgsn.checked"  # the extended attribute in which it does


def save_plain(path: Path, version: int, values: dict[str, Any]) -> None:
    """Writes `values` and the format's `version`, whole or not at all."""
    with atomic_write(path) as file:
        torch.save({"format": version} | values, file)
        file.flush()
        _note_intact(file.fileno(), _stamp(file.fileno()))


def is_intact(path: Path) -> bool:
    """Whether the file's checksums hold. `torch.load` does not look at them.

    A large file is read through again only once it has been changed or copied.
    """
    with path.open("rb") as file:
        stamp = _stamp(file.fileno())
        with suppress(OSError, AttributeError):
            if os.getxattr(file.fileno(), CHECKED) == stamp:
                return True
        try:
            with ZipFile(file) as archive:
                if archive.testzip() is not None:
                    return False
        except (BadZipFile, EOFError, ValueError, RuntimeError, OSError, zlib.error):
            return False
        _note_intact(file.fileno(), stamp)
        return True


def _stamp(descriptor: int) -> bytes:
    status = os.fstat(descriptor)
    return f"{status.st_dev} {status.st_ino} {status.st_size} {status.st_mtime_ns}".encode()


def _note_intact(descriptor: int, stamp: bytes) -> None:
    with suppress(OSError, AttributeError):  # not every system has extended attributes
        if os.fstat(descriptor).st_size >= LARGE:
            os.setxattr(descriptor, CHECKED, stamp)


@contextmanager
def opening(path: Path, version: int, what: str, mapped: bool = False) -> Iterator[dict[str, Any]]:
    """Opens what `save_plain` wrote. Whatever the block finds wrong with it becomes a `DataError`.

    `mapped` tensors are views of the file, read as they are used and copied when written to. Nobody
    may overwrite the file in place while they live, so they are not for a user's program to keep.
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
