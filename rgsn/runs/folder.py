"""A run's folder: who may write to it, and what it keeps of unfinished training."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from rgsn.errors import DivergenceError, RgsnError
from rgsn.files import blamed_on, remove_drafts
from rgsn.records import Record

RECORD, CHECKPOINT, LOG = "record.json", "checkpoint.pt", "log.txt"
STATE, WANDB_ID = "resume.pt", "wandb-id.txt"  # of an unfinished run
FAILED = "Failed: "  # starts the last entry in a failed run's log
STATES_KEPT = 2  # at least, in all of `runs`. On ogbn-mag each takes 2.5 GB.


class BusyError(RgsnError):
    """Another process is training this run."""


def finished_record(folder: Path, with_checkpoint: bool) -> Record | None:
    """The record, if the run has finished and has kept what is wanted of it."""
    if not (folder / RECORD).exists() or (with_checkpoint and not (folder / CHECKPOINT).exists()):
        return None
    for name in (WANDB_ID, STATE):
        with suppress(OSError):
            # One that is older than the record is from a process killed in its last moment.
            if (folder / name).stat().st_mtime_ns <= (folder / RECORD).stat().st_mtime_ns:
                (folder / name).unlink()
    return Record.read(folder / RECORD)


def lock(runs: Path, name: str) -> BaseFileLock:
    """The system lifts it when its holder dies."""
    return FileLock(runs / ".locks" / name)


@contextmanager
def claimed(folder: Path, wait: bool) -> Iterator[None]:
    """Keeps other processes out."""
    try:
        held = lock(folder.parents[1], f"{folder.parent.name}-{folder.name}").acquire(blocking=wait)
    except Timeout:
        raise BusyError(f"Another process is training {folder}.") from None
    with held:
        yield


@contextmanager
def attempt(folder: Path) -> Iterator[None]:
    """Training in a claimed folder. Its saved state stays only if it may be of use again."""
    folder.mkdir(parents=True, exist_ok=True)
    remove_drafts(folder)
    _thin_out_states(folder.parents[1])
    (folder / LOG).write_text("")  # a resumed run reports its earlier epochs again
    try:
        yield
    except Exception as error:
        if isinstance(error, DivergenceError):  # it would diverge again
            (folder / STATE).unlink(missing_ok=True)
        with suppress(OSError):  # the disk may be full, and `error` is the one to show
            log(folder, f"{FAILED}{error!r}")
        _thin_out_states(folder.parents[1])
        raise
    for name in (WANDB_ID, STATE):
        (folder / name).unlink(missing_ok=True)


def log(folder: Path, line: str) -> None:
    with blamed_on(folder / LOG), (folder / LOG).open("a", encoding="utf-8") as file:
        print(line, file=file)


def _thin_out_states(runs: Path) -> None:
    """Of all but the newest, deletes a failed run's; and any, while they crowd the disk."""
    with suppress(OSError):  # another process may be at it too
        for draft in runs.glob(f"*/*/.{STATE}.*.part"):
            _delete_if_idle(draft)
        states = {path: path.stat() for path in runs.glob(f"*/*/{STATE}")}
        taken = sum(status.st_size for status in states.values())
        for path in sorted(states, key=lambda path: states[path].st_mtime_ns)[:-STATES_KEPT]:
            failed = FAILED.encode() in path.with_name(LOG).read_bytes()
            if (failed or taken > shutil.disk_usage(runs).free) and _delete_if_idle(path):
                taken -= states[path].st_size


def _delete_if_idle(path: Path) -> bool:
    with suppress(BusyError), claimed(path.parent, wait=False):
        path.unlink(missing_ok=True)
        return True
    return False
