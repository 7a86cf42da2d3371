"""Scores of predictions, as fractions."""

import torch.nn.functional as F
from torch import Tensor


def score(logits: Tensor, labels: Tensor) -> dict[str, float]:
    """Macro-F1 is the mean over the classes that occur or are predicted."""
    predicted, classes = logits.argmax(1), logits.shape[1]
    hits = labels[predicted == labels].bincount(minlength=classes).double()
    mentions = labels.bincount(minlength=classes) + predicted.bincount(minlength=classes)
    return {
        "accuracy": float(hits.sum() / len(labels)),
        "macro_f1": float((2 * hits / mentions).nanmean()),
        "loss": float(F.cross_entropy(logits, labels)),
    }
