"""Made-up records, for the tests of reports."""

from dataclasses import asdict, replace
from pathlib import Path

from rgsn.metric import LOSS, Metric
from rgsn.records import Record, task_entry
from tests.configs import configured

MAE = Metric("mae", higher_is_better=False, percent=False)


def write_runs(
    overrides, scores, recipe, finished="2027-01-01", fingerprint="f", edit=None, **more
):
    """Runs of `rgsn train OVERRIDES` whose test accuracies are `scores`, in percent by seed.

    With `metric=`, the scores are of that, and `baseline=` is its trivial score. With `graph=`
    they are on the user's graph of that id.
    """
    config = configured(*overrides.split())
    name = config.dataset.name
    for seed, score in (scores if isinstance(scores, dict) else dict(enumerate(scores))).items():
        options = {"dataset": {"name": name}} | asdict(config.settings) | {"seed": seed}
        if edit:
            edit(options)
        metrics = {"valid_accuracy": score / 200, "test_accuracy": score / 100}
        metrics |= {"valid_loss": 1 - score / 200, "test_loss": 1 - score / 100}
        history = [
            {"epoch": n, "train_loss": 1 / n, "valid_accuracy": score * n / 600, "train_seconds": 1}
            for n in range(1, 4 + seed)
        ]
        provenance = {"commit": "c0ffee" * 6, "source": finished, "data_fingerprint": fingerprint}
        provenance["device"] = "Abacus (CPU)"
        data, seconds = {"name": name, "origin": "published"}, {"total": 2.5}
        record = Record(
            recipe, finished, options, data, 9, metrics, 3, seconds, {}, provenance, history
        )
        if "metric" in more:
            record = of_another_task(record, score, more["metric"], more["baseline"])
        if "graph" in more:
            record.data.update(origin="user", graph=more["graph"])
        record.write(Path("runs", name, f"{recipe}-seed{seed}", "record.json"))


def of_another_task(record, score, metric, baseline):
    def both(value):
        value /= metric.scale
        return {f"valid_{metric.name}": value / 2, f"test_{metric.name}": value}

    return replace(
        record,
        task=task_entry("other", [metric, LOSS]),
        metrics=both(score) | {"valid_loss": 0.5, "test_loss": 0.5},
        baseline=both(baseline),
        history=[
            {"epoch": n, "train_loss": 1 / n, f"valid_{metric.name}": score / metric.scale / n}
            for n in (1, 2, 3)
        ],
    )
