"""Ranks, metrics and sparse products against plain implementations."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.metrics import ndcg_score

from rgsn.links.collaborative import CollaborativeScorer, Factor
from rgsn.links.products import entries_at, extend_lists, fill_few_lists, product
from rgsn.tasks.ranking import Lists, Queries, best_targets, in_chunks, ranking_scores

SEEDS = st.integers(0, 10**6)


def problem(seed, sources=7, targets=45):
    """Few different scores and popularities, so that ties are common."""
    random = np.random.default_rng(seed)
    kinds = random.choice(3, (sources, targets), p=random.dirichlet([4, 1, 2]))
    kinds[np.arange(sources), random.integers(targets, size=sources)] = 2
    known, true = sparse.csr_array(kinds == 1), sparse.csr_array(kinds == 2)
    queries = Queries(np.arange(sources), known, true, random.integers(4, size=targets))
    lists = Lists.of_all(random.integers(5, size=kinds.shape).astype(np.float32), known)
    lists.targets[random.random(kinds.shape) < random.random()] = -1
    return lists, queries, kinds


def by_sorting(lists, queries, kinds, row):
    """Whether each candidate is true, in order: listed first, and the true last among equals."""

    def key(target):
        listed = lists.targets[row, target] >= 0
        merit = lists.scores[row, target] if listed else queries.popularity[target]
        return not listed, -merit, kinds[row, target]

    return kinds[row, sorted(np.flatnonzero(kinds[row] != 1), key=key)] == 2


@given(SEEDS)
def test_metrics_equal_those_of_a_sorted_list(seed):
    lists, queries, kinds = problem(seed)
    expected = []
    for row in queries.sources:
        hits = by_sorting(lists, queries, kinds, row)
        precisions = [hits[: n + 1].mean() for n in range(min(10, len(hits))) if hits[n]]
        padded = np.append(hits, False)  # scikit-learn needs two candidates
        ndcg = ndcg_score([padded], [-np.arange(len(padded))], k=20)
        recall, mrr = hits[:20].sum() / hits.sum(), 1 / (hits.argmax() + 1)
        loss = np.log(np.flatnonzero(hits) + 1).mean()
        expected.append([ndcg, recall, mrr, sum(precisions) / min(hits.sum(), 10), loss])
    found = ranking_scores([(lists, queries)])
    assert list(found) == ["ndcg_20", "recall_20", "mrr", "map_10", "loss"]
    assert_allclose(list(found.values()), np.mean(expected, 0))
    parts = [(Lists(*(x[q.sources] for x in lists)), q) for q in in_chunks(queries, 2**21)]
    assert len(parts) == 4
    assert ranking_scores(parts) == pytest.approx(found)


def test_a_constant_score_earns_nothing():
    true, known = sparse.csr_array(np.eye(3, 100, dtype=bool)), sparse.csr_array((3, 100))
    queries = Queries(np.arange(3), known, true, np.zeros(100))
    for lists in Lists.empty(3), Lists.of_all(np.ones((3, 100), np.float32), known):
        found = ranking_scores([(lists, queries)])
        assert (found["ndcg_20"], found["map_10"], found["mrr"]) == (0, 0, pytest.approx(0.01))


@given(SEEDS, st.integers(1, 60))
def test_top_lists_go_on_by_popularity_and_hold_no_known_target(seed, count):
    lists, queries, kinds = problem(seed)
    for row, found in enumerate(best_targets(lists, queries, count).targets):
        listed = lists.targets[row] >= 0
        merits = np.where(listed, 100 + lists.scores[row], queries.popularity)
        expected = [t for t in np.argsort(-merits, kind="stable") if kinds[row, t] != 1]
        assert found[found >= 0].tolist() == expected[:count]


@given(SEEDS, st.integers(1, 12))
def test_partial_products_equal_the_dense_one(seed, kept):
    left = sparse.random_array((9, 14), density=0.3, rng=seed, format="csr", dtype=np.float32)
    right = sparse.random_array((14, 40), density=0.5, rng=seed + 1, format="csr", dtype=np.float32)
    whole = (left @ right).toarray()
    largest = np.where(whole >= np.sort(whole)[:, [-kept]], whole, 0)
    assert_allclose(product(left, right, kept).toarray(), largest, rtol=1e-5)
    lists = np.random.default_rng(seed).random((9, 41)).argsort()[:, :kept].astype(np.int32) - 1
    expected = np.take_along_axis(whole, lists, 1) * (lists >= 0)
    assert_allclose(entries_at(left, right, lists), expected, rtol=1e-5)


@given(SEEDS, st.integers(1, 30))
def test_lists_go_by_value_and_then_by_which_column_was_reached_first(seed, length):
    random = np.random.default_rng(seed)
    left, right, known = (
        random.integers(1, 3, shape).astype(np.float32) * (random.random(shape) < 0.3)
        for shape in [(9, 14), (14, 40), (9, 40)]
    )
    matrices, whole = [sparse.csr_array(x) for x in (left, right, known)], left @ right
    few, lists = np.full((2, 9, length), -1, np.int32)
    fill_few_lists(few, *matrices)
    extend_lists(lists, length // 2, *matrices)
    extend_lists(lists, length, *matrices)
    for row in range(9):
        reached = dict.fromkeys(right[left[row] > 0].nonzero()[1])
        best = sorted((c for c in reached if not known[row, c]), key=lambda c: -whole[row, c])
        assert lists[row].tolist() == few[row].tolist() == (best + [-1] * length)[:length]


def test_a_first_list_from_its_own_rows_equals_a_later_one_from_all():
    links = sparse.csr_array(np.random.default_rng(0).random((60, 900)) < 0.1)
    scorer, queries = CollaborativeScorer(links), Queries([7], links[[7]], links[[7]], None)
    first = scorer.lists(queries)
    assert "similar" not in vars(scorer)
    assert (first.targets >= 0).all()
    np.testing.assert_array_equal(first, scorer.lists(queries))


@pytest.mark.parametrize("shape", [(50, 20), (20, 50), (30, 30)])
def test_a_factor_of_full_rank_gives_ease(shape):
    x = (np.random.default_rng(0).random(shape) < 0.3).astype(np.float32)
    x[0], eye = x[1], np.eye(shape[1])
    energies = np.linalg.eigvalsh(x.T @ x)
    inverse = np.linalg.inv(x.T @ x + 300 * energies[energies > 1e-3][0] * eye)
    expected = x @ (eye - inverse / inverse.diagonal())
    links, lists = sparse.csr_array(x), np.tile(np.arange(shape[1]), (shape[0], 1))
    factor = Factor.of(links, 32)
    for rows in slice(None), slice(1):
        (found,) = factor.ease(links[rows], lists[rows], (300.0,))
        assert_allclose(found[x[rows] == 0], expected[rows][x[rows] == 0], atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("shape", [(3, 8), (8, 3)])
def test_links_that_all_weigh_nothing_and_sources_without_any_score_zero(shape):
    zeros = sparse.csr_array(np.ones(shape, np.float32)) * 0
    lists = np.zeros((shape[0], 2), np.int32)
    for rows in zeros, zeros[:0], sparse.csr_array(shape, dtype=np.float32):
        (scores,) = Factor.of(zeros, 32).ease(rows, lists[: rows.shape[0]], (1.0,))
        assert scores.tolist() == [[0, 0]] * rows.shape[0]
    links = sparse.csr_array(np.eye(*shape, k=-1))
    alone = CollaborativeScorer(links).lists(Queries([0], links[[0]], links[[0]], None))
    assert (alone.targets == -1).all()
