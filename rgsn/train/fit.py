"""`rgsn.fit`: training one model, and perhaps a challenger beside it."""

import math
from collections.abc import Callable
from dataclasses import replace

from rgsn.dataset import Dataset
from rgsn.errors import DivergenceError
from rgsn.settings import ModelSettings, Settings, TrainSettings, Tricks
from rgsn.tasks.links import LinkTask
from rgsn.train.loop import Epoch, Fit, train_network
from rgsn.train.resume import Saver

# A challenger is dropped if, after so many steps, its loss is over so many times the champion's.
TRIAL_STEPS, TRIAL_RATIO = 80, 1.25
STEPS_BETWEEN_EVALUATIONS = 10
MARGIN = 0.98  # of the champion's validation loss, which the challenger must get below
SOLVED = 0.02  # of the trivial baseline's loss; below it, nothing is left to gain
HOW_IT_RUNS = "capture", "compile", "deterministic", "host_memory"


class _FarBehindError(Exception):
    """Ends a challenger's training."""


def fit(
    dataset: Dataset,
    settings: Settings | None = None,
    on_epoch: Callable[[Epoch], None] = lambda epoch: None,
    saver: Saver | None = None,
) -> Fit:
    """Trains a model, and returns it as it was at its best validation epoch.

    torch's random state and settings are left alone. Under torchrun every process must call it.

    Args:
        dataset: the graph and its task.
        settings: the model and how it is trained; by default R-GSN.
        on_epoch: is given each epoch's loss, validation scores and times.
        saver: keeps the state so that training can resume. Without one nothing is written.
    """
    settings = settings or Settings()
    if isinstance(dataset.task, LinkTask):
        from rgsn.train.links import train_links  # which brings in Numba

        return train_links(dataset, settings, on_epoch, saver or Saver())
    champion = train_network(dataset, settings, on_epoch, saver or Saver())
    if not settings.train.challenger:
        return champion
    winner = _challenger(dataset, settings, champion.metrics["valid_loss"]) or champion
    winner.metrics["rgsn_chosen"] = float(winner is not champion)
    return winner


def _challenger(dataset: Dataset, champion: Settings, loss: float) -> Fit | None:
    """R-GSN, if its validation loss is clearly below `loss`.

    It sees what aggregates cannot, such as two columns of one neighbour together. A short trial
    shows whether that matters on this graph.
    """
    if dataset.timing or loss < SOLVED * dataset.task.baseline()["valid_loss"]:
        return None
    settings = Settings(seed=champion.seed, device=champion.device, evaluation=champion.evaluation)
    steps = math.ceil(len(dataset.splits["train"]) / settings.sampler.batch_size)  # in an epoch
    shared = "trees", "label_paths", "path_length"
    settings.tricks = Tricks(ft_dropout=0.2, **{n: getattr(champion.tricks, n) for n in shared})
    settings.model = ModelSettings(input_width=64, dropout=0.2)
    settings.optimizer = replace(settings.optimizer, lr=0.01)
    settings.train = TrainSettings(
        epochs=champion.train.epochs,
        patience=4,
        patience_steps=200,
        select_by="loss",
        evaluate_every=max(STEPS_BETWEEN_EVALUATIONS // steps, 1),
        **{name: getattr(champion.train, name) for name in HOW_IT_RUNS},
    )
    losses = []

    def on_epoch(epoch: Epoch) -> None:
        losses.append(epoch.get("valid_loss", math.inf))
        if epoch["epoch"] * steps >= TRIAL_STEPS and min(losses) > TRIAL_RATIO * loss:
            raise _FarBehindError

    try:
        result = train_network(dataset, settings, on_epoch, Saver())
    except (_FarBehindError, DivergenceError):
        return None
    return result if result.metrics["valid_loss"] < MARGIN * loss else None
