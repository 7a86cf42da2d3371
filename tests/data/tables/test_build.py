import os
import re
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import TfidfVectorizer

import rgsn
from rgsn.cli.main import main
from rgsn.data import cache
from rgsn.data.splits import complete_splits
from rgsn.errors import DataError
from rgsn.graph.features import dense
from tests.shops import copy_shop, edit, shop_frames

ITEMS = pd.DataFrame(
    {"id": ["007", "7", "NA", "x", "y", "z"], "kind": ["a", "b", "a", "b", "a", ""]}
)
PAIRS = pd.DataFrame({"from": ["007", "NA"], "to": ["7", "x"]})


def graph_of(items=ITEMS, pairs=PAIRS, predict=None, edge=None, **node):
    ends = {
        "source": {"node": "item", "column": "from"},
        "target": {"node": "item", "column": "to"},
    }
    return rgsn.from_tables(
        {
            "nodes": {"item": {"file": items, "id": "id"} | node},
            "edges": [{"file": pairs, "relation": "near"} | ends | (edge or {})],
            "predict": {"node": "item", "label": "kind"} | (predict or {}),
        }
    )


def named_edges(dataset, name):
    source, _, target = dataset.graph.to_canonical_etype(name)
    sources, targets = (end.tolist() for end in dataset.graph.edges(etype=name))
    ids = {node: dataset.ids[node].text().to_pylist() for node in (source, target)}
    return {(ids[source][s], ids[target][t]) for s, t in zip(sources, targets, strict=True)}


def test_the_example_holds_what_pandas_reads_from_it():
    dataset, (_, books, purchases) = rgsn.from_tables(copy_shop()), shop_frames()
    bought = set(purchases.itertuples(index=False, name=None))
    assert named_edges(dataset, "bought") == bought
    assert named_edges(dataset, "rev_bought") == {(book, reader) for reader, book in bought}
    wrote = books.assign(authors=books.authors.str.split("|")).explode("authors")
    assert named_edges(dataset, "wrote") == set(zip(wrote.authors, wrote.book_id, strict=True))
    names = [*dataset.task.class_names, ""]
    assert [names[label] for label in dataset.labels] == books.genre.fillna("").tolist()
    assert [len(dataset.splits[split]) for split in ("train", "valid", "test")] == [132, 44, 44]
    assert set(dataset.features) == {"book"}


def test_ids_are_text_and_a_blank_label_is_no_class():
    dataset = graph_of()
    assert named_edges(dataset, "near") == {("007", "7"), ("7", "007"), ("NA", "x"), ("x", "NA")}
    assert (dataset.task.class_names, dataset.labels.tolist()) == (["a", "b"], [0, 1, 0, 1, 0, -1])
    assert named_edges(graph_of(edge={"reverse": False}), "near") == {("007", "7"), ("NA", "x")}


def test_files_frames_parquet_and_untidy_copies_are_one_graph():
    shop, (description, books, purchases) = copy_shop(), shop_frames()
    expected = rgsn.from_tables(shop / "graph.yaml").fingerprint
    assert rgsn.from_tables(description).fingerprint == expected

    untidy = books.rename(columns=str.upper).to_csv(sep=";", decimal=",", index=False)
    untidy = "\ufeffStock list\r\n\r\n" + untidy.replace(";", " ; ").replace("\n", "\r\n;;\r\n", 9)
    (shop / "books.csv").write_bytes(untidy.encode())
    purchases.sample(frac=1, random_state=0).to_parquet(shop / "purchases.parquet")
    edit(shop / "graph.yaml", "purchases.csv", "purchases.parquet")
    assert rgsn.from_tables(shop).fingerprint == expected


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("purchases.csv", "book_id\n", "book_id\nr01,B001\n", "purchases.csv, row 2, "
         "column book_id: no book has the id 'B001'. Ids are text, and the nearest is 'b001'"),
        ("purchases.csv", "book_id\n", "book_id\n\n,b001\n", "purchases.csv, row 3, column reader: "
         "an edge's end is blank"),
        ("books.csv", "b003,", "b001,", "books.csv, row 4, column book_id: the id 'b001' is "
         "already in row 2"),
        ("books.csv", "b003,", ",", "books.csv, row 4, column book_id: the cell is blank"),
        ("books.csv", "genre\n", "genre\nb0,T,soon,1,,,\n", "books.csv, row 2, column year: 'so"),
        ("books.csv", "", "Total,,,3400,,,\n", "row 242, column book_id: this looks like a row of"),
        ("books.csv", "price", "cost", "books.csv has no column price"),
        ("books.csv", "genre\n", "genre\nb0,T,1,1,,,Crime\n", "row 2, column genre: 'Crime' and "
         "'crime' differ only in letter case"),
        ("graph.yaml", "[binding]", "[binding, Genre]", "books.csv, header row, column Genre: this "
         "is the label, so it cannot also be a categorical feature of book"),
        ("graph.yaml", "column: authors", "column: genre", "cannot also be an end of wrote"),
        ("graph.yaml", "label: genre", "label: genre, split: binding", "row 2, column binding: "),
        ("graph.yaml", "numeric:", "numerical:", "nodes, book: there is no key numerical"),
        ("graph.yaml", "  reader: {}", "  author: {}", "author is given twice"),
        ("graph.yaml", "  reader: {}", "", "entry 2, source: reader is not under nodes"),
        ("graph.yaml", "  reader: {}", "  reader: {}\n  shop:", "shop has no file, and no edge"),
        ("graph.yaml", "purchases.csv", "sales.csv", "entry 2: there is no file shop/sales.csv"),
        ("graph.yaml", ", column: reader", "", "entry 2, source: column is missing"),
        ("graph.yaml", '"|"', "|", "graph.yaml is not valid YAML"),
        ("graph.yaml", "relation: wrote", "relation: rev_wrote", "cannot start with rev_"),
        ("graph.yaml", "{node: book, label", "{node: author, label", "author needs a file"),
    ],
    ids=range(20),
)  # fmt: skip
def test_a_fault_is_refused_with_its_place(file, old, new, message):
    edit(copy_shop() / file, old, new)
    with pytest.raises(DataError, match=re.escape(message)):
        rgsn.from_tables("shop/graph.yaml")


