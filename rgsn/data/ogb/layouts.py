"""OGB's `raw` folder: as gzipped CSV or as NumPy archives, with one node type or several."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from rgsn.data.ogb.stored import Rows, Stored
from rgsn.data.source import reading
from rgsn.graph import Relation


def read_raw(raw: Path, only_relation: Relation) -> Stored:
    """Reads the folder in whichever of its four layouts it has.

    `only_relation` gives the names that a graph with one node type lacks.
    """
    if (raw / "edge_index_dict.npz").exists():
        return _typed_archives(raw)
    if (raw / "data.npz").exists():
        return _plain_archives(raw, only_relation)
    if (raw / "relations").exists():
        return _typed_csv(raw)
    return _plain_csv(raw, only_relation)


def _optional(path: Path, read: Callable[[Path], Rows] = Rows.of_csv) -> Rows | None:
    return read(path) if path.exists() else None


def _typed_csv(raw: Path) -> Stored:
    with reading(raw / "num-node-dict.csv.gz") as path:
        counts = {str(name): int(count) for name, count in pd.read_csv(path).iloc[0].items()}
    with reading(raw / "nodetype-has-label.csv.gz") as path:
        labelled = pd.read_csv(path).iloc[0]
        (target,) = [name for name in counts if labelled[name]]
    with reading(raw / "triplet-type-list.csv.gz") as path:
        relations = [(s, name, t) for s, name, t in pd.read_csv(path, header=None).to_numpy()]
        [counts[end] for relation in relations for end in relation[::2]]  # each must be a type
    features = {
        n: _optional(raw / "node-feat" / n / "node-feat.csv.gz", Rows.of_features) for n in counts
    }
    return Stored(
        counts,
        {r: Rows.of_csv(raw / "relations" / "___".join(r) / "edge.csv.gz") for r in relations},
        {name: rows for name, rows in features.items() if rows},
        target,
        Rows.of_csv(raw / "node-label" / target / "node-label.csv.gz"),
        _optional(raw / "node-feat" / target / "node_year.csv.gz"),
    )


def _plain_csv(raw: Path, relation: Relation) -> Stored:
    name, features = relation[0], _optional(raw / "node-feat.csv.gz", Rows.of_features)
    return Stored(
        {name: int(Rows.of_csv(raw / "num-node-list.csv.gz").ids(2**31)[0][0])},
        {relation: Rows.of_csv(raw / "edge.csv.gz")},
        {name: features} if features else {},
        name,
        Rows.of_csv(raw / "node-label.csv.gz"),
        _optional(raw / "node_year.csv.gz"),
        None if features else _optional(raw / "edge-feat.csv.gz", Rows.of_features),
    )


def _archive(path: Path, optional: bool = False) -> dict[str, Rows]:
    if optional and not path.exists():
        return {}
    with reading(path), np.load(path) as arrays:
        return {key: Rows(x[:, None] if x.ndim == 1 else x, path) for key, x in arrays.items()}


def _typed_archives(raw: Path) -> Stored:
    counts = {name: int(n.values[0, 0]) for name, n in _archive(raw / "num_nodes_dict.npz").items()}
    with reading(raw / "node-label.npz") as path:
        ((target, labels),) = _archive(path).items()
    edges = {}
    for key, (ends, path) in _archive(raw / "edge_index_dict.npz").items():
        source, name, end = key.split("___")
        edges[source, name, end] = Rows(ends.T, path)
    features = _archive(raw / "node_feat_dict.npz", optional=True)
    years = _archive(raw / "node_year.npz", optional=True).get(target)
    return Stored(counts, edges, features, target, labels, years)


def _plain_archives(raw: Path, relation: Relation) -> Stored:
    with reading(raw / "data.npz") as path:
        name, data = relation[0], _archive(path)
        return Stored(
            {name: int(data["num_nodes_list"].values[0, 0])},
            {relation: Rows(data["edge_index"].values.T, path)},
            {name: data["node_feat"]} if "node_feat" in data else {},
            name,
            _archive(raw / "node-label.npz")["node_label"],
            data.get("node_year"),
            None if "node_feat" in data else data.get("edge_feat"),
        )
