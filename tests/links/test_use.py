"""Training on links, and using the result, from Python and from the command line."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from torch.testing import assert_close

import rgsn
from rgsn.cli.main import main
from rgsn.errors import DataError, SettingError
from rgsn.train.resume import Saver, read_state
from tests.links.graphs import BY_TIME, GROUPS, USERS, description, end, quick, tables


def fitted(model, given, epochs=3):
    dataset = rgsn.from_tables(given)
    return rgsn.Predictor.fit(dataset, quick(model, dataset, epochs))


def group(ids):
    return ids.str[1:].astype(int) % GROUPS


@pytest.mark.parametrize("model", ["auto", "rgsn", "rgcn"])
def test_lists_beat_popularity_and_are_those_that_were_scored(model):
    links, users, items = tables()
    predictor = fitted(model, description(links, users, items, features=False), epochs=6)
    baseline = predictor.dataset.task.baseline()
    assert predictor.metrics["test_ndcg_20"] > 1.5 * baseline["test_ndcg_20"]
    predictor.save("model")
    opened = rgsn.Predictor.load("model")
    test = links[links.split == "test"].rename(columns={"user": "source", "item": "target"})
    found = test.merge(opened.at("test").predict(top=20), how="left")
    recall = found["rank"].notna().groupby(found.source).mean().mean()
    assert recall == pytest.approx(predictor.metrics["test_recall_20"])
    top = opened.predict()
    assert list(top) == ["source", "target", "rank", "score"]
    assert top["rank"].tolist() == list(range(1, 11)) * USERS
    assert top.merge(links, left_on=["source", "target"], right_on=["user", "item"]).empty
    some = top[top.source == "u7"].reset_index(drop=True)
    pd.testing.assert_frame_equal(opened.predict("u7"), some, atol=1e-5)
    why = opened.explain("u7")
    assert why.prediction == pytest.approx(some.score[0], abs=1e-4)
    walks = why.neighbours[why.neighbours.relation.str.count("bought") == 3]
    _, first, other, last = walks["name"].iloc[0].split(" > ")
    walked = {("u7", first), (other, first), (other, last)}
    assert walked <= set(zip(links.user, links.item, strict=True))
    assert last == some.target[0]


@pytest.mark.parametrize("model", ["rgsn-plus", "rgsn"])
def test_new_users_and_items_work_from_features_and_neighbours(model):
    links, users, items = tables()
    predictor = fitted(model, description(links, users, items), epochs=6)
    users = pd.concat([users, pd.DataFrame({"id": ["u100"], "city": "c1"})])
    new = pd.DataFrame({"id": ["i100", "i101"], "genre": ["g1", "g2"], "brand": ["b1", "b2"]})
    top = predictor.on(description(links, users, pd.concat([items, new]))).predict(top=99)
    assert (group(top[top.source == "u100"].target[:5]) == 1).all()
    ranks = top.pivot_table("rank", "source", "target").reset_index()
    for own, other, index in [("i100", "i101", 1), ("i101", "i100", 2)]:
        assert (ranks[own] < ranks[other])[group(ranks.source) == index].mean() > 0.9


@pytest.mark.parametrize("model", ["auto", "rgsn"])
def test_values_beat_the_median_and_blank_ones_are_predicted(model):
    links, users, items = tables()
    true, links.loc[:29, "stars"] = links.stars[:30].copy(), np.nan
    given = description(links, users, items, features=False, value="stars")
    predictor = fitted(model, given, epochs=20)
    assert predictor.metrics["test_rmse"] < 0.7 * predictor.dataset.task.baseline()["test_rmse"]
    found = predictor.predict()
    errors = (found.value - found.true_value)[found.split == "test"]
    assert np.sqrt((errors**2).mean()) == pytest.approx(predictor.metrics["test_rmse"])
    assert np.corrcoef(found.value[:30], true)[0, 1] > 0.7
    newer = predictor.on(given).predict()
    assert newer.value.tolist() == pytest.approx(found.value[:30].tolist(), abs=1e-4)
    why = predictor.explain(links.user[0], links.item[0])
    assert why.prediction == pytest.approx(found.value[0], abs=1e-4)


def test_a_table_of_links_at_times_learns_that_they_repeat():
    links, users, items = tables(loyalty=0)
    usual = links.groupby("user").head(3).groupby("user").item.agg(list).reset_index()
    asked = pd.concat([usual.assign(day=day) for day in range(0, 60, 10)])
    given = description(links, users, items, {"time": "day"})
    ends = {"source": end("user"), "target": end("item")}
    split = {"valid_from": 40, "test_from": 50}
    given["predict"] = {"link": "buys", "file": asked, "at": "day", "known_after": 10} | ends
    given["predict"]["split"] = split
    assert fitted("rgsn-plus", given).metrics["test_map_10"] > 0.95
    given["predict"]["repeats"] = False
    with pytest.raises(DataError, match="were known before"):
        rgsn.from_tables(given)


@pytest.mark.parametrize("model", ["rgsn-plus", "rgsn"])
def test_a_resumed_run_ends_as_an_unbroken_one(model):
    dataset = rgsn.from_tables(description(*tables()))
    settings, path = quick(model, dataset, epochs=2), Path("state.pt")

    def stop(epoch):
        raise InterruptedError

    with pytest.raises(InterruptedError):
        rgsn.fit(dataset, settings, stop, Saver(path, every=0))
    fits = (
        rgsn.fit(dataset, settings, saver=Saver(saved=read_state(path))),
        rgsn.fit(dataset, settings),
    )
    assert_close(*(fit.network.state_dict() for fit in fits), rtol=0, atol=0)
    assert fits[0].metrics == fits[1].metrics


@pytest.mark.parametrize(
    ("predict", "message"),
    [
        ({"link": "sold"}, "There is: bought, made"),
        ({"node": "user"}, "there is no key node"),
        ({"repeats": True}, "repeats needs a split by time"),
        ({"split": BY_TIME | {"test_from": 500}}, "no bought link is in the test split"),
        ({"value": "price"}, "no column price"),
    ],
)
def test_what_cannot_work_is_refused(predict, message):
    with pytest.raises(DataError, match=message):
        rgsn.from_tables(description(*tables(), **predict))


def test_a_model_that_cannot_predict_links_is_refused():
    dataset = rgsn.from_tables(description(*tables()))
    settings = quick("rgsn", dataset)
    settings.model.family = "gcn"
    with pytest.raises(SettingError, match="does not predict links"):
        rgsn.fit(dataset, settings)


def test_the_commands(capsys):
    for name, table in zip(("links", "users", "items"), tables(), strict=True):
        table.to_csv(f"{name}.csv", index=False)
    given = description("links.csv", "users.csv", "items.csv", split={"seed": 1})
    Path("graph.yaml").write_text(yaml.safe_dump(given))
    data = "dataset=tables dataset.path=graph.yaml"
    Path("some.txt").write_text("u3\n\nu4\n")
    for line in [
        f"data {data}",
        f"train -m {data} model=rgcn,rgsn-plus seed=0,1 train.epochs=1",
        "compare",
        "report",
        f"tune {data} model=rgsn-plus train.epochs=1 optimizer.lr=0.01,0.02 trials=2",
        "predict top=3 nodes=u1,u2 nodes_file=some.txt",
        "explain node=u1 target=i4",
    ]:
        assert main(line.split()) == 0, line
    printed = capsys.readouterr().out
    assert all(
        text in printed for text in ("NDCG@20", "trivial baseline", "user u1 bought item i4")
    )
    assert pd.read_csv("predictions.csv").source.tolist() == sorted(["u1", "u2", "u3", "u4"] * 3)
    record = json.loads(next(Path("runs").glob("*/rgcn*/record.json")).read_text())
    assert record["task"]["name"] == "links"
    assert record["baseline"].keys() == record["metrics"].keys()


def test_the_manual_s_example_runs():
    root = Path(__file__).parents[2]
    shutil.copytree(root / "examples/bookshop", ".", dirs_exist_ok=True)
    blocks = (root / "docs/links.md").read_text().split("```")
    Path("graph.yaml").write_text(blocks[1].removeprefix("yaml"))
    commands = [line.partition("#")[0].split()[1:] for line in blocks[3].splitlines()[1:]]
    commands[0].append("train.epochs=1")
    assert [main(command) for command in commands] == [0] * 4
