"""`model=auto`, on small tables that each plant one kind of signal."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn import metrics

import rgsn
from rgsn.cli.config import CONF, configure, with_default_model
from rgsn.cli.main import main
from rgsn.data.spans import spans_of
from rgsn.ensemble.columns import tree_columns
from rgsn.paths import choice
from rgsn.settings import Tricks
from tests.graphs import with_task
from tests.shops import copy_shop, edit

MODELS = sorted(path.stem for path in CONF.glob("model/*.yaml"))


def edge(file, relation, source, target, *columns):
    ends = zip(("source", "target"), (source, target), columns, strict=True)
    return {"file": file, "relation": relation} | {s: {"node": n, "column": c} for s, n, c in ends}


def orders(target, count=400, **predict):
    """Customers with up to five orders each. `target` makes their labels from the two frames."""
    rng = np.random.default_rng(0)
    customer = pd.DataFrame({"id": range(count), "age": rng.normal(size=count)})
    customer["town"] = rng.choice(list("abcd"), count)
    order = pd.DataFrame({"by": customer.id.repeat(rng.integers(1, 6, count)).to_numpy()})
    order[["p", "q"]] = rng.normal(size=(len(order), 2))
    order["title"] = "order " + order.index.astype(str)
    customer["y"] = target(customer, order).to_numpy()
    nodes = {
        "customer": {"file": customer, "id": "id", "numeric": "age", "categorical": "town"},
        "order": {"file": order, "numeric": ["p", "q"], "name": "title"},
    }
    edges = [edge(order, "by", "order", "customer", None, "by")]
    predict = {"node": "customer"} | (predict or {"label": "y"})
    return {"nodes": nodes, "edges": edges, "predict": predict}, customer, order


def spending(customer, order):
    return 100 * np.exp(order.groupby("by").p.max() + customer.age / 2)


def test_the_trees_columns_hold_pandas_aggregates():
    description, _, order = orders(spending, value="y")
    dataset = rgsn.from_tables(description)
    values, causes, categorical, _ = tree_columns(dataset, Tricks())
    assert [causes[index] for index in categorical] == ["column town"]
    assert spans_of(dataset, "customer")[-1].stop == dataset.features["customer"].shape[1]
    groups = pd.Series(dataset.features["order"][:, 0].numpy()).groupby(order.by)
    found = values[:, [cause == "order/customer" for cause in causes]].numpy()
    for how in ("mean", "sum", "min", "max"):
        gaps = np.abs(found - groups.agg(how).to_numpy()[:, None]).max(axis=0)
        assert gaps.min() < 1e-5, how


def test_held_out_labels_and_a_node_s_own_reach_no_column_of_its_row():
    dataset = rgsn.from_tables(copy_shop())
    node, held = dataset.splits["train"][0], torch.cat([*dataset.splits.values()][1:])
    before = tree_columns(dataset, Tricks()).values
    for changed, rows in [(held, slice(None)), (node, node)]:
        labels = dataset.labels.index_put((changed,), (dataset.labels[changed] + 1) % 4)
        after = tree_columns(with_task(dataset, labels=labels), Tricks()).values
        torch.testing.assert_close(after[rows], before[rows], equal_nan=True)
    assert not torch.equal(after.nan_to_num(), before.nan_to_num())


def test_heavy_tailed_numbers_are_learned_saved_and_explained():
    description, customer, order = orders(spending, value="y")
    predictor = rgsn.Predictor.fit(rgsn.from_tables(description))
    assert predictor.metrics["test_mae"] < 0.45 * predictor.task.baseline()["test_mae"]
    predictor.save("saved")
    loaded = rgsn.Predictor.load("saved", "cpu")
    found = loaded.predict()
    assert list(found) == ["id", "value", "split", "true_value"]
    np.testing.assert_allclose(found.true_value, customer.y)
    test = found[found.split == "test"]
    error = metrics.mean_absolute_error(test.true_value, test.value)
    assert error == pytest.approx(predictor.metrics["test_mae"], rel=1e-4)
    pd.testing.assert_frame_equal(loaded.on(description).predict(), found, rtol=1e-4)

    best = order.p[order.by.map(order.by.value_counts()) > 1].idxmax()
    explanation = loaded.explain(order.by[best])
    assert explanation.prediction == pytest.approx(found.value[order.by[best]], rel=1e-4)
    assert explanation.neighbours.name[0] == f"order {best}"
    assert {"column age", "column town"} <= set(explanation.relations.relation)

    vectors, own = (loaded.embed(type=name).drop(columns="id") for name in ("order", "customer"))
    np.testing.assert_allclose(vectors, own.loc[order.by], rtol=1e-3, atol=1e-6)


@pytest.mark.parametrize("model", MODELS)
def test_every_model_predicts_a_number(model):
    dataset = rgsn.from_tables(orders(spending, 60, value="y")[0])
    folder = copy_shop()
    edit(folder / "graph.yaml", "label: genre", "value: price")
    edit(folder / "graph.yaml", "[year, price]", "[year]")
    quick = "train.epochs=1", "metapath2vec.epochs=1", "sampler.steps=1", "device=cpu"
    config = configure(["dataset=tables", "dataset.path=shop", f"model={model}", *quick])
    predictor = rgsn.Predictor.fit(dataset, config.settings)
    test = predictor.predict().query("split == 'test'")
    error = (test.value - test.true_value).abs().mean()
    assert error == pytest.approx(predictor.metrics["test_mae"], rel=0.05)


def test_r_gsn_is_chosen_where_one_neighbour_s_columns_matter_together():
    def together(_, order):
        return (order.p * order.q).groupby(order.by).sum() > 0

    predictor = rgsn.Predictor.fit(rgsn.from_tables(orders(together, 1500)[0]))
    assert (predictor.settings.model.name, predictor.metrics["rgsn_chosen"]) == ("rgsn", 1)
    assert predictor.metrics["test_roc_auc"] > 0.95


def test_the_one_informative_relation_among_many_is_kept(monkeypatch):
    rng, count = np.random.default_rng(0), 300
    people = pd.DataFrame({"y": rng.integers(3, size=count), "x": rng.normal(size=count)})
    people["club"] = people.y * 8 + rng.integers(8, size=count)
    edges = [edge(people, "in", "person", "club", None, "club")]
    for index in range(12):
        people[f"k{index}"] = rng.integers(count, size=count)
        edges.append(edge(people, f"knows{index}", "person", "person", None, f"k{index}"))
    nodes = {"person": {"file": people, "numeric": "x"}, "club": {}}
    predict = {"node": "person", "label": "y", "allow": ["in"]}
    dataset = rgsn.from_tables({"nodes": nodes, "edges": edges, "predict": predict})
    settings = rgsn.plus_settings(dataset)
    assert "person/club/person" in settings.tricks.label_paths
    assert len(settings.tricks.label_paths) < 10
    predictor = rgsn.Predictor.fit(dataset, settings)
    assert predictor.metrics["test_accuracy"] > 0.95
    predictor.save("saved")
    pd.testing.assert_frame_equal(rgsn.Predictor.load("saved").predict(), predictor.predict())
    monkeypatch.setattr(choice, "MOST_LABEL_INPUTS", 3)  # as with thousands of classes
    assert choice.choose_label_paths(dataset, Tricks()) == ["person/club/person"]


def test_the_command_line_says_what_it_chose_and_an_option_of_r_gsn_means_r_gsn(capsys):
    chosen = ["dataset=tables", f"dataset.path={copy_shop()}"]
    assert configure(with_default_model(chosen)).settings == rgsn.auto_settings(
        rgsn.from_tables("shop")
    )
    assert configure(with_default_model([*chosen, "model.depth=3"])).model.name == "rgsn"
    assert main(["train", *chosen, "train.epochs=5"]) == main(["predict", "run=runs"]) == 0
    assert "% boosted trees" in capsys.readouterr().out
    found, books = pd.read_csv("predictions.csv"), pd.read_csv(Path("shop/books.csv"))
    assert found.filter(like="probability_").sum(axis=1).to_numpy() == pytest.approx(1)
    assert found.true_label.equals(books.genre)
    assert found.split.value_counts().to_dict() == {"train": 132, "valid": 44, "test": 44}
