"""A run: training that leaves a folder with its record, checkpoint and log, and is done once."""

import hashlib
import json
import time
from collections.abc import Callable
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

import torch

from rgsn.graph import Dataset
from rgsn.records import Record
from rgsn.settings import Settings, WandbSettings, check_name
from rgsn.train import provenance
from rgsn.train.build import choose_device
from rgsn.train.checkpoint import save_checkpoint
from rgsn.train.loop import Epoch, Fit, fit
from rgsn.train.tracking import named_weights, tracking

RECORD, CHECKPOINT, LOG = "record.json", "checkpoint.pt", "log.txt"


class Run(NamedTuple):
    folder: Path
    record: Record
    reused: bool


def run(
    dataset: Dataset | Callable[[], Dataset],
    settings: Settings | None = None,
    runs: Path | str = "runs",
    wandb: WandbSettings | None = None,
    checkpoint: bool = True,
) -> Run:
    """Trains, unless `runs` holds a finished run of the same settings, data and training code.

    `dataset` may be a function that loads it, so that a failure to load is a failed W&B run too.
    """
    settings, wandb = settings or Settings(), wandb or WandbSettings()
    runs = Path(runs).expanduser()
    device = choose_device(settings.device)
    config = asdict(settings) | {"device": device.type}
    title = f"{settings.model.name}-seed{settings.seed}"
    try:
        data = dataset() if callable(dataset) else dataset
    except Exception:
        with tracking(wandb, runs, title, config):
            raise
    check_name("The data set's name", data.name)
    config = {"dataset": {"name": data.name}} | config
    recipe = _recipe(config, data.fingerprint, provenance.source_hash(settings))
    folder = runs / data.name / f"{settings.model.name}-{recipe}-seed{settings.seed}"
    if (folder / RECORD).exists() and (not checkpoint or (folder / CHECKPOINT).exists()):
        return Run(folder, Record.read(folder / RECORD), reused=True)

    folder.mkdir(parents=True, exist_ok=True)
    with (
        tracking(wandb, runs, title, config) as tracker,
        (folder / LOG).open("w", buffering=1) as log,
    ):

        def on_epoch(epoch: Epoch) -> None:
            print("  ".join(f"{name} {value:.4g}" for name, value in epoch.items()), file=log)
            tracker.log(epoch, step=epoch["epoch"], commit=True)

        if device.type == "cuda":
            torch.cuda.init()
            torch.cuda.reset_peak_memory_stats(device)
        started = time.perf_counter()
        result = fit(data, settings, on_epoch)
        record = _record(recipe, config, data, result, device, time.perf_counter() - started)
        if checkpoint:
            save_checkpoint(folder / CHECKPOINT, result.network, result.weights, data, settings)
        record.write(folder / RECORD)  # last: it is what marks the run as finished
        tracker.summary.update(
            record.metrics
            | {"parameters": record.parameters, "best_epoch": record.best_epoch}
            | named_weights(result.network, result.weights)
        )
    return Run(folder, record, reused=False)


def _recipe(config: dict[str, Any], fingerprint: str, source: str) -> str:
    parts = config | {"seed": None}, fingerprint, source
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:12]


def _record(
    recipe: str,
    config: dict[str, Any],
    data: Dataset,
    result: Fit,
    device: torch.device,
    seconds: float,
) -> Record:
    spent = {
        part: sum(e[f"{part}_seconds"] for e in result.history) for part in ("train", "evaluation")
    }
    return Record(
        recipe=recipe,
        finished=datetime.now(UTC).isoformat(timespec="seconds"),
        config=config,
        data={"name": data.name, "origin": data.origin},
        parameters=sum(parameter.numel() for parameter in result.network.parameters()),
        metrics=result.metrics,
        best_epoch=result.best_epoch,
        seconds={part: round(value, 3) for part, value in (spent | {"total": seconds}).items()},
        peak_memory_bytes=provenance.peak_memory(device),
        provenance=provenance.describe(device) | {"data_fingerprint": data.fingerprint},
        history=[
            {name: round(value, 6) for name, value in epoch.items()} for epoch in result.history
        ],
    )
