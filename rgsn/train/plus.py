"""`model=rgsn-plus`: one rule for its settings, from a data set's size."""

import math

from rgsn.graph import Dataset
from rgsn.settings import (
    ModelSettings,
    OptimizerSettings,
    SamplerSettings,
    Settings,
    TrainSettings,
    Tricks,
)

MANY_LABELS = 10_000  # from here on, noise in the steps matters more than overfitting
LABELLED_SHARE = 0.2
BATCH = 1024
STEPS = 500  # of a stage with many labels, in at least FEWEST_EPOCHS
FEWEST_EPOCHS = 6
PRIOR = 1.0  # the L2 penalty, times the number of labels


def plus_settings(dataset: Dataset) -> Settings:
    """Validation data then chooses the epoch and the stage."""
    labelled, classes = len(dataset.splits["train"]), dataset.classes
    many, target = labelled >= MANY_LABELS, dataset.target
    # Beside features, a few labels are more noise than signal.
    labels = target not in dataset.features or labelled >= LABELLED_SHARE * dataset.counts[target]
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
    tricks = Tricks(norm=False, ft=False, paths=True, labels=labels, stages=1 if many else 2)
    if many:
        epochs = max(round(STEPS * BATCH / labelled), FEWEST_EPOCHS)
        optimizer = OptimizerSettings(lr=0.01, eps=1e-8, one_cycle=True)
        train = TrainSettings(epochs=epochs, early_stopping=False)
    else:
        # The loss of a multi-label task is a mean over its classes too.
        penalty = PRIOR / labelled / (classes if dataset.multi_label else 1)
        optimizer = OptimizerSettings(lr=0.01, eps=1e-8, weight_decay=penalty, decoupled=False)
        train = TrainSettings(epochs=200, patience=30, patience_steps=30, select_by="loss")
    sampler = SamplerSettings(name="rows", batch_size=BATCH)
    return Settings(model, tricks, sampler=sampler, optimizer=optimizer, train=train)
