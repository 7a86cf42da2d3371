"""Spreading jobs over cores, GPUs or a cluster, as `hydra/launcher` and its options ask."""

import os
import shutil
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf, read_write

from rgsn.cli import config
from rgsn.cli.config import Config
from rgsn.cli.jobs import load
from rgsn.cli.quoting import protect_paths
from rgsn.cli.sweeps.outcomes import Outcome, attempt
from rgsn.cli.sweeps.pool import Outcomes, cores, processes_for, share_out
from rgsn.cli.sweeps.workers import JobQueue, Worker
from rgsn.cli.words import escaped
from rgsn.errors import SettingError
from rgsn.runs.folder import BusyError, claimed, lock

BASIC, JOBLIB, LOCAL, SLURM = "BasicLauncher", "JoblibLauncher", "LocalLauncher", "SlurmLauncher"
THREAD_COUNTS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS")
GPU_REQUESTS = ("gpus_per_node", "gpus_per_task", "gres")


@dataclass
class Launcher:
    """Runs jobs in other processes."""

    hydra: DictConfig
    processes: int = 1  # that share small jobs where no launcher was chosen

    @staticmethod
    def chosen_by(overrides: list[str], jobs: Sequence[Config] = ()) -> "Launcher | None":
        """The one that `overrides` choose, or that suits `jobs`. None runs them here in turn."""
        with config.session() as hydra:
            composed = hydra.compose_config("config", protect_paths(overrides), RunMode.RUN)
        launcher = Launcher(composed.hydra)
        if launcher.kind not in (BASIC, JOBLIB, LOCAL, SLURM):
            raise SettingError("hydra/launcher must be joblib, slurm or one of submitit's.")
        if launcher.kind != BASIC:
            return launcher
        launcher.processes = 1 if "hydra/launcher=basic" in overrides else processes_for(jobs)
        return launcher if launcher.processes > 1 else None

    @property
    def kind(self) -> str:
        """The name of Hydra's class for this launcher."""
        return self.hydra.launcher._target_.rpartition(".")[2]

    def run(self, jobs: dict[int, Config], wait: bool) -> Outcomes:
        """Launches the jobs that are neither finished nor being trained by another process."""
        missing, folders = {}, {}
        for number, options in jobs.items():
            outcome = None
            with suppress(Exception):  # the job itself will meet the same error, and report it
                folders[number], outcome = self._look_up(options, wait)
            if outcome:
                yield number, outcome
            else:
                missing[number] = options
        if missing and self.kind == BASIC:
            yield from self._side_by_side(missing, wait)
        elif missing and self.kind == JOBLIB:
            yield from self._in_worker_pool(missing, wait)
        elif missing:
            yield from self._with_submitit(missing, wait, folders)

    def environments(self, jobs: dict[int, Config]) -> list[dict[str, str]]:
        """For each worker on this machine, the variables that give it threads and a GPU."""
        import joblib  # slow to import

        gpus = _gpus() if {job.device for job in jobs.values()} <= {"auto", "cuda"} else []
        cores, wanted = joblib.cpu_count(), self.hydra.launcher.get("n_jobs", -1)
        count = len(gpus) if gpus and wanted == -1 else joblib.effective_n_jobs(wanted)
        count = min(count, len(jobs))
        most = int(os.environ.get("OMP_NUM_THREADS", "").partition(",")[0] or cores)
        threads = dict.fromkeys(THREAD_COUNTS, str(max(min(cores // count, most), 1)))
        return [
            threads | ({"CUDA_VISIBLE_DEVICES": gpus[at % len(gpus)]} if gpus else {})
            for at in range(count)
        ]

    def _look_up(self, options: Config, wait: bool) -> tuple[Path, Outcome | None]:
        """A job's folder, and its outcome if it needs no launch. Builds the data for all, too."""
        from rgsn.runs.run import RunPlan  # brings in torch

        device = options.device.partition(":")[0]
        if device == "auto":
            asked = any(self.hydra.launcher.get(name) for name in GPU_REQUESTS)
            device = "cuda" if (asked if self.kind == SLURM else _gpus()) else "cpu"
        plan = RunPlan(load(options), options.settings, options.paths.runs, device)
        try:
            with claimed(plan.folder, wait):  # any waiting is done here, where it holds no GPU
                found = plan.finished(options.checkpoint)
        except BusyError as busy:
            return plan.folder, Outcome.of_error(busy)
        return plan.folder, Outcome.of_run(found) if found else None

    def _enqueue(self, jobs: dict[int, Config]) -> JobQueue:
        stem = Path(self.hydra.sweep.dir).expanduser().absolute()
        stem.parent.mkdir(parents=True, exist_ok=True)
        queued = JobQueue(Path(tempfile.mkdtemp(prefix=f"{stem.name}-", dir=stem.parent)))
        for number, options in jobs.items():
            queued.put(number, options)
        return queued

    def _launch(self, jobs: dict[int, Config]) -> JobQueue:
        queued = self._enqueue(jobs)
        print(f"Launching {len(jobs)} of the jobs, with logs in {queued.folder}", flush=True)
        return queued

    def _in_worker_pool(self, jobs: dict[int, Config], wait: bool) -> Outcomes:
        queued = self._launch(jobs)
        return share_out(jobs, [Worker(queued, wait, place) for place in self.environments(jobs)])

    def _side_by_side(self, jobs: dict[int, Config], wait: bool) -> Outcomes:
        """This process trains too. What its helpers print is shown once they have ended."""
        import torch

        queued, before = self._enqueue(jobs), torch.get_num_threads()
        threads = max(cores() // self.processes, 1)
        place = dict.fromkeys(THREAD_COUNTS, str(threads))
        helpers = [Worker(queued, wait, place) for _ in range(min(self.processes, len(jobs)) - 1)]
        # FLAG's jobs take longest. Left to the end, one of them would keep the other cores idle.
        order, failed = sorted(jobs, key=lambda number: not jobs[number].tricks.flag), False
        torch.set_num_threads(threads)
        try:
            for number, outcome in share_out(order, helpers, lambda n: attempt(jobs[n], wait)):
                failed |= outcome.state == "failed"  # its message may name a log
                yield number, outcome
            for log in sorted(queued.folder.glob("*.log")):
                sys.stderr.write(log.read_text(errors="replace"))
        finally:
            torch.set_num_threads(before)
            if not failed:
                shutil.rmtree(queued.folder, ignore_errors=True)

    def _with_submitit(
        self, jobs: dict[int, Config], wait: bool, runs: dict[int, Path]
    ) -> Outcomes:
        from rgsn.cli.sweeps import cluster

        if self.kind == LOCAL:  # whose executor would start them all at once
            queued, places, numbers = self._launch(jobs), self.environments(jobs), list(jobs)
            for at in range(0, len(jobs), len(places)):
                shares = zip(numbers[at:], places, strict=False)
                workers = {number: Worker(queued, wait, place) for number, place in shares}
                sent = cluster.submit("local", self._options(queued), workers)
                yield from cluster.follow({s.number: s for s in sent})
            return
        notes = {n: _note(run) for n, run in runs.items() if n in jobs}
        with lock(Path(next(iter(jobs.values())).paths.runs).expanduser(), "slurm"):
            earlier = {n: cluster.Submission.load(p) for n, p in notes.items() if p.exists()}
            active = cluster.alive(
                {n: s for n, s in earlier.items() if not s.queue.outcome(s.number)}
            )
            if active:
                print(f"Slurm already has {len(active)} of the jobs. Waiting for them.", flush=True)
            if new := {n: options for n, options in jobs.items() if n not in active}:
                queued = self._launch(new)
                workers = {number: Worker(queued, wait, {}) for number in new}
                try:
                    sent = cluster.submit("slurm", self._options(queued), workers)
                except Exception as error:
                    sent, why = [], f"Slurm did not take it: {str(error).strip()}"
                    yield from ((number, Outcome("refused", why)) for number in new)
                for submission in sent:
                    active[submission.number] = submission
                    if submission.number in notes:
                        submission.save(notes[submission.number])
        yield from cluster.follow(active)

    def _options(self, queued: JobQueue) -> dict[str, Any]:
        """Those of `hydra.launcher`, with its logs in this launch's folder."""
        stem = self.hydra.sweep.dir
        with read_write(self.hydra):
            self.hydra.sweep.dir = escaped(str(queued.folder))
            options = OmegaConf.to_container(self.hydra.launcher, resolve=True)
            self.hydra.sweep.dir = escaped(stem)
        return cast(dict[str, Any], options)


def _note(run: Path) -> Path:
    """Where the Slurm job that was last submitted for a run is noted."""
    return run.parents[1] / "sweeps" / "submitted" / f"{run.parent.name}-{run.name}.json"


def _gpus() -> list[str]:
    """This machine's GPUs, as CUDA_VISIBLE_DEVICES names them."""
    import torch

    count, visible = torch.cuda.device_count(), os.environ.get("CUDA_VISIBLE_DEVICES")
    return visible.split(",")[:count] if visible else [str(index) for index in range(count)]
