"""Node classification: each node has one class."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from rgsn import ops
from rgsn.graph import check_ids
from rgsn.metric import ACCURACY, LOSS, MACRO_F1, Metric
from rgsn.tasks.classes import ClassTask
from rgsn.tasks.scores import ROC_AUC, f1_scores, roc_auc

SHARPNESS = 2.0  # logits are multiplied by this to make a pseudo-label


@dataclass(frozen=True, eq=False)
class Classification(ClassTask):
    """`labels` holds each node's class as an int64, or -1. The loss is the cross-entropy."""

    name = "classification"

    @property
    def metrics(self) -> list[Metric]:
        return self._main_first([ACCURACY, MACRO_F1, *[ROC_AUC] * (self.classes == 2), LOSS])

    def loss(self, outputs: Tensor, labels: Tensor) -> Tensor:
        known = self.is_labelled(labels)
        if labels.dim() == 1:
            total = ops.cross_entropy(outputs, labels)
        else:  # self-training's soft labels
            total = (F.cross_entropy(outputs, labels.to(outputs), reduction="none") * known).sum()
        return total / known.sum().clamp(min=1)

    def score(self, outputs: Tensor, labels: Tensor) -> dict[str, float]:
        macro_f1, accuracy = f1_scores(outputs.argmax(1), labels)
        scores = {"accuracy": accuracy, "macro_f1": macro_f1}
        if self.classes == 2:
            scores["roc_auc"] = roc_auc(outputs.diff(dim=1), labels[:, None])
        return scores | {"loss": float(F.cross_entropy(outputs, labels))}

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
