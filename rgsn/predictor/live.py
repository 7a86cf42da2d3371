"""Predictions that follow a changing graph, under the user's ids."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd
import torch
from torch import Tensor

from rgsn.data import versions
from rgsn.data.tables.spec import Spec, read_spec
from rgsn.errors import DataError, SettingError
from rgsn.graph import snapshots, store
from rgsn.infer.incremental import Outcome
from rgsn.outputs import OverwriteError
from rgsn.predictor import frames
from rgsn.predictor.additions import read_additions
from rgsn.predictor.changes import Edges, Nodes, read_change
from rgsn.predictor.known import positions_by_order
from rgsn.predictor.live_formats import FORMAT, upgraded
from rgsn.predictor.transfer import Newer, read_newer
from rgsn.predictor.updates import FullPassUpdates, IncrementalUpdates, has_shortcut
from rgsn.temporal.examples import as_of_end
from rgsn.temporal.timing import added_types

if TYPE_CHECKING:
    from rgsn.predictor.predictor import Predictor


class Update(NamedTuple):
    """What one change did.

    Attributes:
        predictions: those of the nodes whose output moved, as `predict` gives them.
        recomputed: how many vectors were computed again, over all layers.
        full_pass: whether the last layer ran for every node.
        drift: how far one of SIM's weights would be from its frozen value; None if not tracked.
        notes: what `update_to` found in reading, such as how many ids are new.
    """

    predictions: pd.DataFrame
    recomputed: int
    full_pass: bool
    drift: float | None
    notes: Sequence[str] = ()


class Live:
    """Predictions that follow changes to the graph. `Predictor.live` makes one.

    After any changes, `predict` equals that of `Predictor.on` the changed graph. R-GCN and R-GSN
    recompute only what a change can reach; other models make a full pass.
    """

    def __init__(self, predictor: "Predictor", stored: dict[str, Any] | None = None) -> None:
        self.trained, self.dataset = predictor.original, predictor.original.dataset
        kind = IncrementalUpdates if _is_incremental(predictor) else FullPassUpdates
        is_timed = bool(self.dataset.timing)
        start = self.trained.on(as_of_end(self.dataset)) if is_timed else self.trained
        self.updates = kind(start, stored)
        self._base: snapshots.Base | None = None
        # The files that the graph was last read from, unless it has been changed otherwise since.
        tables = stored and stored.get("tables")
        self._tables = versions.Version.from_plain(tables) if tables else None

    @staticmethod
    def load(path: Path | str, predictor: "Predictor", mapped: bool = False) -> "Live":
        """Opens what `save` wrote.

        Args:
            path: the file.
            predictor: with the trained network that the file was made with.
            mapped: reads only what is used. Saving to `path` then writes only what has changed,
                into `<path>.changes`. Meanwhile no other program may write into the file.
        """
        path = Path(path).expanduser()
        with snapshots.opening(path, FORMAT, "a saved update", mapped) as (stored, base):
            if stored["trained"] != _identity(predictor.original):
                raise DataError(f"{path} belongs to another trained network. Delete it.")
            live = Live(predictor, upgraded(stored))
        live._base = base if mapped else None
        return live

    def save(self, path: Path | str) -> None:
        """Writes the current graph and outputs to `path`. It replaces only an earlier such file."""
        path = Path(path).expanduser()
        if path.exists() and "trained" not in store.keys_of(path):
            raise OverwriteError(f"{path} is not a saved update, so it is kept. Write elsewhere.")
        tables = self._tables and self._tables.to_plain()
        state = {"trained": _identity(self.trained), "tables": tables} | self.updates.state()
        snapshots.save(path, FORMAT, state, self._base)

    def predict(self, nodes: object = None, top: int | None = None) -> pd.DataFrame:
        """As `Predictor.predict`, from the outputs that are kept."""
        target, known = self.dataset.target, self.updates.known
        if nodes is None:
            return self._frame(known.present(target).nonzero()[:, 0], top)
        return self._frame(known.numbers(target, nodes), top)

    def update(
        self,
        nodes: Nodes | None = None,
        add_edges: Edges | None = None,
        remove_edges: Edges | None = None,
        remove_nodes: Mapping[str, Iterable[object]] | None = None,
    ) -> Update:
        """Changes the graph, and returns the predictions that moved. A fault changes nothing.

        Args:
            nodes: new nodes, and nodes whose features change. For a type with features, a frame
                with the ids as its index; for any other, the ids.
            add_edges: (source id, target id) pairs by relation. Reverses follow. An edge that
                exists counts once more. Any weight and columns follow the ids, or are a frame's.
            remove_edges: pairs, which go with all their repeats, before any edge is added.
            remove_nodes: ids by type. Their edges go with them.
        """
        if self.dataset.timing:
            raise SettingError("On a timed graph, changes need their times. Use update_to.")
        if self.dataset.patterns:
            raise SettingError("Patterns define some of this graph's relations. Use update_to.")
        known, parts = self.updates.known, (nodes, add_edges, remove_edges, remove_nodes)
        with known.forgetting_on_error():
            given: list[Any] = [part or {} for part in parts]
            outcome = self.updates.apply(read_change(self.dataset, known, *given))
        self._tables = None
        return self._report(outcome)

    def update_to(self, newer: Newer, features: str | None = None) -> Update:
        """As `update`, for the changes that lead to a whole newer version of the graph.

        The arguments are those of `Predictor.on`. Of files that were read here before, only those
        that differ are read again, and of those that were appended to, only the new rows.
        """
        is_plain = not (self.dataset.timing or self.dataset.patterns)
        spec = read_spec(newer) if is_plain and isinstance(newer, str | Path | Mapping) else None
        files = spec and versions.compare(spec, self._tables)
        if not (spec and files and (update := self._add_rows(spec, files))):
            with self.updates.known.forgetting_on_error():
                dataset = as_of_end(read_newer(newer, self.dataset, features))
                update = self._report(self.updates.follow(dataset), dataset.notes)
        self._tables = files.version if files and files.is_current() else None
        return update

    def _add_rows(self, spec: Spec, files: versions.Comparison) -> Update | None:
        """The update from just the tables that have changed; None if all must be read."""
        known = self.updates.known
        with suppress(DataError), known.forgetting_on_error():
            if files.changed is not None:
                change = read_additions(spec, files.changed, self.dataset, known)
                if not files.is_current():
                    raise DataError("A table was written to while it was read.")
                return self._report(*self.updates.add(change))
        return None

    def _report(self, outcome: Outcome, notes: Sequence[str] = ()) -> Update:
        predictions, drift = self._frame(outcome.changed, None), self.updates.drift()
        return Update(predictions, outcome.recomputed, outcome.full_pass, drift, notes)

    def _frame(self, numbers: Tensor, top: int | None) -> pd.DataFrame:
        text = self.updates.known.ids[self.dataset.target].text.take(numbers.numpy())
        ids = frames.as_ids(text.to_pylist(), self.dataset)
        if isinstance(self.updates, IncrementalUpdates):  # whose nodes keep training's numbers
            places = numbers.where(numbers < len(self.dataset.labels), -1)
        elif self.dataset.target in added_types(self.dataset):  # the present is no example yet
            places = torch.full_like(numbers, -1)
        else:
            trained = frames.ids_of(self.dataset, self.dataset.target)
            places = torch.from_numpy(positions_by_order(ids, trained))
        outputs = self.updates.outputs(numbers)
        return frames.predictions(self.trained.task, ids, places, outputs, top)


def _is_incremental(predictor: "Predictor") -> bool:
    return has_shortcut(predictor.original) and not predictor.dataset.timing


def _identity(predictor: "Predictor") -> list[Any]:
    starts = [part.flatten()[:4].tolist() for part in predictor.network.parameters()]
    return [predictor.dataset.fingerprint, *starts]
