"""The record of a finished run. Tables and figures are made from records alone.

Records get published, so they hold no path, user name or host name.
"""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from rgsn.errors import DataError
from rgsn.files import write_text

FORMAT = 1


@dataclass(frozen=True)
class Record:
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

    @property
    def seed(self) -> int:
        return self.config["seed"]

    def write(self, path: Path) -> None:
        """A line for each field and for each epoch, which keeps diffs of results readable."""
        fields = {"format": FORMAT} | asdict(self)
        epochs = ",\n".join(f"    {json.dumps(epoch)}" for epoch in self.history)
        values = {name: json.dumps(value) for name, value in fields.items()}
        values["history"] = f"[\n{epochs}\n  ]"
        lines = ",\n".join(f'  "{name}": {value}' for name, value in values.items())
        write_text(path, f"{{\n{lines}\n}}\n")

    @staticmethod
    def read(path: Path) -> "Record":
        try:
            fields = json.loads(path.read_bytes())
            check_format(path, fields.pop("format"), FORMAT)
            record = Record(**fields)
            int(record.seed), record.data["name"], record.data["origin"]
            float(record.metrics["valid_accuracy"]), float(record.metrics["test_accuracy"])
        except (ValueError, TypeError, KeyError, AttributeError) as error:
            raise DataError(
                f"{path} is damaged ({error!r}). Delete it to train that run again."
            ) from error
        return record


def check_format(path: Path, found: int, known: int) -> None:
    if found > known:
        raise DataError(
            f"{path} has format {found}, from a newer rgsn. This one reads up to {known}."
        )
