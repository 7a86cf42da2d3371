"""`model=rgsn-plus`: one rule for its settings, from a data set's size and its validation split."""

import math
from copy import deepcopy
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from rgsn.dataset import Dataset
from rgsn.paths.choice import choose_feature_paths, choose_label_paths, degrees_help
from rgsn.paths.features import path_features
from rgsn.paths.labels import label_features, label_paths
from rgsn.paths.timed import timed_settings
from rgsn.settings import (
    ModelSettings,
    OptimizerSettings,
    SamplerSettings,
    Settings,
    TrainSettings,
    Tricks,
)
from rgsn.tasks import MultiLabel, Task
from rgsn.tasks.classes import ClassTask
from rgsn.tasks.links import FOLDS, SHORTLIST, LinkRanking, LinkTask

MANY_LABELS = 10_000  # from here on, noise in the steps matters more than overfitting
LABELLED_SHARE = 0.2
BATCH = 1024
STEPS = 500  # of a stage with many labels, in at least FEWEST_EPOCHS
FEWEST_EPOCHS = 6
PRIOR = 1.0  # the L2 penalty, times the number of labels
PROBED = 2000  # nodes of each split, at most

_chosen: WeakKeyDictionary[Dataset, Tricks] = WeakKeyDictionary()


def auto_settings(dataset: Dataset) -> Settings:
    """The settings of `model=auto`, the default on users' graphs.

    It trains rgsn-plus, boosted trees and, briefly, R-GSN. Validation data chooses one of the two
    networks, and its blend with the trees.
    """
    settings = plus_settings(dataset)
    settings.model.name, settings.tricks.trees = "auto", True
    settings.train.challenger = True
    return settings


def plus_settings(dataset: Dataset) -> Settings:
    """The settings of `model=rgsn-plus` for a data set, from its size and its validation split.

    In training, validation data also chooses the epoch and the stage.
    """
    if isinstance(dataset.task, LinkTask):
        return _link_settings(dataset.task)
    labelled, classes = len(dataset.splits["train"]), dataset.task.outputs
    many = labelled >= MANY_LABELS
    model = ModelSettings(
        name="rgsn-plus",
        family="fused",
        within="mean",
        own="none",
        depth=1,
        input_width=None,
        width=min(max(2 ** round(math.log2(3 * classes)), 128 if many else 64), 512),
        activation="elu",
        dropout=0.1 if many else 0.5,
    )
    if dataset.timing:
        return timed_settings(dataset, model)
    tricks = deepcopy(_inputs(dataset))
    tricks.stages = (1 if many else 2) if isinstance(dataset.task, ClassTask) else 0
    if many:
        epochs = max(round(STEPS * BATCH / labelled), FEWEST_EPOCHS)
        optimizer = OptimizerSettings(lr=0.01, eps=1e-8, one_cycle=True)
        train = TrainSettings(epochs=epochs, early_stopping=False)
    else:
        # The loss of a multi-label task is a mean over its classes too.
        penalty = PRIOR / labelled / (classes if isinstance(dataset.task, MultiLabel) else 1)
        optimizer = OptimizerSettings(lr=0.01, eps=1e-8, weight_decay=penalty, decoupled=False)
        train = TrainSettings(epochs=200, patience=30, patience_steps=30, select_by="loss")
    sampler = SamplerSettings(name="rows", batch_size=BATCH)
    return Settings(model, tricks, sampler=sampler, optimizer=optimizer, train=train)


def _link_settings(task: LinkTask) -> Settings:
    """For links, an MLP reads the scores of each pair's meta-paths."""
    examples = len(task.splits["train"])
    if isinstance(task, LinkRanking):  # each fold has a shortlist for each of its sources
        sources = len(task.links["sources"][task.splits["train"]].unique())
        examples = min(examples, FOLDS * sources) * min(SHORTLIST, task.sizes[1])
    epochs = min(max(round(3 * STEPS * BATCH / examples), 4), 40)
    return Settings(
        ModelSettings(name="rgsn-plus", family="mlp", input_width=None, dropout=0.1),
        Tricks(norm=False, ft=False, paths=True, degrees=False),
        optimizer=OptimizerSettings(lr=0.01, eps=1e-8, weight_decay=0.1, one_cycle=True),
        train=TrainSettings(epochs=epochs, early_stopping=False, select_by="loss"),
    )


def _inputs(dataset: Dataset) -> Tricks:
    """Which paths are read, and whether labels travel along them."""
    if dataset not in _chosen:
        tricks = Tricks(norm=False, ft=False, paths=True)
        if type(dataset.task).label_rows is Task.label_rows:  # no labels to propagate or probe
            return tricks
        if dataset.origin == "user":
            tricks.degrees = degrees_help(dataset)
            tricks.feature_paths = choose_feature_paths(dataset, tricks)
            tricks.label_paths = choose_label_paths(dataset, tricks)
        tricks.labels = _labels_help(dataset, tricks)
        _chosen[dataset] = tricks
    return _chosen[dataset]


def _labels_help(dataset: Dataset, tricks: Tricks) -> bool:
    """Beside good features a few propagated labels are noise, so then they must beat those."""
    task, target = dataset.task, dataset.target
    if not dataset.features or len(task.splits["train"]) / len(task.labels) >= LABELLED_SHARE:
        return True
    known = task.label_rows(task.training_labels())
    labels = label_features(
        dataset, target, known, label_paths(dataset, target, known.shape[1], tricks)
    )
    features = path_features(dataset, target, tricks).values.flatten(1)
    return _ridge_error(dataset, labels) < _ridge_error(dataset, features)


def _ridge_error(dataset: Dataset, inputs: Tensor) -> float:
    """On the validation split, of a ridge regression on the training split."""
    parts = dataset.splits["train"], dataset.splits["valid"]
    train, valid = (ids[:: math.ceil(len(ids) / PROBED)] for ids in parts)
    x, held = (inputs[ids].double() for ids in (train, valid))
    y, wanted = (dataset.task.label_rows(dataset.labels[i]).double() for i in (train, valid))
    x, held, usual = x - x.mean(0), held - x.mean(0), y.mean(0)
    gram = x @ x.T
    gram += torch.eye(len(x)) * (gram.diagonal().mean() + 1e-12)
    predicted = held @ (x.T @ torch.linalg.solve(gram, y - usual)) + usual
    return float((predicted - wanted).square().mean())
