"""Writing files whole or not at all, and identifying them by content."""

import errno
import hashlib
import os
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """Opens a file that takes the name `path` only once it is complete."""
    with drafted(path) as draft, blamed_on(path), draft.open("xb") as file:
        yield file
        file.flush()
        os.fsync(file.fileno())


@contextmanager
def drafted(path: Path) -> Iterator[Path]:
    """Yields a temporary name. That file becomes `path` if the block succeeds, or is deleted."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex}.part")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def remove_drafts(folder: Path) -> None:
    """Deletes the drafts of a killed process. No other may be writing to `folder`."""
    for draft in folder.glob(".*.part"):
        draft.unlink()


@contextmanager
def blamed_on(path: Path) -> Iterator[None]:
    """A write that finds no room raises an OSError that names `path`."""
    try:
        yield
    except (OSError, RuntimeError) as error:
        cause = error if isinstance(error, OSError) else error.__context__  # torch.save buries it
        if isinstance(cause, OSError) and cause.errno in NO_ROOM:
            raise OSError(cause.errno, cause.strerror, str(path)) from error
        raise


def write_text(path: Path, text: str) -> None:
    """Writes a file of rgsn's own atomically. Results go through `rgsn.outputs` instead."""
    with atomic_write(path) as file:
        file.write(text.encode())


def digest_files(paths: Iterable[Path]) -> str:
    """A hash of the files' contents, in order. Their names and places do not count."""
    digest = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()
