"""A data set in one file of tensors and plain data."""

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
from rgsn.graph.dataset import Dataset
from rgsn.records import check_format

FORMAT = 1
DAMAGE = BadZipFile, pickle.UnpicklingError, EOFError, RuntimeError, LookupError, TypeError


def save_plain(path: Path, version: int, values: dict[str, Any]) -> None:
    with atomic_write(path) as file:
        torch.save({"format": version} | values, file)


def is_intact(path: Path) -> bool:
    """torch.load does not look at the checksums."""
    with path.open("rb") as file:
        try:
            with ZipFile(file) as archive:
                return archive.testzip() is None
        except (BadZipFile, EOFError, ValueError, RuntimeError, OSError, zlib.error):
            return False


@contextmanager
def opening(path: Path, version: int, what: str, mapped: bool = False) -> Iterator[dict[str, Any]]:
    """Runs no code from the file. Names it in whatever the block finds wrong with its contents.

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


def save_dataset(path: Path, dataset: Dataset, key: str = "") -> None:
    values = {"key": key, "fingerprint": dataset.fingerprint, "dataset": dataset.to_plain()}
    save_plain(path, FORMAT, values)


def open_dataset(path: Path, key: str = "") -> Dataset:
    """`key` must be the one that it was saved with."""
    with opening(path, FORMAT, "a graph") as stored:
        if stored["key"] != key:
            raise KeyError(key)
        dataset = Dataset.from_plain(stored["dataset"])
        vars(dataset)["fingerprint"] = stored["fingerprint"]  # spares hashing it again
        return dataset
