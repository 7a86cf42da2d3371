import pickle
from pathlib import Path

import dgl
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from rgsn.errors import DataError
from rgsn.graph import arrays
from rgsn.outputs import OverwriteError
from rgsn.rewrite import (
    Graph,
    RuleError,
    TypeGraph,
    from_dgl,
    load_graph,
    save_graph,
    to_dgl,
    vector,
)

TYPES = TypeGraph(
    {"A": {"on": bool, "n": int, "h": vector(2, torch.float32)}, "B": {"x": float}},
    [("A", "r", "B"), ("A", "s", "A")],
)


@pytest.fixture
def graph():
    graph = Graph(TYPES)
    graph.add("A", on=[True, False, True], n=2**60, h=[0.5, 1])
    graph.add("A", 1)
    graph.add("B", x=[0.1, np.nan])
    graph.link("r", [0, 0, 2, 3], [1, 1, 0, 0])
    return graph


def test_values_are_copied_in_and_out(graph):
    given = torch.ones(2, dtype=torch.float64)
    graph.set("B", "x", given)
    given.zero_()
    graph.get("B", "x").zero_()
    graph.edges("r")[0].zero_()
    assert graph.get("B", "x").tolist() == [1, 1]
    assert graph.edges("r")[0].tolist() == [0, 0, 2, 3]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda g: g.add("C"), "no node type C"),
        (lambda g: g.add("A", on=True, n=0.5), "A.n is int, but is given float"),
        (lambda g: g.add("A", h=[1, 2, 3]), r"is float\[2\], but is given float\[3\]|int\[3\]"),
        (lambda g: g.add("B", 3, x=[1, 2]), "needs 3 values, but is given 2"),
        (lambda g: g.add("B", x=np.inf), "infinite"),
        (lambda g: g.link("r", 0, 2), "no B node 2"),
        (lambda g: g.link("t", 0, 0), "does not exist"),
        (lambda g: g.set("B", "x", [1, 2], [0, 0]), "more than once"),
        (lambda g: g.remove("A", [0, 9]), "no A node 9"),
    ],
)
def test_a_bad_change_is_refused_whole(graph, change, message):
    before = graph.copy()
    with pytest.raises(RuleError, match=message):
        change(graph)
    assert graph == before


def test_dgl_round_trip_keeps_values_gaps_and_parallel_edges(graph):
    assert from_dgl(to_dgl(graph)) == graph
    graph.remove("A", 1)
    converted = to_dgl(graph)
    assert converted.nodes["A"].data[dgl.NID].tolist() == [0, 2, 3]
    assert converted.edges(etype="r")[0].tolist() == [0, 0, 1, 2]
    assert from_dgl(converted, TYPES).has("A", "n").tolist() == [True, True, False]


def test_a_plain_dgl_graph_converts_and_its_edge_data_is_not_dropped_in_silence():
    source = dgl.graph(([0, 1], [1, 2]), idtype=torch.int32)
    source.ndata["h"] = torch.randn(3, 4)
    assert_close(from_dgl(source).get("_N", "h"), source.ndata["h"])
    source.edata["w"] = torch.ones(2)
    with pytest.raises(RuleError, match="Drop w"):
        from_dgl(source)


def test_a_saved_graph_opens_with_the_same_ids(graph):
    graph.remove("A", 0)
    save_graph(graph, "graph.pt")
    assert load_graph("graph.pt") == graph == pickle.loads(pickle.dumps(graph))
    assert load_graph("graph.pt").add("A", 1).tolist() == [4]


def test_a_saved_graph_replaces_only_another(graph):
    Path("mine.csv").write_text("a,b")
    torch.save({"format": 1, "rules": "offsets", "graph": {}}, "model.pt")
    for path in Path("mine.csv"), Path("model.pt"):
        before = path.read_bytes()
        with pytest.raises(OverwriteError, match="is not a rewriting graph"):
            save_graph(graph, path)
        assert path.read_bytes() == before
    save_graph(Graph(TYPES), "graph.pt")
    save_graph(graph, "graph.pt")
    assert load_graph("graph.pt") == graph


def test_a_damaged_or_newer_file_is_refused(graph):
    save_graph(graph, path := Path("graph.pt"))
    stored = torch.load(path)
    path.write_bytes(path.read_bytes()[:-50])
    with pytest.raises(DataError, match="damaged"):
        load_graph(path)
    torch.save(stored | {"format": 2}, path)
    with pytest.raises(DataError, match="newer rgsn"):
        load_graph(path)


@given(st.lists(st.tuples(*[st.sampled_from([0, 1, 5, 2**20, 2**31])] * 4), max_size=30))
def test_rows_are_grouped_and_ordered_however_large_their_ids(rows):
    columns = list(np.array(rows, np.int64).reshape(-1, 4).T)
    numbers, first = arrays.group(columns)
    assert [rows[row] for row in first] == list(dict.fromkeys(rows))
    assert [rows[row] for row in first[numbers]] == rows
    order = arrays.stable_order(arrays.pack(columns))
    assert order.tolist() == sorted(range(len(rows)), key=rows.__getitem__)
