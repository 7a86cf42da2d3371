import os
import shutil
from dataclasses import replace
from pathlib import Path

import dgl
import numpy as np
import pytest
import torch

from rgsn.dataset import Dataset
from rgsn.errors import DataError
from rgsn.graph import Topology, heterograph, store, with_reverses
from tests.graphs import random_dataset, with_task

CITES = ("paper", "cites", "paper")


@pytest.mark.parametrize("bad", [-1, 3, 0.5, np.nan, np.inf])
def test_a_bad_id_never_reaches_dgl(bad):
    with pytest.raises(DataError, match="The targets of cites, row 2"):
        heterograph({"paper": 3}, {CITES: ([0, 1], [2, bad])})


def test_mutual_citations_and_loops_are_not_doubled():
    graph = heterograph({"paper": 3}, with_reverses({CITES: ([0, 1, 1, 2], [1, 0, 2, 2])}))
    assert torch.stack(graph.edges()).T.tolist() == [[1, 0], [0, 1], [2, 1], [1, 2], [2, 2]]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda d: {"task": replace(d.task, splits=d.splits | {"test": d.splits["train"][:1]})},
            "more than once",
        ),
        (
            lambda d: {"task": replace(d.task, splits=d.splits | {"valid": d.splits["valid"][:0]})},
            "valid split is empty",
        ),
        (
            lambda d: {"task": replace(d.task, splits=d.splits | {"valid": torch.tensor([40])})},
            "valid split, row 1",
        ),
        (lambda d: {"task": replace(d.task, labels=d.labels - 1)}, "train split's labels"),
        (lambda d: {"task": replace(d.task, labels=d.labels[1:])}, "40 paper nodes, but 39 labels"),
        (lambda d: {"features": {"paper": d.features["paper"][1:]}}, "39 feature rows"),
        (lambda d: {"features": {"paper": d.features["paper"].log()}}, "blank or infinite"),
    ],
)
def test_an_inconsistent_data_set_is_refused(change, message):
    dataset = random_dataset()
    with pytest.raises(DataError, match=message):
        replace(dataset, **change(dataset))


def test_the_fingerprint_follows_the_content_alone():
    dataset = random_dataset(widths={"paper": 3, "field": -5})
    same = replace(Dataset.from_plain(dataset.to_plain()), name="other")
    swapped = dataset.splits | {"valid": dataset.splits["test"], "test": dataset.splits["valid"]}
    others = [
        replace(dataset, topology=random_dataset(seed=1).topology),
        replace(dataset, features=dataset.features | {"paper": dataset.features["paper"] + 1e-9}),
        with_task(dataset, labels=dataset.labels.roll(1)),
        with_task(dataset, splits=swapped),
    ]
    assert same.fingerprint == dataset.fingerprint
    assert len({dataset.fingerprint, *(other.fingerprint for other in others)}) == 5


def test_a_topology_orders_types_and_relations_as_dgl_does():
    ends = torch.tensor([1, 0]), torch.tensor([2, 2])
    counts = {"b": 3, "Z": 4, "a": 3, "alone": 0}
    edges = dict.fromkeys([("b", "x", "a"), ("a", "y", "Z"), ("a", "x", "b")], ends)
    ours, theirs = Topology(counts, edges), dgl.heterograph(edges, counts)
    for topology in (ours, Topology.of(theirs)):
        assert list(topology.counts.items()) == [(t, theirs.num_nodes(t)) for t in theirs.ntypes]
        assert list(topology.edges) == theirs.canonical_etypes == topology.graph.canonical_etypes
        assert topology.graph.edges(etype="y")[0].tolist() == [1, 0]


@pytest.mark.parametrize("bad", [-1, 3])
def test_a_stored_edge_without_its_node_is_refused(bad):
    with pytest.raises(DataError, match="cites has a paper that does not exist"):
        Topology({"paper": 3}, {CITES: (torch.tensor([0]), torch.tensor([bad]))})


def test_a_large_file_is_checked_again_once_it_is_changed_or_copied(monkeypatch):
    monkeypatch.setattr(store, "LARGE", 1000)
    store.save_plain(path := Path("large.pt"), 1, {"x": torch.arange(10_000)})
    if not hasattr(os, "listxattr") or store.CHECKED not in os.listxattr(path):
        pytest.skip("needs extended attributes")
    reads, test = [], store.ZipFile.testzip
    monkeypatch.setattr(store.ZipFile, "testzip", lambda file: reads.append(1) or test(file))
    assert (store.is_intact(path), len(reads)) == (True, 0)
    copy = Path(shutil.copy2(path, "copy.pt"))  # with its times and attributes
    assert (store.is_intact(copy), store.is_intact(copy), len(reads)) == (True, True, 1)
    with path.open("r+b") as file:
        file.seek(40_000)
        file.write(b"damage")
    assert not store.is_intact(path)
