"""Loading a graph: tables with text ids, and OGB's format."""

import functools
import io
import os
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import redirect_stderr, redirect_stdout
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest import mock

import dgl
import numpy as np
import pandas as pd
import torch

import rgsn
from rgsn.data import cache
from rgsn.dataset import Dataset
from rgsn.environment import Paths
from scripts.benchmark import formats
from scripts.benchmark.graphs import Job
from scripts.benchmark.harness import OURS, Entry, Suite, Timings, median_seconds, seconds

EDGES = (10**4, 10**6, 10**7)
LONG = 10  # seconds; a load that takes longer is timed once
IN_OGB_FORMAT = "synthetic-arxiv"
GRAPH = """
nodes:
  item: {file: items.csv, id: node_id, numeric: [size]}
  user: {file: users.csv, id: node_id}
edges:
  - file: edges.csv
    relation: likes
    source: {node: user, column: src_id}
    target: {node: item, column: dst_id}
predict: {node: item, label: label}
"""
META = """
dataset_name: likes
node_data: [{file_name: items.csv, ntype: item}, {file_name: users.csv, ntype: user}]
edge_data: [{file_name: edges.csv, etype: [user, likes, item]}]
"""


def write_tables(folder: Path, edges: int) -> None:
    """Writes CSV files that both rgsn and DGL's `CSVDataset` read.

    There are ten edges for each user and twenty for each item. DGL needs numbers as labels.
    """
    rng = np.random.default_rng(0)
    users, items = (
        pd.Series(rng.permutation(count)).map(f"{prefix}-{{:08x}}".format)
        for prefix, count in [("user", edges // 10), ("item", edges // 20)]
    )
    columns = {"size": rng.normal(size=len(items)), "label": rng.integers(10, size=len(items))}
    pd.DataFrame({"node_id": items} | columns).to_csv(folder / "items.csv", index=False)
    pd.DataFrame({"node_id": users}).to_csv(folder / "users.csv", index=False)
    ends = [ids.array.take(rng.integers(len(ids), size=edges)) for ids in (users, items)]
    pd.DataFrame({"src_id": ends[0], "dst_id": ends[1]}).to_csv(folder / "edges.csv", index=False)
    (folder / "graph.yaml").write_text(GRAPH)
    (folder / "meta.yaml").write_text(META)


def write_ogb(folder: Path, dataset: Dataset) -> None:
    """Writes a data set of one relation in OGB's raw format."""
    ((ends),), (features,) = dataset.given_edges().values(), dataset.features.values()
    files: dict[str, Any] = {
        "raw/edge": np.stack(ends, axis=1),
        "raw/num-edge-list": [len(ends[0])],
        "raw/num-node-list": [len(dataset.labels)],
        "raw/node-feat": np.asarray(features).round(6),
        "raw/node-label": dataset.labels,
    } | {f"split/time/{split}": ids for split, ids in dataset.splits.items()}
    for name, rows in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        pd.DataFrame(rows).to_csv(
            folder / f"{name}.csv.gz",
            header=False,
            index=False,
            compression={"method": "gzip", "compresslevel": 1},
        )


def entries(device: torch.device) -> Iterator[Entry]:
    """CSV files of each size, the other formats of tables, and OGB's."""
    for edges in EDGES:
        with TemporaryDirectory() as folder:
            write_tables(Path(folder), edges)
            work = f"CSV files with {edges:,} edges"
            for system in (OURS, "DGL"):
                yield Entry(
                    work, system, functools.partial(time_tables, work, Path(folder), system)
                )
    for form, (edges, _) in formats.FORMATS.items():
        with TemporaryDirectory() as folder:
            write_tables(Path(folder), edges)
            formats.convert(Path(folder), form)
            work = f"{form} with {edges:,} edges"
            for system in (OURS, *formats.PEERS):
                timed = functools.partial(time_format, work, Path(folder), form, system)
                yield Entry(work, system, timed)
    with TemporaryDirectory() as folder:
        write_ogb(Path(folder) / "stored", Job(IN_OGB_FORMAT).load()[0])
        work = f"{IN_OGB_FORMAT} in OGB's format"
        for system in (OURS, "ogb"):
            yield Entry(work, system, functools.partial(time_ogb, work, Path(folder), system))


def time_tables(work: str, folder: Path, system: str, device: torch.device) -> Timings:
    """Times reading CSV files: first while the reader writes its cache, then from that cache."""

    def load(afresh: bool) -> object:
        if system == OURS:
            return _with_cache(functools.partial(rgsn.from_tables, folder), folder, afresh)
        return dgl.data.CSVDataset(os.fspath(folder), force_reload=afresh, verbose=False)

    time.sleep(cache.CLOCK_TICK / 1e9)  # rgsn does not trust the stamps of a file this new
    if (first := seconds(lambda: load(True))) < LONG:
        first = median_seconds(lambda: load(True), warm_up=0)
    return {
        work: {"seconds": first},
        f"{work}, cached": {"seconds": median_seconds(lambda: load(False))},
    }


def time_format(work: str, folder: Path, form: str, system: str, device: torch.device) -> Timings:
    """Times reading one of `formats.FORMATS`. rgsn also writes its cache."""

    def load() -> object:
        if system == OURS:
            return _with_cache(functools.partial(rgsn.from_tables, folder), folder, True)
        return formats.PEERS[system](folder, form)

    return {work: {"seconds": median_seconds(load)}}


def time_ogb(work: str, folder: Path, system: str, device: torch.device) -> Timings:
    """Times reading OGB's format, as far as a DGL graph with its reverse edges."""
    load = functools.partial(
        _with_cache, functools.partial(rgsn.load_dataset, "stored"), folder, True
    )
    if system != OURS:
        with mock.patch.dict(sys.modules, outdated=None):  # ogb would look online for a new version
            read = import_module("ogb.io.read_graph_dgl").read_graph_dgl
        load = functools.partial(read, str(folder / "stored/raw"), True)
    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):  # ogb's progress
        return {work: {"seconds": median_seconds(load, warm_up=0)}}


def _with_cache(load: Callable[..., Dataset], folder: Path, afresh: bool) -> Dataset:
    """Loads as a new process would, which has no data set in memory."""
    if afresh:
        shutil.rmtree(folder / "cache", ignore_errors=True)
    with mock.patch.dict(cache._latest, clear=True):
        return load(paths=Paths(str(folder), str(folder / "cache")))


LOADING = Suite("Loading a graph", entries)