@pytest.mark.parametrize("settled", [False, True])
def test_an_edit_is_never_served_from_the_cache(monkeypatch, settled):
    path = copy_shop() / "books.csv"
    before, stamp = rgsn.from_tables("shop").fingerprint, path.stat()
    if settled:  # so that its hash is remembered
        with monkeypatch.context() as patch:
            patch.setattr(cache, "CLOCK_TICK", -(10**9))
            assert rgsn.from_tables("shop").fingerprint == before
    edit(path, ",2010,", ",2011,")
    os.utime(path, ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
    assert rgsn.from_tables("shop").fingerprint != before


def test_a_later_command_does_not_read_untouched_files_again(monkeypatch):
    copy_shop()
    monkeypatch.setattr(cache, "CLOCK_TICK", -(10**9))
    before = rgsn.from_tables("shop").fingerprint
    monkeypatch.setattr(cache, "_latest", {})
    monkeypatch.setattr(cache, "digest_files", None)
    assert rgsn.from_tables("shop").fingerprint == before


def test_a_wildcard_leaves_out_the_id_the_label_and_the_edges():
    items = ITEMS.assign(w1=1.0, w2=range(6), part="train")
    dataset = graph_of(items, predict={"split": "part"}, numeric="*")
    assert [encoder["column"] for encoder in dataset.encoders["item"]] == ["w1", "w2"]


def test_numbers_are_centred_tamed_and_mark_their_gaps():
    items = ITEMS.assign(x=[1, 2, 3, 4, 1e12, None], flag=[0, 0, 0, 0, 1, 1])
    x, gap, flag = dense(graph_of(items, numeric=["x", "flag"]).features["item"]).T
    assert (x[:5].diff() > 0).all()
    assert (x[2], x[5]) == (0, 0)
    assert x.abs().max() < 3
    assert (gap.tolist(), flag.tolist()) == ([0, 0, 0, 0, 0, 1], [0, 0, 0, 0, 1, 1])


def test_text_is_scikit_learn_s_tf_idf():
    texts = ["Red fox, red!", "the FOX", "", "café the", "red|café", "the"]
    dataset = graph_of(ITEMS.assign(words=texts), text=["words"])
    (encoder,) = dataset.encoders["item"]
    expected = TfidfVectorizer(vocabulary=encoder["vocabulary"], sublinear_tf=True)
    found = dense(dataset.features["item"])[:, :-1]
    assert sorted(encoder["vocabulary"]) == ["café", "fox", "red", "the"]
    np.testing.assert_allclose(found, expected.fit_transform(texts).toarray(), atol=1e-6)


def test_categories_and_vectors():
    vectors = [[3.0, 0], [0, 4], None, [1, 1], [2, 2], [5, 5]]
    items = ITEMS.assign(land=["DE", "de.", "fé", "ｆe\u0301", "rare", ""], v=vectors)
    features = dense(graph_of(items, categorical="land", vector="v").features["item"])
    assert features[:, :3].tolist() == [[1, 0, 0]] * 2 + [[0, 1, 0]] * 2 + [[0, 0, 1], [0, 0, 0]]
    known, given = features[[0, 1, 3, 4, 5], 3:5], torch.tensor([v for v in vectors if v])
    ratios = torch.pdist(known) / torch.pdist(given)
    torch.testing.assert_close(ratios, ratios[:1].expand(10))
    assert features[2, 3:].tolist() == [0, 0, 1]


def test_a_many_valued_column_stays_small():
    count = 40_000
    values = [f"v{n // 2}" for n in range(count)]
    items = pd.DataFrame({"id": range(count), "kind": ["a", "b"] * (count // 2), "c": values})
    tracemalloc.start()
    dataset = graph_of(items, pd.DataFrame({"from": [0], "to": [1]}), categorical="c", text="c")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert dataset.features["item"].shape == (count, 20_002)
    assert peak < 2**25  # as a matrix: 3 GB
    with pytest.raises(DataError, match="20,000 different labels"):
        graph_of(items, pd.DataFrame({"from": [0], "to": [1]}), predict={"label": "c"})


def test_several_labels_and_letter_case():
    items = ITEMS.assign(kind=["a|b", "B", "", "a | c|", "c", "a"])
    dataset = graph_of(items, predict={"separator": "|", "case": "fold"})
    assert dataset.task.class_names == ["a", "b", "c"]
    assert dataset.labels.tolist() == [
        [1, 1, 0],
        [0, 1, 0],
        [-1] * 3,
        [1, 0, 1],
        [0, 0, 1],
        [1, 0, 0],
    ]
    assert graph_of(items, predict={"separator": "|", "case": "keep"}).task.classes == 4


@pytest.mark.parametrize(
    ("cells", "split"),
    [
        (["Train", "TRAINING", " val", "test", "", "test"], "s"),
        ([2016, 2017, 2018, 2020, None, 2019], {"by": "s", "valid_from": 2018, "test_from": 2019}),
        (
            ["30.1.2017", "31.12.2017", "1.1.2018", "2.1.2019", "", "1.1.2020"],
            {"by": "s", "valid_from": "2018-01-01", "test_from": "2019-01-01"},
        ),
    ],
)
def test_given_splits(cells, split):
    split = split if isinstance(split, str) else split | {"transductive": True}
    splits = graph_of(ITEMS.assign(s=cells), predict={"split": split}).splits
    assert {n: ids.tolist() for n, ids in splits.items()} == {
        "train": [0, 1],
        "valid": [2],
        "test": [3],
    }


def test_a_missing_validation_split_comes_out_of_training():
    splits = graph_of(ITEMS.assign(s=["train"] * 4 + ["test"] * 2), predict={"split": "s"}).splits
    assert splits["test"].tolist() == [4]
    assert sorted([*splits["train"], *splits["valid"]]) == [0, 1, 2, 3]


@given(st.lists(st.integers(1, 200), min_size=2, max_size=6), st.integers(0, 99))
def test_a_drawn_split_is_stratified_and_seeded(sizes, seed):
    labels, none = np.repeat(np.arange(len(sizes) + 1), [*sizes, 20]), np.zeros(0, int)
    everyone = {"train": np.arange(len(labels)), "valid": none, "test": none}
    splits = complete_splits(everyone, labels, (0.2, 0.3), seed)
    assert sorted(np.concatenate(list(splits.values()))) == list(range(len(labels)))
    assert set(labels[splits["train"]]) == set(labels)
    for name, share in [("valid", 0.2), ("test", 0.3)]:
        found = np.bincount(labels[splits[name]], minlength=len(sizes) + 1)
        assert np.abs(found - share * np.bincount(labels)).max() <= 4
    assert np.array_equal(
        splits["test"], complete_splits(everyone, labels, (0.2, 0.3), seed)["test"]
    )


def test_lists_as_edges():
    pairs = pd.DataFrame({"from": ["x|y", "z"], "to": ["7", "NA||007"]})
    dataset = graph_of(pairs=pairs, edge={"separator": "|", "reverse": "false"})
    assert named_edges(dataset, "near") == {("x", "7"), ("y", "7"), ("z", "NA"), ("z", "007")}
    with pytest.raises(DataError, match="row 1, column to: both ends are lists"):
        graph_of(pairs=pairs.assign(to="x|y"), edge={"separator": "|"})


def test_a_blank_foreign_key_is_no_edge_and_a_row_may_be_its_own_id():
    items = ITEMS.assign(to=["", "0", "", "", "1", ""])
    dataset = graph_of(items, items, edge={"source": {"node": "item"}, "reverse": False}, id=None)
    assert named_edges(dataset, "near") == {("1", "0"), ("4", "1")}


def test_rgsn_data_says_what_it_understood(capsys):
    edit(copy_shop() / "books.csv", "genre\n", "genre\nb0,Alone,2020,5,hardback,,\n")
    assert main(["data", "dataset=tables", "dataset.path=shop/graph.yaml"]) == 0
    said = capsys.readouterr().out
    for words in ["241  book", "1 isolated", "year, price (gaps)", "crime", "21  without a label"]:
        assert words in said
    assert Path("results/schema/tables/schema.png").exists()
