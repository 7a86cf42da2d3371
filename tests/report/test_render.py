import json
import shutil
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats

from experiments import tables as real_tables
from rgsn.cli.config import load_table
from rgsn.cli.main import main
from rgsn.records import Record
from rgsn.report import store
from rgsn.report.render import render, write_page
from rgsn.settings import Settings

COMMITTED = Path(__file__).parents[2] / "results"
SPEC = load_table("table4")


def record(seed, test, origin="published", recipe="a", finished="2027-01-01T00:00:00+00:00"):
    metrics = {"valid_accuracy": test + 0.1, "test_accuracy": test}
    config, data = asdict(Settings(seed=seed)), {"name": "any", "origin": origin}
    return Record(recipe, finished, config, data, 1234, metrics, 1, {}, {}, {}, [])


def rendered(runs, dataset="ogbn-mag", spec=SPEC):
    folder = Path("results/table4", dataset)
    store.write(folder, runs)
    render(spec, folder)
    markdown, latex = ((folder / f"table4.{suffix}").read_text() for suffix in ("md", "tex"))
    return markdown, latex, pd.read_csv(folder / "table4.csv", index_col="method", dtype=str)


def test_cells_hold_the_mean_and_sample_deviation_beside_the_paper_s(unfigured):
    scores = [0.41, 0.47, 0.42]
    runs = {"rgsn3": [record(*pair) for pair in enumerate(scores)], "rgcn": [record(0, 0.3)]}
    markdown, latex, csv = rendered(runs)
    assert (
        "| R-GSN(3+) | ✓ | ✓ | ✓ | ✓ | ✓ | 1,234 | 53.33 ± 3.21 | 43.33 ± 3.21 | 3 "
        "| 154,373,028 | 51.82 ± 0.41 | 50.32 ± 0.37 |" in markdown
    )
    assert "| 1,234 | 40.00 | 30.00 | 1 |" in markdown
    assert markdown.count("| not run | not run | not run | 0 |") == 5
    assert r"43.33 $\pm$ 3.21 & 3 & 154,373,028" in latex
    assert latex.isascii()
    assert float(csv.test_std["R-GSN(3+)"]) == pytest.approx(100 * np.std(scores, ddof=1), abs=1e-4)
    assert (csv.test_mean["R-GCN(1+)"], csv.paper_test_mean["R-GCN(1+)"]) == ("not run", "48.83")


@pytest.mark.parametrize(
    ("dataset", "origin", "words"),
    [
        ("mini-mag", "stand-in", "generated stand-in"),
        ("ogbn-mag", "unchecked", "differs"),
        ("imdb", "published", "imdb"),
    ],
)
def test_other_data_is_named_and_never_beside_the_paper(unfigured, dataset, origin, words):
    markdown, latex, csv = rendered({"rgcn": [record(0, 0.3, origin)]}, dataset)
    for text in (markdown, latex, csv.to_csv()):
        assert words in text
        assert "46.78" not in text


def test_a_cell_never_mixes_recipes(unfigured):
    newer = record(1, 0.9, recipe="b", finished="2027-02-01T00:00:00+00:00")
    _, _, csv = rendered({"rgcn": [record(0, 0.3), newer, record(2, 0.3)]})
    assert csv.loc["R-GCN", ["seeds", "test_mean"]].tolist() == ["1", "90.0"]


def test_the_figure_shows_every_seed_with_test_on_the_left(monkeypatch):
    figures, save = [], Figure.savefig
    monkeypatch.setattr(
        Figure, "savefig", lambda self, *a, **k: figures.append(self) or save(self, *a, **k)
    )
    rendered({"rgcn": [record(0, 0.3), record(1, 0.5)]}, "imdb")
    dots = {
        axes.get_title(): axes.collections[0].get_offsets()[:, 1].tolist()
        for axes in figures[0].axes
    }
    assert list(dots.items()) == [("Test", [30, 50]), ("Validation", [40, 60])]
    assert Path("results/table4/imdb/figure6.pdf").read_bytes().startswith(b"%PDF")


def test_names_stay_text(unfigured):
    spec = load_table("table4")
    spec.rows[0].label = r"=a|b_c$\x<i>$"
    markdown, latex, csv = rendered({"rgcn": [record(0, 0.3)]}, "my_data", spec)
    assert r"| =a\|b\_c$\\x\<i\>$ |" in markdown
    assert r"=a\textbar{}b\_c\$\textbackslash{}x\textless{}i\textgreater{}\$ &" in latex
    assert r"my\_data" in latex
    assert csv.index[0].startswith("'=")


