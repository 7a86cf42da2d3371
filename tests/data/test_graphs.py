"""`from_dgl` and `from_pyg`: what they make of a graph. Newer graphs are in test_newer.py."""

import dgl
import numpy as np
import pandas as pd
import pytest
import torch

import rgsn
from rgsn.data.summary import summary
from rgsn.errors import DataError
from rgsn.graph import SparseRows
from rgsn.graph.features import dense
from rgsn.tasks import Classification, MultiLabel, Regression

RNG = np.random.default_rng(0)
ENDS = tuple(torch.tensor(RNG.integers(30, size=(2, 80))))
FEATURES = torch.tensor(RNG.normal(size=(30, 4)) * [1, 1e5, 1e-4, 1] + [0, 0, 0, 2020]).float()
NODES = torch.arange(30)
LABELS = NODES % 3
MASKS = {"train_mask": NODES < 20, "val_mask": NODES // 5 == 4, "test_mask": NODES >= 25}


def graph_with(ends=ENDS, **data):
    graph = dgl.graph(ends, num_nodes=30)
    data = {"feat": FEATURES, "label": LABELS} | data
    graph.ndata.update({field: values for field, values in data.items() if values is not None})
    return graph


def pairs(graph, relation=None):
    return set(zip(*(ends.tolist() for ends in graph.edges(etype=relation)), strict=True))


def features_of(graph, **options):
    return dense(rgsn.from_dgl(graph, **options).features["_N"])


def splits_of(dataset):
    return {split: nodes.tolist() for split, nodes in dataset.splits.items()}


def test_features_are_those_that_the_same_columns_give_through_tables():
    nodes = pd.DataFrame(FEATURES.double().numpy()).add_prefix("f").assign(y=LABELS.numpy())
    links = pd.DataFrame({"a": ENDS[0].numpy(), "b": ENDS[1].numpy()})
    ends = {"source": {"node": "n", "column": "a"}, "target": {"node": "n", "column": "b"}}
    tables = rgsn.from_tables(
        {
            "nodes": {"n": {"file": nodes, "numeric": "f*"}},
            "edges": [{"file": links, "relation": "r", **ends}],
            "predict": {"node": "n", "label": "y"},
        }
    )
    graph = graph_with(feat=FEATURES.clone())
    torch.testing.assert_close(features_of(graph), tables.features["n"])
    assert torch.equal(features_of(graph, scale=False), FEATURES)
    assert torch.equal(graph.ndata["feat"], FEATURES)


@pytest.mark.parametrize(
    "form",
    [
        torch.Tensor.to_sparse,
        torch.Tensor.double,
        torch.Tensor.long,
        torch.Tensor.bfloat16,
        lambda x: x.reshape(30, 2, 2),
        lambda x: x.reshape(30, 2, 2).to_sparse(),
        lambda x: x.T.contiguous().T,
        lambda x: x.clone().requires_grad_(),
    ],
)
def test_features_in_any_layout_and_precision_give_the_same(form):
    x = torch.tensor(np.random.default_rng(1).integers(9, size=(30, 4))).float()
    torch.testing.assert_close(
        features_of(graph_with(feat=form(x))), features_of(graph_with(feat=x))
    )


def test_sparse_features_stay_sparse():
    x = torch.sparse_coo_tensor(torch.stack([NODES, NODES * 1000]), torch.ones(30), (30, 50_000))
    for scale in (True, False):
        rows = rgsn.from_dgl(graph_with(feat=x), scale=scale).features["_N"]
        assert isinstance(rows, SparseRows)
        assert torch.equal(rows.dense(), x.to_dense())


def test_several_fields_are_joined_and_nan_is_a_gap():
    age = FEATURES[:, 0].masked_fill(NODES == 7, torch.nan)
    found = features_of(graph_with(age=age, flag=NODES < 3), features=["feat", "age", "flag"])
    assert torch.equal(found[:, :4], features_of(graph_with()))
    assert found[7, 4] == 0
    assert torch.equal(found[:, 5:], torch.stack([NODES == 7, NODES < 3], dim=1).float())


@pytest.mark.parametrize(
    "form", [lambda m: m, lambda m: m[:, None], torch.Tensor.byte, lambda m: m.float()[:, None]]
)
@pytest.mark.parametrize("valid", ["val_mask", "valid_mask", "Validation_Mask", "mask_dev"])
def test_masks_in_any_form_give_the_same_split(form, valid):
    masks = {valid if name == "val_mask" else name: form(mask) for name, mask in MASKS.items()}
    found = splits_of(rgsn.from_dgl(graph_with(**masks)))
    assert found == {"train": [*range(20)], "valid": [*range(20, 25)], "test": [*range(25, 30)]}


def test_a_missing_split_is_drawn_from_the_training_nodes():
    found = splits_of(rgsn.from_dgl(graph_with(**MASKS | {"val_mask": None})))
    assert found["test"] == [*range(25, 30)]
    assert sorted(found["train"] + found["valid"]) == [*range(20)]


def test_labels_as_a_column_as_floats_or_one_hot_are_one_class_each():
    expected = LABELS.masked_fill(NODES == 0, -1)
    column = LABELS[:, None].float().masked_fill(NODES[:, None] == 0, torch.nan)
    one_hot = torch.eye(3)[LABELS] + column * 0
    for labels in (column, LABELS.masked_fill(NODES == 0, -100), one_hot):
        task = rgsn.from_dgl(graph_with(label=labels)).task
        assert isinstance(task, Classification)
        assert (task.classes, task.labels.tolist()) == (3, expected.tolist())


def test_several_labels_and_large_codes():
    rows = torch.stack([NODES % 2, LABELS == 0], dim=1)
    task = rgsn.from_dgl(graph_with(label=rows)).task
    assert isinstance(task, MultiLabel)
    assert task.labels.tolist() == rows.tolist()
    task = rgsn.from_dgl(graph_with(label=LABELS * 7 + 90_210)).task
    assert (task.class_names, task.labels.tolist()) == (
        ["90210", "90217", "90224"],
        LABELS.tolist(),
    )


def test_a_value_is_a_regression_whose_drawn_splits_each_cover_its_range():
    price = (NODES - 9.5).masked_fill(NODES == 0, torch.nan)
    task = rgsn.from_dgl(graph_with(label=None, price=price[:, None]), value="price").task
    assert isinstance(task, Regression)
    torch.testing.assert_close(task.labels, price.double(), equal_nan=True)
    assert sorted(torch.cat(list(task.splits.values())).tolist()) == [*range(1, 30)]
    assert all(nodes.min() < 10 and nodes.max() > 20 for nodes in task.splits.values())


def test_direction_within_one_type_is_kept_unless_the_relation_is_symmetric():
    graph = graph_with()
    forward, backward = pairs(graph), pairs(graph.reverse())
    directed = rgsn.from_dgl(graph).graph
    assert {r: pairs(directed, r) for r in directed.etypes} == {
        "_E": forward,
        "rev__E": backward,
        "sym__E": forward | backward,
    }
    both_ways = dgl.add_reverse_edges(graph)
    both_ways.add_edges(ENDS[0][:1], ENDS[1][:1])  # a repeated edge does not make it directed
    for dataset in (rgsn.from_dgl(both_ways), rgsn.from_dgl(graph, directed=False)):
        assert (dataset.graph.etypes, pairs(dataset.graph)) == (["_E"], forward | backward)


def test_a_relation_gets_a_reverse_only_if_the_graph_lacks_one():
    edges = {("u", "buys", "v"): ENDS, ("v", "sold_to", "u"): ENDS[::-1]}
    graph = dgl.heterograph(edges | {("u", "views", "v"): ENDS[::-1]}, {"u": 30, "v": 30})
    graph.nodes["v"].data["label"] = LABELS
    dataset = rgsn.from_dgl(graph.int())
    assert sorted(dataset.graph.etypes) == ["buys", "rev_views", "sold_to", "views"]
    assert pairs(dataset.graph, "rev_views") == pairs(graph, "buys")
    assert (dataset.target, dataset.features) == ("v", {})


def test_all_that_is_not_used_is_named():
    masks = MASKS | {"test_mask": torch.stack([NODES >= 25, NODES < 5], dim=1)}
    graph = graph_with(age=NODES.float(), label=LABELS.masked_fill(NODES < 2, -1), **masks)
    graph.edata["amount"] = torch.ones(80)
    with pytest.warns(UserWarning, match="used|left out") as warnings:
        dataset = rgsn.from_dgl(dgl.node_subgraph(graph, NODES))
    assert dataset.notes == [str(warning.message) for warning in warnings]
    assert dataset.notes == [
        "test_mask holds 2 splits, of which the first is used.",
        "2 nodes of train_mask have no label, and were left out.",
        "Node data of _N that is not used: age. See `features`.",
        "Edge data of _N _E _N that is not used: amount. See `weight` and `edge_features`.",
    ]
    assert all(text in summary(dataset) for text in [*dataset.notes, "scaled: feat (4)"])
    assert splits_of(dataset)["test"] == [*range(25, 30)]


INFINITE = FEATURES.index_put((torch.tensor(7), torch.tensor(2)), torch.tensor(torch.inf))


@pytest.mark.parametrize(
    ("data", "options", "words"),
    [
        ({"label": None}, {}, "must have the node data 'label'"),
        ({"feat": None, "x": FEATURES}, {}, "features='x'"),
        ({}, {"features": "label"}, "cannot also be the features"),
        ({}, {"features": ["feat", "age"]}, "No node type has the node data 'age'"),
        ({"feat": INFINITE}, {}, "row 7, column 2: inf is not"),
        ({"feat": INFINITE.to_sparse()}, {}, "row 7, column 2: inf is not"),
        ({"feat": INFINITE * 0}, {"scale": False}, "row 7, column 2: nan is not"),
        ({"label": FEATURES[:, 0]}, {}, "whole numbers"),
        ({"label": NODES % 2 * 2 - 1}, {}, "only the class 1"),
        ({"label": NODES}, {}, "look like measurements.*value='label'"),
        ({"label": FEATURES[:, 1]}, {"value": "label"}, "Column 1 of 'feat' is the value"),
        ({"label": FEATURES}, {"value": "label"}, "one finite number"),
        ({"feat": torch.column_stack([FEATURES, LABELS])}, {}, "copied by the features of _N"),
        ({"label": LABELS[:, None].expand(30, 2)}, {}, "must hold 0s and 1s"),
        ({}, {"class_names": ["a", "b"]}, "go up to 2, but class_names has 2"),
        (MASKS | {"test_mask": NODES > 17}, {}, "train_mask and test_mask overlap in 2 .* is 18"),
        (MASKS | {"train_mask": NODES < 0}, {}, "train_mask holds no"),
        (MASKS | {"val_mask": NODES / 30}, {}, "val_mask of _N must hold only 0 and 1"),
    ],
)
def test_a_fault_is_refused_by_name(data, options, words):
    with pytest.raises(DataError, match=words):
        rgsn.from_dgl(graph_with(**data), **options)


def test_an_edge_to_the_label_is_refused_unless_it_is_allowed():
    graph = dgl.heterograph({("item", "in", "shelf"): (NODES, LABELS)})
    graph.nodes["item"].data["label"] = LABELS
    with pytest.raises(DataError, match=r"copied by the relation in.*allow=\['in'\]"):
        rgsn.from_dgl(graph)
    assert rgsn.from_dgl(graph, allow=["in"]).graph.num_edges("in") == 30


def test_a_block_or_a_data_set_is_no_graph():
    with pytest.raises(DataError, match="block"):
        rgsn.from_dgl(dgl.to_block(graph_with()))
    with pytest.raises(DataError, match=r"not a list.*dataset\[0\]"):
        rgsn.from_dgl([graph_with()])


@pytest.fixture(scope="module")
def pyg():
    return pytest.importorskip("torch_geometric.data")


def test_pyg_s_hetero_data_gives_what_the_same_dgl_graph_does(pyg):
    relations = [("u", "buys", "v"), ("v", "cites", "v")]
    graph, data = dgl.heterograph(dict.fromkeys(relations, ENDS)), pyg.HeteroData()
    graph.nodes["v"].data.update(x=FEATURES, y=LABELS, **MASKS)
    data["v"].update({"x": FEATURES.to_sparse_csr(), "y": LABELS, **MASKS})
    for relation in relations:
        data[relation].edge_index = torch.stack(ENDS)
    assert not data["typo"]
    expected = rgsn.from_dgl(graph, label="y", features="x")
    assert rgsn.from_pyg(data).fingerprint == expected.fingerprint


def test_pyg_s_data_with_index_splits_an_adjacency_matrix_and_edge_data(pyg):
    adjacency = torch.sparse_coo_tensor(torch.stack(ENDS[::-1]), torch.ones(80), (30, 30))
    splits = {"train_idx": NODES[:20], "val_idx": NODES[20:25], "test_idx": NODES[25:]}
    data = pyg.Data(FEATURES, None, torch.ones(75, 2), LABELS, adj_t=adjacency, **splits)
    with pytest.warns(UserWarning, match="node links node that is not used: edge_attr"):
        dataset = rgsn.from_pyg(data, edge_features=None)
    expected = rgsn.from_dgl(graph_with(**MASKS))
    for found, wanted in zip(*(d.block().edges.values() for d in (dataset, expected)), strict=True):
        assert torch.equal(found.weights, wanted.weights)  # the matrix has added the repeats up
    assert pairs(dataset.graph, "links") == pairs(expected.graph, "_E")
    assert splits_of(dataset) == splits_of(expected)
    assert torch.equal(dataset.features["node"], expected.features["_N"])


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"edge_index": torch.stack(ENDS, dim=1)}, r"shape \(2, edges\)"),
        ({"edge_index": torch.stack(ENDS) + 1}, "from 0 to 29, found 30"),
        ({"edge_index": None}, "no edge_index"),
        ({"y": LABELS[:1]}, r"shape \(1,\), but there are 30"),
        ({"y": ["a"] * 30}, "must hold real numbers"),
    ],
)
def test_a_fault_that_pyg_lets_through_is_refused(pyg, change, words):
    with pytest.raises(DataError, match=words):
        rgsn.from_pyg(
            pyg.Data(**{"x": FEATURES, "edge_index": torch.stack(ENDS), "y": LABELS} | change)
        )
