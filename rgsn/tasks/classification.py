"""Node classification: each node has one class."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from rgsn.graph import check_ids
from rgsn.metric import ACCURACY, LOSS, MACRO_F1, Metric
from rgsn.tasks.classes import ClassTask
from rgsn.tasks.scores import AVERAGE_PRECISION, ROC_AUC, average_precision, f1_scores, roc_auc

MOST_COLUMNS = 30  # classes that each get a column of probabilities
SHARPNESS = 2.0  # logits are multiplied by this to make a pseudo-label


@dataclass(frozen=True, eq=False)
class Classification(ClassTask):
    """`labels` holds each node's class as an int64, or -1. The loss is the cross-entropy."""

    name = "classification"

    @property
    def metrics(self) -> list[Metric]:
        ranking = [ROC_AUC, AVERAGE_PRECISION] if self.classes == 2 else []
        return self._main_first([*ranking, ACCURACY, MACRO_F1, LOSS])

    def loss(self, outputs: Tensor, labels: Tensor) -> Tensor:
        known = self.is_labelled(labels)
        if labels.dim() == 1:
            from rgsn import ops  # which loads Numba, and most users of tasks need none

            total = ops.cross_entropy(outputs, labels)
        else:  # self-training's soft labels
            total = (F.cross_entropy(outputs, labels.to(outputs), reduction="none") * known).sum()
        return total / known.sum().clamp(min=1)

    def score(self, outputs: Tensor, labels: Tensor) -> dict[str, float]:
        logits = self.calibrated(outputs)
        macro_f1, accuracy = f1_scores(self.merits(logits).argmax(1), labels)
        scores = {"accuracy": accuracy, "macro_f1": macro_f1}
        if self.classes == 2:
            odds, rare = logits.diff(dim=1), self.rarer_class
            scores["roc_auc"] = roc_auc(odds, labels[:, None])
            scores["average_precision"] = average_precision(
                odds[:, 0] * (2 * rare - 1), labels == rare
            )
        return scores | {"loss": float(F.cross_entropy(logits, labels))}

    @cached_property
    def rarer_class(self) -> int:
        """Of two: the one whose average precision is scored; the second, if they are level."""
        return int(2 * self.labels[self.splits["train"]].sum() <= len(self.splits["train"]))

    def best_threshold(self, logits: Tensor, labels: Tensor) -> dict[str, float]:
        """With two classes, the one of the best macro F1, so that a rare class is predicted too.

        Each example counts half by its label and half by its probability, to steady the choice.
        """
        if self.classes != 2:
            return {}
        odds, order = logits.diff(dim=1)[:, 0].sort(descending=True)
        yes = ((labels[order] + odds.sigmoid()) / 2).cumsum(0)  # among the first k, for each k
        first, count = torch.arange(1, len(odds) + 1), len(odds)
        no = count - first - (yes[-1] - yes)  # among the others
        f1 = yes / (first + yes[-1]) + no / (2 * count - first - yes[-1])
        cuts = (odds[:-1] > odds[1:]).nonzero()[:, 0]
        if not len(cuts):
            return {}
        best = int(cuts[f1[cuts].argmax()])
        return {"threshold": float(odds[best : best + 2].mean())}

    def merits(self, logits: Tensor) -> Tensor:
        if "threshold" not in self.calibration:
            return logits
        return logits - self.calibration["threshold"] * self._shifted(logits)

    def predictions(self, outputs: Tensor, top: int | None) -> tuple[Tensor, dict[str, NDArray]]:
        """Without `top`, also each class's probability, if they are few."""
        rows, columns = super().predictions(outputs, top)
        if top is None and self.classes <= MOST_COLUMNS:
            each = self.probabilities(self.calibrated(outputs)).double().numpy().T
            columns |= {f"probability_{n}": p for n, p in zip(self._names, each, strict=True)}
        return rows, columns

    def truth(self, labels: Tensor) -> dict[str, NDArray]:
        return {"true_label": np.array([*self._names, None], object)[labels.numpy()]}

    def constant_output(self, labels: Tensor) -> Tensor:
        """The classes' frequencies, so it predicts the commonest."""
        return (labels.bincount(minlength=self.classes) + 0.5).log()

    def probabilities(self, logits: Tensor) -> Tensor:
        return logits.softmax(1)

    def log_odds(self, logits: Tensor, index: int) -> Tensor:
        rivals = logits.index_fill(1, torch.tensor(index), -torch.inf)
        return logits[:, index] - rivals.logsumexp(1)

    def predicted_counts(self, logits: Tensor) -> Tensor:
        return torch.ones(len(logits), dtype=torch.int64)

    def label_rows(self, labels: Tensor) -> Tensor:
        rows = torch.zeros(len(labels), self.classes, dtype=torch.float16)
        rows.scatter_(1, labels.clamp(min=0)[:, None], 1)
        return rows.masked_fill_(labels[:, None] < 0, -1)

    def confidence(self, logits: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        sureness, predicted = logits.log_softmax(1).max(1)
        return (SHARPNESS * logits).softmax(1), sureness, predicted

    def check(self, count: int) -> None:
        super().check(count)
        for split, nodes in self.splits.items():
            check_ids(self.labels[nodes], self.classes, f"the {split} split's labels")

    def _shifted(self, logits: Tensor) -> Tensor:
        return logits.new_tensor([0, 1] if self.classes == 2 else [0] * self.classes)
