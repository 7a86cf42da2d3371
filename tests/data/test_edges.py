"""Repeats, weights and columns of edges: how they are read, from tables and from graphs."""

from dataclasses import replace

import dgl
import numpy as np
import pandas as pd
import pytest
import torch
from torch.testing import assert_close

import rgsn
from rgsn.data.summary import summary
from rgsn.dataset import Dataset
from rgsn.errors import DataError
from rgsn.graph.metapaths import matrix_of
from rgsn.predictor.transfer import read_newer
from tests.visits import PEOPLE, VISIT, description, visits

ROWS = visits()


def load(rows=ROWS, **options):
    return rgsn.from_tables(description(rows, **options))


def weights_of(dataset, name):
    """(targets, sources)."""
    return matrix_of(dataset.block(), (dataset.graph.to_canonical_etype(name),)).toarray()


def totals(rows, values=None):
    """(stores, people)."""
    return pd.crosstab(rows.store, rows.person, values, aggfunc=None if values is None else "sum")


def test_a_pair_weighs_as_much_as_its_rows_together_in_both_directions():
    for dataset, expected in [
        (load(), totals(ROWS)),
        (load(weight="amount"), totals(ROWS, ROWS.amount / ROWS.amount.median()).fillna(0)),
    ]:
        np.testing.assert_allclose(weights_of(dataset, "visits"), expected, rtol=1e-6)
        np.testing.assert_allclose(weights_of(dataset, "rev_visits"), expected.T, rtol=1e-6)


def test_a_symmetric_relation_weighs_as_its_heavier_direction():
    ends = {
        "source": {"node": "person", "column": "a"},
        "target": {"node": "person", "column": "b"},
    }
    pairs = pd.DataFrame({"a": [0, 0, 1, 2, 3], "b": [1, 1, 0, 2, 4], "w": [1, 2, 1, 1, 0]})
    knows = {"file": pairs, "relation": "knows", "weight": "w", **ends}
    found = weights_of(rgsn.from_tables(description(ROWS, more=[knows])), "knows")
    np.testing.assert_array_equal(found[:3, :3], [[0, 3, 0], [3, 0, 0], [0, 0, 1]])
    assert not found[3:].any()


def test_the_order_of_rows_the_unit_of_weights_and_a_cut_into_files_do_not_matter():
    assert load(ROWS.sample(frac=1, random_state=0)).fingerprint == load().fingerprint
    options = {"weight": "amount", "numeric": "amount", "categorical": "paid", "date": "day"}
    whole, parts = load(**options), description(ROWS[:100], **options)
    parts["edges"].append(parts["edges"][0] | {"file": ROWS[100:].rename(columns=str.upper)})
    assert rgsn.from_tables(parts).fingerprint == whole.fingerprint
    cents = load(ROWS.assign(amount=ROWS.amount * 100), **options)
    assert_close(cents.edge_tables[VISIT], whole.edge_tables[VISIT])
    assert Dataset.from_plain(whole.to_plain()).fingerprint == whole.fingerprint
    assert_close(Dataset.from_plain(whole.to_plain()).edge_tables, whole.edge_tables)


def test_each_edge_of_a_list_has_its_row_s_values_and_a_blank_key_needs_no_weight():
    people = PEOPLE.assign(stores=["0|1", "", "2"] * 20, hours=[2, None, 6] * 20)
    ends = {"source": {"node": "person"}, "target": {"node": "store", "column": "stores"}}
    likes = {"file": people, "relation": "likes", "separator": "|", "weight": "hours", **ends}
    found = weights_of(rgsn.from_tables(description(ROWS, people, [likes])), "likes")
    np.testing.assert_array_equal(found[:3, :3], [[1, 0, 0], [1, 0, 0], [0, 0, 3]])


def test_newer_rows_get_training_s_encoders():
    trained = load(weight="amount", numeric="am*t", categorical="paid")
    assert [e["kind"] for e in trained.edge_encoders[VISIT]] == ["weight", "categorical"]
    trained = load(weight="amount", numeric="amount", categorical="paid")
    newer = read_newer(description(ROWS[ROWS.store == 0]), trained).edge_tables[VISIT]
    before = trained.edge_tables[VISIT]
    assert_close(newer, before.select(before.targets == 0))


def test_a_graph_that_was_trained_without_repeats_gets_none_later():
    once = load(ROWS.drop_duplicates(["person", "store"]))
    assert (once.edge_tables, once.block().edges[VISIT].weights) == ({}, None)
    assert len(read_newer(description(ROWS), once).edge_tables[VISIT].sources) == len(ROWS)
    plain = once.to_plain()
    del plain["multigraph"]  # as in format 1
    for newer in (description(ROWS), load()):
        assert not read_newer(newer, Dataset.from_plain(plain)).edge_tables
    assert replace(once, multigraph=False).fingerprint == once.fingerprint


def test_the_summary_shows_repeats_and_columns():
    text, repeats = summary(load(weight="amount", date="day")), ROWS.duplicated(["person", "store"])
    assert f"{len(ROWS)}  person visits store; {repeats.sum()} are repeats" in text
    assert "weight: amount\n" in text
    assert "date: day (week)" in text


