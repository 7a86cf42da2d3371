"""Reports of tasks whose scores are not accuracy."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats

from rgsn.cli.config import load_table
from rgsn.cli.main import main
from rgsn.metric import Metric, find
from rgsn.records import STATISTICS, Statistics
from rgsn.report import store
from rgsn.report.render import render
from tests.report.records import MAE, write_runs

FOLDER = Path("results/comparison/mini-mag")
LOW, HIGH = np.array([50, 53, 47, 51]), np.array([55, 57, 53, 56.5])
AUC = Metric("roc_auc")


def compare(*arguments):
    assert main(["compare", *arguments]) == 0
    return (FOLDER / "table.md").read_text()


@pytest.mark.parametrize(
    ("name", "axis"),
    [
        ("test_roc_auc", "Test ROC-AUC (%)"),
        ("valid_mae", "Validation MAE"),
        ("test_ndcg_20", "Test NDCG@20 (%)"),
        ("test_recall_20", "Test recall@20 (%)"),
        ("test_average_precision", "Test average precision (%)"),
        ("svm_macro_f1_20", "SVM macro-F1 at 20% (%)"),
        ("train_loss", "Training loss"),
    ],
)
def test_a_metric_is_spelt_as_the_field_spells_it(name, axis):
    assert find(name, [MAE]).axis == axis


@pytest.mark.parametrize(
    ("size", "cell"),
    [(1e-12, "0.0000000000503"), (1e-4, "0.00503 ± 0.00025"), (1, "50.2550"), (1e5, "5,025,500 ±")],
)
def test_an_error_of_any_size_keeps_its_digits_and_lower_is_better(unfigured, size, cell):
    write_runs("model=rgcn", HIGH * size, "a", metric=MAE, baseline=54 * size)
    write_runs("model=rgsn", (LOW + 0.005) * size, "b", metric=MAE, baseline=54 * size)
    markdown = compare()
    assert cell in markdown.split("| 2 | rgsn")[1].split("|")[3]
    table, tested = (pd.read_csv(FOLDER / f"{name}.csv") for name in ("table", "differences"))
    assert (table.test_mae_mean / size).tolist() == pytest.approx([55.375, 50.255], rel=1e-4)
    assert (table.baseline_test_mae / size).tolist() == pytest.approx([54, 54])
    expected = stats.ttest_rel(LOW + 0.005, HIGH)
    assert tested.p.item() == pytest.approx(expected.pvalue, rel=0.05)
    assert tested.low.item() / size == pytest.approx(expected.confidence_interval().low, rel=1e-3)
    assert tested.verdict.item() == "better"
    assert "): rgcn.\n" in markdown.split("No better than the trivial baseline (Test MAE")[1]
    assert "Lower is better." in markdown
    assert not any(word in markdown for word in ("percent", "points", "ccuracy"))


@pytest.mark.parametrize("metric", [AUC, Metric("ndcg_20")])
def test_a_row_that_only_equals_the_baseline_is_no_better(unfigured, metric):
    write_runs("model=rgcn", [50, 50], "a", metric=metric, baseline=50)
    write_runs("model=rgsn", [80, 82], "b", metric=metric, baseline=50)
    markdown = compare()
    assert f"No better than the trivial baseline (Test {metric.words} 50.00%): rgcn.\n" in markdown
    assert "|  | Trivial baseline |  | 25.00 | 50.00 |  |" in markdown
    assert "No better" not in compare("model=rgsn")
    (kept, _) = store.read(FOLDER)["b"]
    assert kept.history[1] == {"epoch": 2, "train_loss": 0.5, f"valid_{metric.name}": 0.4}


def test_runs_of_two_releases_are_compared_by_a_score_that_both_have(unfigured):
    write_runs("model=rgcn", [50, 51], "old")
    write_runs("model=rgsn", [80, 82], "new", "2027-02-01", metric=AUC, baseline=50)
    assert "| Validation loss | Test loss |" in compare()


def test_an_undefined_score_is_named_and_tests_nothing(unfigured):
    write_runs("model=rgcn", [float("nan")] * 2, "a", metric=AUC, baseline=50)
    write_runs("model=rgsn", [80, 82], "b", metric=AUC, baseline=50)
    assert "| rgcn | 9 | undefined | undefined | 2 |" in compare("metric=test_roc_auc")
    assert not (FOLDER / "differences.csv").exists()


def test_the_paper_s_table_and_figure_show_a_regression(monkeypatch):
    figures = []
    monkeypatch.setattr(Figure, "savefig", lambda self, *a, **k: figures.append(self))
    write_runs("", HIGH, "a", metric=MAE, baseline=54)
    write_runs("", LOW, "b", metric=MAE, baseline=54)
    runs, folder = store.read_all(Path("runs")), Path("results/table4/houses")
    store.write(folder, {"rgcn": runs[:4], "rgsn3": runs[4:]})
    page = render(load_table("table4"), folder)
    assert page.findings == ["No better than the trivial baseline (Test MAE 54.0000): R-GCN."]
    assert page.grids[0].rows[-1][-3:] == ["27.0000", "54.0000", ""]
    assert page.caption.startswith("MAE at the best validation epoch")
    assert [(d.mean, d.verdict) for d in page.families[0].differences] == [(-5.125, "better")]
    test = figures[0].axes[0]
    assert (test.get_ylabel(), test.lines[-1].get_ydata()) == ("MAE", [54, 54])


def test_a_graph_without_classes_has_none_in_table_1():
    folder = Path("results/table1/houses")
    counts = Statistics("houses", "user", "f", {"house": 3}, {"house": 2}, [], [], "house", 0, {})
    counts.write(folder / STATISTICS)
    assert render(load_table("table1"), folder).grids[0].rows == [["house", "3", "2", "none"]]
    assert render(load_table("table2"), folder).grids[0].rows == []
