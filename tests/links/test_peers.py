"""The benchmark's peers rank as they should."""

import numpy as np
import pytest
from scipy import sparse

from rgsn.tasks.ranking import Queries
from scripts.benchmark import link_peers, links
from scripts.benchmark.harness import CPU


@pytest.mark.parametrize("shape", [(40, 15), (15, 40)])
def test_the_peer_ease_is_steck_s(shape):
    x = np.random.default_rng(0).random(shape) < 0.3
    known = sparse.csr_array(x)
    task = type("Task", (), {"splits": {"train": None}, "matrix": lambda _: known})
    inverse = np.linalg.inv(x.T @ (1.0 * x) + link_peers.PENALTY * np.eye(shape[1]))
    expected = np.where(x, -np.inf, x @ (np.eye(shape[1]) - inverse / inverse.diagonal()))
    found = link_peers.ease(task)(Queries(np.arange(shape[0]), known, known, None), 3)
    np.testing.assert_allclose(found.scores, -np.sort(-expected)[:, :3], atol=1e-6)


def test_a_row_of_the_suite_has_a_time_and_a_score(monkeypatch):
    monkeypatch.setattr(links, "SCALES", (2e-4,))
    (entry,) = (e for e in links.entries(CPU) if (e.about, e.system) == ("200 users", "EASE"))
    training, listing = entry.measure(CPU).values()
    assert 0.1 < training["score"] < 1
    assert listing["seconds"] > 0
