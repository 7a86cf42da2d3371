"""Records of finished runs and of data sets. Tables and figures are made from these alone.

Records get published, so they hold no path, user name or host name.
"""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rgsn.errors import DataError
from rgsn.files import write_text
from rgsn.metric import ACCURACY, LOSS, MACRO_F1, Metric, find

FORMAT = 2  # format 1 has no `task` or `baseline`: all of its runs were of classification
STATISTICS_FORMAT = 1
STATISTICS = "statistics.json"


def task_entry(name: str, metrics: Iterable[Metric]) -> dict[str, Any]:
    """A record's `task`."""
    return {"name": name, "metrics": [metric._asdict() for metric in metrics]}


@dataclass(frozen=True)
class Record:
    """A finished run. docs/formats.md describes each field."""

    recipe: str  # a hash of the config less its seed, the data and the training code
    finished: str  # ISO 8601, UTC
    config: dict[str, Any]
    data: dict[str, str]  # name, origin
    parameters: int
    metrics: dict[str, float]
    best_epoch: int
    seconds: dict[str, float]
    peak_memory_bytes: dict[str, int]
    provenance: dict[str, Any]
    history: list[dict[str, float]]
    task: dict[str, Any] = field(
        default_factory=lambda: task_entry("classification", [ACCURACY, MACRO_F1, LOSS])
    )
    baseline: dict[str, float] = field(default_factory=dict)  # the trivial baseline's `metrics`

    @property
    def task_metrics(self) -> list[Metric]:
        """The kinds of score that the task names, its main one first."""
        return [Metric(**metric) for metric in self.task["metrics"]]

    def metric(self, name: str) -> Metric:
        """The direction and unit of a score in `metrics` or `history`, such as `test_mae`."""
        return find(name, self.task_metrics)

    @property
    def seed(self) -> int:
        """The run's random seed."""
        return self.config["seed"]

    def write(self, path: Path) -> None:
        """Saves the record as JSON, with a line for each field and each epoch."""
        values = {name: json.dumps(value) for name, value in vars(self).items()}
        epochs = ",\n".join(f"    {json.dumps(epoch)}" for epoch in self.history)
        _write(path, FORMAT, values | {"history": f"[\n{epochs}\n  ]"})

    @staticmethod
    def read(path: Path) -> "Record":
        """Opens a record of this or any earlier format."""
        with reading(path, FORMAT, "Delete it to train that run again.") as fields:
            return Record.of(fields)

    @staticmethod
    def of(fields: dict[str, Any]) -> "Record":
        """A record from stored fields. Fails now if it lacks one that every table reads."""
        record = Record(**fields)
        int(record.seed), record.data["name"], record.data["origin"]
        for split in ("valid", "test"):
            float(record.metrics[record.task_metrics[0].on(split).name])
        return record


@dataclass(frozen=True)
class Statistics:
    """A data set's counts."""

    name: str
    origin: str
    fingerprint: str
    nodes: dict[str, int]
    features: dict[str, int]
    edges: list[tuple[str, str, str, int]]  # as published: source type, name, target type, count
    metapaths: list[tuple[list[str], int]]  # node types, instances
    target: str
    classes: int  # 0 if the task predicts numbers or links
    splits: dict[str, int]

    def write(self, path: Path) -> None:
        """Saves the counts as JSON."""
        values = {name: json.dumps(value) for name, value in vars(self).items()}
        _write(path, STATISTICS_FORMAT, values)

    @staticmethod
    def read(path: Path) -> "Statistics":
        """Opens counts that `write` saved."""
        with reading(path, STATISTICS_FORMAT, "Run the command that made it again.") as fields:
            return Statistics(**fields)


def _write(path: Path, version: int, values: dict[str, str]) -> None:
    """Writes a line for each field, which keeps diffs of results readable."""
    lines = ",\n".join(
        f'  "{name}": {value}' for name, value in ({"format": version} | values).items()
    )
    write_text(path, f"{{\n{lines}\n}}\n")


@contextmanager
def reading(path: Path, version: int, remedy: str) -> Iterator[dict[str, Any]]:
    """The fields of a JSON file of format `version` or older.

    If the block cannot make sense of them, the error names the file and the `remedy`.
    """
    try:
        fields = json.loads(path.read_bytes())
        check_format(path, fields.pop("format"), version)
        yield fields
    except (ValueError, TypeError, LookupError, AttributeError) as error:
        raise DataError(f"{path} is damaged ({error!r}). {remedy}") from error


def check_format(path: Path, found: int, known: int) -> None:
    """Refuses a file that a newer release wrote."""
    if found > known:
        raise DataError(
            f"{path} has format {found}, from a newer rgsn. This one reads up to {known}."
        )
