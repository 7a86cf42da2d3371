"""Real processes that start in milliseconds, and what they leave behind."""

import contextlib
import json
import multiprocessing
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from multiprocessing import forkserver
from pathlib import Path
from unittest import mock

import torch

LIMIT = 120  # seconds
ROOT = Path(__file__).parents[1]
CONTEXT = multiprocessing.get_context("forkserver")


def start_server():
    """Starts the process that all others are forked from. Its imports are fixed from then on."""
    CONTEXT.set_forkserver_preload(["tests.warm"])
    with mock.patch.dict(os.environ, PYTHONPATH=str(ROOT)):
        forkserver.ensure_running()


class Process:
    """Calls `function` on one thread, in a process group of its own. A result is its exit code."""

    def __init__(self, function, *arguments, **environment):
        self.streams = Path(tempfile.mkdtemp(prefix=".streams", dir="."))
        environment = os.environ | {"OMP_NUM_THREADS": "1"} | environment
        self.process = CONTEXT.Process(
            target=_enter, args=(self.streams, environment, function, arguments)
        )
        start_server()
        self.process.start()
        until(lambda: (self.streams / "err").exists() or not self.running)

    @property
    def running(self):
        return self.process.is_alive()

    @property
    def out(self):
        return (self.streams / "out").read_text()

    @property
    def err(self):
        return (self.streams / "err").read_text()

    def kill(self, number=signal.SIGKILL):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, number)
        return self.wait()

    def wait(self):
        self.process.join(LIMIT)
        if self.running:
            os.killpg(self.process.pid, signal.SIGKILL)
            raise TimeoutError(self.err)
        return self.process.exitcode

    def succeeds(self):
        assert self.wait() == 0, self.err
        return self


def _enter(streams, environment, function, arguments):
    os.setsid()
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background shell job ignores it
    os.environ.clear()
    os.environ.update(environment)
    for number, name in enumerate(("out", "err"), start=1):
        os.dup2(os.open(streams / name, os.O_WRONLY | os.O_CREAT), number)
    sys.exit(function(*arguments))


def command(*arguments, **environment):
    from rgsn.cli.main import main

    return Process(main, list(arguments), **environment)


def with_forked_workers(function, *arguments):
    """Calls `function` where a joblib worker's child is a fork, which need not import torch."""
    from rgsn.cli.sweeps import workers

    forking, open_ends = threading.Lock(), []

    def start(worker):
        with forking:
            (questions, asking), (hearing, answers) = os.pipe(), os.pipe()
            if not (pid := os.fork()):
                os.dup2(questions, 0), os.dup2(answers, 1)
                os.dup2(os.open(worker.log, os.O_WRONLY | os.O_CREAT), 2)
                for end in (*open_ends, asking):  # or no child would see its input end
                    with contextlib.suppress(OSError):
                        os.close(end)
                workers.serve(worker.jobs, worker.wait)
                os._exit(0)
            os.close(questions), os.close(answers)
            open_ends.append(asking)
        return _Fork(pid, asking, hearing)

    workers.Worker._start = start
    return function(*arguments)


class _Fork:
    """As much of `subprocess.Popen` as a worker uses."""

    def __init__(self, pid, stdin, stdout):
        self.pid, self.code = pid, None
        self.stdin, self.stdout = os.fdopen(stdin, "wb", 0), os.fdopen(stdout, "rb")

    def poll(self):
        return self.code

    def wait(self):
        if self.code is None:
            self.code = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
        return self.code

    def communicate(self):
        self.stdin.close()
        self.wait()


def until(condition):
    deadline = time.monotonic() + LIMIT
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


def results(runs):
    """For each finished run: its scores, its curves and the bytes of its weights."""
    found = {}
    for path in Path(runs).glob("*/*/record.json"):
        record, checkpoint = json.loads(path.read_text()), path.with_name("checkpoint.pt")
        state = torch.load(checkpoint)["state"] if checkpoint.exists() else {}
        found[path.parent.name] = (
            record["metrics"],
            [{k: v for k, v in epoch.items() if "seconds" not in k} for epoch in record["history"]],
            {name: tensor.numpy().tobytes() for name, tensor in state.items()},
        )
    return found


def wandb_runs(runs="runs"):
    """For each offline run, its entries by type."""
    from wandb.util import get_core_path

    logs, inspect = [], [get_core_path(), "leet", "inspect", "--no-observability", "--json"]
    for path in sorted(Path(runs).glob("wandb/offline-run-*/*.wandb")):
        text = subprocess.check_output([*inspect, "--run-file", path, path.parents[1]])
        logs.append({kind: [] for kind in ("run", "history", "summary", "exit")})
        for entry in map(json.loads, text.splitlines()):
            logs[-1].setdefault(entry["type"], []).append(entry.get(entry["type"]))
    return logs


def exit_codes(log):
    return [ending.get("exit_code", 0) for ending in log["exit"]]
