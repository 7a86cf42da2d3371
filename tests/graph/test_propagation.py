from functools import reduce

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer
from torch.testing import assert_close

from rgsn.graph import Schema, SparseRows, metapaths
from rgsn.paths import labels, walks
from rgsn.paths.condense import Condenser
from rgsn.paths.features import ITSELF, path_features
from rgsn.settings import Tricks
from tests.graphs import random_dataset, with_task

TRICKS = Tricks(paths=True, path_length=3, path_width=16)


def matrix(dataset, relation):
    dense = torch.zeros(dataset.counts[relation[2]], dataset.counts[relation[0]]).double()
    sources, targets = dataset.graph.edges(etype=relation)
    return dense.index_put_((targets, sources), torch.tensor(1.0).double())


def path_matrix(dataset, path, normalise):
    return reduce(lambda so_far, step: step @ so_far, [normalise(matrix(dataset, r)) for r in path])


@given(st.integers(0, 99))
def test_features_point_as_the_dense_products_do(seed):
    dataset = random_dataset(seed, widths={"paper": 6, "field": 3})
    found = path_features(dataset, "paper", TRICKS)
    assert len(found.names) == 1 + 2 + 4 + 8
    for name, rows in zip(found.names, found.values.unbind(1), strict=True):
        path = () if name == ITSELF else metapaths.parse(dataset.schema, name)
        x = dataset.features[path[0][0] if path else "paper"]
        if path:
            x = path_matrix(dataset, path, lambda a: a / a.sum(1, keepdim=True).clamp(min=1)) @ x
        expected = torch.nn.functional.normalize(x - x.mean(0)).float()
        assert_close(
            torch.nn.functional.normalize(rows[:, : x.shape[1]]), expected, atol=1e-3, rtol=0
        )
    assert path_features(dataset, "paper", TRICKS) is found


@given(st.integers(0, 99))
def test_labels_are_the_dense_products_without_each_node_s_own_or_its_fold_s(seed):
    dataset = random_dataset(seed)
    known, paths = (
        dataset.task.label_rows(dataset.task.training_labels()),
        labels.label_paths(dataset, "paper", 3, TRICKS),
    )
    found = labels.label_features(dataset, "paper", known, paths).view(40, len(paths), 3)
    senders, folds = known[:, 0] >= 0, labels._folds(dataset, "paper")

    def symmetric(a):
        return a / (a.sum(1, keepdim=True).clamp(min=1) * a.sum(0).clamp(min=1)).sqrt()

    assert {len(path) for path in paths} == {1, 2, 3}
    for index, path in enumerate(paths):
        weights = path_matrix(dataset, path, symmetric).fill_diagonal_(0) * senders
        if len(path) > 2:
            weights *= ~senders[:, None] | (folds[:, None] != folds)
        shares = weights @ known.double() / weights.sum(1, keepdim=True).clamp(min=1e-30)
        assert_close(found[:, index].double(), shares.sqrt(), atol=1e-3, rtol=0)


def test_the_data_set_s_own_labels_are_not_read_and_chunks_change_nothing(monkeypatch):
    dataset = random_dataset()
    known = dataset.task.label_rows(dataset.task.training_labels())
    paths = labels.label_paths(dataset, "paper", 3, Tricks())
    expected = labels.label_features(dataset, "paper", known, paths)
    monkeypatch.setattr(labels, "CHUNK_VALUES", 1)
    other = with_task(dataset, labels=dataset.labels.flip(0))
    assert_close(labels.label_features(other, "paper", known, paths), expected)


def test_paths_are_capped_by_whole_lengths_and_by_memory():
    relations = [("a", f"r{n}", "b") for n in range(100)]
    wide = Schema(
        ("a", "b"), (*relations, *(("b", f"rev_{name}", "a") for _, name, _ in relations))
    )
    found = walks.paths_into(wide, "a", ["a"], 32, 1)
    assert len(found) == walks.MOST_SHORTEST
    assert {(r, ("b", f"rev_{r[1]}", "a")) for r in relations} <= set(found)
    schema = random_dataset().schema
    assert [len(p) for p in walks.paths_into(schema, "paper", ["paper"], 9, 2**28)] == [1, 2, 2, 2]


@pytest.mark.parametrize("rank", [3, 40])
def test_wide_features_keep_their_main_directions(rank):
    x = (torch.randn(60, rank) * 0.6 ** torch.arange(rank)) @ torch.randn(rank, 50)
    basis = Condenser.fit(x, 8).basis
    main = torch.linalg.svd(x).Vh[:3].T
    inside = torch.linalg.qr(basis @ basis.T @ main).Q
    assert torch.linalg.svdvals(inside.T @ main).min() > 0.999
    assert_close(Condenser.fit(x * (1 + 1e-6), 8)(x), Condenser.fit(x, 8)(x), atol=1e-2, rtol=0)


def test_words_get_tf_idf_in_either_form():
    counts = sparse.csr_array(np.random.default_rng(0).poisson(0.1, (30, 20)).astype(np.float32))
    expected = torch.tensor(TfidfTransformer().fit_transform(counts).toarray()).float()
    for features in (SparseRows.of(counts), torch.tensor(counts.toarray())):
        assert_close(Condenser.fit(features, 64)(features), expected)
