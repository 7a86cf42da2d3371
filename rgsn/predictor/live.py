"""Predictions that follow a changing graph, under the user's ids."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd
import torch
from torch import Tensor

from rgsn.data.names import forgetting_on_error, positions
from rgsn.errors import DataError, SettingError
from rgsn.graph import store
from rgsn.infer.incremental import Outcome
from rgsn.outputs import OverwriteError
from rgsn.predictor import frames
from rgsn.predictor.changes import Edges, Nodes, read_change
from rgsn.predictor.transfer import Newer, read_newer
from rgsn.predictor.updates import FullPassUpdates, IncrementalUpdates, has_shortcut
from rgsn.temporal.examples import as_of_end
from rgsn.temporal.timing import added_types

if TYPE_CHECKING:
    from rgsn.predictor.predictor import Predictor

FORMAT = 2  # format 1 is for R-GCN and R-GSN alone, without weights and degrees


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

    @staticmethod
    def load(path: Path | str, predictor: "Predictor") -> "Live":
        """Opens what `save` wrote.

        Args:
            path: the file.
            predictor: with the trained network that the file was made with.
        """
        copies = _is_incremental(predictor)
        with store.opening(Path(path), FORMAT, "a saved update", mapped=copies) as stored:
            if stored["trained"] != _identity(predictor.original):
                raise DataError(f"{path} belongs to another trained network. Delete it.")
            return Live(predictor, stored)

    def save(self, path: Path | str) -> None:
        """Writes the current graph and outputs to `path`. It replaces only an earlier such file."""
        path = Path(path).expanduser()
        if path.exists() and "trained" not in store.keys_of(path):
            raise OverwriteError(f"{path} is not a saved update, so it is kept. Write elsewhere.")
        values = {"trained": _identity(self.trained)} | self.updates.to_plain()
        store.save_plain(path, FORMAT, values)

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
        with forgetting_on_error(*known.names.values()):
            given: list[Any] = [part or {} for part in parts]
            return self._report(self.updates.apply(read_change(self.dataset, known, *given)))

    def update_to(self, newer: Newer, features: str | None = None) -> Update:
        """As `update`, for the changes that lead to a whole newer version of the graph.

        The arguments are those of `Predictor.on`.
        """
        with forgetting_on_error(*self.updates.known.names.values()):
            dataset = as_of_end(read_newer(newer, self.dataset, features))
            return self._report(self.updates.follow(dataset))._replace(notes=dataset.notes)

    def _report(self, outcome: Outcome) -> Update:
        predictions = self._frame(outcome.changed, None)
        return Update(predictions, outcome.recomputed, outcome.full_pass, self.updates.drift())

    def _frame(self, numbers: Tensor, top: int | None) -> pd.DataFrame:
        names = self.updates.known.names[self.dataset.target].names
        ids = frames.as_ids([names[number] for number in numbers.tolist()], self.dataset)
        if isinstance(self.updates, IncrementalUpdates):  # whose nodes keep training's numbers
            places = numbers.where(numbers < len(self.dataset.labels), -1)
        elif self.dataset.target in added_types(self.dataset):  # the present is no example yet
            places = torch.full_like(numbers, -1)
        else:
            places = torch.tensor(positions(ids, frames.ids_of(self.dataset, self.dataset.target)))
        outputs = self.updates.outputs(numbers)
        return frames.predictions(self.trained.task, ids, places, outputs, top)


def _is_incremental(predictor: "Predictor") -> bool:
    return has_shortcut(predictor.original) and not predictor.dataset.timing


def _identity(predictor: "Predictor") -> list[Any]:
    starts = [part.flatten()[:4].tolist() for part in predictor.network.parameters()]
    return [predictor.dataset.fingerprint, *starts]
