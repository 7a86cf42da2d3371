"""The options of the commands that use a trained run."""

import sys
import warnings
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import rgsn
from rgsn.cli import options
from rgsn.errors import DataError
from rgsn.outputs import check_output
from rgsn.runs.folder import find_run

if TYPE_CHECKING:
    from rgsn.predictor.predictor import Predictor

Options = TypeVar("Options")


@dataclass
class NewerTables:
    """`dataset.path`: the graph.yaml to predict on, instead of the graph of training."""

    path: str | None = None


@dataclass
class Plugins:
    """Where the run's plug-ins are, if it has any."""

    within: str | None = None
    across: str | None = None


@dataclass
class RunOptions:
    """What `predict`, `embed`, `explain` and `update` share."""

    run: str = "runs"
    dataset: NewerTables = field(default_factory=NewerTables)
    model: Plugins = field(default_factory=Plugins)
    device: str = "auto"
    at: str | None = None

    @cached_property
    def folder(self) -> Path:
        """The run to use. Among runs of several graphs, one of `dataset.path`'s."""
        return find_run(Path(self.run).expanduser(), self.dataset.path, self._fingerprint)

    def _fingerprint(self) -> str:
        try:
            return rgsn.from_tables(str(self.dataset.path)).fingerprint
        except DataError:  # tables without labels, say, which no run was trained on
            return "none"

    def as_trained(self) -> "Predictor":
        """The run on the graph that it was trained on."""
        from rgsn.predictor.predictor import open_run

        warnings.filterwarnings("ignore", ".* new since training")  # `show_notes` says it
        if (folder := self.folder) != Path(self.run).expanduser():
            print(f"Using {folder}", file=sys.stderr)
        is_own_graph = self.dataset.path is None
        return open_run(
            folder, self.device, mapped=True, propagate=is_own_graph, **asdict(self.model)
        )

    def predictor(self) -> "Predictor":
        """The run on `dataset.path` and as of `at`, if those are given."""
        predictor = self.as_trained()
        if self.dataset.path is not None:
            predictor = predictor.on(self.dataset.path)
            show_notes(predictor.dataset.notes)
        return predictor if self.at is None else predictor.at(self.at)


def show_notes(notes: Iterable[str]) -> None:
    """Prints what reading newer tables found, such as how many of their ids are new."""
    for note in notes:
        print(note, file=sys.stderr)


def parse(schema: type[Options], arguments: list[str]) -> Options:
    """Fills `schema`. It passes over `dataset=tables`, which users have typed to train."""
    return options.parse(schema, [a for a in arguments if a != "dataset=tables"])


def output(name: str) -> Path:
    """The path of a table to write, whose format and place are checked before any work."""
    from rgsn.data.tables.write import format_of

    format_of(path := Path(name).expanduser())
    check_output(path)
    return path
