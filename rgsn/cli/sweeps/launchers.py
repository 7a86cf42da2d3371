"""Spreading jobs over cores, cards or a cluster, through Hydra's launchers.

A launcher starts workers, not jobs, so that one worker's jobs share its data and compiled code.
"""

import os
import tempfile
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import joblib
from hydra._internal.callbacks import Callbacks
from hydra.core.plugins import Plugins
from hydra.types import HydraContext, RunMode
from omegaconf import DictConfig

from rgsn.cli import config
from rgsn.cli.config import Config
from rgsn.cli.jobs import load
from rgsn.cli.sweeps.outcomes import Outcome
from rgsn.cli.sweeps.workers import Board, Crew

JOBLIB, LOCAL = "JoblibLauncher", "LocalLauncher"  # the two that run on this machine
THREAD_COUNTS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS")
GPU_REQUESTS = ("gpus_per_node", "gpus_per_task", "gres")
POLL_SECONDS = 0.1

Listener = Callable[[int, Outcome], None]


@dataclass
class Launcher:
    overrides: list[str]  # that choose it and set it up
    hydra: DictConfig

    @staticmethod
    def chosen_by(overrides: list[str]) -> "Launcher | None":
        """None for Hydra's default, which runs one job after another in this process."""
        with config.session() as hydra:
            composed = hydra.compose_config("config", overrides, RunMode.RUN)
        launcher = Launcher(overrides, composed.hydra)
        return None if launcher.kind == "BasicLauncher" else launcher

    @property
    def kind(self) -> str:
        return self.hydra.launcher._target_.rpartition(".")[2]

    def run(self, jobs: dict[int, Config], wait: bool, listener: Listener) -> None:
        """Tells `listener` each job's outcome, as it comes."""
        missing = dict(jobs)
        for number, options in jobs.items():
            if outcome := self._reused(options):
                del missing[number]
                listener(number, outcome)
        if not missing:
            return
        stem = Path(self.hydra.sweep.dir).expanduser().absolute()
        stem.parent.mkdir(parents=True, exist_ok=True)
        board = Board(Path(tempfile.mkdtemp(prefix=f"{stem.name}-", dir=stem.parent)))
        board.post(missing)
        print(f"Launching {len(missing)} of the jobs, with logs in {board.folder}", flush=True)
        for crew in self._crews(missing, board, wait):
            unheard = {number for numbers in crew.shares for number in numbers}
            with _watching(board, unheard, listener):
                reason = self._launch(crew)
            for number in sorted(unheard):
                listener(number, Outcome("refused", f"No result came back. {reason}"))

    def _reused(self, options: Config) -> Outcome | None:
        """Also downloads and builds the data, once, before any worker wants it."""
        from rgsn.runs.run import find_run  # brings in torch

        device = options.device.partition(":")[0]
        if device == "auto":
            asked = any(self.hydra.launcher.get(name) for name in GPU_REQUESTS)
            device = "cuda" if (_cards() if self.kind in (JOBLIB, LOCAL) else asked) else "cpu"
        found, runs = None, options.paths.runs
        with suppress(Exception):  # the job itself will meet the same error, and report it
            found = find_run(load(options), options.settings, runs, device, options.checkpoint)
        return Outcome.of_run(found) if found else None

    def _crews(self, jobs: dict[int, Config], board: Board, wait: bool) -> list[Crew]:
        """To be launched one after another."""
        alone = [[number] for number in jobs]
        if self.kind not in (JOBLIB, LOCAL):  # the cluster shares out cores and cards
            return [Crew(board, wait, alone, [{}] * len(jobs))]
        places = self._places(jobs)
        if self.kind == JOBLIB:  # each worker takes the next job that is free
            return [Crew(board, wait, [list(jobs)] * len(places), places, os.getpid())]
        # As on a cluster, but submitit's local executor would start them all at once.
        starts = range(0, len(jobs), len(places))
        return [Crew(board, wait, alone[at : at + len(places)], places) for at in starts]

    def _places(self, jobs: dict[int, Config]) -> list[dict[str, str]]:
        """For each worker on this machine, the environment that gives it threads and a card."""
        cards = _cards() if {job.device for job in jobs.values()} <= {"auto", "cuda"} else []
        cores, wanted = joblib.cpu_count(), self.hydra.launcher.get("n_jobs", -1)
        count = len(cards) if cards and wanted == -1 else joblib.effective_n_jobs(wanted)
        count = min(count, len(jobs))
        most = int(os.environ.get("OMP_NUM_THREADS", "").partition(",")[0] or cores)
        threads = dict.fromkeys(THREAD_COUNTS, str(max(min(cores // count, most), 1)))
        return [
            threads | ({"CUDA_VISIBLE_DEVICES": cards[at % len(cards)]} if cards else {})
            for at in range(count)
        ]

    def _launch(self, crew: Crew) -> str:
        """Returns when all of the workers have ended, with what went wrong in any."""
        own = [f"hydra.sweep.dir={config.quoted(crew.board.folder)}"]
        own += [f"hydra.launcher.n_jobs={len(crew.shares)}"] * (self.kind == JOBLIB)
        with config.session() as hydra:
            composed = hydra.compose_config("config", [*self.overrides, *own], RunMode.MULTIRUN)
            context = HydraContext(hydra.config_loader, Callbacks(composed))
            launcher = Plugins.instance().instantiate_launcher(context, crew, composed)
            common = list(composed.hydra.overrides.task)
            try:
                ends = launcher.launch(
                    [[*common, f"+worker={at}"] for at in range(len(crew.shares))], 0
                )
            except Exception as error:
                _wait_for_submitted(error)
                return f"The launcher says: {str(error).strip()}"
            finally:
                if self.kind == JOBLIB:  # which would keep its processes, and their environment
                    joblib.externals.loky.get_reusable_executor(reuse=True).shutdown(
                        kill_workers=True
                    )
        return " ".join({end.return_value for end in ends}).strip()


@contextmanager
def _watching(board: Board, unheard: set[int], listener: Listener) -> Iterator[None]:
    """Passes on the outcomes that appear meanwhile, and takes their jobs out of `unheard`."""
    over = threading.Event()

    def pass_on() -> None:
        for number in sorted(unheard & board.ended()):
            unheard.remove(number)
            listener(number, board.outcome(number))

    def watch() -> None:
        while not over.wait(POLL_SECONDS):
            pass_on()

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        over.set()
        watcher.join()
    pass_on()


def _wait_for_submitted(error: Exception) -> None:
    """The submitit launcher gives up at the first job to die, and only its frame has the others."""
    for frame, _ in traceback.walk_tb(error.__traceback__):
        if "hydra_submitit_launcher" in frame.f_globals["__name__"]:
            for job in frame.f_locals.get("jobs", []):
                job.wait()


def _cards() -> list[str]:
    """This machine's GPUs, as CUDA_VISIBLE_DEVICES names them."""
    import torch

    count, visible = torch.cuda.device_count(), os.environ.get("CUDA_VISIBLE_DEVICES")
    return visible.split(",")[:count] if visible else [str(index) for index in range(count)]
