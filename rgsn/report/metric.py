"""A metric of the records: its name in words, its scale and its direction."""

import math
import re
import statistics
from collections.abc import Iterable
from typing import NamedTuple

from rgsn.errors import SettingError
from rgsn.records import Record

SPLITS = {"valid": "Validation", "test": "Test"}
WORDS = {"macro_f1": "macro-F1", "micro_f1": "micro-F1", "roc_auc": "ROC-AUC", "svm": "SVM"}
JACCARD = "Nodes have several labels here, so accuracy is the mean Jaccard index of the label sets."


def notes_on_accuracy(records: Iterable[Record]) -> list[str]:
    return [JACCARD] * any("test_micro_f1" in record.metrics for record in records)


class Metric(NamedTuple):
    name: str

    @property
    def is_loss(self) -> bool:
        """Then lower is better, and values are not in percent."""
        return self.name.endswith("loss")

    @property
    def words(self) -> str:
        split, _, words = self.name.partition("_")
        for name, word in WORDS.items():
            words = words.replace(name, word)
        words = re.sub(r"_(\d+)$", r" at \1%", words)
        return f"{(SPLITS | WORDS).get(split, split)} {words.replace('_', ' ')}"

    @property
    def axis(self) -> str:
        return self.words + ("" if self.is_loss else " (%)")

    @property
    def with_other_split(self) -> list["Metric"]:
        """Validation, then test."""
        split, _, rest = self.name.partition("_")
        return [Metric(f"{name}_{rest}") for name in SPLITS] if split in SPLITS else [self]

    def scores(self, records: Iterable[Record]) -> dict[int, float]:
        scores = {}
        for record in records:
            known = [name for name, value in record.metrics.items() if math.isfinite(value)]
            if self.name not in known:
                raise SettingError(
                    f"The run {record.recipe}-seed{record.seed} has no metric {self.name}. "
                    f"Choose from: {', '.join(known)}."
                )
            scores[record.seed] = record.metrics[self.name] * (1 if self.is_loss else 100)
        return scores

    def summary(self, records: Iterable[Record]) -> tuple[float | None, float | None]:
        """Mean and sample standard deviation; None where there are too few runs."""
        values = list(self.scores(records).values())
        return (
            statistics.mean(values) if values else None,
            statistics.stdev(values) if len(values) > 1 else None,
        )
