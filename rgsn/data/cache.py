"""Built data sets, kept so that parsing or generating one happens once."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import torch

from rgsn import graph
from rgsn.files import atomic_write, digest_files
from rgsn.graph import Dataset

# The latest data set stays in memory, for the other jobs of a sweep.
_latest: dict[tuple[str, str], Dataset] = {}


def cached(name: str, inputs: list[Path], folder: Path, build: Callable[[], Dataset]) -> Dataset:
    """`build()`, or its earlier result if neither `inputs` nor the code that builds has changed."""
    packages = Path(__file__).parent, Path(graph.__file__).parent
    code = sorted(path for package in packages for path in package.glob("*.py"))
    key, path = digest_files([*inputs, *code]), folder / f"{name}.pt"
    if (name, key) not in _latest:
        _latest.clear()
        _latest[name, key] = _read(path, key) or _write(path, key, build())
    return _latest[name, key]


def _read(path: Path, key: str) -> Dataset | None:
    with suppress(Exception):  # however a cache is missing or damaged, it is built again
        stored = torch.load(path, weights_only=True)
        if stored["key"] == key:
            dataset = Dataset.from_plain(stored["dataset"])
            if dataset.fingerprint == stored["fingerprint"]:
                return dataset
    return None


def _write(path: Path, key: str, dataset: Dataset) -> Dataset:
    with atomic_write(path) as file:
        torch.save(
            {"key": key, "fingerprint": dataset.fingerprint, "dataset": dataset.to_plain()}, file
        )
    return dataset
