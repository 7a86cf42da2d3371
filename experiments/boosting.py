"""The baseline to beat on tables: scikit-learn's gradient boosting on one- and two-hop aggregates.

It shares the encoded columns and the splits with rgsn, and nothing else. Its features are a node's
own columns; each relation's count; the mean and largest of its neighbours' columns; the means of
those two hops away; and the mean training label one and two hops away, out of fold.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn import ensemble, metrics

from rgsn.dataset import Dataset
from rgsn.graph.features import to_matrix
from rgsn.tasks import MultiLabel, Regression

OWN, OTHERS, FOLDS = 300, 40, 5  # the fullest columns that are kept of each type


def aggregates(dataset: Dataset, seed: int) -> NDArray:
    """A row for each target node."""
    schema, target, counts = dataset.schema, dataset.target, dataset.counts
    links = {}
    for relation in schema.relations:
        sources, targets = (ends.numpy() for ends in dataset.graph.edges(etype=relation))
        shape = counts[relation[2]], counts[relation[0]]
        links[relation] = sparse.csr_array((np.ones(len(sources)), (targets, sources)), shape)
    parts = [_columns(dataset, target, OWN)]
    for near in schema.into(target):
        one, x = links[near], _columns(dataset, near[0], OTHERS)
        largest = np.full((counts[target], x.shape[1]), np.nan)
        np.fmax.at(largest, one.nonzero()[0], x[one.nonzero()[1]])
        parts += [one.sum(axis=1)[:, None], _mean([one], x), largest]
        paths = [(near[0], [one]), *((r[0], [links[r], one]) for r in schema.into(near[0]))]
        for source, steps in paths:
            if len(steps) == 2:
                degrees = steps[0].sum(axis=1)[:, None]
                parts += [_mean([one], degrees), _mean(steps, _columns(dataset, source, OTHERS))]
            if source == target:
                parts.append(_mean_labels(dataset, steps, seed))
    x = np.hstack(parts)
    return x[:, ~np.isnan(x[dataset.splits["train"]]).all(axis=0)]


def scores(dataset: Dataset, seed: int) -> dict[str, float]:
    """The task's main metric, by scikit-learn, as `valid_<metric>` and `test_<metric>`."""
    x, y, task = aggregates(dataset, seed), dataset.labels.numpy(), dataset.task
    train, valid = (dataset.splits[split].numpy() for split in ("train", "valid"))
    options: dict[str, Any] = {"random_state": seed, "max_iter": 500, "early_stopping": True}
    options["min_samples_leaf"] = min(20, len(train) // 20)

    def fitted(model: Any, y: NDArray) -> Any:
        seen = valid if isinstance(task, Regression) else valid[np.isin(y[valid], y[train])]
        return model.fit(x[train], y[train], X_val=x[seen], y_val=y[seen])

    def classifier() -> Any:
        return ensemble.HistGradientBoostingClassifier(l2_regularization=1, **options)

    if isinstance(task, Regression):
        model = fitted(ensemble.HistGradientBoostingRegressor("absolute_error", **options), y)
        predicted, score = model.predict(x), metrics.mean_absolute_error
    elif isinstance(task, MultiLabel):
        chances = np.zeros(y.shape)
        for index in np.flatnonzero(y[train].any(axis=0)):
            chances[:, index] = fitted(classifier(), y[:, index]).predict_proba(x)[:, 1]
        predicted = (chances > 0.5) | (chances == chances.max(axis=1, keepdims=True))

        def score(true: NDArray, found: NDArray) -> float:
            return metrics.jaccard_score(true, found, average="samples")
    elif task.outputs == 2:
        predicted, score = fitted(classifier(), y).predict_proba(x)[:, 1], metrics.roc_auc_score
    else:
        predicted, score = fitted(classifier(), y).predict(x), metrics.accuracy_score
    splits = {split: dataset.splits[split].numpy() for split in ("valid", "test")}
    name = task.metrics[0].name
    return {f"{s}_{name}": float(score(y[rows], predicted[rows])) for s, rows in splits.items()}


def _columns(dataset: Dataset, node_type: str, most: int) -> NDArray:
    if node_type not in dataset.features:
        return np.zeros((dataset.counts[node_type], 0))
    x = sparse.csc_array(to_matrix(dataset.features[node_type]))
    return x[:, np.argsort(-np.diff(x.indptr), kind="stable")[:most]].toarray()


def _mean(steps: list[sparse.csr_array], x: NDArray, counted: NDArray | None = None) -> NDArray:
    """Over the ends of all walks along `steps` that start at a `counted` node; NaN without one."""
    x = np.column_stack([x, np.ones(len(x))]) * (1 if counted is None else counted[:, None])
    for step in steps:
        x = step @ x
    return x[:, :-1] / np.where(x[:, -1:] > 0, x[:, -1:], np.nan)


def _mean_labels(dataset: Dataset, steps: list[sparse.csr_array], seed: int) -> NDArray:
    y, train = dataset.task.training_labels().numpy(), dataset.splits["train"].numpy()
    if isinstance(dataset.task, Regression):
        y = np.nan_to_num(y)[:, None]
    elif y.ndim == 1:
        y = np.eye(dataset.task.outputs)[y]
    folds = np.full(len(y), -1)
    folds[train] = np.random.default_rng(seed).integers(FOLDS, size=len(train))
    found = _mean(steps, y, folds >= 0)
    for fold in range(FOLDS):
        found[folds == fold] = _mean(steps, y, (folds >= 0) & (folds != fold))[folds == fold]
    return found
