import itertools
import random
from pathlib import Path

import dgl
import pandas as pd
import pytest
import torch

import rgsn
from rgsn.cli.main import main
from rgsn.errors import DataError
from rgsn.infer import incremental, infer
from rgsn.infer.newcomers import input_vectors
from tests.shops import copy_shop, edit, settings_of, shop_frames, trained, with_frames


def assert_same(live, expected):
    found = live.predict(expected.id.unique(), top=9)
    assert set(live.predict().id) == set(expected.id)
    found, expected = (f.set_index(["id", "label"]).sort_index() for f in (found, expected))
    pd.testing.assert_frame_equal(found, expected, atol=2e-5, rtol=0)


class Shop:
    """Frames, and random changes that are made both to them and to a `Live`."""

    def __init__(self, seed):
        self.description, books, purchases = shop_frames()
        self.readers = set(purchases.reader)
        self.books, self.random = books.set_index("book_id"), random.Random(seed)
        self.bought, self.shelved = list(purchases.itertuples(index=False, name=None)), {}

    def tables(self):
        purchases = pd.DataFrame(sorted(self.bought), columns=["reader", "book_id"])
        return with_frames(self.description, self.books.reset_index(), purchases)

    def change(self, step):
        book, pair = self.random.choice(self.books.index), self.random.choice(sorted(self.bought))
        match self.random.choice(["buy", "return", "price", "reader", "book", "withdraw"]):
            case "buy":
                self.bought += [(pair[0], book), pair]
                return {"add_edges": {"bought": [(pair[0], book), pair]}}
            case "return":
                self.bought = [other for other in self.bought if other != pair]
                return {"remove_edges": {"bought": [pair]}}
            case "price":
                self.books.loc[book, ["price", "title"]] = step, "Murder soup"
                return {"nodes": {"book": self.books.loc[[book]]}}
            case "reader":
                pairs = [(f"r{step}+", book), (f"r{step}+", pair[1])]
                self.bought += pairs
                return {"nodes": {"reader": [f"r{step}+"]}, "add_edges": {"bought": pairs}}
            case "book":  # a withdrawn one may come back
                name = self.shelved.popitem()[0] if self.shelved else f"new{step}"
                self.books.loc[name] = self.books.loc[book]
                wrote = [(author, name) for author in self.books.authors[name].split("|")]
                return {"nodes": {"book": self.books.loc[[name]]}, "add_edges": {"wrote": wrote}}
        self.books, self.shelved[book] = self.books.drop(book), None
        self.bought = [pair for pair in self.bought if pair[1] != book]
        return {"remove_nodes": {"book": [book]}}


INCREMENTAL = "model=rgsn", "model=rgcn", "model.depth=3 model.head=false"
FULL_PASS = "model=rgsn-plus", "model=sign"


@pytest.mark.parametrize(
    ("options", "full_share"),
    [*itertools.product(INCREMENTAL, [0.05, 99]), *itertools.product(FULL_PASS, [1])],
)
def test_random_changes_equal_a_full_pass_on_the_changed_tables(monkeypatch, options, full_share):
    monkeypatch.setattr(incremental, "FULL_SHARE", full_share)
    shop = Shop(f"{options}{full_share}")
    predictor = trained(shop.tables(), *options.split())
    live, compared = predictor.live(), predictor.live()
    for step in range(9):
        before = live.predict().set_index("id")
        update = live.update(**shop.change(step))
        expected = predictor.on(shop.tables()).predict(top=9)
        assert_same(live, expected)
        rest = live.predict().set_index("id").drop(update.predictions.id)
        pd.testing.assert_frame_equal(rest, before.loc[rest.index], atol=1e-5, rtol=0)
        if step % 5 == 3:
            compared.update_to(shop.tables())
            compared.save("live.pt")
            compared = rgsn.Live.load("live.pt", predictor)
            assert_same(compared, expected)


def test_one_edge_recomputes_two_hops_and_no_more():
    description, books, purchases = shop_frames()
    live = trained(description, "tricks.degrees=false").live()  # which would reach a hop further
    update = live.update(add_edges={"bought": [("r01", "b100")]})
    read = {"b100", *purchases.book_id[purchases.reader == "r01"]}
    assert set(update.predictions.id) == read
    assert (update.recomputed, update.full_pass) == (2 + len(read), False)
    assert live.update(add_edges={"bought": [("r01", "b100")]}).recomputed == update.recomputed
    assert live.update(remove_edges={"bought": [("r01", "b101")]}).recomputed == 0
    assert live.update(add_edges={"bought": [("r01", book) for book in books.book_id]}).full_pass


