"""The arguments of `Live.update`, checked and turned into node numbers."""

from collections.abc import Callable, Iterable, Mapping

import pandas as pd
import torch
from torch import Tensor

from rgsn.data.names import Names
from rgsn.data.newer import encode_edge_rows, encode_frame
from rgsn.dataset import Dataset
from rgsn.errors import DataError
from rgsn.graph import Features, Relation
from rgsn.graph.editable import Change, Pairs
from rgsn.predictor import frames

Nodes = Mapping[str, pd.DataFrame | Iterable[object]]
Edges = Mapping[str | Relation, pd.DataFrame | Iterable[tuple[object, ...]]]  # the ends come first


class KnownNodes:
    """The ids that a changing graph has had, and which of those nodes are `present` now."""

    def __init__(self, ids: Mapping[str, list[str]], present: Callable[[str], Tensor]) -> None:
        self.names, self.present = {name: Names(text) for name, text in ids.items()}, present

    def of_type(self, name: str) -> Names:
        """The ids of one node type."""
        if name not in self.names:
            raise DataError(f"{name} is not a node type. Choose from: {', '.join(self.names)}.")
        return self.names[name]

    def absent(self, name: str, numbers: Tensor) -> Tensor:
        """Which of these node numbers are unknown (-1), new or removed."""
        present = self.present(name)
        known = (numbers >= 0) & (numbers < len(present))
        return ~known.masked_scatter(known, present[numbers[known]])

    def numbers(self, name: str, ids: object, also: Tensor | None = None) -> Tensor:
        """The numbers of nodes that must be present, or else be among `also`."""
        text = frames.listed(ids)
        numbers = torch.from_numpy(self.of_type(name).find(text))
        missing = self.absent(name, numbers)
        if also is not None:
            missing &= ~torch.isin(numbers, also)
        if missing.any():
            raise DataError(f"No {name} has the id {text[int(missing.int().argmax())]!r}.")
        return numbers


def read_change(
    dataset: Dataset,
    known: KnownNodes,
    nodes: Nodes,
    add_edges: Edges,
    remove_edges: Edges,
    remove_nodes: Mapping[str, Iterable[object]],
) -> Change:
    """`dataset` is that of training. New ids are numbered in `known`."""
    added, features = {}, {}
    for name, given in nodes.items():
        ids = frames.listed(given.index if isinstance(given, pd.DataFrame) else given)
        numbers = torch.from_numpy(known.of_type(name).number(ids))
        if len(numbers.unique()) < len(ids):
            raise DataError(f"An id of {name} is given twice.")
        added[name] = numbers[known.absent(name, numbers)]
        if name in dataset.features and ids:
            features[name] = numbers, _encoded(dataset, name, given)
    removed = {name: known.numbers(name, ids).unique() for name, ids in remove_nodes.items()}

    gained, lost, columns = dict[Relation, Pairs](), dict[Relation, Pairs](), {}
    for found, edges in ((gained, add_edges), (lost, remove_edges)):
        for key, rows in edges.items():
            relation, rows = (
                _relation(dataset, key),
                rows if isinstance(rows, pd.DataFrame) else list(rows),
            )
            if not len(rows):
                continue
            listed = (
                rows.iloc[:, :2].astype(object).to_numpy()
                if isinstance(rows, pd.DataFrame)
                else rows
            )
            ends = zip(
                relation[::2], ([row[side] for row in listed] for side in (0, 1)), strict=True
            )
            found[relation] = torch.stack([known.numbers(n, ids, added.get(n)) for n, ids in ends])
            if found is gained:
                columns[relation] = encode_edge_rows(
                    rows, dataset, dataset.origins[relation].relation
                )
    for (source, name, target), pairs in gained.items():
        for end, numbers in zip((source, target), pairs, strict=True):
            if end in removed and torch.isin(numbers, removed[end]).any():
                raise DataError(f"A new {name} edge ends at a {end} that is being removed.")
    return Change(added, removed, features, gained, lost, columns)


def _relation(dataset: Dataset, key: str | Relation) -> Relation:
    relations = dataset.schema.relations
    named = [relation for relation in relations if key in (relation, relation[1])]
    if len(named) != 1:
        raise DataError(f"{key} must be one of these relations: {list(relations)}.")
    return named[0]


def _encoded(dataset: Dataset, name: str, frame: object) -> Features:
    if not isinstance(frame, pd.DataFrame):
        raise DataError(f"{name} nodes have features: give a frame with the ids as its index.")
    return encode_frame(frame, dataset, name)
