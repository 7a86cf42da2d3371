"""Regression: each node has a number."""

from dataclasses import dataclass, field

import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from rgsn.errors import DataError, SettingError
from rgsn.metric import LOSS, Metric
from rgsn.tasks.base import Task

LINEAR_RANGE = 3.0  # median deviations from the median, within which the scale is about linear
HUBER = 0.1  # of the scaled values; below it the absolute error is rounded off
BINS = 6  # over which a value is spread, to be propagated like a class


@dataclass(frozen=True, eq=False)
class Regression(Task):
    """`labels` holds each node's value as a float64, or NaN.

    The network predicts asinh((value - median) / spread), standardised. That is linear near the
    median and logarithmic in the tails, so a few huge values do not swamp training. The loss is
    the absolute error there. Its optimum is the median, which the transform keeps.

    Args:
        scaling: the transform's constants. By default they are fitted to the training split.
    """

    scaling: dict[str, float] = field(default_factory=dict)

    name = "regression"
    unknown = torch.nan

    def __post_init__(self) -> None:
        if self.splits and not self.scaling:
            self.check(len(self.labels))
            self.scaling.update(_fit_scaling(self.labels[self.splits["train"]]))

    @property
    def outputs(self) -> int:
        return 1

    @property
    def metrics(self) -> list[Metric]:
        errors = [Metric(name, higher_is_better=False, percent=False) for name in ("mae", "rmse")]
        return [*errors, Metric("r2", percent=False), LOSS]

    def scaled(self, values: Tensor) -> Tensor:
        """`values` as the network predicts them."""
        at = self.scaling
        return ((values - at["centre"]) / at["spread"]).asinh() / at["scale"]

    def values(self, outputs: Tensor) -> Tensor:
        """The inverse of `scaled`. It goes at most the training values' range beyond them."""
        at = self.scaling
        values = (outputs[:, 0].double() * at["scale"]).sinh() * at["spread"] + at["centre"]
        return values.clamp(2 * at["least"] - at["most"], 2 * at["most"] - at["least"])

    def loss(self, outputs: Tensor, labels: Tensor) -> Tensor:
        known, wanted = ~labels.isnan(), self.scaled(labels).nan_to_num().to(outputs)
        each = F.smooth_l1_loss(outputs[:, 0], wanted, reduction="none", beta=HUBER)
        return (each * known).sum() / known.sum().clamp(min=1)

    def score(self, outputs: Tensor, labels: Tensor) -> dict[str, float]:
        errors = self.values(outputs) - labels
        squared, variance = float(errors.square().mean()), float(labels.var(correction=0))
        return {
            "mae": float(errors.abs().mean()),
            "rmse": squared**0.5,
            "r2": 1 - squared / variance if variance else 0.0,
            "loss": float(self.loss(outputs, labels)),
        }

    def constant_output(self, labels: Tensor) -> Tensor:
        """The median."""
        return self.scaled(_median(labels))[None]

    def predictions(self, outputs: Tensor, top: int | None) -> tuple[Tensor, dict[str, NDArray]]:
        """`value`, in a row for each node."""
        if top is not None:
            raise SettingError("top lists the likeliest classes, but this model predicts a number.")
        return torch.arange(len(outputs)), {"value": self.values(outputs).numpy()}

    def truth(self, labels: Tensor) -> dict[str, NDArray]:
        return {"true_value": labels.numpy()}

    def label_rows(self, labels: Tensor) -> Tensor:
        """Each value is shared between the two nearest of `BINS` points."""
        low, high = self.scaled(torch.tensor([self.scaling["low"], self.scaling["high"]])).tolist()
        places = ((self.scaled(labels) - low) / ((high - low) or 1)).clamp(0, 1) * (BINS - 1)
        return (1 - (places[:, None] - torch.arange(BINS)).abs()).clamp(min=0).nan_to_num(-1).half()

    def check(self, count: int) -> None:
        super().check(count)
        for split, nodes in self.splits.items():
            if not self.labels[nodes].isfinite().all():
                raise DataError(f"the {split} split has a blank or infinite value.")
        if self.splits and len(self.labels[self.splits["train"]].unique()) < 2:
            raise DataError("all the training values are the same, so there is nothing to learn.")


def _median(values: Tensor) -> Tensor:
    ordered = values.sort().values
    return (ordered[len(values) // 2] + ordered[(len(values) - 1) // 2]) / 2


def _fit_scaling(values: Tensor) -> dict[str, float]:
    centre, ordered, tail = _median(values), values.sort().values, len(values) // 200
    spread = LINEAR_RANGE * _median((values - centre)[values != centre].abs())
    scale = ((values - centre) / spread).asinh().square().mean().sqrt()
    ends = {"least": ordered[0], "low": ordered[tail], "high": ordered[-1 - tail]}
    found = {"centre": centre, "spread": spread, "scale": scale, "most": ordered[-1]} | ends
    return {name: float(value) for name, value in found.items()}
