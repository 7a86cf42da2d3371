"""MAGNN's SVM protocol, by which Table 6 scores embeddings."""

import itertools
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from torch import Tensor

from rgsn.errors import DataError
from rgsn.tasks.scores import f1_scores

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

    true = labels.cpu() if labels.dim() == 1 else labels.cpu() == 1
    x, y = embeddings.double().cpu().numpy(), true.numpy()

    def split_scores(held_out: float, seed: int) -> tuple[float, float]:
        train, test = train_test_split(np.arange(len(y)), test_size=held_out, random_state=seed)
        svm = LinearSVC(dual=False) if y.ndim == 1 else OneVsRestClassifier(LinearSVC(dual=False))
        predicted = svm.fit(x[train], y[train]).predict(x[test])
        return f1_scores(torch.from_numpy(predicted).to(true.dtype), true[test])

    scores = {}
    with warnings.catch_warnings(), ThreadPoolExecutor(torch.get_num_threads()) as threads:
        warnings.simplefilter("ignore", ConvergenceWarning)  # the protocol fixes the iterations
        warnings.filterwarnings("ignore", "Label .* is present in all training examples")
        # The largest fits first, so that no thread ends much later than the others.
        splits = list(itertools.product(sorted(HELD_OUT), SEEDS))
        try:
            found = dict(
                zip(splits, threads.map(split_scores, *zip(*splits, strict=True)), strict=True)
            )
        except ValueError as error:
            raise DataError(f"The test split is too small for the SVM protocol: {error}") from error
    for held_out in HELD_OUT:
        means = np.mean([found[held_out, seed] for seed in SEEDS], axis=0)
        for average, mean in zip(("macro", "micro"), means, strict=True):
            scores[f"svm_{average}_f1_{round(100 * (1 - held_out))}"] = float(mean)
    return scores
