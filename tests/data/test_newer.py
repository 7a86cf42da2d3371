"""Trained models on newer graphs and tables: scaling as in training, and nodes matched by id."""

from dataclasses import replace

import dgl
import numpy as np
import pandas as pd
import pytest
import torch

import rgsn
from rgsn.data.newer import encode_frame
from rgsn.errors import DataError
from rgsn.predictor.transfer import read_newer

CARDS, PAYMENTS = torch.arange(20), torch.arange(120)
CARD_OF = torch.tensor(np.random.default_rng(0).permutation(120) % 20)
FEATURES = torch.tensor(np.random.default_rng(1).normal(size=(120, 2)) * [1, 1e5]).float()


def payments():
    graph = dgl.heterograph({("card", "paid", "payment"): (CARD_OF, PAYMENTS)})
    graph.nodes["payment"].data.update(feat=FEATURES.clone(), label=CARD_OF % 2)
    return graph


def without_first(graph, cards, **options):
    """A subgraph in another order, without the first cards and their payments."""
    kept = graph.nodes("card")[cards:].flip(0)
    paid = graph.out_edges(kept)[1]
    return dgl.node_subgraph(graph, {"card": kept, "payment": paid}, **options)


def fit(dataset):
    settings = rgsn.Settings()
    settings.train.epochs = 2
    return rgsn.Predictor.fit(dataset, settings)


def chances(predictor):
    """The probability of class 1, by id."""
    frame = predictor.predict(top=2)
    return frame[frame.label == 1].set_index("id").probability.sort_index()


def assert_agree(part, whole, count):
    assert len(part) == count
    np.testing.assert_allclose(part, whole[part.index], atol=1e-5)


def test_a_subgraph_is_predicted_as_the_whole_is_and_under_the_original_ids():
    graph = payments()
    predictor = fit(rgsn.from_dgl(graph))
    part, live = without_first(graph, 3), predictor.live()
    moved = predictor.on(part)
    assert_agree(chances(moved), chances(predictor), 102)
    assert set(chances(moved).index) == set(PAYMENTS[CARD_OF >= 3].tolist())
    live.update_to(part)
    assert_agree(chances(live), chances(predictor), 102)


def test_a_model_of_a_subgraph_works_on_the_whole_on_another_part_and_on_a_part_of_its_own(
    tmp_path,
):
    graph = payments()
    part = without_first(graph, 3)
    fit(rgsn.from_dgl(part)).save(tmp_path)
    predictor = rgsn.Predictor.load(tmp_path)
    trained, whole = chances(predictor), predictor.on(graph)
    assert_agree(trained, chances(whole), 102)
    assert whole.dataset.notes == [
        "3 of 20 card nodes are new since training.",
        "18 of 120 payment nodes are new since training.",
    ]
    assert_agree(chances(predictor.on(without_first(graph, 5))), trained, 90)
    assert_agree(chances(predictor.on(without_first(part, 5))), trained, 72)


def test_a_subgraph_that_lost_its_ids_or_repeats_them_is_refused():
    graph = payments()
    with pytest.raises(DataError, match=r"17 card nodes where training had 20.*dgl\.NID"):
        read_newer(without_first(graph, 3, store_ids=False), rgsn.from_dgl(graph))
    part = without_first(graph, 3)
    with pytest.raises(DataError, match="ids of card in '_ID' repeat"):
        read_newer(dgl.add_nodes(part, 2, ntype="card"), rgsn.from_dgl(part))


def test_other_nodes_under_the_same_numbers_do_not_inherit_training_s_labels():
    dataset, other = rgsn.from_dgl(payments()), payments()
    other.nodes["payment"].data["feat"] = -FEATURES
    assert torch.equal(read_newer(other, dataset).earlier.places, PAYMENTS)  # by their edges
    other = dgl.heterograph({("card", "paid", "payment"): (CARD_OF.flip(0), PAYMENTS)})
    other.nodes["payment"].data["feat"] = FEATURES
    assert torch.equal(read_newer(other, dataset).earlier.places, PAYMENTS)  # by their features
    other.nodes["payment"].data["feat"] = -FEATURES
    with pytest.warns(UserWarning, match="120 of 120 payment nodes are new"):
        assert (read_newer(other, dataset).earlier.places == -1).all()


