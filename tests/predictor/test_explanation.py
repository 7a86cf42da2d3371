from dataclasses import replace
from pathlib import Path

import dgl
import numpy as np
import pandas as pd
import pytest
import torch

import rgsn
from rgsn.cli.main import main
from rgsn.infer import infer, occlusion
from tests.shops import shop_frames, trained, with_frames


@pytest.fixture
def planted():
    """An account is bad exactly if one of its three devices is among the first ten."""
    rng, count = np.random.default_rng(0), 600
    devices = rng.integers(10, 60, (count, 3))
    devices[::2, 0] = rng.integers(10, size=count // 2)
    accounts = pd.DataFrame(
        {
            "noise": rng.normal(size=count),
            "devices": [[f"${d}^" for d in row] for row in devices],
            "shops": rng.integers(30, size=(count, 2)).tolist(),
            "kind": ["bad", "good"] * (count // 2),
        }
    )
    edges = [
        {"file": accounts, "relation": name, "source": {"node": "account"}, "target": end}
        for name, end in {
            "uses": {"node": "device", "column": "devices"},
            "visits": {"node": "shop", "column": "shops"},
        }.items()
    ]
    nodes = {"account": {"file": accounts, "numeric": "noise"}, "device": {}, "shop": {}}
    description = {"nodes": nodes, "edges": edges, "predict": {"node": "account", "label": "kind"}}
    return trained(description, "train.epochs=80"), accounts


def test_it_finds_a_planted_cause(planted, capsys):
    predictor, accounts = planted
    bad = [n for n in predictor.dataset.splits["test"].tolist() if n % 2 == 0][:20]
    found = [predictor.explain(node, "bad") for node in bad]
    assert all(e.relations.relation[0] == "account uses device" for e in found)
    assert [e.neighbours.id[0] for e in found] == [accounts.devices[node][0] for node in bad]

    predictor.save("saved")
    assert main(["explain", "run=saved", f"node={bad[0]}"]) == 0
    said = capsys.readouterr().out
    assert f"account {bad[0]}: bad" in said
    assert accounts.devices[bad[0]][0] in said
    assert Path("explanation.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    "model", ["rgsn", "rgcn", "gsn", "mgsn", "rgsn tricks.labels=true", "rgsn-plus"]
)
def test_it_explains_the_prediction_that_is_made(model, device):
    predictor = trained(
        None,
        *f"model={model}".split(),
        f"model.depth={1 if 'plus' in model else 3}",
        f"device={device}",
    )
    explanation, (prediction,) = predictor.explain("b007"), predictor.predict("b007").itertuples()
    assert explanation.label == prediction.label
    assert explanation.probability == pytest.approx(prediction.probability, abs=1e-5)


def test_with_one_layer_an_omission_equals_deleting_those_edges(monkeypatch):
    monkeypatch.setattr(occlusion, "CHUNK_EDGES", 16)
    predictor = trained(None, "model.depth=1", "tricks.degrees=false")
    dataset, network, weights = predictor.dataset, predictor.network, predictor.weights
    omissions, logits = occlusion.occlude(network, predictor.graph, weights, 6, {})
    assert len(omissions) > 4
    for (relation, neighbour, _), found in zip(omissions[1:], logits[2:], strict=True):
        sources, _, edges = dataset.graph.in_edges(6, "all", etype=relation)
        edges = edges if neighbour is None else edges[sources == neighbour]
        less = replace(dataset, topology=dgl.remove_edges(dataset.graph, edges, relation))
        expected = infer(
            network, rgsn.build_graph(less, predictor.settings), weights=weights
        ).logits[6]
        torch.testing.assert_close(found, expected)


def test_a_hub_is_tried_as_a_whole(monkeypatch):
    monkeypatch.setattr(occlusion, "MOST_NEIGHBOURS", 0)
    explanation = trained().explain("b007")
    columns = {f"column {name}" for name in ("year", "price", "binding", "title")}
    causes = {"own features", "reader bought book", "author wrote book", *columns}
    assert (set(explanation.relations.relation), len(explanation.neighbours)) == (causes, 0)
    assert "reader bought book" in str(explanation)
    explanation.draw("hub.pdf")
    assert "Too many neighbours to try one by one" in str(explanation)


@pytest.mark.parametrize("model", ["gat", "sign", "han tricks.labels=true", "hgt", "mlp"])
def test_without_a_shortcut_an_omission_equals_predicting_on_edited_tables(model):
    description, books, purchases = shop_frames()
    predictor = trained(description, *f"model={model} sampler.steps=1".split())
    explanation = predictor.explain("b007")

    def probability(kept):
        found = predictor.on(with_frames(description, books, purchases[kept])).predict("b007", 9)
        return pytest.approx(found.set_index("label").probability[explanation.label], abs=1e-5)

    others, causes = purchases.book_id != "b007", explanation.relations.set_index("relation")
    assert explanation.probability == probability(purchases.index >= 0)
    assert causes.probability_without["reader bought book"] == probability(others)
    assert causes.effect["own features"] != 0
    reader = explanation.neighbours.query("type == 'reader'").iloc[0]
    assert reader.probability_without == probability(others | (purchases.reader != reader.id))
