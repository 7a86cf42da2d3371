"""The arguments of `Live.update`, checked and turned into node numbers."""

from collections.abc import Iterable, Mapping

import pandas as pd
import torch

from rgsn.data.newer import encode_edge_rows, encode_frame
from rgsn.dataset import Dataset
from rgsn.errors import DataError
from rgsn.graph import Features, Relation
from rgsn.graph.editable import Change, Pairs
from rgsn.predictor import frames
from rgsn.predictor.known import KnownNodes

Nodes = Mapping[str, pd.DataFrame | Iterable[object]]
Edges = Mapping[str | Relation, pd.DataFrame | Iterable[tuple[object, ...]]]  # the ends come first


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
