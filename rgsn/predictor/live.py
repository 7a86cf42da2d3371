"""Predictions that follow a changing graph, under the user's ids."""

import copy
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from rgsn.data.names import Names, forgetting_on_error
from rgsn.data.tables.encoders import encode
from rgsn.data.tables.read import Table
from rgsn.dataset import Dataset
from rgsn.errors import DataError, SettingError
from rgsn.graph import Block, Features, Relation, store
from rgsn.graph.editable import Pairs
from rgsn.graph.schema import REVERSE
from rgsn.infer.incremental import Change, Incremental
from rgsn.infer.newcomers import input_vectors
from rgsn.nn import Network, RelationWeights
from rgsn.predictor import frames
from rgsn.predictor.predictor import Predictor
from rgsn.predictor.transfer import Newer, read_newer

FORMAT = 1
Edges = Mapping[str | Relation, Iterable[tuple[object, object]]]


class Update(NamedTuple):
    predictions: pd.DataFrame  # of the nodes whose output moved
    recomputed: int  # vectors, over all layers
    full_pass: bool  # whether so much was affected that the last layer ran for every node
    drift: float  # the furthest that one of SIM's weights would be from its frozen value


class Live:
    """After any changes, `predict` equals that of `Predictor.on` the changed graph."""

    def __init__(
        self, predictor: Predictor, engine: Incremental, ids: dict[str, list[str]]
    ) -> None:
        self.dataset, self.engine, self.network = predictor.dataset, engine, engine.network
        self.names = {name: Names(text) for name, text in ids.items()}

    @staticmethod
    def start(predictor: Predictor) -> "Live":
        original = predictor.original
        (network, weights), dataset = _on_cpu(original), original.dataset
        with torch.no_grad():
            vectors = {
                name: input_vectors(network, dataset.features, name) for name in dataset.counts
            }
        engine = Incremental.start(network, weights, Block.of(dataset.graph), vectors)
        live = Live(original, engine, {name: _text_ids(dataset, name) for name in dataset.counts})
        if predictor is not original:
            live.update_to(predictor.dataset)
        return live

    @staticmethod
    def load(path: Path | str, predictor: Predictor) -> "Live":
        """What `save` wrote, for the same trained network."""
        network, weights = _on_cpu(predictor.original)
        with store.opening(Path(path), FORMAT, "a saved update", mapped=True) as stored:
            if stored["trained"] != _identity(network, predictor.original.dataset):
                raise DataError(f"{path} belongs to another trained network. Delete it.")
            engine = Incremental(network, weights, stored["engine"])
            ids = {name: text.split("\0")[1:] for name, text in stored["ids"].items()}
            return Live(predictor.original, engine, ids)

    def save(self, path: Path | str) -> None:
        values = {
            "trained": _identity(self.network, self.dataset),
            "engine": self.engine.to_plain(),
            "ids": {name: "\0".join(["", *names.names]) for name, names in self.names.items()},
        }
        store.save_plain(Path(path), FORMAT, values)

    def predict(self, nodes: object = None, top: int | None = None) -> pd.DataFrame:
        """As `Predictor.predict`, from the outputs that are kept."""
        target = self.network.target
        if nodes is None:
            return self._frame(self.engine.present[target].rows.nonzero()[:, 0], top)
        return self._frame(self._existing(target, frames.listed(nodes)), top)

    def update(
        self,
        nodes: Mapping[str, pd.DataFrame | Iterable[object]] | None = None,
        add_edges: Edges | None = None,
        remove_edges: Edges | None = None,
        remove_nodes: Mapping[str, Iterable[object]] | None = None,
    ) -> Update:
        """Changes nothing unless all of it is valid.

        Args:
            nodes: new nodes, and nodes whose features change. For a type with features, a frame
                with the ids as its index; for any other, the ids.
            add_edges: (source id, target id) pairs by relation. Reverses follow.
            remove_edges: likewise. These go first.
            remove_nodes: ids by type. Their edges go with them.
        """
        if self.dataset.patterns:
            raise SettingError("Patterns define some of this graph's relations. Use update_to.")
        with forgetting_on_error(*self.names.values()):
            change = self._change(
                nodes or {}, add_edges or {}, remove_edges or {}, remove_nodes or {}
            )
        return self._apply(change)

    def update_to(self, newer: Newer, features: str = "feat") -> Update:
        """Finds the changes by comparing with a whole newer version, as `Predictor.on` takes it."""
        with forgetting_on_error(*self.names.values()):
            change = self._difference(read_newer(newer, self.dataset, features))
        return self._apply(change)

    def _change(
        self,
        nodes: Mapping[str, pd.DataFrame | Iterable[object]],
        add_edges: Edges,
        remove_edges: Edges,
        remove_nodes: Mapping[str, Iterable[object]],
    ) -> Change:
        added, vectors = {}, {}
        for name, given in nodes.items():
            ids = frames.listed(given.index if isinstance(given, pd.DataFrame) else given)
            if len(set(ids)) < len(ids):
                raise DataError(f"An id of {name} is given twice.")
            numbers = torch.from_numpy(self._names(name).number(ids))
            added[name] = numbers[~self._present(name, numbers)]
            if name in self.dataset.features and ids:
                vectors[name] = numbers, self._vectors(name, self._encoded(name, given))
        removed = {
            name: self._existing(name, frames.listed(ids)).unique()
            for name, ids in remove_nodes.items()
        }

        def numbered(name: str, ids: list[str]) -> Tensor:
            numbers = torch.from_numpy(self.names[name].find(ids))
            there = self._present(name, numbers) | torch.isin(numbers, added.get(name, numbers[:0]))
            _require(there, name, ids)
            return numbers

        gained, lost = (self._directed(edges, numbered) for edges in (add_edges, remove_edges))
        for (source, name, target), pairs in gained.items():
            for end, numbers in zip((source, target), pairs, strict=True):
                if end in removed and torch.isin(numbers, removed[end]).any():
                    raise DataError(f"A new {name} edge ends at a {end} that is being removed.")
        return Change(added, removed, vectors, gained, lost)

    def _difference(self, newer: Dataset) -> Change:
        numbers, added, removed = {}, {}, {}
        for name, names in self.names.items():
            numbers[name] = found = torch.from_numpy(names.number(frames.ids_of(newer, name)))
            added[name], present = (
                found[~self._present(name, found)],
                self.engine.present[name].rows,
            )
            gone = present.index_fill(0, found[found < len(present)], False)
            removed[name] = gone.nonzero()[:, 0]
        vectors = {n: (numbers[n], self._vectors(n, rows)) for n, rows in newer.features.items()}
        gained, lost = {}, {}
        for relation, lists in self.engine.graph.into.items():
            sources, targets = newer.graph.edges(etype=relation)
            after = torch.stack([numbers[relation[0]][sources], numbers[relation[2]][targets]])
            gained[relation], lost[relation] = lists.compare(after)
        return Change(added, removed, vectors, gained, lost)

    def _apply(self, change: Change) -> Update:
        changed, recomputed, full_pass = self.engine.apply(change)
        return Update(self._frame(changed, None), recomputed, full_pass, self.engine.drift())

    def _frame(self, numbers: Tensor, top: int | None) -> pd.DataFrame:
        known = self.names[self.network.target].names
        ids = frames.as_ids([known[number] for number in numbers.tolist()], self.dataset)
        return frames.predictions(self.dataset.task, ids, self.engine.logits(numbers), top)

    def _names(self, name: str) -> Names:
        if name not in self.names:
            raise DataError(f"{name} is not a node type. Choose from: {', '.join(self.names)}.")
        return self.names[name]

    def _present(self, name: str, numbers: Tensor) -> Tensor:
        present = self.engine.present[name].rows
        known = (numbers >= 0) & (numbers < len(present))
        return known.masked_scatter(known, present[numbers[known]])

    def _existing(self, name: str, ids: list[str]) -> Tensor:
        numbers = torch.from_numpy(self._names(name).find(ids))
        _require(self._present(name, numbers), name, ids)
        return numbers

    def _encoded(self, name: str, frame: object) -> Features:
        if not isinstance(frame, pd.DataFrame):
            raise DataError(f"{name} nodes have features: give a frame with the ids as its index.")
        if encoders := self.dataset.encoders.get(name):
            whole = frame.reset_index(drop=True).assign(**{"\0": 0})  # so that no row is empty
            table = Table.read(whole, [e["column"] for e in encoders], title=f"The frame of {name}")
            return encode(table, encoders)[0]
        rows, width = torch.tensor(frame.to_numpy(np.float32)), self.dataset.features[name].shape[1]
        if rows.shape[1] != width or not rows.isfinite().all():
            raise DataError(f"Each {name} needs {width} finite features.")
        return rows

    @torch.no_grad()
    def _vectors(self, name: str, rows: Features) -> Tensor:
        if isinstance(rows, Tensor):
            rows = rows.to(self.engine.vectors[name].rows)
        return input_vectors(self.network, {name: rows}, name)

    def _directed(
        self, edges: Edges, numbered: Callable[[str, list[str]], Tensor]
    ) -> dict[Relation, Pairs]:
        """With the reverses that loading the graph added."""
        relations, parts = self.dataset.schema.relations, dict[Relation, list[Tensor]]()
        for key, given in edges.items():
            found = [relation for relation in relations if key in (relation, relation[1])]
            if len(found) != 1:
                raise DataError(f"{key} must be one of these relations: {list(relations)}.")
            ((source, name, target),) = found
            listed = given.to_numpy().tolist() if isinstance(given, pd.DataFrame) else list(given)
            sources, targets = (
                frames.listed([s for s, _ in listed]),
                frames.listed([t for _, t in listed]),
            )
            pairs = torch.stack([numbered(source, sources), numbered(target, targets)])
            parts.setdefault(found[0], []).append(pairs)
            names = {REVERSE + name, name.removeprefix(REVERSE)} - {name}
            mirrors = [r for r in relations if r[1] in names and r[::2] == (target, source)]
            for mirror in found if found[0] in self.dataset.given else mirrors:
                parts.setdefault(mirror, []).append(pairs.flip(0))
        return {relation: torch.cat(pairs, dim=1) for relation, pairs in parts.items()}


def _on_cpu(predictor: Predictor) -> tuple[Network, RelationWeights]:
    network = predictor.network
    if network.model.family != "relational" or network.appended is not None:
        raise SettingError(f"Updates need R-GCN or R-GSN, not {network.model.name}. Use predict.")
    if network.side is not None:
        raise SettingError("Updates cannot follow tricks.paths or tricks.labels. Use predict.")
    if next(network.layers.parameters()).is_cuda:
        network = copy.deepcopy(network).cpu()
    return network, [{name: w.cpu() for name, w in layer.items()} for layer in predictor.weights]


def _text_ids(dataset: Dataset, name: str) -> list[str]:
    return frames.ids_of(dataset, name).cast("large_string").to_pylist()


def _identity(network: Network, dataset: Dataset) -> list[Any]:
    return [dataset.fingerprint, *(p.flatten()[:4].tolist() for p in network.parameters())]


def _require(there: Tensor, name: str, ids: list[str]) -> None:
    if not there.all():
        raise DataError(f"No {name} has the id {ids[int(there.int().argmin())]!r}.")
