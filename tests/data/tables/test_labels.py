"""Labels and keys are read for what they mean, and a label never comes back as an input."""

import re
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import yaml

import rgsn
from rgsn.data.checks import find_leak
from rgsn.data.tables.build import build
from rgsn.data.tables.spec import read_spec
from rgsn.errors import DataError

COUNT = 120
KINDS = np.random.default_rng(0).permutation(COUNT) % 3
CUSTOMERS = pd.DataFrame(
    {
        "id": [f"c{n}" for n in range(COUNT)],
        "age": 20 + 20 * KINDS + np.arange(COUNT) % 17,  # thresholds give the class
        "kind": np.array(["retail", "trade", "state"])[KINDS],
    }
)
# Each store serves one class only: very informative, but honest.
VISITS = pd.DataFrame({"customer": CUSTOMERS.id, "store": KINDS * 4 + np.arange(COUNT) % 4})


def edge(file, relation, node, column, start="customer", key="customer"):
    ends = {"source": {"node": start, "column": key}, "target": {"node": node, "column": column}}
    return {"file": file, "relation": relation} | ends


def shop(customers=CUSTOMERS, edges=(), nodes=None, predict=None, relations=None, **customer):
    customer = {"file": customers, "id": "id", "numeric": "age"} | customer
    return {
        "nodes": {"customer": customer, "store": {}} | (nodes or {}),
        "edges": [edge(VISITS, "visits", "store", "store"), *edges],
        "predict": {"node": "customer", "label": "kind"} | (predict or {}),
        "relations": relations,
    }


def load(*args, **options):
    return rgsn.from_tables(shop(*args, **options))


def refused(message):
    return pytest.raises(DataError, match=re.escape(message))


def labelled(*cycle):
    return CUSTOMERS.assign(kind=np.resize(np.array(cycle, object), COUNT))


@pytest.mark.parametrize("gap", ["NA", "n/a", "NaN", "NULL", "None", r"\N", "<NA>", "?", "#REF!"])
def test_a_gap_is_no_label(gap):
    dataset = load(labelled("a", gap, "b"))
    assert (dataset.task.class_names, dataset.labels[:3].tolist()) == (["a", "b"], [0, -1, 1])
    assert gap == r"\N" or f"40 labels are {gap!r}" in dataset.notes[0]


@pytest.mark.parametrize("classes", [("EU", "NA", "SA"), ("Mild", "None", "Severe")])
def test_a_gap_that_looks_like_the_classes_must_be_settled(classes):
    with refused(f"row 2, column kind: {classes[1]!r} may be a class or a gap"):
        load(labelled(*classes))
    assert load(labelled(*classes), predict={"missing": []}).task.class_names == list(classes)
    assert load(labelled(*classes), predict={"missing": classes[1]}).task.classes == 2


@pytest.mark.parametrize(
    "forms", [("1", "1.0"), ("a b", "a\u00a0b"), ("é", "e\u0301"), ("True", "TRUE")]
)
def test_the_forms_of_a_class_are_one(forms):
    dataset = load(labelled(forms[0], forms[0], forms[1], "007", "7"))
    names = dataset.task.class_names
    assert [names[label] for label in dataset.labels[:5]] == [forms[0]] * 3 + ["007", "7"]
    with refused("there are 1 different labels"):
        load(labelled(*forms, "NA"))


def test_labels_that_are_no_classes_are_refused():
    with refused("'1.50' and '1.5' differ only in form"):
        load(labelled("1.5", "1.5", "1.50", "2"))
    with refused("every labelled node has the same label"):
        load(labelled("a|b"), predict={"separator": "|"})
    for numbers in (np.arange(119) / 8, np.arange(22) / 8, np.arange(40) * 10):
        with refused("look like measurements. To predict a number, write `value:`"):
            load(labelled(*numbers))
    with refused("labels occur only once"):
        load(labelled(*CUSTOMERS.id))
    assert load(labelled(*np.arange(22) / 8), predict={"case": "keep"}).task.classes == 22
    assert load(labelled(*range(22)), numeric=[]).task.classes == 22


PRICES = np.exp(CUSTOMERS.age / 20 + np.random.default_rng(0).normal(0, 0.05, COUNT)) - 9


def priced(customers=CUSTOMERS, prices=PRICES, edges=(), nodes=None, **options):
    description = shop(customers.assign(price=prices), edges, nodes, **options)
    return description | {"predict": {"node": "customer", "value": "price"}}


def test_a_number_is_predicted_and_a_name_is_no_feature():
    prices = [*PRICES[:-1].astype(str), "NA"]
    description = priced(prices=prices, numeric="*", name="kind")
    dataset = rgsn.from_tables(description)
    np.testing.assert_allclose(dataset.labels, [*PRICES[:-1], np.nan])
    assert sorted(torch.cat(list(dataset.splits.values()))) == list(range(COUNT - 1))
    assert [encoder["column"] for encoder in dataset.encoders["customer"]] == ["age"]
    assert dataset.names["customer"].text().to_pylist() == CUSTOMERS.kind.tolist()
    assert build(read_spec(description), "newer", dataset).task.name == "regression"


