import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.linear_model import LogisticRegression

from rgsn.data import ogb, planted
from rgsn.data.standins import RECIPES, generate


@given(seed=st.integers(0, 999), homophily=st.floats(0, 1), total=st.integers(200, 900))
def test_links_are_distinct_with_exact_degrees(seed, homophily, total):
    rng = np.random.default_rng(seed)
    degrees = planted.degrees(planted.lognormal(rng, 100, 1.5), total, 1, 20)
    nodes = planted.Nodes(rng.integers(5, size=100), planted.lognormal(rng, 100, 1.5))
    sources, targets = planted.link(rng, nodes.classes, degrees, nodes, homophily, cover=True)
    assert len(set(zip(sources, targets, strict=True))) == len(sources) == total
    assert np.array_equal(np.bincount(sources), degrees)
    assert set(targets) == set(range(100))


@pytest.mark.parametrize("name", ["mini-mag", "mini-arxiv"])
def test_features_and_edges_each_hold_a_signal_and_neither_holds_all(name):
    raw = generate(RECIPES[name])
    train, valid, count = raw.splits["train"], raw.splits["valid"], raw.counts["paper"]
    ends = raw.edges["paper", "cites", "paper"]
    cites = sparse.coo_array((np.ones(len(ends[0])), ends), shape=(count, count))
    votes = (cites + cites.T).tocsr()[:, train] @ np.eye(raw.classes)[raw.labels[train]]
    votes, features = votes / (votes.sum(1, keepdims=True) + 1), raw.features["paper"].numpy()

    def accuracy(x):
        model = LogisticRegression(max_iter=300).fit(x[train], raw.labels[train])
        return model.score(x[valid], raw.labels[valid])

    guess = np.bincount(raw.labels[valid]).max() / len(valid)
    alone = accuracy(features), accuracy(votes)
    assert guess + 0.1 < min(alone)
    assert max(alone) + 0.02 < accuracy(np.hstack([features, votes])) < 0.95


def test_synthetic_mag_has_ogbn_mag_s_counts_and_tails():
    raw = generate(RECIPES["synthetic-mag"])
    assert raw.census() == ogb.CENSUS["ogbn-mag"]
    ends = {name: pair for (_, name, _), pair in raw.edges.items()}
    written, authorships = map(np.bincount, ends["writes"])
    topics, field_sizes = map(np.bincount, ends["has_topic"])
    affiliations, staff = map(np.bincount, ends["affiliated_with"])
    citing, cited = ends["cites"]
    assert (written.max(), topics.max(), field_sizes.max()) == (1_046, 14, 736_389)
    assert (written.min(), authorships.min(), topics.min()) >= (1, 1, 1)
    assert (written == 1).sum() == pytest.approx(600_000, rel=0.15)
    assert (field_sizes == 1).sum() == pytest.approx(17_000, rel=0.3)
    assert (affiliations == 0).sum() == pytest.approx(300_000, rel=0.3)
    assert staff.max() == pytest.approx(27_000, rel=0.3)
    assert np.bincount(cited).max() == pytest.approx(4_744, rel=0.5)
    assert authorships.max() == pytest.approx(5_050, rel=0.5)
    assert np.mean(raw.labels[citing] == raw.labels[cited]) == pytest.approx(0.304, abs=0.02)
    assert np.bincount(raw.labels).max() == pytest.approx(30_902, rel=0.1)
