"""What the commands do with a validated config."""

from pathlib import Path
from typing import TYPE_CHECKING

import rgsn
from rgsn.cli.config import Config
from rgsn.metric import Metric
from rgsn.records import STATISTICS, Record, Statistics
from rgsn.report import store

if TYPE_CHECKING:
    from rgsn.runs.run import Run


def load(config: Config) -> "rgsn.Dataset":
    """The data set that `config` chooses."""
    return config.dataset.load(config.paths)


def store_statistics(config: Config, name: str) -> Path:
    """Counts the graph for the table or figure `name`, and returns that one's folder."""
    from rgsn.data.statistics import describe  # brings in torch

    statistics = describe(load(config), config.dataset.metapaths)
    folder = config.results_folder(name)
    path = folder / STATISTICS
    if path.exists():
        Statistics.read(path)  # refuses a file of that name that is not ours
    store.claim(folder)
    statistics.write(path)
    return folder


def train(config: Config, wait: bool = True) -> "Run":
    """Trains or reuses the run that `config` describes."""
    return rgsn.run(
        lambda: load(config),
        config.settings,
        config.paths.runs,
        config.wandb,
        config.checkpoint,
        config.save_every,
        wait,
        config.dataset.graph_id,
    )


def scores(record: Record, metric: Metric) -> str:
    """One metric on both splits, beside the trivial baseline's."""
    valid, test = metric.on("valid").name, metric.on("test").name
    text = (
        f"{metric.words}  valid {metric.show(record.metrics[valid])}"
        f"  test {metric.show(record.metrics[test])}"
    )
    if test not in record.baseline:
        return text
    better = metric.merit(record.metrics[test]) > metric.merit(record.baseline[test])
    verdict = "" if better else "NO BETTER than the "
    return f"{text} ({verdict}trivial baseline: {metric.show(record.baseline[test])})"


def outcome(run: "Run") -> str:
    """A run in a few words: its task's main metric, its best epoch and what it took."""
    record = run.record
    effort = "reused" if run.reused else f"{record.seconds['total']:.1f} s"
    effort += ", resumed" if run.resumed else ""
    epochs = f"at epoch {record.best_epoch} of {len(record.history)}"
    lines = [f"{scores(record, record.task_metrics[0])}  {epochs}  ({effort})"]
    share, chosen = record.metrics.get("tree_share"), record.metrics.get("rgsn_chosen")
    network = "network" if chosen is None else "R-GSN" if chosen else "rgsn-plus"
    if share is not None:
        lines.append(f"chosen on validation: {1 - share:.0%} {network}, {share:.0%} boosted trees")
    elif chosen is not None:
        lines.append(f"chosen on validation: {network}; no trees are grown for this task")
    return "\n  ".join(lines)