@pytest.mark.parametrize(
    ("kind", "copy"),
    [
        ("numeric", (PRICES * -1.1).round(2)),
        ("numeric", np.log(PRICES + 9).where(KINDS > 0)),
        ("attributes", PRICES),
        ("vector", list(np.c_[PRICES, KINDS])),
    ],
)
def test_a_rescaled_copy_of_a_number_is_refused(kind, copy):
    with refused("The label price is copied by the"):
        rgsn.from_tables(priced(CUSTOMERS.assign(copy=copy), **{kind: "copy"}))


def test_an_edge_to_a_number_s_values_is_refused():
    edges = [edge(SEGMENTS, "in", "segment", "segment")]
    with refused("is copied by the relation in"):
        rgsn.from_tables(priced(prices=KINDS / 2, edges=edges, nodes={"segment": {}}))


def test_the_forms_of_a_key_are_one_node():
    returns = pd.DataFrame({"customer": "c0\u200b", "store": ["1.0", "1e+01", "007", "NA"]})
    dataset = load(edges=[edge(returns, "returned", "store", "store")])
    stores = dataset.ids["store"].text().to_pylist()
    assert stores == sorted([*map(str, range(12)), "007", "NA"])
    found = {stores[n] for n in dataset.graph.edges(etype="returned")[1]}
    assert found == {"1", "10", "007", "NA"}
    with refused("row 2, column id: the id '1.0' is already in row 1, as '1'"):
        load(nodes={"store": {"file": pd.DataFrame({"id": ["1", "1.0"]}), "id": "id"}})
    with refused("row 1, column store: a spreadsheet has rounded the id to 1.23457E+11"):
        load(edges=[edge(returns.assign(store="1.23457E+11"), "returned", "store", "store")])


def test_a_foreign_key_may_spell_a_gap():
    customers = CUSTOMERS.assign(friend=["c5", "NA", r"\N"] + ["NULL"] * (COUNT - 3))
    friends = edge(customers, "knows", "customer", "friend", key="id") | {"reverse": False}
    sources, targets = load(customers, [friends]).graph.edges(etype="knows")
    assert (sources.tolist(), targets.tolist()) == ([0], [5])
    dataset = load(customers, [edge(customers, "met", "guest", "friend", key="id")], {"guest": {}})
    assert dataset.ids["guest"].text().to_pylist() == ["NA", "c5"]
    assert dataset.notes == ["'NA' is read as the id of a guest, and not as a gap"]


def test_attributes_by_a_pattern():
    dataset = load(CUSTOMERS.assign(agent=1), attributes=["ag*"])
    assert list(dataset.attributes["customer"]) == ["age", "agent"]
    assert dataset.attributes["customer"]["age"].tolist() == CUSTOMERS.age.tolist()


COPIES = {
    "categorical": CUSTOMERS.kind.str.upper(),
    "numeric": (KINDS * 2.5 - 1),
    "attributes": KINDS,
    "text": "a " + CUSTOMERS.kind + " customer " + CUSTOMERS.id,
    "vector": list(np.eye(3)[KINDS]),
}


@pytest.mark.parametrize("kind", COPIES)
def test_a_recoded_copy_of_the_label_is_refused(kind):
    with refused("from The frame of nodes, customer: the two match one to one"):
        load(CUSTOMERS.assign(copy=COPIES[kind]), **{kind: "copy"})
    load(CUSTOMERS.assign(copy=COPIES[kind]), predict={"allow": "customer"}, **{kind: "copy"})


@pytest.mark.parametrize("kind", ["categorical", "numeric"])
def test_a_copy_with_gaps_is_refused(kind):
    copy = np.where(np.arange(COUNT) % 2, KINDS.astype(str), "NA")
    with refused("is copied by the column copy"):
        load(CUSTOMERS.assign(copy=copy), **{kind: "copy"})


SEGMENTS = pd.DataFrame({"customer": CUSTOMERS.id, "segment": KINDS + 50})
LINKS = {
    "all": SEGMENTS,
    "some": SEGMENTS[::2],
    "all but one class": SEGMENTS[KINDS > 0],
    "among others": pd.concat([SEGMENTS, SEGMENTS.assign(segment=np.arange(COUNT) % 7)]),
}


@pytest.mark.parametrize("segments", LINKS.values(), ids=LINKS)
def test_an_edge_to_the_label_is_refused(segments):
    segments.to_csv("segments.csv", index=False)
    parts = {"edges": [edge("segments.csv", "in", "segment", "segment")], "nodes": {"segment": {}}}
    with refused("is copied by the relation in, from segments.csv"):
        load(**parts)
    assert load(**parts, predict={"allow": ["in"]}).graph.num_edges("in") == len(segments)


