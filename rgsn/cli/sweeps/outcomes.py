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
    label: str
    config: Config


class Outcome(NamedTuple):
    # refused: by its settings or the launcher, as others may be.
    # busy: another process is training it.
    state: Literal["finished", "failed", "refused", "busy"]
    text: str
    folder: str = ""

    @staticmethod
    def of_run(run: "Run") -> "Outcome":
        return Outcome("finished", jobs.outcome(run), str(run.folder))

    @staticmethod
    def of_error(error: Exception) -> "Outcome":
        if isinstance(error, BusyError):
            return Outcome("busy", str(error))
        refused = isinstance(error, SettingError)
        return Outcome("refused" if refused else "failed", failures.describe(error))

    @property
    def record(self) -> Record:
        return Record.read(Path(self.folder) / RECORD)


def attempt(config: Config, wait: bool) -> Outcome:
    try:
        return Outcome.of_run(jobs.train(config, wait))
    except Exception as error:
        return Outcome.of_error(error)
