"""What a launcher starts. A worker hands its jobs to a process of its own, the trainer.

The trainer starts with the worker's threads and card in its environment. If it dies, say at the
hands of the system for want of memory, one job fails and the worker starts another trainer.
"""

import json
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock, Timeout
from omegaconf import DictConfig

from rgsn.cli import failures
from rgsn.cli.config import Config
from rgsn.cli.sweeps.outcomes import Outcome, attempt
from rgsn.files import atomic_write, write_text


@dataclass(frozen=True)
class Board:
    """One launch's jobs and outcomes. As files, they outlive a worker or launcher that dies."""

    folder: Path  # which its owner alone can open

    def post(self, jobs: dict[int, Config]) -> None:
        for number, config in jobs.items():
            with atomic_write(self.folder / f"{number}.job") as file:
                pickle.dump(config, file)

    def job(self, number: int) -> Config:
        return pickle.loads((self.folder / f"{number}.job").read_bytes())

    def ended(self) -> set[int]:
        return {int(path.stem) for path in self.folder.glob("*.outcome")}

    def outcome(self, number: int) -> Outcome:
        return Outcome(*json.loads(self.outcome_file(number).read_bytes()))

    def outcome_file(self, number: int) -> Path:
        return self.folder / f"{number}.outcome"


@dataclass
class Crew:
    """Hydra's task function. Worker k does those of `shares[k]` that no other has taken."""

    board: Board
    wait: bool
    shares: list[list[int]]
    environments: list[dict[str, str]]
    parent: int | None = None  # a process whose end is the workers' too
    # A launcher's process may have others, and relative paths must mean what they did when typed.
    directory: Path = field(default_factory=Path.cwd)
    import_path: list[str] = field(default_factory=lambda: list(map(os.path.abspath, sys.path)))

    def __call__(self, options: DictConfig) -> str:
        """Returns why the worker stopped early, if it did."""
        if self.parent not in (None, os.getpid()):
            threading.Thread(target=_end_with, args=(os.getppid(),), daemon=True).start()
        environment = self.environments[options.worker]
        trainer = Trainer(self, environment | {"PYTHONPATH": os.pathsep.join(self.import_path)})
        try:
            for number in self.shares[options.worker]:
                path = self.board.outcome_file(number)
                with suppress(Timeout), FileLock(path.with_suffix(".lock"), blocking=False):
                    if not path.exists():
                        write_text(path, json.dumps(trainer.train(number)))
        except Exception as error:
            return failures.describe(error)
        finally:
            trainer.stop()
        return ""


class Trainer:
    def __init__(self, crew: Crew, environment: dict[str, str]) -> None:
        self.crew, self.environment = crew, environment
        self.process: subprocess.Popen[bytes] | None = None

    def train(self, number: int) -> Outcome:
        if self.process is None or self.process.poll() is not None:
            self.log = self.crew.board.folder / f"from-job-{number}.log"
            self.process = self._start()
        assert self.process.stdin
        assert self.process.stdout
        with suppress(BrokenPipeError):
            self.process.stdin.write(f"{number}\n".encode())
        if answer := self.process.stdout.readline():
            return Outcome(*json.loads(answer))
        code = self.process.wait()
        end = f"ended with status {code}" if code >= 0 else f"got {signal.Signals(-code).name}"
        hint = ", which the system sends when memory runs out" * (code == -signal.SIGKILL)
        return Outcome("failed", f"Its process {end}{hint}. See {self.log}")

    def stop(self) -> None:
        if self.process is not None:
            self.process.communicate()

    def _start(self) -> "subprocess.Popen[bytes]":
        arguments = [str(self.crew.board.folder), str(self.crew.wait)]
        with self.log.open("ab") as log:
            return subprocess.Popen(
                [sys.executable, "-P", "-X", "faulthandler", "-m", __name__, *arguments],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                cwd=self.crew.directory,
                env=os.environ | self.environment,
            )


def _end_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)


def _serve(board: Board, wait: bool) -> None:
    """The trainer: reads a job's number, and answers with its outcome."""
    if "SUBMITIT_EXECUTOR" in os.environ:
        # Slurm warns every process of a job. The worker answers by queueing it again.
        for warning in (signal.SIGUSR2, signal.SIGTERM):
            signal.signal(warning, signal.SIG_IGN)
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # whatever a library prints goes to the log
    numbers, working = queue.SimpleQueue[int | None](), threading.Event()

    def listen() -> None:
        for line in os.fdopen(os.dup(0)):
            working.set()
            numbers.put(int(line))
        if working.is_set():  # the worker has died, so nobody wants the answer
            os._exit(1)
        numbers.put(None)

    threading.Thread(target=listen, daemon=True).start()
    while (number := numbers.get()) is not None:
        outcome = attempt(board.job(number), wait)
        working.clear()
        print(json.dumps(outcome), file=answers)


if __name__ == "__main__":
    _serve(Board(Path(sys.argv[1])), sys.argv[2] == "True")
