"""Scores of predictions, as fractions."""

import torch
import torch.nn.functional as F
from torch import Tensor

from rgsn.train.loss import NO_LABEL, mean_loss


def score(logits: Tensor, labels: Tensor) -> dict[str, float]:
    """Macro-F1 is the mean over the classes that occur or are predicted."""
    if labels.dim() == 2:
        return _multi_label(logits, labels)
    predicted, classes = logits.argmax(1), logits.shape[1]
    hits = labels[predicted == labels].bincount(minlength=classes).double()
    mentions = labels.bincount(minlength=classes) + predicted.bincount(minlength=classes)
    return {
        "accuracy": float(hits.sum() / len(labels)),
        "macro_f1": float((2 * hits / mentions).nanmean()),
        "loss": float(F.cross_entropy(logits, labels)),
    }


def chosen_labels(logits: Tensor) -> Tensor:
    """Of a multi-label task: each label that is likelier than not, and always the likeliest."""
    return (logits > 0).scatter_(1, logits.argmax(1, keepdim=True), True)


def _multi_label(logits: Tensor, labels: Tensor) -> dict[str, float]:
    """A node's accuracy is the Jaccard index of its predicted and its true labels."""
    predicted, true = chosen_labels(logits) & (labels != NO_LABEL), labels == 1
    hits, mentions = predicted & true, (predicted.sum(0) + true.sum(0)).double()
    return {
        "accuracy": float((hits.sum(1).double() / (predicted | true).sum(1)).nan_to_num(1).mean()),
        "macro_f1": float((2 * hits.sum(0) / mentions).nanmean()),
        "micro_f1": float(2 * hits.sum() / mentions.sum()),
        "loss": float(mean_loss(logits, labels)),
    }


def roc_auc(logits: Tensor, labels: Tensor) -> float | None:
    """Of a binary task, or the mean over the labels that occur both ways. None for other tasks."""
    if labels.dim() == 1:
        if logits.shape[1] != 2:
            return None
        logits, labels = logits.diff(dim=1), labels[:, None]
    areas = []
    for scores, truth in zip(logits.T, labels.T, strict=True):
        yes, no = scores[truth == 1], scores[truth == 0].sort().values
        if len(yes) and len(no):
            below = torch.searchsorted(no, yes) + torch.searchsorted(no, yes, right=True)
            areas.append(int(below.sum()) / (2 * len(yes) * len(no)))
    return sum(areas) / len(areas) if areas else None