KINDS = PEOPLE.kind[ROWS.person].to_numpy()


@pytest.mark.parametrize(
    ("column", "options", "words"),
    [
        (ROWS.amount.where(ROWS.index != 3, -2), {"weight": "x"}, "row 4, column x: .* -2 is neg"),
        (ROWS.amount.where(ROWS.index != 3), {"weight": "x"}, "row 4, column x: a weight is miss"),
        (ROWS.amount.where(ROWS.index != 3, 1e30), {"weight": "x"}, "times the median"),
        (ROWS.paid, {"weight": "x"}, "is not a number"),
        (KINDS, {"categorical": "x"}, "copied by a column of the visits edges"),
        ((KINDS == "a") + 1, {"weight": "x"}, "copied by a column of the visits edges"),
        ((KINDS == "a") * 7, {"numeric": ["amount", "x"]}, "copied by a column of the visits"),
    ],
)
def test_a_wrong_column_is_refused(column, options, words):
    with pytest.raises(DataError, match=words):
        load(ROWS.assign(x=column), **options)


def test_a_copy_of_a_number_is_refused_unless_it_is_allowed():
    given = description(ROWS.assign(x=PEOPLE.age[ROWS.person].to_numpy() * 12), numeric="x")
    given["nodes"]["person"].pop("numeric")
    with pytest.raises(DataError, match="copied by a column of the visits edges"):
        rgsn.from_tables(given | {"predict": {"node": "person", "value": "age"}})
    allowed = {"node": "person", "value": "age", "allow": ["visits"]}
    assert VISIT in rgsn.from_tables(given | {"predict": allowed}).edge_encoders


def test_entries_of_one_relation_must_have_the_same_columns():
    given = description(ROWS)
    given["edges"].append(given["edges"][0] | {"weight": "amount"})
    with pytest.raises(DataError, match="differ in their weight or feature columns"):
        rgsn.from_tables(given)


def graph_of(rows=ROWS, **fields):
    graph = dgl.heterograph({VISIT: (rows.person.tolist(), rows.store.tolist())})
    graph.nodes["person"].data["label"] = torch.tensor(PEOPLE.kind == "a").long()
    graph.edata.update({name: torch.tensor(x.to_numpy()) for name, x in fields.items()})
    return graph


def test_edge_data_gives_what_the_same_columns_give_through_tables():
    expected = load(weight="amount", numeric="amount").edge_tables
    usual = graph_of(weight=ROWS.amount, feat=ROWS[["amount"]])
    assert_close(rgsn.from_dgl(usual).edge_tables, expected)
    named = rgsn.from_dgl(graph_of(w=ROWS.amount), weight="w", edge_features=["w"])
    assert_close(named.edge_tables, expected)
    assert_close(read_newer(graph_of(w=ROWS.amount), named).edge_tables, expected)
    with pytest.raises(DataError, match="lacks the data 'w'"):
        read_newer(graph_of(), named)


def test_a_reverse_that_came_with_the_graph_has_the_same_weights_and_1_for_its_own_edges():
    edges = {VISIT: ([0, 0, 1], [0, 0, 1]), ("store", "rev_visits", "person"): ([0, 1], [0, 2])}
    graph = dgl.heterograph(edges, {"person": 60, "store": 2})
    graph.nodes["person"].data["label"] = torch.arange(60) % 2
    found = weights_of(rgsn.from_dgl(graph), "rev_visits")
    np.testing.assert_array_equal(found[:3], [[2, 0], [0, 0], [0, 1]])


@pytest.mark.parametrize(
    ("fields", "options", "words"),
    [
        ({"weight": -ROWS.amount}, {}, "edge 0: the weight .* is negative. Pass weight=None"),
        ({"weight": ROWS[["amount", "store"]]}, {}, "one weight for each edge"),
        ({}, {"weight": "w"}, "No relation has the edge data 'w'"),
        ({"feat": pd.Series(KINDS == "a")}, {}, "copied by a column of the visits edges"),
    ],
)
def test_wrong_edge_data_is_refused(fields, options, words):
    with pytest.raises(DataError, match=words):
        rgsn.from_dgl(graph_of(**fields), **options)


def test_a_number_that_a_node_s_rows_inherit_is_not_copied_by_their_owner_or_its_constants():
    orders = ROWS.assign(address=ROWS.person * 7)
    ends = {"source": {"node": "order"}, "target": {"node": "person", "column": "person"}}
    given = {
        "nodes": {"person": {"file": PEOPLE}, "order": {"file": orders, "categorical": "address"}},
        "edges": [{"file": orders, "relation": "by", **ends}],
        "predict": {"node": "person", "value": "age"},
    }
    assert rgsn.from_tables(given).counts == {"order": 300, "person": 60}
    orders["months"] = PEOPLE.age[ROWS.person].to_numpy() * 12
    given["nodes"]["order"]["numeric"] = "months"
    with pytest.raises(DataError, match="copied by the column months"):
        rgsn.from_tables(given)