def test_a_label_in_the_rows_that_belong_to_a_node_is_refused():
    orders = pd.concat([SEGMENTS, SEGMENTS[:50]], ignore_index=True)
    placed = edge(orders, "placed", "order", None)
    with refused("is copied by the column segment, from The frame of nodes, order"):
        load(edges=[placed], nodes={"order": {"file": orders, "categorical": "segment"}})
    tagged = edge(orders, "tagged", "segment", "segment", "order", None)
    with refused("is copied by the relation tagged"):
        load(edges=[placed, tagged], nodes={"order": {"file": orders}, "segment": {}})


def test_a_pattern_that_joins_each_class_is_refused():
    chains = pd.DataFrame({"store": range(12), "chain": np.arange(12) // 4})
    parts = {"edges": [edge(chains, "of", "chain", "chain", "store", "store")]}
    parts["nodes"] = {"chain": {}}
    load(**parts)
    for path in ("customer/store/chain", "customer/store/chain/store/customer"):
        with refused("is copied by the relation like, from a pattern"):
            load(**parts, relations={"like": path})


def test_one_of_several_labels_as_a_feature_is_refused():
    customers = CUSTOMERS.assign(kind=CUSTOMERS.kind + ["|new", ""] * 60, new=[1, 0] * 60)
    load(customers, predict={"separator": "|"})
    with refused("is copied by the column new"):
        load(customers, predict={"separator": "|"}, numeric="new")


@pytest.mark.parametrize("seed", range(3))
def test_inputs_that_are_merely_informative_load(seed):
    random = np.random.default_rng(seed)
    noisy = np.where(np.arange(COUNT) < 6, (KINDS + 1) % 3, KINDS)
    words = [f"w{kind}{random.integers(3)} w{random.integers(40)}" for kind in KINDS]
    customers = CUSTOMERS.assign(
        noisy=noisy, words=words, finer=KINDS * 2 + random.integers(2, size=COUNT)
    )
    alike = [random.choice(CUSTOMERS.id[kind == KINDS]) for kind in KINDS]
    friends = edge(SEGMENTS.assign(friend=alike), "knows", "customer", "friend")
    stores = pd.DataFrame({"id": range(12), "serves": np.arange(12) // 4})
    nodes = {"store": {"file": stores, "id": "id", "categorical": "serves"}}
    load(customers, [friends], nodes, categorical=["noisy", "finer"], text="words")


@pytest.mark.parametrize(("wrong", "copied"), [(3, True), (90, False)])
def test_a_few_slips_do_not_hide_a_copy(wrong, copied):
    kinds = np.arange(3000) % 3
    nearly = np.r_[kinds[:-wrong], (kinds[-wrong:] + 1) % 3]
    ids = [f"c{n}" for n in range(3000)]
    customers = pd.DataFrame({"id": ids, "kind": kinds, "nearly": nearly})
    with refused("is copied by the column nearly") if copied else nullcontext():
        assert load(customers, numeric="nearly").task.classes == 3


def test_a_rare_class_is_not_copied_by_what_all_nodes_share():
    ids = [f"c{n}" for n in range(3000)]
    customers = pd.DataFrame({"id": ids, "kind": np.arange(3000) < 9, "age": 1})
    assert load(customers).task.classes == 2


def test_the_checks_serve_a_graph_from_any_source():
    dataset = load()
    labels = dataset.labels.numpy()
    assert find_leak(dataset, "customer", labels) is None
    dataset.features["customer"] = torch.randn(COUNT, 9).index_copy(
        1, torch.tensor([4]), dataset.labels[:, None] * 0.5
    )
    assert find_leak(dataset, "customer", labels).description == "the features of customer"


def test_graph_yaml_says_how_its_files_are_written():
    CUSTOMERS.to_csv("customers.csv", index=False)
    Path("visits.dat").write_text("Visits\n" + VISITS.to_csv(sep="~", header=False, index=False))
    visits = edge("visits.dat", "visits", "store", 1, key=0)
    description = shop("customers.csv") | {"edges": [visits, visits | {"header": False}]}
    description["edges"][0] |= {"delimiter": "~", "skip": 1}
    Path("graph.yaml").write_text(yaml.safe_dump(description))
    dataset = rgsn.from_tables("graph.yaml")
    assert dataset.fingerprint == load(edges=[edge(VISITS, "visits", "store", "store")]).fingerprint
    assert dataset.notes == ["visits.dat, row 1: skipped 'Visits'"]
    description["edges"][0]["header"] = True
    with refused("an earlier entry gives visits.dat another header"):
        rgsn.from_tables(description)
