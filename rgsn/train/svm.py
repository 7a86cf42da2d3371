"""MAGNN's SVM protocol, by which Table 6 scores embeddings."""

import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from rgsn.errors import DataError

HELD_OUT = (0.8, 0.6, 0.4, 0.2)
SEEDS = range(182_318, 182_328)


def svm_scores(embeddings: Tensor, labels: Tensor) -> dict[str, float]:
    """`svm_macro_f1_20` and the like: means over ten splits that train on that percentage.

    The nodes must come in ascending order of id. The features are not scaled.
    """
    from sklearn.exceptions import ConvergenceWarning  # slow to import, and rarely needed
    from sklearn.model_selection import train_test_split
    from sklearn.multiclass import OneVsRestClassifier
    from sklearn.svm import LinearSVC

    x, y = embeddings.double().cpu().numpy(), labels.clamp(min=0).cpu().numpy()

    def split_scores(held_out: float, seed: int) -> list[float]:
        train, test = train_test_split(np.arange(len(y)), test_size=held_out, random_state=seed)
        svm = LinearSVC(dual=False) if y.ndim == 1 else OneVsRestClassifier(LinearSVC(dual=False))
        predicted = svm.fit(x[train], y[train]).predict(x[test])
        return _f1_scores(y[test], predicted)

    scores = {}
    with warnings.catch_warnings(), ThreadPoolExecutor(torch.get_num_threads()) as threads:
        warnings.simplefilter("ignore", ConvergenceWarning)  # the protocol fixes the iterations
        warnings.filterwarnings("ignore", "Label .* is present in all training examples")
        for held_out in HELD_OUT:
            try:
                means = np.mean(
                    list(threads.map(split_scores, [held_out] * len(SEEDS), SEEDS)), axis=0
                )
            except ValueError as error:
                raise DataError(
                    f"The test split is too small for the SVM protocol: {error}"
                ) from error
            for average, mean in zip(("macro", "micro"), means, strict=True):
                scores[f"svm_{average}_f1_{round(100 * (1 - held_out))}"] = float(mean)
    return scores


def _f1_scores(true: NDArray, predicted: NDArray) -> list[float]:
    """Macro and micro, as scikit-learn's, whose checks take longer than a small fit."""
    if true.ndim == 1:
        classes = np.union1d(true, predicted)
        true, predicted = true[:, None] == classes, predicted[:, None] == classes
    hits, mentions = 2 * (true * predicted).sum(0), true.sum(0) + predicted.sum(0)
    return [(hits / mentions.clip(1)).mean(), hits.sum() / max(mentions.sum(), 1)]
