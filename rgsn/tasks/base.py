"""What training, evaluation and prediction ask of a task."""

from abc import ABC, abstractmethod
from dataclasses import MISSING, dataclass, field, fields, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from rgsn.errors import DataError, SettingError
from rgsn.graph import check_ids
from rgsn.metric import Metric
from rgsn.settings import check_choice

SPLITS = ("train", "valid", "test")
_TASKS: dict[str, type["Task"]] = {}


@dataclass(frozen=True, eq=False)
class Task(ABC):
    """Labels for the nodes of one type, and how a network's outputs for them are judged.

    A subclass is a frozen dataclass with a `name` and the abstract methods. Its fields are saved
    with the graph, so they must be tensors or plain data.

    Args:
        target: the node type whose nodes are the examples.
        labels: one entry for each of those nodes; `unknown` where it has no label.
        splits: int64 node numbers for "train", "valid" and "test". Empty on a graph that is only
            predicted on.
        main_metric: the name of a publisher's own metric, which then comes first.
        calibration: what `fit_calibration` gave. Scores and predictions apply it.
    """

    target: str
    labels: Tensor
    splits: dict[str, Tensor]
    main_metric: str | None = field(default=None, kw_only=True)
    calibration: dict[str, float] = field(default_factory=dict, kw_only=True)

    name: ClassVar[str]  # in records and saved graphs
    unknown: ClassVar[float] = -1  # stands in `labels` for a label that is not known

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            _TASKS[cls.name] = cls

    @property
    @abstractmethod
    def outputs(self) -> int:
        """The width of the network's head: how many numbers it gives for an example."""

    @property
    @abstractmethod
    def metrics(self) -> list[Metric]:
        """What `score` gives. The first is printed, and chooses the best epoch. One is `LOSS`."""

    @abstractmethod
    def loss(self, outputs: Tensor, labels: Tensor) -> Tensor:
        """The mean loss of a batch over its known labels; 0 if it has none.

        Mask the others by multiplying, not by indexing: a GPU replays this with fixed shapes.
        """

    @abstractmethod
    def score(self, outputs: Tensor, labels: Tensor) -> dict[str, float]:
        """The value of each of `metrics`, for examples that all have a label."""

    @abstractmethod
    def constant_output(self, labels: Tensor) -> Tensor:
        """The trivial baseline: the best single output for the training split's `labels`."""

    @abstractmethod
    def predictions(self, outputs: Tensor, top: int | None) -> tuple[Tensor, dict[str, NDArray]]:
        """The table that `predict` writes: the example of each of its rows, and its columns."""

    def fit_calibration(self, outputs: Tensor, labels: Tensor) -> dict[str, float]:
        """`calibration`, from a trained model's outputs on the validation split."""
        return {}

    def truth(self, labels: Tensor) -> dict[str, NDArray]:
        """The columns in which `predict` shows these true labels."""
        return {}

    def evidence(self, outputs: Tensor, label: str | None) -> tuple[str | None, Tensor]:
        """For `explain`: a class and its log-odds in each row of `outputs`, or None and a value.

        The first row is the prediction itself, and the others lack one cause each. By default
        the value is the first column of `predictions`.
        """
        if label is not None:
            raise SettingError("label picks a class, but this model predicts a number.")
        columns = self.predictions(outputs, None)[1]
        return None, torch.as_tensor(next(iter(columns.values()))).double()

    def label_rows(self, labels: Tensor) -> Tensor:
        """For label propagation: each label as a float16 row of shares, or of -1 if unknown."""
        raise SettingError(f"The {self.name} task has no `label_rows`, which tricks.labels needs.")

    def pseudo_labels(self, outputs: Tensor, share: float) -> Tensor:
        """For self-training: `label_rows` of the training labels and the surest predictions."""
        raise SettingError(
            f"The {self.name} task has no `pseudo_labels`, which tricks.stages needs."
        )

    def metric(self, name: str | None = None) -> Metric:
        """The one of `metrics` that has this name; by default the first."""
        named = {metric.name: metric for metric in self.metrics}
        check_choice("train.select_by", name or self.metrics[0].name, named)
        return named[name or self.metrics[0].name]

    def is_labelled(self, labels: Tensor) -> Tensor:
        """Which rows of `labels` hold a known label."""
        known = (labels != self.unknown) & (labels == labels)  # NaN differs from itself
        return known if known.dim() == 1 else known.any(1)

    def training_labels(self) -> Tensor:
        """The labels with all but the training split's hidden: the only ones a step is given."""
        train = self.splits["train"]
        return torch.full_like(self.labels, self.unknown).index_put((train,), self.labels[train])

    def unlabelled(self, count: int) -> Self:
        """The same task on `count` other nodes, of which no label is known."""
        labels = self.labels.new_full((count, *self.labels.shape[1:]), self.unknown)
        return replace(self, labels=labels, splits={})

    @cached_property
    def split_names(self) -> NDArray:
        """For each target node, the name of its split, or None."""
        names = np.full(len(self.labels), None, object)
        for split, nodes in self.splits.items():
            names[nodes.numpy()] = split
        return names

    def baseline(self) -> dict[str, float]:
        """The scores of `constant_output`, as `valid_<metric>` and `test_<metric>`."""
        output = self.constant_output(self.labels[self.splits["train"]])
        scores: dict[str, float] = {}
        for split in ("valid", "test"):
            nodes = self.splits[split]
            scores |= self.score_split(split, output.expand(len(nodes), -1), nodes)
        return scores

    def score_split(self, split: str, outputs: Tensor, nodes: Tensor) -> dict[str, float]:
        """`score` for the `outputs` of `nodes`, with the split's name before each metric's."""
        scores = self.score(outputs, self.labels[nodes].to(outputs.device))
        return {f"{split}_{name}": value for name, value in scores.items()}

    def check(self, count: int) -> None:
        """Raises a `DataError` unless this task can be learned on `count` target nodes."""
        if len(self.labels) != count:
            raise DataError(f"{count:,} {self.target} nodes, but {len(self.labels):,} labels.")
        if not self.splits:
            return
        for split in SPLITS:
            if not len(check_ids(self.splits[split], count, f"the {split} split")):
                raise DataError(f"the {split} split is empty.")
        uses = torch.cat([self.splits[split] for split in SPLITS]).bincount()
        if uses.max() > 1:
            raise DataError(
                f"{self.target} {int(uses.argmax())} is listed in the splits more than once."
            )

    def _main_first(self, metrics: list[Metric]) -> list[Metric]:
        return sorted(metrics, key=lambda metric: metric.name != self.main_metric)

    def to_plain(self) -> dict[str, Any]:
        """The task's name and fields, less the optional ones that are empty."""
        return {"task": self.name} | {
            part.name: getattr(self, part.name)
            for part in fields(self)
            if part.default is part.default_factory is MISSING
            or getattr(self, part.name) not in (None, [], {})
        }

    @staticmethod
    def from_plain(plain: dict[str, Any]) -> "Task":
        """The inverse of `to_plain`. Other keys are passed over."""
        if (kind := _TASKS.get(plain["task"])) is None:
            raise DataError(f"The task {plain['task']} is unknown. Import its class first.")
        return kind(**{part.name: plain[part.name] for part in fields(kind) if part.name in plain})
