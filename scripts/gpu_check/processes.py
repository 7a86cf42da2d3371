"""Runs each part of the check in a process of its own, so that a crash or hang costs only it."""

import contextlib
import json
import multiprocessing
import os
import signal
import time
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

Case = dict[str, Any]  # its "name", an "error" if it failed, and whatever it measured
Report = Callable[[Case], None]
Part = Callable[[Report], None]
Outcome = dict[str, Any]  # a part's "state", "seconds" and "cases"


def run_together(parts: dict[str, Part], limit: float, start_method: str) -> dict[str, Outcome]:
    """Runs `parts` side by side, and stops those that are left after `limit` seconds.

    A part that is stopped or crashes keeps the cases that it had reported.
    """
    context: Any = multiprocessing.get_context(start_method)
    started, running, outcomes = time.monotonic(), {}, {}
    with TemporaryDirectory() as folder, contextlib.ExitStack() as cleanup:
        for name, part in parts.items():
            (log := Path(folder, name)).touch()
            running[name] = process = context.Process(target=_run_part, args=(part, log))
            process.start()
            cleanup.callback(_stop, process)
        while running:
            time.sleep(0.05)
            seconds = time.monotonic() - started
            for name, process in list(running.items()):
                if (code := process.exitcode) is not None or seconds > limit:
                    _stop(running.pop(name))
                    outcomes[name] = _outcome(Path(folder, name), code, seconds)
    return {name: outcomes[name] for name in parts}


@contextlib.contextmanager
def attempt(name: str, report: Report) -> Iterator[Case]:
    """Reports the case that the block fills in. An exception fails this case alone."""
    case: Case = {"name": name}
    try:
        yield case
    except Exception as error:
        traceback.print_exc()
        case["error"] = f"{type(error).__name__}: {error}".splitlines()[0]
    report(case)


def _run_part(part: Part, log: Path) -> None:
    def report(case: Case) -> None:
        with log.open("a") as file:
            print(json.dumps(case), file=file)

    os.setsid()  # so that its own workers are stopped with it
    part(report)


def _stop(process: Any) -> None:
    if process.is_alive():
        with contextlib.suppress(ProcessLookupError):  # it has not made its group yet
            os.killpg(process.pid, signal.SIGKILL)
        process.kill()
        process.join()


def _outcome(log: Path, exit_code: int | None, seconds: float) -> Outcome:
    cases = [json.loads(line) for line in log.read_text().split("\n")[:-1]]
    if exit_code is None:
        state = "timed out"
    elif exit_code:
        state = "crashed"
    else:
        state = "passed" if cases and not any("error" in case for case in cases) else "failed"
    return {"state": state, "seconds": round(seconds, 1), "cases": cases}
