"""What the two kinds of classification share: named classes, and self-training."""

from abc import abstractmethod
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from rgsn.errors import DataError
from rgsn.settings import check_choice
from rgsn.tasks.base import Task

MOST_CLASSES = 10_000
CHUNK_VALUES = 2**20  # logits that are ranked at once


@dataclass(frozen=True, eq=False)
class ClassTask(Task):
    """A task whose outputs are a logit for each class.

    Args:
        classes: how many there are.
        class_names: what predictions call them; by default their numbers.
    """

    classes: int
    class_names: list[str] = field(default_factory=list)

    @property
    def outputs(self) -> int:
        return self.classes

    @abstractmethod
    def probabilities(self, logits: Tensor) -> Tensor:
        """Each class's probability."""

    @abstractmethod
    def log_odds(self, logits: Tensor, index: int) -> Tensor:
        """Of the class `index`, for each row."""

    @abstractmethod
    def predicted_counts(self, logits: Tensor) -> Tensor:
        """How many classes are predicted for each row."""

    @abstractmethod
    def confidence(self, logits: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """For self-training: each row's soft label, how sure it is, and its group of rivals."""

    @abstractmethod
    def best_threshold(self, logits: Tensor, labels: Tensor) -> dict[str, float]:
        """For `calibration`: from which log-odds a label is predicted, if that is to be chosen."""

    def calibrated(self, logits: Tensor) -> Tensor:
        """`logits` times the fitted scale, with the fitted shift on the odds of a yes."""
        if not self.calibration:
            return logits
        return self.calibration["scale"] * logits + self.calibration["shift"] * self._shifted(
            logits
        )

    def fit_calibration(self, outputs: Tensor, labels: Tensor) -> dict[str, float]:
        """Temperature scaling, with Platt's shift where the answers are yes or no.

        A prior holds both near no change, which matters on a small or separable split.
        """
        shifted = self._shifted(outputs)

        def penalised_loss(values: NDArray) -> tuple[float, NDArray]:
            with torch.enable_grad():
                at = torch.tensor(values, requires_grad=True)
                loss = self.loss(at[0].exp() * outputs + at[1] * shifted, labels)
                total = loss * len(labels) + at.square().sum() / 2
                return total.item(), torch.autograd.grad(total, at)[0].numpy()

        from scipy.optimize import minimize  # slow to import

        bounds = [(-5, 5), (-20, 20)]
        scale, shift = minimize(penalised_loss, np.zeros(2), jac=True, bounds=bounds, tol=1e-4).x
        found = {"scale": float(np.exp(scale)), "shift": float(shift)}
        logits = replace(self, calibration=found).calibrated(outputs)
        return found | self.best_threshold(logits, labels)

    def predictions(self, outputs: Tensor, top: int | None) -> tuple[Tensor, dict[str, NDArray]]:
        """`label` and `probability`: a row for each predicted class, or the `top` likeliest."""
        size, parts = max(CHUNK_VALUES // self.classes, 1), []
        for index, logits in enumerate(map(self.calibrated, outputs.split(size))):
            counts = torch.full((len(logits),), top) if top else self.predicted_counts(logits)
            most = min(int(counts.max()) if len(counts) else 1, self.classes)
            merits = logits if top else self.merits(logits)
            _, ranked = merits.max(1, keepdim=True) if most == 1 else merits.topk(most, dim=1)
            kept = torch.arange(most) < counts[:, None]
            chances = self.probabilities(logits).gather(1, ranked).double()
            parts.append((index * size + kept.nonzero()[:, 0], ranked[kept], chances[kept]))
        rows, classes, chances = (torch.cat(part) for part in zip(*parts, strict=True))
        return rows, {"label": self._names[classes.numpy()], "probability": chances.numpy()}

    def merits(self, logits: Tensor) -> Tensor:
        """By what the predicted classes are ranked."""
        return logits

    def evidence(self, outputs: Tensor, label: str | None) -> tuple[str, Tensor]:
        """The log-odds of `label`, by default of the predicted class."""
        outputs = self.calibrated(outputs)
        names = [str(name) for name in self._names]
        label = names[int(self.merits(outputs)[0].argmax())] if label is None else label
        check_choice("label", label, names)
        return label, self.log_odds(outputs.double(), names.index(label))

    def pseudo_labels(self, outputs: Tensor, share: float) -> Tensor:
        """The surest `share` is taken within each group, so easy classes crowd out no hard one."""
        labels = self.training_labels()
        rows, others = self.label_rows(labels), (~self.is_labelled(labels)).nonzero()[:, 0]
        soft_labels, sureness, groups = self.confidence(outputs.cpu()[others].float())
        order = sureness.argsort(descending=True, stable=True)
        order = order[groups[order].argsort(stable=True)]
        sizes = groups.bincount()
        ranks = torch.arange(len(order)) - (sizes.cumsum(0) - sizes)[groups[order]]
        chosen = order[ranks < share * sizes[groups[order]]]
        rows[others[chosen]] = soft_labels[chosen].half()
        return rows

    def check(self, count: int) -> None:
        super().check(count)
        if self.splits and not 1 <= self.classes <= MOST_CLASSES:
            raise DataError(f"there are {self.classes:,} classes; the limit is {MOST_CLASSES:,}.")

    def _shifted(self, logits: Tensor) -> Tensor:
        """1 for each output that calibration shifts."""
        return logits.new_ones(self.classes)

    @property
    def _names(self) -> NDArray:
        return np.array(self.class_names, object) if self.class_names else np.arange(self.classes)
