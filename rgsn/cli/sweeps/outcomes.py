"""One job of a sweep or table, and how it ended, as plain data that can cross processes."""

from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

from rgsn.cli import failures, jobs
from rgsn.cli.config import Config
from rgsn.errors import SettingError
from rgsn.records import Record
from rgsn.runs.folder import RECORD, BusyError

if TYPE_CHECKING:
    from rgsn.runs.run import Run


class Job(NamedTuple):
    """A run to train, and what to call it in messages."""

    label: str
    config: Config


class Outcome(NamedTuple):
    """How a job ended: "refused" is by its settings or the launcher, "busy" by another process."""

    state: Literal["finished", "failed", "refused", "busy"]
    text: str
    folder: str = ""

    @staticmethod
    def of_run(run: "Run") -> "Outcome":
        """That of a job that finished."""
        return Outcome("finished", jobs.outcome(run), str(run.folder))

    @staticmethod
    def of_error(error: Exception) -> "Outcome":
        """That of a job that raised `error`."""
        if isinstance(error, BusyError):
            return Outcome("busy", str(error))
        refused = isinstance(error, SettingError)
        return Outcome("refused" if refused else "failed", failures.describe(error))

    @property
    def record(self) -> Record:
        """The record of a finished job."""
        return Record.read(Path(self.folder) / RECORD)


def attempt(config: Config, wait: bool) -> Outcome:
    """Trains one job in this process. An error becomes its outcome."""
    try:
        return Outcome.of_run(jobs.train(config, wait))
    except Exception as error:
        return Outcome.of_error(error)
