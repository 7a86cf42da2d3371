"""IMDB and DBLP as preprocessed for MAGNN (Fu, Zhang, Meng and King, 2020)."""

import functools
from pathlib import Path

import numpy as np
import torch
from scipy import sparse

from rgsn.data.raw import RawGraph
from rgsn.data.source import Source, reading
from rgsn.errors import DataError
from rgsn.graph import Features, Relation, SparseRows, check_ids

SPLIT_KEYS = {"train": "train_idx", "valid": "val_idx", "test": "test_idx"}
FILES = ("adjM.npz", "node_types.npy", "labels.npy", "train_val_test_idx.npz", "features_[012].np?")


def _read(
    folder: Path, feature_files: dict[str, str | None], relations: list[Relation], classes: int
) -> RawGraph:
    """Reads MAGNN's files.

    `feature_files` names every node type, in the order of the files; the first is the target.
    """
    names = list(feature_files)
    with reading(folder / "node_types.npy") as path:
        kinds = check_ids(np.load(path), len(names), str(path))
    members = {name: np.flatnonzero(kinds == index) for index, name in enumerate(names)}
    with reading(folder / "adjM.npz") as path:
        adjacency = sparse.csr_array(sparse.load_npz(path))
        if adjacency.shape != (len(kinds), len(kinds)):
            raise DataError(f"{path} is {adjacency.shape}, but there are {len(kinds):,} nodes.")
    edges = {r: adjacency[members[r[0]]][:, members[r[2]]].nonzero() for r in relations}
    features = {name: _features(folder / file) for name, file in feature_files.items() if file}
    with reading(folder / "labels.npy") as path:
        labels = check_ids(np.load(path), classes, str(path))
    with reading(folder / "train_val_test_idx.npz") as path, np.load(path) as stored:
        splits = {
            split: check_ids(stored[key], len(labels), f"{path}, {key}")
            for split, key in SPLIT_KEYS.items()
        }
    counts = {name: len(ids) for name, ids in members.items()}
    return RawGraph(counts, edges, features, names[0], classes, labels, splits)


def _features(path: Path) -> Features:
    with reading(path):
        if path.suffix == ".npz":
            return SparseRows.of(sparse.load_npz(path))
        return torch.tensor(np.load(path)).float().contiguous()


IMDB = Source(
    url="https://www.dropbox.com/s/g0btk9ctr1es39x/IMDB_processed.zip?dl=1",
    archive="IMDB_processed.zip",
    root="",
    files=FILES,
    read=functools.partial(
        _read,
        feature_files={
            "movie": "features_0.npz",
            "director": "features_1.npz",
            "actor": "features_2.npz",
        },
        relations=[("director", "directs", "movie"), ("actor", "acts_in", "movie")],
        classes=3,
    ),
    census={
        "movie nodes": 4_278,
        "director nodes": 2_081,
        "actor nodes": 5_257,
        "directs edges": 4_278,
        "acts_in edges": 12_828,
        "movie features": 3_066,
        "director features": 3_066,
        "actor features": 3_066,
        "train nodes": 400,
        "valid nodes": 400,
        "test nodes": 3_478,
        "classes": 3,
    },
)

DBLP = Source(
    url="https://www.dropbox.com/s/yh4grpeks87ugr2/DBLP_processed.zip?dl=1",
    archive="DBLP_processed.zip",
    root="",
    files=FILES,
    read=functools.partial(
        _read,
        feature_files={
            "author": "features_0.npz",
            "paper": "features_1.npz",
            "term": "features_2.npy",
            "venue": None,
        },
        relations=[
            ("author", "writes", "paper"),
            ("paper", "has_term", "term"),
            ("paper", "published_in", "venue"),
        ],
        classes=4,
    ),
    census={
        "author nodes": 4_057,
        "paper nodes": 14_328,
        "term nodes": 7_723,
        "venue nodes": 20,
        "writes edges": 19_645,
        "has_term edges": 85_810,
        "published_in edges": 14_328,
        "author features": 334,
        "paper features": 4_231,
        "term features": 50,
        "train nodes": 400,
        "valid nodes": 400,
        "test nodes": 3_257,
        "classes": 4,
    },
)
