"""The settings of rgsn-plus on a timed graph, where it reads as-of features."""

from dataclasses import replace

from rgsn.dataset import Dataset
from rgsn.settings import (
    ModelSettings,
    OptimizerSettings,
    SamplerSettings,
    Settings,
    TrainSettings,
    Tricks,
)

STEPS, FEWEST_EPOCHS, MOST_EPOCHS = 400, 4, 30
PRIOR = 30.0  # the L2 penalty, times the number of examples: most of the many columns are noise


def timed_settings(dataset: Dataset, model: ModelSettings) -> Settings:
    """One rule for every size, from rgsn-plus's usual `model`.

    Known labels are among the features, and nothing self-trains.
    """
    count = len(dataset.splits["train"])
    batch = min(max(count // 16, 32), 512)
    epochs = min(max(round(STEPS * batch / count), FEWEST_EPOCHS), MOST_EPOCHS)
    return Settings(
        replace(model, width=128, activation="relu", dropout=0.3),
        Tricks(norm=False, ft=False, paths=True),
        sampler=SamplerSettings(name="rows", batch_size=batch),
        optimizer=OptimizerSettings(
            lr=0.003, eps=1e-8, weight_decay=PRIOR / count, decoupled=False, one_cycle=True
        ),
        train=TrainSettings(epochs=epochs, early_stopping=False, select_by="loss"),
    )
