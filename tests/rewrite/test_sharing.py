"""The engine shares arrays instead of copying them. None of that may show."""

import contextlib
import gc
import weakref

import numpy as np
import pandas as pd
import pytest
import torch

from rgsn.graph import arrays
from rgsn.rewrite import Graph, Rule, TypeGraph
from rgsn.rewrite.engine import ids

TYPES = TypeGraph(
    {"Sale": {"x": float, "y": float}, "Shop": {"x": float, "open": bool}, "Item": {}, "Brand": {}},
    [("Sale", "at", "Shop"), ("Sale", "of", "Item"), ("Item", "by", "Brand")],
)


def rule(*lines, header="", **names):
    return Rule(TYPES, "\n    ".join([f"rule r{header}", *lines]), **names)


@pytest.fixture
def graph():
    graph = Graph(TYPES)
    graph.add("Sale", x=[1.0, 2.0, 3.0], y=[4.0, 5.0, 6.0])
    return graph


def test_whole_columns_are_swapped_and_then_changed_apart(graph):
    rule("forall s:Sale", "    set s.x = s.y", "    set s.y = s.x")(graph)
    rule("forall s:Sale", "    set s.x = s.y")(graph)
    graph.set("Sale", "y", 9.0, 0)
    assert [graph.get("Sale", name).tolist() for name in "xy"] == [[1, 2, 3], [9, 2, 3]]


def test_what_the_user_gives_or_gets_is_not_the_graphs_own():
    graph, given = Graph(TYPES), torch.tensor([1.0, 2.0], dtype=torch.float64)
    ends = np.array([1, 0])
    made = rule("create s:Sale(x=x)", header="(x: float, out s)")(graph, given)
    rule("forall s:Sale", "    set s.y = own(s.x)", own=lambda x: given)(graph)
    graph.add("Shop", x=given)
    graph.link("at", made, ends)
    before = graph.copy()
    for values in (given, ends, made, graph.nodes("Sale"), graph.get("Sale", "x")):
        values += 1
    assert graph == before
    assert graph.nodes("Shop").tolist() == [0, 1]


def test_rows_that_were_undone_are_not_mistaken_for_their_successors(graph):
    graph.add("Shop", x=[10.0, 20.0])
    graph.link("at", 0, 0)
    graph.link("at", 1, 1)
    copy = rule(
        "forall s -at-> shop", "    exists same:Shop where same == shop", "        set s.y = same.x"
    )
    with contextlib.suppress(ZeroDivisionError), graph.transaction():
        graph.link("at", 2, 0)
        copy(graph)
        raise ZeroDivisionError
    assert graph.get("Sale", "y").tolist() == [4, 5, 6]
    graph.link("at", 2, 1)
    copy(graph)
    assert graph.get("Sale", "y").tolist() == [10, 20, 20]


def test_a_gradient_is_of_the_values_that_were_read(graph):
    scale = torch.tensor(2.0, dtype=torch.float64, requires_grad=True)
    graph.add("Sale", x=4.0)
    rule("forall s:Sale", "    set s.y = scale * s.x", scale=scale)(graph)
    graph.add("Sale", x=50.0)
    graph.set("Sale", "x", 100.0, 0)
    graph.get("Sale", "y").nansum().backward()
    assert scale.grad == 1 + 2 + 3 + 4


@pytest.mark.parametrize("share_open", [1, 0.9, 0.05])
def test_large_rules_that_group_alike_agree_with_pandas_as_the_graph_changes(share_open):
    random, graph = np.random.default_rng(0), Graph(TYPES)
    is_open, brands = random.random(900) < share_open, random.integers(700, size=5000)
    graph.add("Shop", open=is_open, x=0)
    graph.add("Brand", 700)
    graph.link("by", graph.add("Item", 5000), brands)
    sell = rule("create shop <-at- s(x=x) -of-> item", header="(shop: Shop, item: Item, x: float)")
    centre = rule(
        "forall shop <-at- s -of-> item -by-> brand where shop.open",
        "    forall brand <-by- kin <-of- other -at-> shop",
        "    set s.y = s.x - sum(other.x) / count(other)",
    )
    pair = rule(
        "forall shop:Shop",
        "    forall shop <-at- a -of-> _ -by-> brand <-by- _ <-of- b -at-> shop",
        "    set shop.x = sum(b.x)",
    )
    sales = pd.DataFrame()
    for count in (20_000, 3):
        shop, item = (random.integers(n, size=3000)[np.arange(count) % 3000] for n in (900, 5000))
        sell(graph, shop, item, x := random.random(count))
        new = pd.DataFrame({"shop": shop, "brand": brands[item], "x": x})
        sales = pd.concat([sales, new], ignore_index=True)
        centre(graph)
        pair(graph)
        groups = sales.groupby(["shop", "brand"]).x
        centred = (sales.x - groups.transform("mean")).where(is_open[sales.shop])
        np.testing.assert_allclose(graph.get("Sale", "y"), centred, atol=1e-12)
        paired = groups.transform("sum").groupby(sales.shop).sum().reindex(range(900), fill_value=0)
        np.testing.assert_allclose(graph.get("Shop", "x"), paired)


def test_what_is_derived_is_remembered_until_its_source_is_freed():
    one, other = np.random.default_rng(0).integers(5000, size=(2, 10_000)).copy()
    derived = [ids.select(one, other), ids.histogram(other), ids.grouped([one, other]).numbers]
    assert derived[0] is ids.select(one, other)
    assert derived[0].tolist() == one[other].tolist()
    watched = [weakref.ref(array) for array in derived]
    del other, derived
    gc.collect(0)
    assert [watch() for watch in watched] == [None] * 3


@pytest.mark.parametrize("bound", [10, 10**6, 2**62])
def test_keys_of_any_size_are_ranked_as_numpy_does(bound):
    random = np.random.default_rng(0)
    keys = random.choice(random.integers(bound, size=300), 1000)
    _, first, numbers = np.unique(keys, return_index=True, return_inverse=True)
    assert [part.tolist() for part in arrays.ranked(keys)] == [numbers.tolist(), first.tolist()]
    assert arrays.stable_order(keys).tolist() == keys.argsort(stable=True).tolist()
