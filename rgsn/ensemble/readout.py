"""From a network's outputs to predictions: a blend with trees, then the task's calibration."""

from dataclasses import dataclass, field, replace
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from rgsn.dataset import Dataset
from rgsn.ensemble.columns import tree_columns
from rgsn.ensemble.trees import grow_trees, suits_trees, tree_outputs
from rgsn.settings import Settings, Tricks
from rgsn.tasks import Task

SHARES = [step / 10 for step in range(11)]
# Each data set's latest trees, which a challenger shares.
_grown: WeakKeyDictionary[Dataset, tuple[object, list[str]]] = WeakKeyDictionary()


@dataclass(frozen=True)
class Readout:
    """What is chosen on validation after a network is trained. The default changes nothing."""

    calibration: dict[str, float] = field(default_factory=dict)  # as `Task.calibration`
    trees: list[str] = field(default_factory=list)
    tree_share: float = 0.0  # of the blend

    @staticmethod
    def fit(dataset: Dataset, settings: Settings, outputs: Tensor) -> "Readout":
        """From the network's `outputs` on the validation split.

        Published data sets keep their protocol, so only users' graphs are calibrated.
        """
        task, valid = dataset.task, dataset.splits["valid"]
        labels, outputs = task.labels[valid], outputs.cpu()

        def calibrated(blend: Tensor) -> dict[str, float]:
            return task.fit_calibration(blend, labels) if dataset.origin == "user" else {}

        if not (settings.tricks.trees and suits_trees(task)):
            return Readout(calibrated(outputs))
        columns = tree_columns(dataset, settings.tricks)
        if not columns.values.numel():
            return Readout(calibrated(outputs))
        if _grown.get(dataset, (None,))[0] != (key := (columns.causes, settings.seed)):
            _grown[dataset] = key, grow_trees(task, columns, settings.seed)
        trees = _grown[dataset][1]
        other = tree_outputs(trees, task, columns.values[valid]).to(outputs)

        def loss_with(share: float) -> float:
            blend = outputs.lerp(other, share)
            return replace(task, calibration=calibrated(blend)).score(blend, labels)["loss"]

        share = min(SHARES, key=loss_with)
        return Readout(calibrated(outputs.lerp(other, share)), trees if share else [], share)

    def task_of(self, dataset: Dataset) -> Task:
        """The data set's task, with this calibration."""
        return replace(dataset.task, calibration=self.calibration)

    def blend(self, dataset: Dataset, tricks: Tricks, nodes: Tensor, outputs: Tensor) -> Tensor:
        """The network's `outputs` for the target `nodes`, with the trees' share mixed in."""
        if not self.trees:
            return outputs
        return self.with_trees(dataset.task, tree_columns(dataset, tricks).values[nodes], outputs)

    def with_trees(self, task: Task, rows: Tensor, outputs: Tensor) -> Tensor:
        """As `blend`, from the `rows` that the trees read."""
        return torch.lerp(
            outputs, tree_outputs(self.trees, task, rows).to(outputs), self.tree_share
        )
