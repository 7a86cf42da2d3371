"""A run: training that leaves a folder with its record, checkpoint and log, and is done once."""

import hashlib
import json
import os
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

import torch

from rgsn.dataset import Dataset
from rgsn.device import choose_device
from rgsn.environment import WandbSettings
from rgsn.files import blamed_on, drafted
from rgsn.records import Record, task_entry
from rgsn.runs import provenance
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
from rgsn.runs.tracking import tracking
from rgsn.settings import Settings, check_name, config_of
from rgsn.train.distributed.group import ProcessGroup, process_group
from rgsn.train.evaluation import named_weights
from rgsn.train.fit import fit
from rgsn.train.loop import Epoch, Fit
from rgsn.train.resume import Saver, read_state


class Run(NamedTuple):
    """A finished run: where it is, its record, and whether it was reused or resumed."""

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
    graph_id: str | None = None,
) -> Run:
    """Trains, unless `runs` holds a finished run of the same settings, data and training code.

    An unfinished one goes on from its last saved state.

    Args:
        dataset: may be a function that loads it, so that a failure to load is a failed W&B run too.
        settings: the model and how it is trained; by default R-GSN.
        runs: the folder of runs.
        wandb: where to log; by default offline.
        checkpoint: keep the weights.
        save_every: seconds between saves of an unfinished run; by default, 2% of the time at most.
        wait: for another process that is training this very run. Otherwise that is a `BusyError`.
        graph_id: says which runs are of one graph, even after edits. Without it, any other
            contents count as another graph.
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
    plan = RunPlan(data, settings, runs, str(device), group.size)
    if not (done := plan.finished(checkpoint)):
        with claimed(plan.folder, wait):
            done = plan.finished(checkpoint)
            done = done or _train(plan, wandb, checkpoint, save_every, group, graph_id)
    return group.broadcast(done)


class RunPlan:
    """What decides a run's result, and the folder that is named after it."""

    def __init__(
        self, data: Dataset, settings: Settings, runs: Path | str, device: str, processes: int = 1
    ) -> None:
        check_name("The data set's name", data.name)
        self.data, self.settings, self.device = data, settings, torch.device(device)
        self.runs = Path(runs).expanduser()
        self.config = {"dataset": {"name": data.name}} | config_of(settings)
        self.config["device"] = self.device.type
        self.config |= {"processes": processes} if processes > 1 else {}
        self.source = provenance.source_hash(settings)
        parts = self.config | {"seed": None}, data.fingerprint, self.source
        self.recipe = hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:12]
        name = f"{settings.model.name}-{self.recipe}-seed{settings.seed}"
        self.folder = self.runs / data.name / name

    def finished(self, checkpoint: bool) -> Run | None:
        """The run, if it can be reused. It is then the latest, as if it had just been trained."""
        if (record := finished_record(self.folder, checkpoint)) is None:
            return None
        with suppress(OSError):  # it may have no weights, or be somebody else's
            os.utime(self.folder / CHECKPOINT)
        return Run(self.folder, record, reused=True)


def _train(
    plan: RunPlan,
    wandb: WandbSettings,
    checkpoint: bool,
    save_every: float | None,
    group: ProcessGroup,
    graph_id: str | None,
) -> Run:
    folder = plan.folder
    # The record marks the run as finished, so it gets its name last, once W&B has the end too.
    with (
        attempt(folder),
        drafted(folder / RECORD) as draft,
        tracking(
            wandb, plan.runs, _title(plan.settings), plan.config, folder / WANDB_ID
        ) as tracker,
    ):
        saver = Saver(
            folder / STATE, group.broadcast(read_state(folder / STATE)), save_every, plan.device
        )
        resumed = saver.saved is not None
        first_unlogged = tracker.step if wandb.mode == "online" else 0

        def on_epoch(epoch: Epoch) -> None:
            scores = [f"{name} {value:.4g}" for name, value in epoch.items() if "/" not in name]
            log(folder, "  ".join(scores))
            if epoch["epoch"] >= first_unlogged:
                tracker.log(epoch, step=epoch["epoch"], commit=True)

        if plan.device.type == "cuda":
            torch.cuda.init()
            torch.cuda.reset_peak_memory_stats(plan.device)
        result = fit(plan.data, plan.settings, on_epoch, saver)
        record = _record(plan, result, saver.seconds, graph_id)
        if checkpoint:
            parts = result.network, result.weights, plan.data, result.settings, result.readout
            save_checkpoint(folder / CHECKPOINT, *parts)
        with blamed_on(folder / RECORD):
            record.write(draft)
        tracker.summary.update(
            record.metrics
            | {f"baseline_{name}": value for name, value in record.baseline.items()}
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


def _record(plan: RunPlan, result: Fit, seconds: float, graph_id: str | None) -> Record:
    spent = {
        part: sum(e[f"{part}_seconds"] for e in result.history) for part in ("train", "evaluation")
    }
    inputs = {"source": plan.source, "data_fingerprint": plan.data.fingerprint}
    return Record(
        recipe=plan.recipe,
        finished=datetime.now(UTC).isoformat(timespec="seconds"),
        config=plan.config,
        data={"name": plan.data.name, "origin": plan.data.origin}
        | ({"graph": graph_id} if graph_id else {}),
        parameters=sum(parameter.numel() for parameter in result.network.parameters()),
        metrics=result.metrics,
        best_epoch=result.best_epoch,
        seconds={part: round(value, 3) for part, value in (spent | {"total": seconds}).items()},
        peak_memory_bytes=provenance.peak_memory(plan.device),
        provenance=provenance.describe(plan.device) | inputs,
        history=[
            {name: type(value)(float(f"{value:.7g}")) for name, value in epoch.items()}
            for epoch in result.history
        ],
        task=task_entry(plan.data.task.name, plan.data.task.metrics),
        baseline=plan.data.task.baseline(),
    )
