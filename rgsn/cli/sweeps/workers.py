"""Workers, which train jobs in a child process, and the queue of files that they share.

The child starts with the worker's threads and GPU in its environment. If it dies, say at the hands
of the system for want of memory, one job fails and the worker starts another child.
"""

import json
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path

from rgsn.cli.config import Config
from rgsn.cli.main import take_over_process
from rgsn.cli.sweeps.outcomes import Outcome, attempt
from rgsn.files import atomic_write, write_text

WARM_UP = -1  # in place of a job's number


@dataclass(frozen=True)
class JobQueue:
    """One launch's jobs and outcomes, by number. As files, they outlive any process that dies."""

    folder: Path  # which its owner alone can open

    def put(self, number: int, config: Config) -> None:
        """Adds a job."""
        with atomic_write(self.folder / f"{number}.job") as file:
            pickle.dump(config, file)

    def job(self, number: int) -> Config:
        """The config that was `put`."""
        return pickle.loads((self.folder / f"{number}.job").read_bytes())

    def end(self, number: int, outcome: Outcome) -> None:
        """Notes how a job ended."""
        write_text(self.folder / f"{number}.outcome", json.dumps(outcome))

    def outcome(self, number: int) -> Outcome | None:
        """How a job ended, if it has."""
        path = self.folder / f"{number}.outcome"
        return Outcome(*json.loads(path.read_bytes())) if path.exists() else None


@dataclass
class Worker:
    """Trains jobs one after another in one child process, so they share data and compiled code."""

    jobs: JobQueue
    wait: bool  # for another process that is training the same run
    environment: dict[str, str]
    # A cluster's node may have others, and relative paths must mean what they did when typed.
    directory: Path = field(default_factory=Path.cwd)
    import_path: list[str] = field(default_factory=lambda: list(map(os.path.abspath, sys.path)))
    child: "subprocess.Popen[bytes] | None" = None

    def start(self, occasion: str) -> None:
        """Starts a child, whose log is named after the `occasion`."""
        self.log = self.jobs.folder / f"from-{occasion}.log"
        self.child = self._start()

    def warm_up(self) -> bool:
        """Waits until the child has imported what training needs. False if it died instead."""
        return bool(self._ask(WARM_UP))

    def train(self, number: int) -> Outcome:
        """Hands one job to the child, and waits for its answer or its death."""
        if self.child is None or self.child.poll() is not None:
            self.start(f"job-{number}")
        assert self.child
        if answer := self._ask(number):
            return Outcome(*json.loads(answer))
        code = self.child.wait()
        end = f"ended with status {code}" if code >= 0 else f"got {signal.Signals(-code).name}"
        hint = ", which the system sends when memory runs out" * (code == -signal.SIGKILL)
        return Outcome("failed", f"Its process {end}{hint}. See {self.log}")

    def stop(self) -> None:
        """Ends the child."""
        if self.child is not None:
            self.child.communicate()

    def _ask(self, number: int) -> bytes:
        assert self.child
        assert self.child.stdin
        assert self.child.stdout
        with suppress(BrokenPipeError):
            self.child.stdin.write(f"{number}\n".encode())
        return self.child.stdout.readline()

    def _start(self) -> "subprocess.Popen[bytes]":
        arguments = [str(self.jobs.folder), str(self.wait)]
        with self.log.open("ab") as log:
            return subprocess.Popen(
                [sys.executable, "-P", "-X", "faulthandler", "-m", __name__, *arguments],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                cwd=self.directory,
                env=os.environ
                | self.environment
                | {"PYTHONPATH": os.pathsep.join(self.import_path)},
            )


def serve(jobs: JobQueue, wait: bool) -> None:
    """The child's loop: reads a job's number, and answers with its outcome."""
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
        import_module("rgsn.runs.run")
        outcome = None if number == WARM_UP else attempt(jobs.job(number), wait)
        working.clear()
        print(json.dumps(outcome), file=answers)


if __name__ == "__main__":
    take_over_process()
    serve(JobQueue(Path(sys.argv[1])), sys.argv[2] == "True")
