"""A published data set: where it comes from, how it is read, and what it must contain."""

import pickle
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple
from zipfile import BadZipFile

from rgsn.errors import DataError

if TYPE_CHECKING:
    from rgsn.data.raw import RawGraph

UNREADABLE = OSError, EOFError, ValueError, LookupError, BadZipFile, zlib.error, pickle.PickleError


class Source(NamedTuple):
    """Where to download a data set, and how to read and recognise it."""

    url: str
    archive: str  # the download's file name
    root: str  # the folder inside the archive; "" for none
    files: tuple[str, ...]  # glob patterns below the root: all that is unpacked and read
    read: Callable[[Path], "RawGraph"]
    census: dict[str, int]  # the counts that `RawGraph.census` must give

    def files_in(self, folder: Path) -> list[Path]:
        """The data set's files that `folder` holds."""
        return sorted(path for pattern in self.files for path in folder.glob(pattern))


@contextmanager
def reading(path: Path) -> Iterator[Path]:
    """Turns an error while `path` is parsed into a `DataError` that names it."""
    try:
        yield path
    except FileNotFoundError as error:
        raise DataError(f"{path} is missing.") from error
    except UNREADABLE as error:
        raise DataError(f"{path} cannot be read: {str(error).strip().rstrip('.')}.") from error
