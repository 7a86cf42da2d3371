"""The baselines that link prediction is compared with."""

from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose

import rgsn
from experiments import links
from tests.links.graphs import description, tables


def test_ease_is_the_closed_form_and_its_row_is_published():
    dataset = rgsn.from_tables(description(*tables()))
    task = dataset.task
    x = task.matrix(task.splits["train"]).toarray().astype(float)
    inverse = np.linalg.inv(x.T @ x + links.PENALTIES[0] * np.eye(x.shape[1]))
    expected = x - x @ inverse / inverse.diagonal()
    assert_allclose(next(links.ease(task))[1][x == 0], expected[x == 0], atol=1e-9)
    row = links.timed("EASE", lambda: links.best_of(task, links.ease(task)))
    links.publish(Path("out"), "small", "A small graph", dataset, [row])
    assert f"{row['test_ndcg_20']:.4f}" in Path("out/small.md").read_text()
