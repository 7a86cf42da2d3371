"""A run's folder: who may write to it, and what it keeps of unfinished training."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from rgsn.errors import DataError, DivergenceError, RgsnError
from rgsn.files import blamed_on, remove_drafts
from rgsn.identity import GraphKey, by_graph, id_of_path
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


def find_run(
    folder: Path, tables: Path | str | None = None, fingerprint: Callable[[], str] = str
) -> Path:
    """`folder` if it holds a checkpoint, or else the run in it that was last trained or reused.

    Args:
        folder: a run's folder, or a folder of runs.
        tables: the graph to predict on. If the runs are of several graphs, only its own count.
        fingerprint: computes that graph's, which is needed only in that case.
    """
    folder = folder.parent if folder.name == CHECKPOINT else folder
    for pattern in (CHECKPOINT, f"*/{CHECKPOINT}", f"*/*/{CHECKPOINT}"):
        if found := sorted(folder.glob(pattern), key=lambda path: path.stat().st_mtime_ns):
            runs = [path.parent for path in found]
            if tables is None or runs == [folder]:
                return runs[-1]
            paths = folder.glob(pattern.replace(CHECKPOINT, RECORD))
            records = {path.parent: Record.read(path) for path in paths}
            return _of_graph(runs, records, tables, fingerprint)
    if (folder / RECORD).exists():
        raise DataError(f"{folder} kept no weights. Train it again with checkpoint=true.")
    raise DataError(f"{folder} is not a run's folder, and holds none.")


def _of_graph(
    runs: list[Path],
    records: dict[Path, Record],
    tables: Path | str,
    fingerprint: Callable[[], str],
) -> Path:
    """The last of `runs` on the graph at `tables`. `records` include runs that kept no weights."""
    if len(graphs := by_graph(records.values())) <= 1:
        return runs[-1]
    keys = {run: GraphKey.of(records[run]) for run in runs if run in records}
    wanted = GraphKey(id_of_path(tables), fingerprint())
    same_contents = [run for run, key in keys.items() if key.fingerprint == wanted.fingerprint]
    if own := same_contents or [run for run, key in keys.items() if key.id == wanted.id]:
        return own[-1]
    latest = {key.id: f"\n  run={run}" for run, key in keys.items()}
    raise DataError(
        f"These runs are of {len(graphs)} graphs, and none with weights was trained on {tables}. "
        f"Name the one to use. The latest on each graph:{''.join(latest.values())}"
    )


def lock(runs: Path, name: str) -> BaseFileLock:
    """A lock between the processes that share `runs`. The system lifts it if its holder dies."""
    return FileLock(runs / ".locks" / name)


@contextmanager
def claimed(folder: Path, wait: bool) -> Iterator[None]:
    """Holds a run's lock. If another process has it, waits or raises `BusyError`."""
    try:
        held = lock(folder.parents[1], f"{folder.parent.name}-{folder.name}").acquire(blocking=wait)
    except Timeout:
        raise BusyError(f"Another process is training {folder}.") from None
    with held:
        yield


@contextmanager
def attempt(folder: Path) -> Iterator[None]:
    """Wraps training in a claimed folder. Keeps the saved state only if it may be of use again."""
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
    """Adds a line to the run's log."""
    with blamed_on(folder / LOG), (folder / LOG).open("a", encoding="utf-8") as file:
        print(line, file=file)


def _thin_out_states(runs: Path) -> None:
    """Deletes older saved states: those of failed runs, and others while they crowd the disk."""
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
