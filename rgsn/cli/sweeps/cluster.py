"""Sending jobs to Slurm, or to submitit's imitation of it, and following them to their end."""

import json
import shutil
import subprocess
import time
from collections.abc import Iterator
from dataclasses import fields
from pathlib import Path
from typing import Any, NamedTuple

import submitit
from hydra_plugins.hydra_submitit_launcher.config import BaseQueueConf  # type: ignore

from rgsn.cli.sweeps.outcomes import Outcome
from rgsn.cli.sweeps.workers import JobQueue, Worker
from rgsn.files import write_text

FORMAT = 1
POLL_SECONDS, LONGEST_GAP = 0.1, 60  # between looks at the outcomes; between questions to Slurm


class Submission(NamedTuple):
    """A job that has been submitted, and where its outcome will appear."""

    job: submitit.Job[None]
    queue: JobQueue
    number: int

    def save(self, note: Path) -> None:
        """Lets a later command find this job, instead of submitting the run again."""
        about = {"id": self.job.job_id, "logs": str(self.job.paths.folder), "number": self.number}
        write_text(note, json.dumps({"format": FORMAT, "queue": str(self.queue.folder)} | about))

    @staticmethod
    def load(note: Path) -> "Submission":
        """The Slurm job that `save` noted."""
        about = json.loads(note.read_bytes())
        job = submitit.SlurmJob[None](about["logs"], about["id"])
        return Submission(job, JobQueue(Path(about["queue"])), about["number"])


class _Task(submitit.helpers.Checkpointable):
    """What a submitted job runs. When it runs out of time, submitit queues it again."""

    def __call__(self, worker: Worker, number: int) -> None:
        busy = Worker(**vars(worker))  # the arguments are pickled again, and a process cannot be
        busy.jobs.end(number, busy.train(number))
        busy.stop()


def submit(cluster: str, options: dict[str, Any], workers: dict[int, Worker]) -> list[Submission]:
    """Submits one array, with a job for each worker. `options` are those of `hydra.launcher`."""
    common = {option.name for option in fields(BaseQueueConf)}
    named = {o if o in common else f"{cluster}_{o}": value for o, value in options.items()}
    del named[f"{cluster}__target_"]
    retries = {name: named.pop(name) for name in list(named) if name.endswith("max_num_timeout")}
    executor = submitit.AutoExecutor(named.pop("submitit_folder"), cluster, **retries)
    executor.update_parameters(**named)
    jobs = executor.map_array(_Task(), list(workers.values()), list(workers))
    return [Submission(job, workers[n].jobs, n) for job, n in zip(jobs, workers, strict=True)]


def alive(submissions: dict[int, Submission]) -> dict[int, Submission]:
    """Those that are queued or running."""
    ids = {s.job.job_id.partition("_")[0] for s in submissions.values()}
    on_slurm = any(isinstance(s.job, submitit.SlurmJob) for s in submissions.values())
    if on_slurm and shutil.which("squeue"):  # submitit asks sacct, which not every cluster has
        command = ["squeue", "--noheader", "--array", "--format=%i", f"--jobs={','.join(ids)}"]
        answer = subprocess.run(command, capture_output=True, text=True)
        if answer.returncode == 0 or "Invalid job id" in answer.stderr:
            listed = set(answer.stdout.split())
            return {n: s for n, s in submissions.items() if s.job.job_id in listed}
    return {n: s for n, s in submissions.items() if not s.job.done()}


def follow(submissions: dict[int, Submission]) -> Iterator[tuple[int, Outcome]]:
    """Yields each job's outcome as it comes. One that is lost stops no other."""
    waiting, started, asked = dict(submissions), time.monotonic(), 0.0
    while waiting:
        time.sleep(POLL_SECONDS)
        gone, now = set[int](), time.monotonic() - started
        if now - asked > min(1 + now / 10, LONGEST_GAP):
            gone, asked = waiting.keys() - alive(waiting).keys(), now
        for number, (job, queue, place) in list(waiting.items()):
            if (outcome := queue.outcome(place)) or number in gone:
                del waiting[number]
                lost = f"No result came back from job {job.job_id}. See {job.paths.stderr}"
                yield number, outcome or Outcome("failed", lost)
