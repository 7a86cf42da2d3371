"""The benchmark gives rgsn and its peers the same tables, and asks the same of them."""

from pathlib import Path

import dgl
import duckdb
import pytest
import torch

import rgsn
from scripts.benchmark import formats, joins, loading, tables, temporal

CPU = torch.device("cpu")


@pytest.mark.parametrize("form", formats.FORMATS)
def test_every_reader_makes_the_graph_of_the_csv_files(form):
    loading.write_tables(Path(), 400)
    expected = rgsn.from_tables("graph.yaml").graph["likes"].adj_external(scipy_fmt="csr").toarray()
    formats.convert(Path(), form)
    for path in Path().glob("*.csv"):
        path.unlink()
    graphs = [dgl.to_simple(read(Path(), form)) for read in formats.PEERS.values()]
    for graph in [rgsn.from_tables("graph.yaml").graph, *graphs]:
        assert (graph["likes"].adj_external(scipy_fmt="csr").toarray() == expected).all()


@pytest.mark.parametrize("task", ["churned", "forecast"])
def test_the_trees_on_joins_get_rgsn_s_examples_and_beat_chance(task, capsys):
    tables.write_shop(Path(), 1500)
    dataset = rgsn.from_tables(f"{task}.yaml")
    query = joins.FORECAST if task == "forecast" else joins.PRESENT.format(label=task)
    rows = duckdb.connect().execute(joins.TABLES).sql(query).df()
    for split in ("train", "valid"):
        labels = dataset.labels[dataset.splits[split]]
        theirs = rows[rows["split"] == split].iloc[:, 1]
        assert (len(theirs), theirs.sum()) == (len(labels), labels.sum())
    joins.main(".", task)
    assert 0.65 < float(capsys.readouterr().out) < 0.9


def test_duckdb_computes_the_same_as_of_features():
    ours, *theirs = (
        next(iter(temporal.time_features(20_000, system, CPU).values()))["check"]
        for system in ("rgsn", *temporal.PEERS)
    )
    assert theirs == pytest.approx([ours, ours], rel=1e-6)
