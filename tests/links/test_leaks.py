"""Held-out links, and links that are being asked for, reach no model."""

import numpy as np
import pandas as pd
import pytest
import torch
from torch.testing import assert_close

import rgsn
from rgsn.errors import DataError
from rgsn.links.snapshot import Snapshot
from tests.links.graphs import BY_TIME, ITEMS, description, end, quick, tables

PATTERN = {"relations": {"likes": "user/item/brand"}}
COLUMNS = {"numeric": ["amount"], "weight": "amount"}


def pairs(sources, targets):
    return set(zip(sources.tolist(), targets.tolist(), strict=True))


@pytest.mark.parametrize(
    ("model", "predict"),
    [
        ("auto", {}),
        ("rgsn", {}),
        ("auto", {"value": "stars"}),
        ("rgcn", {"value": "stars"}),
        ("rgsn-plus", {"split": BY_TIME}),
        ("rgsn", {"split": BY_TIME}),
    ],
)
def test_other_held_out_links_change_no_weight(model, predict):
    links, users, items = tables()
    held = links.day >= 70 if "split" in predict else links.split != "train"
    others = tables(seed=1, loyalty=0)[0]
    others = others[others.day >= 70 if "split" in predict else others.split != "train"]
    fits = []
    for table in links, pd.concat([others.assign(amount=500), links[~held]]):
        dataset = rgsn.from_tables(description(table, users, items, COLUMNS, **predict) | PATTERN)
        fits.append(rgsn.fit(dataset, quick(model, dataset, epochs=1)))
    assert_close(*(fit.network.state_dict() for fit in fits), rtol=0, atol=0)
    assert fits[0].metrics["test_loss"] != fits[1].metrics["test_loss"]


def test_other_test_links_change_no_choice():
    links, users, items = tables()
    fits = []
    for table in links, links[(links.split != "test") | (links.index % 2 == 0)]:
        dataset = rgsn.from_tables(description(table, users, items))
        fits.append(rgsn.fit(dataset, quick("auto", dataset)))
    assert fits[0].readout == fits[1].readout
    assert fits[0].metrics["valid_ndcg_20"] == fits[1].metrics["valid_ndcg_20"]


def test_no_episode_shows_what_it_asks_for_in_any_relation():
    random = np.random.default_rng(0)
    once = pd.DataFrame({"a": random.integers(40, size=150), "b": random.integers(40, size=150)})
    links = pd.concat([once, once.rename(columns={"a": "b", "b": "a"}), once[:50]])
    knows = {"file": links, "relation": "knows", "source": end("p", "a"), "target": end("p", "b")}
    given = {"nodes": {"p": {}}, "edges": [knows], "relations": {"two": "p/knows/knows"}}
    dataset = rgsn.from_tables(given | {"predict": {"link": "knows"}})
    task = dataset.task
    episodes = [episode for split in task.splits for episode in task.episodes(split)]
    assert torch.cat([e.asked for e in episodes]).sort().values.tolist() == list(range(len(links)))
    for episode in episodes:
        graph = Snapshot(dataset, episode).dataset.graph
        knows = graph.adj_external(etype="knows", scipy_fmt="csr")
        assert not pairs(*knows.nonzero()) & pairs(*task.table.select(episode.asked)[:2])
        assert pairs(*graph.edges(etype="two")) <= pairs(*(knows @ knows).nonzero())
    held = task.table.select(torch.cat([task.splits["valid"], task.splits["test"]]))
    assert not pairs(*dataset.graph.edges(etype="knows")) & pairs(*held[:2])


@pytest.mark.parametrize("model", ["auto", "rgsn"])
def test_a_random_graph_scores_at_chance(model):
    dataset = rgsn.from_tables(description(*tables(loyalty=0, count=1500), COLUMNS) | PATTERN)
    queries = dataset.task.queries(*dataset.task.episodes("test"))
    chance = np.mean(20 / (ITEMS - queries.known.sum(axis=1)))
    found = rgsn.fit(dataset, quick(model, dataset)).metrics["test_recall_20"]
    assert found == pytest.approx(chance, abs=0.1)


def test_a_held_out_repeat_of_a_training_link_is_not_scored():
    links, users, items = tables()
    again = links[links.split == "train"][:7].assign(split="test")
    dataset = rgsn.from_tables(description(pd.concat([links, again]), users, items))
    assert len(dataset.splits["test"]) == (links.split == "test").sum()
    assert "7 validation and test links repeat" in dataset.notes[0]


def test_a_relation_from_the_links_table_does_not_count_them():
    links, users, items = tables()
    wide = links.merge(items, left_on="item", right_on="id")
    given = description(wide, users, items)
    given["edges"][1] |= {"file": wide, "target": end("item")}
    made = rgsn.from_tables(given).given_rows()["brand", "made", "item"]
    assert len(made.sources) == ITEMS
    given["edges"][1] |= {"target": end("user")}
    with pytest.raises(DataError, match="gives held-out links away"):
        rgsn.from_tables(given)


def test_copies_are_refused():
    links, users, items = tables()
    given = description(links, users, items)
    ends = {"source": end("item"), "target": end("user")}
    given["edges"].append({"file": links.copy(), "relation": "sold_to", **ends})
    with pytest.raises(DataError, match="sold_to holds"):
        rgsn.from_tables(given)
    given["predict"]["allow"] = ["sold_to"]
    assert "sold_to" in rgsn.from_tables(given).graph.etypes
    given = description(links, users, items, link="made", split=None)
    given["nodes"]["item"]["categorical"] = ["brand"]
    with pytest.raises(DataError, match="cannot also be a feature of item"):
        rgsn.from_tables(given)
    links["double"] = 2 * links.stars
    for column, message in [("stars", "this is the label"), ("double", "copies the value")]:
        with pytest.raises(DataError, match=message):
            rgsn.from_tables(description(links, users, items, {"numeric": [column]}, value="stars"))


@pytest.mark.parametrize("model", ["rgsn-plus", "rgsn"])
def test_later_rows_move_no_prediction(model):
    links, users, items = tables()
    dataset = rgsn.from_tables(description(links, users, items, split=BY_TIME))
    predictor = rgsn.Predictor.fit(dataset, quick(model, dataset, epochs=1))
    later = tables(seed=1)[0].query("day > 80")
    newer = description(pd.concat([links.query("day <= 80"), later]), users, items, split=BY_TIME)
    pd.testing.assert_frame_equal(predictor.on(newer).at(80).predict(), predictor.at(80).predict())
    assert not predictor.on(newer).predict().equals(predictor.predict())
