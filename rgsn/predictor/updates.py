"""The two ways in which `Live` follows a change: incrementally, or by a full pass."""

import copy
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import torch
import torch.nn.functional as F
from torch import Tensor

from rgsn.dataset import Dataset
from rgsn.graph import Block
from rgsn.graph.editable import Change
from rgsn.graph.edits import edited, with_mirrors
from rgsn.graph.growing import NO_IDS
from rgsn.graph.ids import Ids
from rgsn.graph.summaries import summary_matrices
from rgsn.graph.tallies import Tallies
from rgsn.infer.incremental import Incremental, Outcome, differ
from rgsn.infer.newcomers import input_vectors
from rgsn.predictor import frames
from rgsn.predictor.known import IdList, KnownNodes
from rgsn.predictor.matching import check_spelling, note_new_nodes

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
        stored: what `state` gave; None starts with one full pass.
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
            ids = _id_lists(self.dataset)
            if self.dataset.multigraph or self.summarised:
                self.tallies = Tallies.of(self.dataset)
        else:
            if stored["tallies"]:
                self.tallies = Tallies(self.dataset, stored["tallies"])
            engine = Incremental(network, weights, stored["engine"])
            ids = {name: IdList(*parts) for name, parts in stored["ids"].items()}
        self.engine, self.known = engine, KnownNodes(ids, lambda name: engine.present[name].rows)
        self.outputs, self.drift = engine.logits, engine.drift

    def state(self) -> dict[str, Any]:
        """As `snapshots.save` takes it."""
        ids = {name: each.state() for name, each in self.known.ids.items()}
        tallies = self.tallies and self.tallies.state()
        return {"engine": self.engine.state(), "ids": ids, "tallies": tallies}

    def add(self, change: Change) -> tuple[Outcome, list[str]]:
        """As `apply`, for rows that tables have gained. Also returns what `matched` would note."""
        notes = []
        for name, ids in self.known.ids.items():
            present, trained = self.known.present(name), self.dataset.counts[name]
            present = F.pad(present, (0, len(ids) - len(present)))
            present[change.added_nodes.get(name, [])] = True
            if present[trained:].any():
                numbers = present.nonzero()[:, 0]
                places = numbers.where(numbers < trained, -1)
                if not present[:trained].all():
                    check_spelling(ids.text.filter(present.numpy()), places, self.dataset, name)
                notes += note_new_nodes(name, places)
        return self.apply(change), notes

    def apply(self, change: Change) -> Outcome:
        """Makes a change whose edges are listed in one direction."""
        if self.tallies is None:
            return self.engine.apply(with_mirrors(self.origins, change))
        return self.engine.apply(self.tallies.apply(change, self.engine.graph))

    def follow(self, newer: Dataset) -> Outcome:
        """Finds and makes the change that leads to `newer`."""
        numbers, added, removed = {}, {}, {}
        for name, ids in self.known.ids.items():
            numbers[name] = found = torch.from_numpy(ids.number(frames.ids_of(newer, name)))
            added[name] = found[self.known.absent(name, found)]
            removed[name] = self.known.missing(name, found)
        features = {name: (numbers[name], rows) for name, rows in newer.features.items()}
        gained, lost, columns, whole = {}, {}, {}, _block(newer)
        for relation, lists in self.engine.graph.into.items():
            ends = numbers[relation[0]], numbers[relation[2]]
            gained[relation], lost[relation], weights = lists.compare(whole.edges[relation], *ends)
            columns[relation] = {} if weights is None else {"weights": weights}
        sizes = {name: len(ids) for name, ids in self.known.ids.items()}
        summaries = self.tallies.follow(newer, numbers, sizes) if self.tallies else {}
        return self.engine.apply(Change(added, removed, features, gained, lost, columns, summaries))


class FullPassUpdates:
    """For any model: keeps the current graph, and predicts on all of it after each change."""

    def __init__(self, predictor: "Predictor", stored: dict[str, Any] | None) -> None:
        self.predictor = predictor
        self.notes: list[str] = stored.get("notes", []) if stored else []
        if stored is None:
            if (extra := predictor.network.path_inputs) is not None and extra.values is None:
                predictor.network.propagate_inputs(predictor.dataset)  # `open_run` may put it off
            self._keep(predictor.dataset, predictor.infer().logits.cpu())
        else:
            self._keep(Dataset.from_plain(stored["dataset"]), stored["outputs"])

    def state(self) -> dict[str, Any]:
        """As `snapshots.save` takes it."""
        return {"dataset": self.current.to_plain(), "outputs": self.kept, "notes": self.notes}

    def outputs(self, nodes: Tensor) -> Tensor:
        """The outputs of those target nodes."""
        return self.kept[nodes]

    def drift(self) -> None:
        """Not tracked here."""

    def apply(self, change: Change) -> Outcome:
        """Makes a change whose edges are listed in one direction."""
        return self.add(change)[0]

    def add(self, change: Change) -> tuple[Outcome, list[str]]:
        """As `apply`. Also returns what `matched` notes."""
        nodes = *change.added_nodes.values(), *change.removed_nodes.values()
        if not (
            any(map(len, nodes)) or change.features or change.added_edges or change.removed_edges
        ):
            return Outcome(NO_IDS, 0, False), self.notes
        current, (fields, kept) = self.current, edited(self.current, change)
        ids = {n: Ids.of(each.text.take(kept[n].numpy())) for n, each in self.known.ids.items()}
        targets, years = kept[current.target], current.years
        if years is not None:  # a new node is of the latest year
            years = torch.cat([years, years.max()[None]])[targets.clamp(max=len(years))]
        task = current.task.unlabelled(len(targets))
        newer = replace(current, **fields, ids=ids, years=years, task=task)
        return self.follow(newer), self.notes

    def follow(self, newer: Dataset) -> Outcome:
        """Predicts on `newer`, and compares with the last outputs."""
        moved_to, target = self.predictor.on(replace(newer, notes=[])), newer.target
        after = moved_to.infer().logits.cpu()
        places = torch.from_numpy(self.known.ids[target].find(frames.ids_of(newer, target)))
        moved = self.known.absent(target, places)
        moved[~moved] = differ(self.kept[places[~moved]], after[~moved])
        self._keep(newer, after)
        self.notes = moved_to.dataset.notes
        return Outcome(moved.nonzero()[:, 0], len(after), True)

    def _keep(self, current: Dataset, outputs: Tensor) -> None:
        self.current, self.kept = current, outputs
        present = {name: torch.ones(n, dtype=torch.bool) for name, n in current.counts.items()}
        self.known = KnownNodes(_id_lists(current), present.__getitem__)


def _block(dataset: Dataset) -> Block:
    """Where repeats count, any edge may come to have a weight."""
    return dataset.block().with_weights() if dataset.multigraph else dataset.block()


def _id_lists(dataset: Dataset) -> dict[str, IdList]:
    return {name: IdList.of(frames.ids_of(dataset, name)) for name in dataset.counts}
