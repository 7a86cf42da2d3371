"""Made-up records, for the tests of reports."""

from dataclasses import asdict
from pathlib import Path

from rgsn.cli.config import configure
from rgsn.records import Record


def write_runs(overrides, scores, recipe, finished="2027-01-01", fingerprint="f", edit=None):
    """Runs of `rgsn train OVERRIDES` whose test accuracies are `scores`, in percent by seed."""
    config = configure(overrides.split())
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
        record.write(Path("runs", name, f"{recipe}-seed{seed}", "record.json"))
