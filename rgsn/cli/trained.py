"""The options of the commands that use a trained run."""

import sys
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from omegaconf import MISSING

from rgsn.cli import options

if TYPE_CHECKING:
    from rgsn.predictor.predictor import Predictor

Options = TypeVar("Options")


@dataclass
class NewerTables:
    path: str | None = None


@dataclass
class Plugins:
    within: str | None = None
    across: str | None = None


@dataclass
class RunOptions:
    run: str = MISSING
    dataset: NewerTables = field(default_factory=NewerTables)
    model: Plugins = field(default_factory=Plugins)
    device: str = "auto"

    def folder(self) -> Path:
        from rgsn.predictor.predictor import find_run

        return find_run(Path(self.run).expanduser())

    def as_trained(self) -> "Predictor":
        from rgsn.predictor.predictor import Predictor

        if (folder := self.folder()) != Path(self.run).expanduser():
            print(f"Using {folder}", file=sys.stderr)
        return Predictor.load(folder, self.device, **asdict(self.model))

    def predictor(self) -> "Predictor":
        predictor = self.as_trained()
        return predictor if self.dataset.path is None else predictor.on(self.dataset.path)


def parse(schema: type[Options], arguments: list[str]) -> Options:
    """`dataset=tables` says nothing here, but is what users have typed to train."""
    return options.parse(schema, [a for a in arguments if a != "dataset=tables"])


def output(name: str) -> Path:
    """Checked before any work is done."""
    from rgsn.data.tables.write import format_of

    format_of(path := Path(name).expanduser())
    return path
