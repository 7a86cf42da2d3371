"""Each task's scores against scikit-learn's, its calibration, and a task of a user's own."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics
from sklearn.dummy import DummyClassifier

import rgsn
from rgsn.errors import DataError, SettingError
from rgsn.metric import LOSS, Metric
from rgsn.tasks import SPLITS, Classification, MultiLabel, Regression, Task
from tests.graphs import random_dataset, small_settings


def thirds(count):
    return dict(zip(SPLITS, torch.arange(count).chunk(3), strict=True))


@given(st.integers(0, 999), st.sampled_from([0, 1]))
def test_two_classes_are_scored_as_scikit_learn_does_with_ties(seed, rare):
    rng = np.random.default_rng(seed)
    labels = torch.tensor(np.where(np.arange(90) % 5 == 0, rare, 1 - rare))
    logits = torch.tensor(rng.integers(-3, 3, (90, 2))).double()
    task = Classification("v", labels, thirds(90), 2)
    found, odds = task.score(logits, labels), logits[:, rare] - logits[:, 1 - rare]
    assert [m.name for m in task.metrics][:2] == ["roc_auc", "average_precision"]
    assert found["roc_auc"] == pytest.approx(metrics.roc_auc_score(labels == rare, odds))
    assert found["average_precision"] == pytest.approx(
        metrics.average_precision_score(labels == rare, odds)
    )


def test_the_baseline_is_the_commonest_class_and_the_median():
    labels = torch.multinomial(torch.tensor([0.2, 0.5, 0.3]), 300, True)
    dummy = DummyClassifier().fit(labels[:100, None], labels[:100])
    found = Classification("v", labels, thirds(300), 3).baseline()["test_accuracy"]
    assert found == pytest.approx(dummy.score(labels[200:, None], labels[200:]))
    values = torch.randn(300).double().exp()
    expected = (values[200:] - np.median(values[:100])).abs().mean()
    assert Regression("v", values, thirds(300)).baseline()["test_mae"] == pytest.approx(expected)


@given(st.integers(0, 999), st.sampled_from([1e-6, 1, 1e12]))
def test_numbers_of_any_size_are_scored_in_their_own_units(seed, unit):
    rng = np.random.default_rng(seed)
    values = torch.tensor(rng.lognormal(sigma=2, size=60)) * unit
    task, guesses = Regression("v", values, thirds(60)), values[:20].repeat(3).flip(0)
    found = task.score(task.scaled(guesses)[:, None], values)
    assert found["mae"] == pytest.approx(metrics.mean_absolute_error(values, guesses))
    assert found["rmse"] == pytest.approx(metrics.root_mean_squared_error(values, guesses))
    assert found["r2"] == pytest.approx(metrics.r2_score(values, guesses))
    rows = task.label_rows(task.training_labels()).float()
    torch.testing.assert_close(rows[:20].sum(1), torch.ones(20), atol=2e-3, rtol=0)
    assert (rows[20:] == -1).all()


def test_held_out_values_change_no_scale_and_constant_ones_are_refused():
    values = torch.randn(30).double()
    other = torch.cat([values[:10], 9 * values[10:]])
    assert Regression("v", values, thirds(30)).scaling == Regression("v", other, thirds(30)).scaling
    with pytest.raises(DataError, match="nothing to learn"):
        Regression("v", torch.ones(30).double(), thirds(30))


@pytest.mark.parametrize("several", [False, True])
def test_calibration_recovers_the_true_probabilities(several):
    odds = torch.randn(6000, 1).double() * 1.5 - 3
    labels = torch.bernoulli(odds.sigmoid()).long()
    distorted = 3 * odds + 4
    task, logits = MultiLabel("v", labels.char(), thirds(6000), 1), distorted
    if not several:
        task = Classification("v", labels[:, 0], thirds(6000), 2)
        logits = torch.cat([0 * odds, distorted], 1)
    task = replace(task, calibration=task.fit_calibration(logits, task.labels))
    found = task.probabilities(task.calibrated(logits))[:, -1:]
    assert (found - odds.sigmoid()).abs().mean() < 0.01


def test_the_threshold_finds_a_rare_class_that_is_never_likelier_than_not():
    chances = torch.where(torch.arange(3000) % 20 == 0, 0.35, 0.005).double()
    labels, logits = torch.bernoulli(chances).long(), torch.stack([1 - chances, chances], 1).log()
    task = Classification("v", labels, thirds(3000), 2, ["fine", "fraud"])
    task = replace(task, calibration=task.fit_calibration(logits, labels))
    columns = task.predictions(logits, None)[1]
    assert (columns["label"] == "fraud").tolist() == (chances > 0.1).tolist()
    assert columns["probability_fraud"].max() < 0.5
    assert task.score(logits, labels)["macro_f1"] == pytest.approx(
        metrics.f1_score(labels, chances > 0.1, average="macro")
    )


@dataclass(frozen=True, eq=False)
class Counts(Task):
    name = "counts"
    outputs = 1
    metrics = (Metric("error", higher_is_better=False, percent=False), LOSS)

    def loss(self, outputs, labels):
        known = self.is_labelled(labels)
        each = outputs[:, 0].exp() - labels * outputs[:, 0]
        return (each * known).sum() / known.sum().clamp(min=1)

    def score(self, outputs, labels):
        error = (outputs[:, 0].exp() - labels).abs().mean()
        return {"error": float(error), "loss": float(self.loss(outputs, labels))}

    def constant_output(self, labels):
        return labels.float().mean().log()[None]

    def predictions(self, outputs, top):
        return torch.arange(len(outputs)), {"count": outputs[:, 0].exp().numpy()}


def test_a_new_task_trains_is_recorded_predicts_and_explains():
    graph = random_dataset(dtype=torch.float32)
    labels = graph.features["paper"][:, 0].exp().round().long()
    dataset = replace(graph, task=Counts("paper", labels, graph.splits))
    run = rgsn.run(dataset, small_settings(epochs=8))
    errors = [epoch["valid_error"] for epoch in run.record.history]
    assert run.record.best_epoch == 1 + np.argmin(errors)
    assert set(run.record.baseline) == set(run.record.metrics)
    predictor = rgsn.Predictor.load(run.folder, "cpu")
    found = predictor.predict().query("split == 'test'")
    error = (found["count"] - labels[found.id.tolist()].numpy()).abs().mean()
    assert error == pytest.approx(run.record.metrics["test_error"], rel=1e-5)
    assert predictor.explain(3).prediction == pytest.approx(predictor.predict(3)["count"][0], 1e-5)
    default = rgsn.auto_settings(dataset)
    default.train.epochs = 2
    assert {"test_error", "rgsn_chosen"} <= rgsn.fit(dataset, default).metrics.keys()
    settings = small_settings()
    settings.train.select_by = "accuracy"
    with pytest.raises(SettingError, match="Choose from: error, loss"):
        rgsn.fit(dataset, settings)
