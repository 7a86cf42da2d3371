"""Writing results without ever replacing a file that is the user's.

Each folder that gets an output has a hidden ledger with the name and hash of what was written.
A file may be replaced only while it matches an entry: one that rgsn did not write, that was edited
since, or that has served as an input does not. Models are never entered, so no output replaces one.
"""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from rgsn.errors import RgsnError
from rgsn.files import atomic_write, blamed_on, digest_files

LEDGER, FORMAT = ".rgsn-outputs", 1


class OverwriteError(RgsnError, FileExistsError):
    """An output would replace a file that is the user's."""


@contextmanager
def output_file(path: Path | str) -> Iterator[BinaryIO]:
    """Opens an output, which appears whole or not at all. A symbolic link is followed.

    Raises:
        OverwriteError: if that would replace anything but an untouched output of rgsn.
    """
    target = check_output(path)
    with atomic_write(target) as file:
        yield file
        file.flush()
        check_output(path)  # again, since writing may have taken a while
        _enter(target, digest_files([Path(file.name)]), "output")


def write_output(path: Path | str, text: str) -> None:
    """Writes `text` through `output_file`."""
    with output_file(path) as file:
        file.write(text.encode())


def check_output(path: Path | str) -> Path:
    """Refuses at once what `output_file` would refuse. Returns the file that `path` leads to."""
    target = Path(path).expanduser().resolve()
    if not target.exists() or (target.is_file() and not target.stat().st_size):
        return target
    if (role := _role(target)) != "output":
        why = "has been read as an input" if role else "was not written by rgsn, or was edited"
        raise OverwriteError(f"{path} {why}, so it is kept. Write elsewhere, or move it away.")
    return target


def remove_output(path: Path) -> None:
    """Deletes an output that is out of date. A file that is the user's stays."""
    if _role(path) == "output":
        path.unlink()


def mark_as_input(path: Path | str) -> None:
    """Notes that `path` is being read as data. If it was an output, it is the user's from now."""
    target = Path(path).expanduser().resolve()
    with suppress(OSError):  # where we cannot write the ledger, we cannot replace the file either
        if _role(target) == "output":
            _enter(target, digest_files([target]), "input")


def adopt(folder: Path, outputs: Iterable[Path]) -> None:
    """Starts the ledger of a folder of results that has none, as those of older releases do not.

    Call it before storing anything there. `outputs` are the files in it known to be rgsn's.
    """
    if not (folder / LEDGER).exists():
        for path in [path for path in outputs if path.is_file()]:
            _enter(path, digest_files([path]), "output")
        folder.mkdir(parents=True, exist_ok=True)
        (folder / LEDGER).touch()


def _role(path: Path) -> str | None:
    """What the ledger last said of this name with these contents: output, input or nothing."""
    entries = _entries(path) if path.is_file() else {}
    return entries.get(digest_files([path])) if entries else None


def _entries(path: Path) -> dict[str, str]:
    ledger, roles = path.with_name(LEDGER), {}
    for line in ledger.read_bytes().splitlines() if ledger.exists() else []:
        with suppress(ValueError, LookupError, TypeError):  # a damaged line vouches for nothing
            entry = json.loads(line)
            if entry["format"] == FORMAT and entry["name"] == path.name:
                roles[entry["hash"]] = entry["role"]
    return roles


def _enter(path: Path, digest: str, role: str) -> None:
    """Only ever appends a line, so processes that share a folder need no lock."""
    if _entries(path).get(digest) != role:
        entry = {"format": FORMAT, "name": path.name, "hash": digest, "role": role}
        with blamed_on(path), path.with_name(LEDGER).open("a", encoding="ascii") as ledger:
            ledger.write(json.dumps(entry) + "\n")
