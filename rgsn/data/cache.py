"""Built data sets, kept so that parsing or generating one happens once."""

import hashlib
import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from rgsn.dataset import Dataset, open_dataset, save_dataset
from rgsn.files import digest_files, write_text

# The latest data set stays in memory, for the other jobs of a sweep.
_latest: dict[tuple[str, str], Dataset] = {}
BUILDING_CODE = "data/**/*.py", "graph/*.py", "tasks/*.py", "rewrite/**/*.py", "dataset.py"
CLOCK_TICK = 3 * 10**9  # nanoseconds within which two edits may get one time stamp


def cached(name: str, inputs: list[Path], folder: Path, build: Callable[[], Dataset]) -> Dataset:
    """`build()`, or its earlier result if neither `inputs` nor the code that builds has changed."""
    root = Path(__file__).parents[1]
    code = sorted(path for part in BUILDING_CODE for path in root.glob(part))
    # Names count too: the folders of a partitioned table hold a column's values.
    base = os.path.commonpath([path.absolute() for path in inputs]) if inputs else ""
    names = repr([os.path.relpath(path, base) for path in inputs])
    contents = _hash_contents([*inputs, *code], folder / f".{name}.key")
    key, path = hashlib.sha256((names + contents).encode()).hexdigest(), folder / f"{name}.pt"
    if (name, key) not in _latest:
        _latest.clear()
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / f".{name}.lock"):  # parallel jobs build it once
            _latest[name, key] = _read(path, key) or _write(path, key, build())
    return _latest[name, key]


def _hash_contents(files: list[Path], note: Path) -> str:
    """A hash of the files' contents. The file `note` keeps it until their time stamps change."""
    now, found = time.time_ns(), [path.stat() for path in files]
    stamps = [(s.st_ino, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for s in found]
    state = hashlib.sha256(repr((files, stamps)).encode()).hexdigest()
    if note.exists() and (noted := note.read_text("latin-1")).startswith(state):
        return noted.removeprefix(state)
    key = digest_files(files)
    if all(now - max(times) > CLOCK_TICK for _, _, *times in stamps):
        write_text(note, state + key)
    return key


def _read(path: Path, key: str) -> Dataset | None:
    with suppress(Exception):  # however a cache is missing or damaged, it is built again
        return open_dataset(path, key)
    return None


def _write(path: Path, key: str, dataset: Dataset) -> Dataset:
    save_dataset(path, dataset, key)
    return dataset
