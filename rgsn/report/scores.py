"""Scores of groups of runs: by seed, in summary, and against the trivial baseline."""

import math
import statistics
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from rgsn.errors import SettingError
from rgsn.metric import ACCURACY, Metric
from rgsn.records import Record

JACCARD = "Nodes have several labels here, so accuracy is the mean Jaccard index of the label sets."
BASELINE = "Trivial baseline"
MOST_NAMED = 12
Scores = dict[int, float]  # by seed, as they are shown: a percentage runs from 0 to 100
Summary = tuple[float | None, float | None]  # the mean and the sample standard deviation


class Series(NamedTuple):
    """One row of a table, as the charts draw it."""

    label: str
    runs: list[Record]
    paper: dict[str, list[float]]  # by metric: the mean, and the deviation if it was printed


def choose_metric(records: Sequence[Record], name: str | None = None) -> Metric:
    """The metric called `name`, or else the task's first test score that every run has.

    Runs of one graph may name different metrics if they are of different releases.
    """
    if not records:
        return ACCURACY.on("test")
    newest = max(records, key=lambda record: record.finished)
    if name:
        return newest.metric(name)
    metrics = [metric.on(split) for split in ("test", "valid") for metric in newest.task_metrics]
    return next((m for m in metrics if all(_has(r.metrics, m) for r in records)), metrics[0])


def both_splits(metric: Metric) -> list[Metric]:
    """The metric on validation and then on test data. One that names no split stands alone."""
    return [metric.on("valid"), metric.on("test")] if metric.split else [metric]


def by_seed(metric: Metric, records: Iterable[Record]) -> Scores:
    """Each run's score. One that is undefined, such as the ROC-AUC of one class, is left out."""
    scores = {}
    for record in records:
        if metric.name not in record.metrics:
            raise SettingError(
                f"The run {record.recipe}-seed{record.seed} has no metric {metric.name}. "
                f"Choose from: {', '.join(record.metrics)}."
            )
        if _has(record.metrics, metric):
            scores[record.seed] = record.metrics[metric.name] * metric.scale
    return scores


def summary(metric: Metric, records: Iterable[Record]) -> Summary:
    """The mean and deviation over seeds. Each is None if there are too few runs for it."""
    values = list(by_seed(metric, records).values())
    return (
        statistics.mean(values) if values else None,
        statistics.stdev(values) if len(values) > 1 else None,
    )


def baseline(metric: Metric, records: Iterable[Record]) -> float | None:
    """The trivial baseline's score, if any of these runs on one graph recorded it."""
    values = [r.baseline[metric.name] * metric.scale for r in records if _has(r.baseline, metric)]
    return statistics.mean(values) if values else None


def decimals(metric: Metric, rows: Sequence[Series]) -> int:
    """How many decimals a table shows: enough for the smallest of its rows' means."""
    means = [summary(metric, row.runs)[0] for row in rows]
    return metric.decimals(min((abs(mean) for mean in means if mean), default=1))


def not_above_baseline(metric: Metric, rows: Sequence[Series]) -> list[str]:
    """A sentence that names the rows whose mean does not beat the trivial baseline, if any."""
    trivial = baseline(metric, [run for row in rows for run in row.runs])
    if trivial is None:
        return []
    weak = [
        row.label
        for row in rows
        if (mean := summary(metric, row.runs)[0]) is not None
        and (
            metric.merit(mean) < metric.merit(trivial) or math.isclose(mean, trivial, rel_tol=1e-6)
        )
    ]
    names = "; ".join(weak) if len(weak) <= MOST_NAMED else f"{len(weak):,} of {len(rows):,} rows"
    score = f"{metric.words} {metric.show(trivial / metric.scale)}"
    return [f"No better than the trivial baseline ({score}): {names}."] if weak else []


def notes(metric: Metric, records: Sequence[Record]) -> list[str]:
    """What a reader needs to know about `metric` on these runs."""
    several_labels = any("test_micro_f1" in record.metrics for record in records)
    applies = {
        JACCARD: several_labels and metric.name.endswith("accuracy"),
        "The trivial baseline uses neither the features nor the graph: it predicts the commonest "
        "class, the median, or the most popular targets.": baseline(metric, records) is not None,
    }
    return [note for note in applies if applies[note]]


def _has(scores: dict[str, float], metric: Metric) -> bool:
    return math.isfinite(scores.get(metric.name, math.nan))