def test_drift_is_how_far_sim_s_weights_would_move():
    description, books, purchases = shop_frames()
    predictor = trained(description, "model.depth=1")
    live = predictor.live()
    assert live.update().drift < 1e-6
    fewer = with_frames(description, books[:200], purchases[purchases.book_id < "b030"])
    moved = predictor.on(fewer)
    (fresh,), (frozen,) = infer(moved.network, moved.graph).weights, predictor.weights
    gap = float((fresh["book"] - frozen["book"]).abs().max())
    assert gap > 0.01
    assert live.update_to(fewer).drift == pytest.approx(gap, abs=1e-5)


def test_a_graph_with_one_type_no_features_and_a_chain_of_new_nodes():
    dgl.seed(0)
    graph = dgl.rand_graph(80, 150)
    graph.ndata["label"] = torch.arange(80) % 2
    predictor = rgsn.Predictor.fit(rgsn.from_dgl(graph), settings_of("train.epochs=2"))
    live = predictor.live()
    live.update({"_N": [80, 81, 82]}, {"_E": [(81, 80)]})
    live.update(add_edges={"_E": [(80, 3)]})
    graph.add_nodes(3)
    graph.add_edges([81, 80], [80, 3])
    moved = predictor.on(graph)
    assert_same(live, moved.predict(top=9))
    rows = input_vectors(moved.network, {}, "_N").detach()
    torch.testing.assert_close(rows[80:], torch.stack([rows[3], rows[3], rows[:80].mean(0)]))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"add_edges": {"bought": [("r99", "b001"), ("r01", "nil")]}}, "No book has the id 'nil'"),
        ({"add_edges": {"sold": []}}, "sold must be one of"),
        ({"remove_nodes": {"shop": ["x"]}}, "shop is not a node type"),
        ({"nodes": {"book": ["new"]}}, "give a frame"),
        ({"nodes": {"book": pd.DataFrame({"year": [1]}, ["new"])}}, "has no column price"),
        (
            {"add_edges": {"bought": [("r99", "b001")]}, "remove_nodes": {"book": ["b001"]}},
            "being removed",
        ),
    ],
)
def test_a_bad_change_leaves_everything_as_it_was(change, words):
    predictor = trained(None, "train.epochs=1")
    live = predictor.live()
    with pytest.raises(DataError, match=words):
        live.update(**change | {"nodes": {"reader": ["r99"]} | change.get("nodes", {})})
    assert_same(live, predictor.predict(top=9))
    assert "r99" not in live.updates.known.ids["reader"].text.to_pylist()


def test_rgsn_update_writes_what_moved_since_the_last_call(capsys):
    shop = copy_shop()
    trained(shop, "tricks.degrees=false").save("saved")
    command = ["update", "run=saved", "dataset.path=shop"]
    edit(shop / "purchases.csv", "book_id\n", "book_id\nr77,b001\n")
    assert main(command) == 0
    assert pd.read_csv("changed.csv").id.tolist() == ["b001"]
    assert "drifted by" in capsys.readouterr().out
    assert main(command) == 0
    assert pd.read_csv("changed.csv").empty
    assert main([*command, "all=true"]) == main(["predict", *command[1:]]) == 0
    pd.testing.assert_frame_equal(pd.read_csv("changed.csv"), pd.read_csv("predictions.csv"))

    with pytest.raises(DataError, match="another trained network"):
        rgsn.Live.load(Path("saved/live.pt"), trained(shop, "seed=1"))
    with pytest.raises(FileExistsError, match="is not a saved update"):
        trained(shop).live().save("saved/checkpoint.pt")


def test_a_full_pass_keeps_the_direction_of_edges_within_one_type():
    edges = pd.DataFrame([(n, (n + k) % 40) for n in range(40) for k in (1, 7)], columns=["a", "b"])

    def tables(edges):
        nodes = pd.DataFrame({"x": range(40), "y": ["p", "q", "q", "p"] * 10})
        ends = {"source": {"node": "v", "column": "a"}, "target": {"node": "v", "column": "b"}}
        return {
            "nodes": {"v": {"file": nodes, "numeric": "x"}},
            "edges": [{"file": edges, "relation": "to", **ends}],
            "predict": {"node": "v", "label": "y"},
        }

    predictor = trained(tables(edges), "model=hgt", "sampler.steps=1", "train.epochs=1")
    live, (a, b) = predictor.live(), edges.iloc[0]
    live.update(add_edges={"to": [(b, a), (3, 39)]}, remove_edges={"to": [(a, b)]})
    after = pd.concat([edges[1:], pd.DataFrame({"a": [b, 3], "b": [a, 39]})])
    assert_same(live, predictor.on(tables(after)).predict(top=9))
