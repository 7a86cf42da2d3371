"""Importing tables with text ids, beside DGL's CSVDataset on the same files.

python -m scripts.importing [--edges 1000000 10000000]
"""

import argparse
import os
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

import dgl
import numpy as np
import pandas as pd
import torch

import rgsn
from rgsn.settings import Paths
from rgsn.train import provenance
from scripts.timing import apart, peak_gb, publish, seconds

CPU = torch.device("cpu")
OURS = """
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
DGL = """
dataset_name: likes
node_data: [{file_name: items.csv, ntype: item}, {file_name: users.csv, ntype: user}]
edge_data: [{file_name: edges.csv, etype: [user, likes, item]}]
"""


def write_tables(folder: Path, edges: int) -> None:
    """Ten edges for each user and twenty for each item. CSVDataset needs numbers as labels."""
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
    (folder / "graph.yaml").write_text(OURS)
    (folder / "meta.yaml").write_text(DGL)


def measure(reader: str, folder: Path) -> tuple[float, float]:
    """Each reader also writes its cache, or for "rgsn, cached" reads it."""
    for module in ("dgl.data.csv_dataset_base", "rgsn.data.tables.build"):
        import_module(module)  # not timed
    if reader.startswith("rgsn"):
        load, paths = rgsn.from_tables, Paths(cache=str(folder / "cache"))
        return seconds(lambda: load(folder, paths=paths), CPU), peak_gb(CPU)
    return seconds(lambda: dgl.data.CSVDataset(os.fspath(folder), verbose=False), CPU), peak_gb(CPU)


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--edges", type=int, nargs="+", default=[10**6, 10**7])
    parser.add_argument("--results", type=Path, default=Path("results"))
    arguments, rows = parser.parse_args(argv), []
    table = [["Reader", "Edges", "Seconds", "Peak memory (GB)"]]
    for edges in arguments.edges:
        with TemporaryDirectory() as folder:
            write_tables(Path(folder), edges)
            for reader in ("rgsn", "rgsn, cached", "DGL's CSVDataset"):
                taken, peak = apart(measure, reader, Path(folder))
                rows.append({"reader": reader, "edges": edges, "seconds": taken, "peak_gb": peak})
                table.append([reader, f"{edges:,}", f"{taken:.2f}", f"{peak:.2f}"])
    title = "Importing generated CSV files with text ids"
    publish(
        arguments.results / "benchmark/importing/cpu", title, table, rows, provenance.describe(CPU)
    )


if __name__ == "__main__":
    main()
