"""The Open Graph Benchmark's node-property format (Hu et al., 2020).

Addresses, splits and class counts come from the ogb package's catalogue. The files are read here:
ogb's data set classes prompt on stdin, and its reader neither checks ids nor names a bad file.
"""

import functools
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from rgsn.data.raw import RawGraph
from rgsn.data.source import Source, reading
from rgsn.errors import DataError
from rgsn.graph import SPLITS, Features, check_ids

CITES = ("paper", "cites", "paper")
CENSUS = {
    "ogbn-mag": {
        "author nodes": 1_134_649,
        "field_of_study nodes": 59_965,
        "institution nodes": 8_740,
        "paper nodes": 736_389,
        "affiliated_with edges": 1_043_998,
        "writes edges": 7_145_660,
        "cites edges": 5_416_271,
        "has_topic edges": 7_505_078,
        "paper features": 128,
        "train nodes": 629_571,
        "valid nodes": 64_879,
        "test nodes": 41_939,
        "classes": 349,
    },
    "ogbn-arxiv": {
        "paper nodes": 169_343,
        "cites edges": 1_166_243,
        "paper features": 128,
        "train nodes": 90_941,
        "valid nodes": 29_799,
        "test nodes": 48_603,
        "classes": 40,
    },
}


def source(name: str) -> Source:
    # Read as a file: importing ogb starts an online version check.
    catalogue = str(distribution("ogb").locate_file("ogb/nodeproppred/master.csv"))
    entry = pd.read_csv(catalogue, index_col=0, dtype=str)[name]
    reader = _read_heterogeneous if entry["is hetero"] == "True" else _read_citations
    read = functools.partial(reader, split=entry["split"], classes=int(entry["num classes"]))
    root, files = entry["download_name"], ("raw/**/*.csv.gz", "split/**/*.csv.gz")
    return Source(entry["url"], f"{root}.zip", root, files, read, CENSUS[name])


def _read_heterogeneous(folder: Path, split: str, classes: int) -> RawGraph:
    raw = folder / "raw"
    with reading(raw / "num-node-dict.csv.gz") as path:
        counts = {str(name): int(count) for name, count in pd.read_csv(path).iloc[0].items()}
    with reading(raw / "nodetype-has-label.csv.gz") as path:
        labelled = pd.read_csv(path).iloc[0]
        (target,) = [name for name in counts if labelled[name]]
    with reading(raw / "triplet-type-list.csv.gz") as path:
        relations = [(s, name, t) for s, name, t in pd.read_csv(path, header=None).to_numpy()]
        bounds = {relation: (counts[relation[0]], counts[relation[2]]) for relation in relations}
    edges = {r: _edges(raw / "relations" / "___".join(r), *bounds[r]) for r in relations}
    paths = {name: raw / "node-feat" / name / "node-feat.csv.gz" for name in counts}
    features = {name: _features(path) for name, path in paths.items() if path.exists()}
    (labels,) = _ids(raw / "node-label" / target / "node-label.csv.gz", classes)
    years = _years(raw / "node-feat" / target)
    splits = _splits(folder / "split" / split / target, counts[target])
    return RawGraph(counts, edges, features, target, classes, labels, splits, years)


def _read_citations(folder: Path, split: str, classes: int) -> RawGraph:
    raw = folder / "raw"
    count = int(_ids(raw / "num-node-list.csv.gz", 2**31)[0][0])
    edges, features = {CITES: _edges(raw, count, count)}, _features(raw / "node-feat.csv.gz")
    (labels,) = _ids(raw / "node-label.csv.gz", classes)
    splits = _splits(folder / "split" / split, count)
    return RawGraph(
        {"paper": count}, edges, {"paper": features}, "paper", classes, labels, splits, _years(raw)
    )


def _table(path: Path) -> pd.DataFrame:
    # Blank lines are kept: in these files a row's position is its node's id.
    with reading(path):
        return pd.read_csv(path, header=None, skip_blank_lines=False, low_memory=False)


def _ids(path: Path, *bounds: int) -> list[NDArray]:
    table = _table(path)
    if table.shape[1] != len(bounds):
        raise DataError(f"{path} has {table.shape[1]} columns, not {len(bounds)}.")
    columns = [pd.to_numeric(table[column], errors="coerce").to_numpy() for column in table]
    return [check_ids(ids, bound, str(path)) for ids, bound in zip(columns, bounds, strict=True)]


def _edges(folder: Path, sources: int, targets: int) -> tuple[NDArray, NDArray]:
    first, second = _ids(folder / "edge.csv.gz", sources, targets)
    return first, second


def _splits(folder: Path, count: int) -> dict[str, NDArray]:
    return {split: _ids(folder / f"{split}.csv.gz", count)[0] for split in SPLITS}


def _years(folder: Path) -> NDArray | None:
    path = folder / "node_year.csv.gz"
    return _ids(path, 10_000)[0] if path.exists() else None


def _features(path: Path) -> Features:
    with reading(path):
        table = pd.read_csv(path, header=None, skip_blank_lines=False, dtype=np.float32)
    values = np.array(table.to_numpy(), order="C")
    finite = np.isfinite(values).all(axis=1)
    if not finite.all():
        raise DataError(f"{path}, row {finite.argmin() + 1}: a value is blank or infinite.")
    return torch.from_numpy(values)