def test_a_graph_of_format_1_is_unscaled_symmetric_and_matched_by_number():
    whole = dgl.graph((CARD_OF, PAYMENTS))
    whole.ndata.update(feat=FEATURES, label=CARD_OF % 2)
    part = dgl.node_subgraph(whole, PAYMENTS.flip(0)[:-5])
    stored = replace(rgsn.from_dgl(part, scale=False, directed=False), encoders={}, ids={})
    newer = read_newer(part, stored)
    assert torch.equal(newer.features["_N"], part.ndata["feat"])
    assert torch.equal(torch.stack(newer.graph.edges()), torch.stack(stored.graph.edges()))
    assert torch.equal(newer.earlier.places, PAYMENTS[:-5])


def test_a_newer_graph_gets_training_s_reverses_whatever_its_own_edges_look_like():
    def graph_of(sources, targets):
        graph = dgl.graph((sources, targets), num_nodes=120)
        graph.ndata.update(feat=FEATURES, label=CARD_OF % 2)
        return graph

    directed, symmetric = graph_of([0], [1]), graph_of([0, 1], [1, 0])
    assert read_newer(symmetric, rgsn.from_dgl(directed)).graph.etypes == ["_E", "rev__E", "sym__E"]
    assert read_newer(directed, rgsn.from_dgl(symmetric)).graph.num_edges("_E") == 2


def test_raw_values_get_training_s_scaling_in_a_graph_and_in_a_frame():
    graph = payments()
    data = graph.nodes["payment"].data
    data["size"], data["amount"] = data.pop("feat").T
    dataset = rgsn.from_dgl(graph, features=["size", "amount"])
    expected = dataset.features["payment"][:3]
    part = dgl.node_subgraph(graph, {"card": CARDS, "payment": PAYMENTS[:3]})
    assert torch.equal(read_newer(part, dataset).features["payment"], expected)
    by_position = pd.DataFrame(FEATURES[:3].numpy())
    by_name = by_position.set_axis(["size", "amount"], axis=1).iloc[:, ::-1]
    for frame in (by_position, by_name):
        assert torch.equal(encode_frame(frame, dataset, "payment"), expected)
    with pytest.raises(DataError, match="needs 2 columns of features, not 1"):
        encode_frame(by_position[[0]], dataset, "payment")
    del data["size"]
    with pytest.raises(DataError, match="lacks the features of payment in 'size'"):
        read_newer(graph, dataset)


def test_live_updates_scale_a_frame_and_keep_an_edge_s_direction():
    graph = dgl.graph((CARD_OF, PAYMENTS))
    graph.ndata.update(feat=FEATURES, label=CARD_OF % 2)
    predictor, row = fit(rgsn.from_dgl(graph)), torch.tensor([[0.5, 3e4]])
    live = predictor.live()
    live.update({"_N": pd.DataFrame(row.numpy(), [120])}, {"_E": [(120, 3)]})
    grown = dgl.add_edges(dgl.add_nodes(graph, 1, {"feat": row}), 120, 3)
    assert_agree(chances(live), chances(predictor.on(grown)), 121)


def test_a_batch_of_pyg_is_matched_by_its_n_id():
    data = pytest.importorskip("torch_geometric.data").HeteroData()
    data["payment"].x, data["payment"].y = FEATURES, CARD_OF % 2
    data["card"].num_nodes = 20
    data["card", "paid", "payment"].edge_index = torch.stack([CARD_OF, PAYMENTS])
    predictor = fit(rgsn.from_pyg(data))
    data.generate_ids()
    part = data.subgraph({"card": CARDS[3:], "payment": PAYMENTS[CARD_OF >= 3]})
    assert_agree(chances(predictor.on(part)), chances(predictor), 102)


def tables(card_id):
    rows = pd.DataFrame({"card": [card_id(int(card)) for card in CARD_OF], "y": PAYMENTS % 2})
    ends = {"source": {"node": "card", "column": "card"}, "target": {"node": "payment"}}
    return {
        "nodes": {"payment": {"file": rows}, "card": {}},
        "edges": [{"file": rows, "relation": "paid", **ends}],
        "predict": {"node": "payment", "label": "y"},
    }


def test_newer_tables_say_how_many_ids_are_new_and_are_refused_if_only_their_form_changed():
    dataset = rgsn.from_tables(tables("{:03}".format))
    with pytest.raises(DataError, match=r"20 of 20 card ids are new.*'0' was '000'"):
        read_newer(tables(str), dataset)
    with pytest.warns(UserWarning, match="20 of 20 card nodes are new"):
        read_newer(tables("x{}".format), dataset)
    assert read_newer(tables("{}.0".format), rgsn.from_tables(tables(str))).notes == []
    with pytest.raises(DataError, match="trained on tables"):
        read_newer(payments(), rgsn.from_tables(tables("x{}".format)))
