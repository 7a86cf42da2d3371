"""A run's folder: who may write to it, and what it keeps of unfinished training."""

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
FAILED_STATES_KEPT = 2  # in all of `runs`: on ogbn-mag each takes 2.5 GB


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
    (folder / LOG).write_text("")  # a resumed run reports its earlier epochs again
    try:
        yield
    except Exception as error:
        if isinstance(error, DivergenceError):  # it would diverge again
            (folder / STATE).unlink(missing_ok=True)
        with suppress(OSError):  # the disk may be full, and `error` is the one to show
            log(folder, f"{FAILED}{error!r}")
            _drop_failed_states(folder.parents[1])
        raise
    for name in (WANDB_ID, STATE):
        (folder / name).unlink(missing_ok=True)


def log(folder: Path, line: str) -> None:
    with blamed_on(folder / LOG), (folder / LOG).open("a", encoding="utf-8") as file:
        print(line, file=file)


def _drop_failed_states(runs: Path) -> None:
    logs = [state.with_name(LOG) for state in runs.glob(f"*/*/{STATE}")]
    failed = [path for path in logs if FAILED.encode() in path.read_bytes()]
    failed.sort(key=lambda path: path.stat().st_mtime_ns)
    for path in failed[:-FAILED_STATES_KEPT]:
        path.with_name(STATE).unlink()
