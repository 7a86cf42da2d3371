"""A run: training that leaves a folder with its record, checkpoint and log, and is done once."""

import hashlib
import json
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

import torch

from rgsn.files import blamed_on, drafted
from rgsn.graph import Dataset
from rgsn.records import Record
from rgsn.settings import Settings, WandbSettings, check_name, config_of
from rgsn.runs import provenance
from rgsn.train.build import choose_device
from rgsn.runs.checkpoint import save_checkpoint
from rgsn.runs.folder import (
    CHECKPOINT,
    RECORD,
    STATE,
    WANDB_ID,
    attempt,
    claimed,
    finished_record,
    log,
)
from rgsn.train.loop import Epoch, Fit, fit
from rgsn.train.resume import Saver, read_state
from rgsn.train.distributed.group import ProcessGroup, process_group
from rgsn.runs.tracking import tracking
from rgsn.train.evaluation import named_weights


class Run(NamedTuple):
    folder: Path
    record: Record
    reused: bool
    resumed: bool = False


def run(
    dataset: Dataset | Callable[[], Dataset],
    settings: Settings | None = None,
    runs: Path | str = "runs",
    wandb: WandbSettings | None = None,
    checkpoint: bool = True,
    save_every: float | None = None,
    wait: bool = True,
) -> Run:
    """Trains, unless `runs` holds a finished run of the same settings, data and training code.

    An unfinished one goes on from its last saved state.

    Args:
        dataset: may be a function that loads it, so that a failure to load is a failed W&B run too.
        save_every: seconds between saves of that state; by default, 2% of the time at most.
        wait: for another process that is training this very run. Otherwise that is a `BusyError`.
    """
    settings, wandb = settings or Settings(), wandb or WandbSettings()
    runs, group = Path(runs).expanduser(), process_group()
    device = choose_device(settings.device)
    if not group.is_main:
        return _follow(dataset() if callable(dataset) else dataset, settings, group)
    try:
        data = dataset() if callable(dataset) else dataset
    except Exception:
        with tracking(wandb, runs, _title(settings), config_of(settings)):
            raise
    job = _Job(data, settings, runs, device, group.size)
    if not (done := job.finished(checkpoint)):
        with claimed(job.folder, wait):
            done = job.finished(checkpoint) or _train(job, wandb, checkpoint, save_every, group)
    return group.broadcast(done)


def find_run(
    dataset: Dataset, settings: Settings, runs: Path | str, device: str, checkpoint: bool
) -> Run | None:
    """The finished run that `run` would reuse on a "cpu" or "cuda" device, here or elsewhere."""
    job = _Job(dataset, settings, Path(runs).expanduser(), torch.device(device), 1)
    return job.finished(checkpoint)


class _Job:
    """What decides a run's result, and the folder that is named after it."""

    def __init__(
        self, data: Dataset, settings: Settings, runs: Path, device: torch.device, processes: int
    ) -> None:
        check_name("The data set's name", data.name)
        self.data, self.settings, self.runs, self.device = data, settings, runs, device
        self.config = {"dataset": {"name": data.name}} | config_of(settings)
        self.config["device"] = device.type
        self.config |= {"processes": processes} if processes > 1 else {}
        self.source = provenance.source_hash(settings)
        parts = self.config | {"seed": None}, data.fingerprint, self.source
        self.recipe = hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:12]
        self.folder = runs / data.name / f"{settings.model.name}-{self.recipe}-seed{settings.seed}"

    def finished(self, checkpoint: bool) -> Run | None:
        record = finished_record(self.folder, checkpoint)
        return None if record is None else Run(self.folder, record, reused=True)


def _train(
    job: _Job, wandb: WandbSettings, checkpoint: bool, save_every: float | None, group: ProcessGroup
) -> Run:
    folder = job.folder
    # The record marks the run as finished, so it gets its name last, once W&B has the end too.
    with (
        attempt(folder),
        drafted(folder / RECORD) as draft,
        tracking(wandb, job.runs, _title(job.settings), job.config, folder / WANDB_ID) as tracker,
    ):
        saver = Saver(
            folder / STATE, group.broadcast(read_state(folder / STATE)), save_every, job.device
        )
        resumed = saver.saved is not None
        first_unlogged = tracker.step if wandb.mode == "online" else 0

        def on_epoch(epoch: Epoch) -> None:
            scores = [f"{name} {value:.4g}" for name, value in epoch.items() if "/" not in name]
            log(folder, "  ".join(scores))
            if epoch["epoch"] >= first_unlogged:
                tracker.log(epoch, step=epoch["epoch"], commit=True)

        if job.device.type == "cuda":
            torch.cuda.init()
            torch.cuda.reset_peak_memory_stats(job.device)
        result = fit(job.data, job.settings, on_epoch, saver)
        record = _record(job, result, saver.seconds)
        if checkpoint:
            network, weights = result.network, result.weights
            save_checkpoint(folder / CHECKPOINT, network, weights, job.data, job.settings)
        with blamed_on(folder / RECORD):
            record.write(draft)
        tracker.summary.update(
            record.metrics
            | {"parameters": record.parameters, "best_epoch": record.best_epoch}
            | named_weights(result.network, result.weights)
        )
    return Run(folder, record, reused=False, resumed=resumed)


def _follow(data: Dataset, settings: Settings, group: ProcessGroup) -> Run:
    """Under torchrun the first process alone has the folder. It sends a state, or the whole run."""
    news: Any = group.broadcast(None)
    if not isinstance(news, Run):
        saver, news = Saver(saved=news, device=choose_device(settings.device)), None
        fit(data, settings, saver=saver)
        news = group.broadcast(None)
    return news


def _title(settings: Settings) -> str:
    return f"{settings.model.name}-seed{settings.seed}"


def _record(job: _Job, result: Fit, seconds: float) -> Record:
    spent = {
        part: sum(e[f"{part}_seconds"] for e in result.history) for part in ("train", "evaluation")
    }
    inputs = {"source": job.source, "data_fingerprint": job.data.fingerprint}
    return Record(
        recipe=job.recipe,
        finished=datetime.now(UTC).isoformat(timespec="seconds"),
        config=job.config,
        data={"name": job.data.name, "origin": job.data.origin},
        parameters=sum(parameter.numel() for parameter in result.network.parameters()),
        metrics=result.metrics,
        best_epoch=result.best_epoch,
        seconds={part: round(value, 3) for part, value in (spent | {"total": seconds}).items()},
        peak_memory_bytes=provenance.peak_memory(job.device),
        provenance=provenance.describe(job.device) | inputs,
        history=[
            {name: round(value, 6) for name, value in epoch.items()} for epoch in result.history
        ],
    )
