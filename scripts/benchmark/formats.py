"""The loading suite's tables in other formats, and what a user would write to make them a graph."""

import sqlite3
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

import dgl
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import torch

NAMES = ("items", "users", "edges")
# Each format's number of edges, and how a description names a table in it.
FORMATS = {
    "Parquet files": (10**6, "{}.parquet"),
    "a SQLite file": (10**6, "all.sqlite, table: {}"),
    "a DuckDB file": (10**6, "all.duckdb, table: {}"),
    "Excel files": (10**5, "{}.xlsx"),
}


def convert(folder: Path, form: str) -> None:
    """Saves the CSV files of `folder` in one of `FORMATS`, and has `graph.yaml` read those."""
    graph = (folder / "graph.yaml").read_text()
    for name in NAMES:
        frame, spelt = pd.read_csv(folder / f"{name}.csv"), FORMATS[form][1].format(name)
        path = folder / spelt.partition(",")[0]
        if path.suffix == ".sqlite":
            with closing(sqlite3.connect(path)) as connection:
                frame.to_sql(name, connection, index=False)
        elif path.suffix == ".duckdb":
            with _open_duckdb(path) as database:
                database.from_df(frame).create(name)
        else:
            (frame.to_excel if path.suffix == ".xlsx" else frame.to_parquet)(path, index=False)
        graph = graph.replace(f"{name}.csv\n", spelt.replace(", ", "\n    ") + "\n")
        graph = graph.replace(f"{name}.csv", spelt)
    (folder / "graph.yaml").write_text(graph)


def with_pandas(folder: Path, form: str) -> dgl.DGLGraph:
    """The usual way. It checks nothing, and neither does `with_arrow`."""

    def read(path: Path, name: str) -> pd.DataFrame:
        if path.suffix == ".sqlite":
            with closing(sqlite3.connect(path)) as connection:
                return pd.read_sql(f"SELECT * FROM {name}", connection)
        if path.suffix == ".duckdb":
            with _open_duckdb(path, read_only=True) as database:
                return database.table(name).df()
        return (
            pd.read_excel(path, engine="calamine")
            if path.suffix == ".xlsx"
            else pd.read_parquet(path)
        )

    return _graph(folder, form, read, lambda ids, known: pd.Index(known).get_indexer(ids))


def with_arrow(folder: Path, form: str) -> dgl.DGLGraph:
    """Each format's fastest reader: pyarrow, ADBC, DuckDB or fastexcel."""
    import adbc_driver_sqlite.dbapi
    import fastexcel

    def read(path: Path, name: str) -> pa.Table:
        if path.suffix == ".sqlite":
            with adbc_driver_sqlite.dbapi.connect(str(path)) as link, link.cursor() as cursor:
                cursor.execute(f"SELECT * FROM {name}")
                return cursor.fetch_arrow_table()
        if path.suffix == ".duckdb":
            with _open_duckdb(path, read_only=True) as database:
                return database.table(name).to_arrow_table()
        if path.suffix == ".xlsx":
            return pa.table(fastexcel.read_excel(path).load_sheet(0).to_arrow())
        return pq.read_table(path)

    return _graph(folder, form, read, lambda ids, known: pc.index_in(ids, known).to_numpy())


def _graph(
    folder: Path, form: str, read: Callable[[Path, str], Any], number: Callable[[Any, Any], Any]
) -> dgl.DGLGraph:
    file = FORMATS[form][1].partition(",")[0]
    items, users, edges = (read(folder / file.format(name), name) for name in NAMES)
    sources = torch.tensor(number(edges["src_id"], users["node_id"]))
    targets = torch.tensor(number(edges["dst_id"], items["node_id"]))
    ends = {
        ("user", "likes", "item"): (sources, targets),
        ("item", "liked", "user"): (targets, sources),
    }
    graph = dgl.heterograph(ends, {"user": len(users), "item": len(items)})
    for column in ("size", "label"):
        graph.nodes["item"].data[column] = torch.tensor(items[column].to_numpy())
    return graph


PEERS = {"pandas": with_pandas, "Arrow": with_arrow}


def _open_duckdb(path: Path, read_only: bool = False) -> Any:
    import duckdb  # late, so that `make gpu-check` runs without it

    return duckdb.connect(path, read_only=read_only)
