"""Growing trees side by side, and answering from them without LightGBM."""

import lightgbm
import numpy as np
import pytest
import torch

from rgsn.ensemble import trees
from rgsn.ensemble.columns import Columns
from rgsn.ensemble.forest import Forest
from rgsn.tasks import MultiLabel


def table(rng, count, gaps):
    """Two columns of categories, small whole numbers, and numbers of any size."""
    x = rng.normal(size=(count, 6)) * [1, 1, 1, 1, 1e-20, 1e20]
    x[:, :3] = rng.integers([0, 0, -2], [70, 3, 3], (count, 3))
    x[(rng.random(x.shape) < 0.2) & np.isin(range(6), gaps)] = np.nan
    return x.astype(np.float32)


@pytest.mark.parametrize(
    "options",
    [
        {"objective": "l2"},
        {"objective": "binary", "extra_trees": True},
        {"objective": "multiclass", "num_class": 4},  # the last never occurs: trees of one leaf
        {"objective": "l2", "min_data_in_leaf": 10**4},
    ],
)
def test_a_forest_gives_lightgbm_s_scores_bit_for_bit(options):
    rng = np.random.default_rng(0)
    x = table(rng, 3000, gaps=[0, 3, 5])
    signal = np.sin(np.nan_to_num(x / [1, 1, 1, 1, 1e-20, 1e20], nan=2)).sum(1)
    y = np.digitize(signal, [0] if options["objective"] == "binary" else [0, 1])
    rows = lightgbm.Dataset(x, y, categorical_feature=[0, 1])
    booster = lightgbm.train(options | {"verbosity": -1, "min_data_per_group": 5}, rows, 20)
    forest = Forest.parse(booster.model_to_string())
    new = table(rng, 700, gaps=range(6))  # also where training had none
    new[:40, 0], new[40:50, 3] = np.arange(60, 100), [np.inf, -np.inf] * 5
    on_edge = new.repeat(2, 0)[: len(forest.features)]
    for row, feature, threshold in zip(on_edge, forest.features, forest.thresholds, strict=False):
        row[feature] = rng.choice([threshold, np.nextafter(threshold, np.float32(np.inf))])
    new = np.concatenate([new, on_edge])
    expected = booster.predict(new, raw_score=True).reshape(len(new), -1)
    np.testing.assert_array_equal(forest.predict(new), expected)


def test_models_that_grow_side_by_side_are_those_that_grow_in_turn(monkeypatch):
    x = table(np.random.default_rng(1), 600, gaps=[0, 3])
    labels = torch.from_numpy(x[:, 1:5] > 0).to(torch.int8)
    splits = dict(zip(("train", "valid", "test"), torch.arange(600).split(200), strict=True))
    task, rows = MultiLabel("row", labels, splits, 4), torch.from_numpy(x)
    found = []
    for threads, many_answers in (1, 10**9), (3, 0):
        monkeypatch.setattr(torch, "get_num_threads", lambda threads=threads: threads)
        models = trees.grow_trees(task, Columns(rows, [], [0]), seed=0)
        monkeypatch.undo()
        monkeypatch.setattr(trees, "MANY_ANSWERS", many_answers)
        found.append(trees.tree_outputs(models, task, rows))
    assert torch.equal(*found)
    assert ((found[0] > 0) == labels).float().mean() > 0.9
