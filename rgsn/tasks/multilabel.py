"""Multi-label classification: each class is a yes or no of its own."""

from dataclasses import dataclass, replace

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from rgsn.errors import DataError
from rgsn.metric import ACCURACY, LOSS, MACRO_F1, Metric
from rgsn.tasks.classes import ClassTask
from rgsn.tasks.scores import ROC_AUC, f1_scores, roc_auc

THRESHOLDS = [0, -0.25, 0.25, -0.5, -0.75, -1, -1.5]  # log-odds; the first of equals wins


@dataclass(frozen=True, eq=False)
class MultiLabel(ClassTask):
    """`labels` holds an int8 row of 0s and 1s for each node, with -1 where one is unknown.

    A node's accuracy is the Jaccard index of its predicted and its true labels.
    """

    name = "multi-label"

    @property
    def metrics(self) -> list[Metric]:
        return self._main_first([ACCURACY, MACRO_F1, Metric("micro_f1"), ROC_AUC, LOSS])

    def loss(self, outputs: Tensor, labels: Tensor) -> Tensor:
        known = labels != self.unknown
        each = F.binary_cross_entropy_with_logits(outputs, labels.to(outputs), reduction="none")
        return (each * known).sum() / known.sum().clamp(min=1)

    def score(self, outputs: Tensor, labels: Tensor) -> dict[str, float]:
        outputs = self.calibrated(outputs)
        predicted, true = self.chosen(outputs) & (labels != self.unknown), labels == 1
        macro_f1, micro_f1 = f1_scores(predicted, true)
        return {
            "accuracy": _jaccard(predicted, true),
            "macro_f1": macro_f1,
            "micro_f1": micro_f1,
            "roc_auc": roc_auc(outputs, labels),
            "loss": float(self.loss(outputs, labels)),
        }

    def constant_output(self, labels: Tensor) -> Tensor:
        """Each label's frequency, so it predicts the commonest."""
        return (((labels == 1).sum(0) + 0.5) / ((labels == 0).sum(0) + 0.5)).log()

    def chosen(self, logits: Tensor) -> Tensor:
        """The predicted labels: each above the threshold, and always the likeliest."""
        threshold = self.calibration.get("threshold", 0)
        return (logits > threshold).scatter_(1, logits.argmax(1, keepdim=True), True)

    def best_threshold(self, logits: Tensor, labels: Tensor) -> dict[str, float]:
        """The one of the best Jaccard index."""

        def jaccard(threshold: float) -> float:
            chosen = replace(self, calibration={"threshold": threshold}).chosen(logits)
            return _jaccard(chosen & (labels != self.unknown), labels == 1)

        return {"threshold": max(THRESHOLDS, key=jaccard)}

    def truth(self, labels: Tensor) -> dict[str, NDArray]:
        names = ["|".join(map(str, self._names[row])) or None for row in (labels == 1).numpy()]
        return {"true_labels": np.array(names, object)}

    def probabilities(self, logits: Tensor) -> Tensor:
        return logits.double().sigmoid()

    def log_odds(self, logits: Tensor, index: int) -> Tensor:
        return logits[:, index]

    def predicted_counts(self, logits: Tensor) -> Tensor:
        return self.chosen(logits).sum(1)

    def label_rows(self, labels: Tensor) -> Tensor:
        return labels.half()

    def confidence(self, logits: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        # No sharpening: it would wipe out the labels that are rarely likelier than not.
        chances = logits.sigmoid()
        return chances, (chances - 0.5).abs().mean(1), torch.zeros(len(logits), dtype=torch.int64)

    def check(self, count: int) -> None:
        super().check(count)
        if self.splits and (self.labels.shape[1] != self.classes or self.labels.max() > 1):
            raise DataError(f"each node's labels must be {self.classes} values of 0 or 1.")


def _jaccard(predicted: Tensor, true: Tensor) -> float:
    each = (predicted & true).sum(1).double() / (predicted | true).sum(1)
    return float(each.nan_to_num(1).mean())
