"""Scores that several tasks use, as scikit-learn defines them, on tensors of any device."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from rgsn.metric import Metric

ROC_AUC, AVERAGE_PRECISION = Metric("roc_auc"), Metric("average_precision")


def f1_scores(predicted: Tensor, true: Tensor) -> tuple[float, float]:
    """Macro and micro F1, of class numbers or of (examples, classes) matrices of truth values.

    Macro F1 is the mean over the classes that occur or are predicted. With class numbers, micro
    F1 is the accuracy.
    """
    if true.dim() == 2:
        hits, mentions = (predicted & true).sum(0), predicted.sum(0) + true.sum(0)
    else:
        mentions = torch.cat([predicted, true]).bincount()
        hits = true[predicted == true].bincount(minlength=len(mentions))
    macro = (2 * hits.double() / mentions).nanmean().nan_to_num()
    return float(macro), 2 * int(hits.sum()) / max(int(mentions.sum()), 1)


def roc_auc(scores: Tensor, truth: Tensor) -> float:
    """The mean area under the ROC curve, over the columns of `truth` that hold both 0s and 1s.

    If none does, nothing can be ranked, and the result is chance's 0.5.
    """
    areas = []
    for column, labels in zip(_array(scores).T, _array(truth).T, strict=True):
        yes, no = (np.sort(column[labels == value]) for value in (1, 0))
        if len(yes) and len(no):
            below = no.searchsorted(yes) + no.searchsorted(yes, "right")
            areas.append(int(below.sum()) / (2 * len(yes) * len(no)))
    return sum(areas) / len(areas) if areas else 0.5


def average_precision(scores: Tensor, truth: Tensor) -> float:
    """The mean, over the true examples, of the precision among all that score as high; or 0."""
    everyone, yes = (np.sort(_array(each)) for each in (scores, scores[truth]))
    hits, listed = (len(each) - each.searchsorted(yes) for each in (yes, everyone))
    return float((hits / listed).mean()) if len(yes) else 0.0


def _array(values: Tensor) -> NDArray:
    """For NumPy, which sorts several times as fast as torch."""
    return values.detach().cpu().numpy()
