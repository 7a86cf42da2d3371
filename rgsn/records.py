"""Records of finished runs and of data sets. Tables and figures are made from these alone.

Records get published, so they hold no path, user name or host name.
"""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from rgsn.errors import DataError
from rgsn.files import write_text
from rgsn.metric import ACCURACY, LOSS, MACRO_F1, Metric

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

    @property
    def seed(self) -> int:
        return self.config["seed"]

    def write(self, path: Path) -> None:
        values = {name: json.dumps(value) for name, value in asdict(self).items()}
        epochs = ",\n".join(f"    {json.dumps(epoch)}" for epoch in self.history)
        _write(path, FORMAT, values | {"history": f"[\n{epochs}\n  ]"})

    @staticmethod
    def read(path: Path) -> "Record":
        with _reading(path, FORMAT, "Delete it to train that run again.") as fields:
            record = Record(**fields)
            # What every table reads: better to fail here, where the file can be named.
            int(record.seed), record.data["name"], record.data["origin"]
            for split in ("valid", "test"):
                float(record.metrics[f"{split}_{record.task_metrics[0].name}"])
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
    classes: int
    splits: dict[str, int]

    def write(self, path: Path) -> None:
        _write(
            path,
            STATISTICS_FORMAT,
            {name: json.dumps(value) for name, value in asdict(self).items()},
        )

    @staticmethod
    def read(path: Path) -> "Statistics":
        with _reading(path, STATISTICS_FORMAT, "Run the command that made it again.") as fields:
            return Statistics(**fields)


def _write(path: Path, version: int, values: dict[str, str]) -> None:
    """A line for each field, which keeps diffs of results readable."""
    lines = ",\n".join(
        f'  "{name}": {value}' for name, value in ({"format": version} | values).items()
    )
    write_text(path, f"{{\n{lines}\n}}\n")


@contextmanager
def _reading(path: Path, version: int, remedy: str) -> Iterator[dict[str, Any]]:
    try:
        fields = json.loads(path.read_bytes())
        check_format(path, fields.pop("format"), version)
        yield fields
    except (ValueError, TypeError, LookupError, AttributeError) as error:
        raise DataError(f"{path} is damaged ({error!r}). {remedy}") from error


def check_format(path: Path, found: int, known: int) -> None:
    if found > known:
        raise DataError(
            f"{path} has format {found}, from a newer rgsn. This one reads up to {known}."
        )
