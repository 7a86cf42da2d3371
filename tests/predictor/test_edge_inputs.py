"""Models that read repeats, weights and degrees: they learn, explain and follow changes."""

import dgl
import numpy as np
import pandas as pd
import pytest
import torch

import rgsn
from rgsn.errors import DataError
from rgsn.infer import incremental
from tests.predictor.test_live import assert_same
from tests.shops import settings_of, trained
from tests.visits import PEOPLE, description, people, visits

DEGREES = "model=rgsn", "tricks.degrees=true"
MANY = people(200)


def signal_in(place):
    """Only the number of a person's visits, or their amounts, tell the two kinds apart."""
    is_b = (MANY.kind == "b").to_numpy()
    rows = visits(np.arange(200).repeat(10 + 10 * is_b if place == "count" else 10))
    if place == "count":
        return description(rows.assign(store=rows.person // 2 % 6), MANY)
    rows["amount"] *= 1 + 2 * is_b[rows.person]
    return description(rows, MANY, **{place: "amount"})


@pytest.mark.parametrize("place", ["count", "weight", "numeric"])
def test_a_signal_in_the_edges_alone_is_learned(place):
    predictor = trained(signal_in(place), *DEGREES, "train.epochs=60")
    assert predictor.metrics["test_accuracy"] >= 0.95


def test_a_sum_tells_ten_from_twenty_without_degrees():
    options = "model=rgsn", "model.within=sum", "tricks.degrees=false", "train.epochs=100"
    assert trained(signal_in("count"), *options).metrics["test_accuracy"] >= 0.95


def test_taking_away_a_neighbour_takes_away_its_rows_from_the_node_s_degrees():
    """With one layer, the explanation is exactly a prediction on the smaller tables."""
    rows, options = visits(), {"weight": "amount", "categorical": "paid"}
    predictor = trained(description(rows, **options), *DEGREES, "model.depth=1")
    # A store's degrees would change too, so they are left out.
    predictor.network.inputs.summary_maps[1].weight.data.zero_()
    explanation = predictor.explain(7, label="a")
    assert len(explanation.neighbours) > 1
    for store, chance in explanation.neighbours[["id", "probability_without"]].to_numpy():
        fewer = rows[(rows.person != 7) | (rows.store != int(store))]
        without = predictor.on(description(fewer, **options)).predict([7], top=2)
        assert chance == pytest.approx(without.set_index("label").probability["a"], abs=1e-5)


@pytest.mark.parametrize(
    ("model", "options", "full_pass"),
    [
        (DEGREES, {}, False),
        (DEGREES, {"weight": "amount"}, False),
        (("model=rgcn", "model.within=sum"), {"weight": "amount"}, False),
        (DEGREES, {"weight": "amount", "categorical": "paid"}, True),
    ],
)
def test_random_changes_to_rows_equal_a_pass_on_the_changed_tables(
    monkeypatch, model, options, full_pass
):
    monkeypatch.setattr(incremental, "FULL_SHARE", 99)
    rows, rng = visits(), np.random.default_rng(0)
    predictor = trained(description(rows, **options), *model, "model.depth=1")
    live, follower = predictor.live(), predictor.live()
    for step in range(6):
        gone, new = rows.iloc[[step]], visits(rng.integers(60, size=3), step)
        change = {"remove_edges": {"visits": gone}, "add_edges": {"visits": new}}
        rows = rows[(rows.person != gone.person.item()) | (rows.store != gone.store.item())]
        if step == 2:
            new["store"], change["nodes"] = 9, {"store": [9]}
            tuples = new[["person", "store", *options.values()]].itertuples(index=False)
            change["add_edges"] = {"visits": list(tuples)}
        if step == 4:
            change["remove_nodes"], rows = {"store": [9]}, rows[rows.store != 9]
        rows = pd.concat([rows, new])
        assert live.update(**change).full_pass == full_pass
        expected = predictor.on(description(rows, **options)).predict(top=2)
        follower.update_to(description(rows, **options))
        assert_same(live, expected)
        assert_same(follower, expected)
        follower.save("live.pt")
        live, follower = rgsn.Live.load("live.pt", predictor), live


@pytest.mark.parametrize("directed", [True, False])
@pytest.mark.parametrize("model", [DEGREES, ("model=gcn", "tricks.degrees=true")])
def test_changes_within_one_type_keep_each_direction_s_rows(directed, model):
    rng = np.random.default_rng(0)

    def graph_of(rows):
        sources, targets, weights = zip(*rows, strict=True)
        graph = dgl.graph((sources, targets), num_nodes=12)
        graph.ndata.update(feat=torch.arange(12.0).sin(), label=torch.arange(12) % 2)
        graph.edata["weight"] = torch.tensor(weights).float()
        return graph

    rows = rng.integers([12, 12, 4], size=(60, 3)).tolist()
    dataset = rgsn.from_dgl(graph_of(rows), directed=directed)
    predictor = rgsn.Predictor.fit(dataset, settings_of(*model, "train.epochs=2"))
    live = predictor.live()
    for _ in range(5):
        gone, new = rows[0][:2], [[rows[1][1], rows[1][0], 2], rows[2]]
        live.update(add_edges={"_E": new}, remove_edges={"_E": [gone]})
        rows = [row for row in rows if gone not in (row[:2], directed or row[1::-1])] + new
        assert_same(live, predictor.on(graph_of(rows)).predict(top=2))


def test_a_new_edge_without_its_weight_is_refused():
    live = trained(description(visits(), PEOPLE, weight="amount"), "train.epochs=1").live()
    with pytest.raises(DataError, match=r"\(source, target, amount\)"):
        live.update(add_edges={"visits": [(0, 1)]})
    with pytest.raises(DataError, match="negative"):
        live.update(add_edges={"visits": [(0, 1, -1)]})