def test_report_renders_the_same_files_again_without_torch():
    rendered({"rgcn": [record(0, 0.3), record(1, 0.5)]}, "imdb")
    files = {path: path.read_bytes() for path in Path("results/table4/imdb").glob("[ft]*.*")}
    for path in files:
        path.unlink()
    program = "import sys; sys.modules['torch'] = None; import rgsn.__main__"
    subprocess.run([sys.executable, "-c", program, "report"], check=True)
    assert {path: path.read_bytes() for path in files} == files
    assert len(files) == 5
    assert Path("results/table4/ogbn-mag/table4.md").read_text().count("not run") == 21


def test_table_6_marks_each_row_s_top_three_in_ours_and_in_the_paper_s():
    spec, folder = load_table("table6"), Path("results/table6/dblp")
    runs = {row.name: [record(0, 0.3)] for row in spec.rows[:5]}
    for score, (run,) in zip([0.9, 0.7, 0.95, 0.6, 0.8], runs.values(), strict=True):
        run.metrics.update(
            {
                f"svm_{a}_f1_{s}": score + s / 1e4
                for a in ("macro", "micro")
                for s in (20, 40, 60, 80)
            }
        )
    store.write(folder, runs)
    render(spec, folder)
    markdown = (folder / "table6.md").read_text()
    assert (
        "| Macro-F1 | 40% | **90.40** | 70.40 | **95.40** | 60.40 | **80.40** | not run |"
        in markdown
    )
    assert "| 92.50 | **94.10** | 93.38 | 93.59 | **93.90** | 93.40 | **93.99** |" in markdown
    assert r"\textbf{95.40}" in (folder / "table6.tex").read_text()
    line = (
        pd.read_csv(folder / "table6.csv")
        .set_index(["method", "metric", "train_percent"])
        .loc["MAGNN", "macro_f1", 20]
    )
    assert (float(line["mean"]), line.paper) == (60.2, 92.61)


@pytest.mark.parametrize("dataset", ["imdb", "dblp"])
def test_the_committed_differences_equal_scipy_s_on_the_records(dataset):
    def scores(table, row, *metrics):
        runs = store.read(COMMITTED / table / dataset)[row]
        return [100 * np.mean([run.metrics[m] for m in metrics]) for run in runs]

    macro = [f"svm_macro_f1_{share}" for share in (20, 40, 60, 80)]
    for table, metrics in {"table4": ["test_accuracy"], "table6": macro}.items():
        found = pd.read_csv(COMMITTED / table / dataset / "differences.csv").itertuples()
        for contrast, line in zip(load_table(table).contrasts, found, strict=True):
            rows = (scores(table, row, *metrics) for row in (contrast.row, contrast.against))
            test = stats.ttest_rel(*rows)
            expected = test.pvalue, *test.confidence_interval()
            assert (line.p, line.low, line.high) == pytest.approx(expected, abs=1e-4)


def test_the_underivable_count_and_the_swapped_columns_have_footnotes():
    for name, words in [("table3", "1,495,901 parameters"), ("table5", "swapped")]:
        spec = load_table(name)
        assert words in render(spec, Path("results", name, spec.datasets[0])).notes[0]
        assert not render(spec, Path("results", name, "other")).notes


def test_the_committed_tables_follow_from_their_records(unfigured, monkeypatch):
    def tables(folder):
        paths = (path for pattern in rendered_files for path in folder.glob(f"*/*/{pattern}"))
        return {p.relative_to(folder): p.read_text() for p in paths if p.suffix != ".json"}

    monkeypatch.setattr("rgsn.report.web.document.write", lambda *arguments: None)
    rendered_files = "table.*", "table?.*", "differences.csv"
    shutil.copytree(COMMITTED, "results", ignore=shutil.ignore_patterns("schema", *rendered_files))
    assert main(["report"]) == 0
    scores = json.loads(Path("results/beyond/real-tables/scores.json").read_bytes())["tasks"]
    write_page(real_tables.summary(scores), Path("results/beyond/real-tables"), "table")
    assert tables(Path("results")) == tables(COMMITTED)
