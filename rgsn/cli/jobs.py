"""What the commands do with a validated config."""

from pathlib import Path
from typing import TYPE_CHECKING

import rgsn
from rgsn.cli.config import Config
from rgsn.records import STATISTICS, Statistics

if TYPE_CHECKING:
    from rgsn.runs.run import Run


def load(config: Config) -> "rgsn.Dataset":
    return config.dataset.load(config.paths)


def store_statistics(config: Config, folder: Path) -> Statistics:
    from rgsn.data.statistics import describe  # brings in torch

    statistics = describe(load(config), config.dataset.metapaths)
    statistics.write(folder / STATISTICS)
    return statistics


def train(config: Config, wait: bool = True) -> "Run":
    return rgsn.run(
        lambda: load(config),
        config.settings,
        config.paths.runs,
        config.wandb,
        config.checkpoint,
        config.save_every,
        wait,
    )


def outcome(run: "Run") -> str:
    record = run.record
    effort = "reused" if run.reused else f"{record.seconds['total']:.1f} s"
    effort += ", resumed" if run.resumed else ""
    return (
        f"valid {record.metrics['valid_accuracy']:.2%}  test {record.metrics['test_accuracy']:.2%}"
        f"  at epoch {record.best_epoch} of {len(record.history)}  ({effort})"
    )
