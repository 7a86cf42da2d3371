"""The two ways in which `Live` follows a change: incrementally, or by a full pass."""

import copy
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import torch
from torch import Tensor

from rgsn.dataset import Dataset
from rgsn.graph import Block
from rgsn.graph.editable import Change
from rgsn.graph.edits import edited, with_mirrors
from rgsn.graph.ids import Ids
from rgsn.graph.summaries import summary_matrices
from rgsn.graph.tallies import Tallies
from rgsn.infer.incremental import Incremental, Outcome, differ
from rgsn.infer.newcomers import input_vectors
from rgsn.predictor import frames
from rgsn.predictor.changes import KnownNodes

if TYPE_CHECKING:
    from rgsn.predictor.predictor import Predictor


def has_shortcut(predictor: "Predictor") -> bool:
    """Whether it has four-step layers on the graph as it is, and nothing derived from all of it.

    The least and the largest value in an edge column cannot be updated either.
    """
    network = predictor.network
    tables = predictor.dataset.edge_tables.values() if network.inputs.summarised_types else ()
    plain = network.appended is None and network.path_inputs is None
    plain &= all(table.features is None for table in tables)
    return plain and network.model.family == "relational"


class IncrementalUpdates:
    """Keeps every layer's output, on the CPU, and recomputes only what a change can reach.

    Args:
        predictor: on the graph of training.
        stored: what `to_plain` gave; None starts with one full pass.
    """

    def __init__(self, predictor: "Predictor", stored: dict[str, Any] | None) -> None:
        self.dataset, network = predictor.dataset, predictor.network
        if predictor.device.type != "cpu":
            network = copy.deepcopy(network).cpu()
        weights = [{name: w.cpu() for name, w in layer.items()} for layer in predictor.weights]
        self.origins, self.summarised = self.dataset.origins, network.inputs.summarised_types
        self.tallies: Tallies | None = None  # not needed if an edge either exists or does not
        if stored is None:
            counts, features = self.dataset.counts, self.dataset.features
            with torch.no_grad():
                vectors = {name: input_vectors(network, features, name) for name in counts}
            summaries = summary_matrices(self.dataset, self.summarised)
            engine = Incremental.start(network, weights, _block(self.dataset), vectors, summaries)
            ids = _text_ids(self.dataset)
            if self.dataset.multigraph or self.summarised:
                numbers = {name: torch.arange(count) for name, count in counts.items()}
                self.tallies = Tallies.of(self.dataset, numbers, counts)
        else:
            if stored.get("tallies"):
                self.tallies = Tallies(self.dataset, stored["tallies"])
            engine = Incremental(network, weights, stored["engine"])
            ids = {name: text.split("\0")[1:] for name, text in stored["ids"].items()}
        self.engine, self.known = engine, KnownNodes(ids, lambda name: engine.present[name].rows)
        self.outputs, self.drift = engine.logits, engine.drift

    def to_plain(self) -> dict[str, Any]:
        """The state as tensors and plain data."""
        ids = {name: "\0".join(["", *names.names]) for name, names in self.known.names.items()}
        tallies = self.tallies and self.tallies.to_plain()
        return {"engine": self.engine.to_plain(), "ids": ids, "tallies": tallies}

    def apply(self, change: Change) -> Outcome:
        """Makes a change whose edges are listed in one direction."""
        if self.tallies is None:
            return self.engine.apply(with_mirrors(self.origins, change))
        return self.engine.apply(self.tallies.apply(change, self.engine.graph))

    def follow(self, newer: Dataset) -> Outcome:
        """Finds and makes the change that leads to `newer`."""
        numbers, added, removed = {}, {}, {}
        for name, names in self.known.names.items():
            numbers[name] = found = torch.from_numpy(names.number(frames.ids_of(newer, name)))
            added[name], present = found[self.known.absent(name, found)], self.known.present(name)
            gone = present.index_fill(0, found[found < len(present)], False)
            removed[name] = gone.nonzero()[:, 0]
        features = {name: (numbers[name], rows) for name, rows in newer.features.items()}
        gained, lost, columns, whole = {}, {}, {}, _block(newer)
        for relation, lists in self.engine.graph.into.items():
            edges, targets = whole.edges[relation].edge_list()
            after = torch.stack(
                [numbers[relation[0]][edges.sources], numbers[relation[2]][targets]]
            )
            gained[relation], lost[relation], weights = lists.compare(after, edges.weights)
            columns[relation] = {} if weights is None else {"weights": weights}
        summaries = {
            name: (numbers[name], rows)
            for name, rows in summary_matrices(newer, self.summarised).items()
        }
        for name, (ids, rows) in summaries.items():  # a removed node has no edges, should it return
            padding = rows.new_zeros(len(removed[name]), rows.shape[1])
            summaries[name] = torch.cat([ids, removed[name]]), torch.cat([rows, padding])
        change = Change(added, removed, features, gained, lost, columns, summaries)
        outcome = self.engine.apply(change)
        self.tallies = self.tallies and Tallies.of(newer, numbers, self.engine.graph.sizes)
        return outcome


class FullPassUpdates:
    """For any model: keeps the current graph, and predicts on all of it after each change."""

    def __init__(self, predictor: "Predictor", stored: dict[str, Any] | None) -> None:
        self.predictor = predictor
        if stored is None:
            self._keep(predictor.dataset, predictor.infer().logits.cpu())
        else:
            self._keep(Dataset.from_plain(stored["dataset"]), stored["outputs"])

    def to_plain(self) -> dict[str, Any]:
        """The state as tensors and plain data."""
        return {"dataset": self.current.to_plain(), "outputs": self.kept}

    def outputs(self, nodes: Tensor) -> Tensor:
        """The outputs of those target nodes."""
        return self.kept[nodes]

    def drift(self) -> None:
        """Not tracked here."""

    def apply(self, change: Change) -> Outcome:
        """Makes a change whose edges are listed in one direction."""
        current, (fields, kept) = self.current, edited(self.current, change)
        ids = {
            name: Ids.of(pa.array(names.names, pa.large_string()).take(kept[name].numpy()))
            for name, names in self.known.names.items()
        }
        targets, years = kept[current.target], current.years
        if years is not None:  # a new node is of the latest year
            years = torch.cat([years, years.max()[None]])[targets.clamp(max=len(years))]
        task = current.task.unlabelled(len(targets))
        return self.follow(replace(current, **fields, ids=ids, years=years, task=task))

    def follow(self, newer: Dataset) -> Outcome:
        """Predicts on `newer`, and compares with the last outputs."""
        after = self.predictor.on(newer).infer().logits.cpu()
        target = newer.target
        places = torch.from_numpy(self.known.names[target].find(frames.ids_of(newer, target)))
        moved = self.known.absent(target, places)
        moved[~moved] = differ(self.kept[places[~moved]], after[~moved])
        self._keep(newer, after)
        return Outcome(moved.nonzero()[:, 0], len(after), True)

    def _keep(self, current: Dataset, outputs: Tensor) -> None:
        self.current, self.kept = current, outputs
        present = {name: torch.ones(n, dtype=torch.bool) for name, n in current.counts.items()}
        self.known = KnownNodes(_text_ids(current), present.__getitem__)


def _block(dataset: Dataset) -> Block:
    """Where repeats count, any edge may come to have a weight."""
    return dataset.block().with_weights() if dataset.multigraph else dataset.block()


def _text_ids(dataset: Dataset) -> dict[str, list[str]]:
    return {n: frames.ids_of(dataset, n).cast("large_string").to_pylist() for n in dataset.counts}
