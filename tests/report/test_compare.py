import shutil
import subprocess
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from rgsn.cli.main import main
from rgsn.records import Record
from rgsn.report import store
from tests.report.records import write_runs

FOLDER = Path("results/comparison/mini-mag")
LOW, HIGH = [50, 53, 47, 51], [55, 57, 53, 56.5]


def compare(arguments=""):
    assert main(["compare", *arguments.split()]) == 0
    return pd.read_csv(FOLDER / "table.csv"), (FOLDER / "table.md").read_text()


def differences():
    return pd.read_csv(FOLDER / "differences.csv", index_col="comparison")


def two_models():
    write_runs("model=rgcn", LOW, "a")
    write_runs("model=rgsn", HIGH, "b")


def test_runs_become_a_table_a_figure_and_a_verdict_that_report_renders_again():
    two_models()
    table, markdown = compare()
    assert table["model.name"].tolist() == ["rgcn", "rgsn"]
    assert table.test_accuracy_mean.tolist() == [np.mean(LOW), np.mean(HIGH)]
    assert "Better: rgsn − rgcn (+5.12 points, 95% interval +3.77 to +6.48)." in markdown
    assert "also differ in: model.within, model.across, tricks.norm, tricks.ft." in markdown
    assert differences().p["rgsn − rgcn"] == pytest.approx(
        stats.ttest_rel(HIGH, LOW).pvalue, abs=1e-4
    )

    files = {path: path.read_bytes() for path in FOLDER.glob("[!.]*")}
    assert {"boxplots.png", "boxplots.pdf", "table.tex"} < {path.name for path in files}
    shutil.rmtree("runs")
    for path in files.keys() - set(FOLDER.glob("*.json")):
        path.unlink()
    assert main(["report"]) == 0
    assert {path: path.read_bytes() for path in files} == files


def test_a_figure_is_drawn_again_only_when_it_would_change():
    two_models()
    compare()
    drawn = (FOLDER / "boxplots.png").stat().st_mtime_ns
    compare()
    assert (FOLDER / "boxplots.png").stat().st_mtime_ns == drawn
    write_runs("model=rgsn", [*HIGH[:3], 56.6], "b")
    compare()
    assert (FOLDER / "boxplots.png").stat().st_mtime_ns != drawn


def test_a_factorial_s_effects_equal_each_seed_s_regression(unfigured):
    corners = np.array(list(product([0, 1], repeat=3)))
    norm, _, flag = corners.T
    noise = np.random.default_rng(0).normal(size=(8, 6)) * 0.5 + 3 * np.arange(6)
    scores = (50 + 3 * norm - 4 * flag + 3 * norm * flag)[:, None] + noise
    for number, (corner, row) in enumerate(zip(corners, scores, strict=True)):
        on = [str(bool(value)).lower() for value in corner]
        write_runs(
            "tricks.norm={} tricks.ft={} tricks.flag={}".format(*on), list(row), f"r{number}"
        )
    _, markdown = compare()

    a, b, c = corners.T - 0.5
    fitted = np.linalg.lstsq(np.stack([a, b, c, a * b, a * c, b * c, a * 0 + 1], 1), scores)[0][:6]
    expected, found = stats.ttest_1samp(fitted, 0, axis=1), differences()[:6]
    assert found.family.tolist() == ["Main effects"] * 3 + ["Interactions"] * 3
    assert found.difference.tolist() == pytest.approx(fitted.mean(1), abs=1e-4)
    assert found.low.tolist() == pytest.approx(expected.confidence_interval().low, abs=1e-4)
    assert found.p.tolist() == pytest.approx(expected.pvalue, rel=0.05)
    for words in (
        "Helps: norm=true",
        "Hurts: flag=true",
        "Undecided: ft=true",
        "other: norm=true × flag",
    ):
        assert words in markdown


@pytest.mark.parametrize("arguments", ["", "-m model=rgcn,rgsn"])
def test_a_cell_never_mixes_recipes_nor_a_table_two_graphs(unfigured, arguments):
    two_models()
    write_runs("model=rgsn", {1: 80, 2: 82}, "newer", "2027-02-01")
    table, markdown = compare(arguments)
    assert (table.seeds.tolist(), table.test_accuracy_mean[1]) == ([4, 2], 81)
    assert differences().difference.item() == 31
    for words in ("are left out: 4.", "2 versions of the code", "seeds differ"):
        assert words in markdown

    write_runs("model=rgcn", [10, 20], "edited", "2027-03-01", fingerprint="other")
    table, markdown = compare(arguments)
    assert table.seeds.sum() == 2
    assert list(store.read(FOLDER)) == ["edited"]
    assert not (FOLDER / "differences.csv").exists()


def test_older_code_can_be_asked_for(unfigured):
    write_runs("", LOW, "old")
    write_runs("", HIGH, "new", "2027-02-01")
    assert compare("code=all")[0].test_accuracy_mean.tolist() == [np.mean(LOW), np.mean(HIGH)]


@pytest.mark.parametrize("arguments", ["", "-m model.depth=2,3"])
def test_an_option_that_older_records_lack_had_its_default(unfigured, arguments):
    write_runs("", LOW, "old", edit=lambda config: config["model"].pop("activation"))
    write_runs("model.depth=3", HIGH, "new")
    table, _ = compare(arguments)
    assert (table.columns[:3].tolist(), table.seeds.tolist()) == (
        ["row", "model.depth", "data"],
        [4, 4],
    )


@pytest.mark.parametrize("arguments", ["", "-m model.depth=2,3"])
def test_selecting_by_the_main_metric_is_the_default_however_it_is_spelt(unfigured, arguments):
    write_runs("train.select_by=accuracy", LOW, "old")
    write_runs("model.depth=3", HIGH, "new")
    table, _ = compare(arguments)
    assert (table.columns[1:3].tolist(), table.seeds.tolist()) == (["model.depth", "data"], [4, 4])


def test_options_choose_runs_and_a_sweep_s_command_chooses_exactly_its_own(unfigured):
    two_models()
    write_runs("optimizer.lr=0.1", [1, 2], "c")
    write_runs("dataset=imdb", [1, 2], "d")
    assert len(compare()[0]) == 3
    assert Path("results/comparison/imdb/table.md").exists()
    table, _ = compare("dataset=mini-mag model=rgsn optimizer.lr=4e-3,1e-1 seed=range(2)")
    assert table.test_accuracy_mean.tolist() == [56, 1.5]
    table, _ = compare("-m model=rgsn,hgt,rgcn seed=0,1,2")
    assert table.test_accuracy_mean.tolist() == ["55.0", "not run", "50.0"]
    assert differences().verdict.to_dict() == {"rgcn − rgsn": "worse"}


def test_the_baseline_and_the_metric_can_be_chosen(unfigured):
    for width, scores in {8: LOW, 16: HIGH, 128: [1, 2, 3, 5]}.items():
        write_runs(f"model.width={width}", scores, f"w{width}")
    compare("against=2 metric=test_loss")
    assert differences().verdict.to_dict() == {
        "width=8 − width=16": "worse",
        "width=128 − width=16": "worse",
    }
    assert differences().difference.iloc[0] == pytest.approx(0.05125, abs=1e-4)
    compare("against=all")
    assert len(differences()) == 3


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("paths.runs=nowhere", "holds no finished run"),
        ("model=hgt", "None of the 8 runs"),
        ("-m model=rgcn,rgsn train.epochs=7", "every option that the sweep had"),
        ("-m device=cpu,cuda", "same settings"),
        ("model.dept=2", "nearest: model.depth"),
        ("metric=f1", "Choose from: valid_accuracy"),
        ("against=3", "from 1 to 2"),
        ("name=table4", "kept for other results"),
        ("name=mine", "kept for other results"),
        ("name=../up", "only letters"),
        ("paths.runs=results model=rgcn", "kept for other results"),
    ],
)
def test_a_wrong_option_is_explained_and_replaces_nothing(unfigured, capsys, arguments, words):
    two_models()
    compare()
    Path("results/mine/mini-mag").mkdir(parents=True)
    Path("results/mine/mini-mag/table.md").write_text("my own")
    before = {path: path.read_bytes() for path in Path("results").rglob("*.*")}
    assert main(["compare", *arguments.split()]) == 1
    assert words in capsys.readouterr().err
    assert {path: path.read_bytes() for path in Path("results").rglob("*.*")} == before


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
def test_the_latex_compiles_whatever_the_names(unfigured):
    for number, (fanouts, name) in enumerate(
        product(["[1]", "[2,3]"], ["a_b%", r"*\c{&" + "\n\n#"])
    ):
        scores = [score + number**2 * seed for seed, score in enumerate(LOW)]
        rename = lambda config, name=name: config["model"].update(within=name)  # noqa: E731
        write_runs(f"sampler.fanouts={fanouts}", scores, f"r{number}", edit=rename)
    compare()
    preamble = r"\documentclass{article}\usepackage{amssymb,booktabs,graphicx}\begin{document}"
    Path("paper.tex").write_text(rf"{preamble}\input{{{FOLDER}/table}}\end{{document}}")
    done = subprocess.run(["pdflatex", "-interaction=nonstopmode", "paper"], capture_output=True)
    assert done.returncode == 0, done.stdout.decode()[-2000:]


def test_own_graphs_of_one_name_and_a_plug_in_are_told_apart(unfigured):
    examples = Path(__file__).parents[2] / "examples"
    shutil.copytree(examples / "bookshop", "edited")
    purchases = Path("edited/purchases.csv")
    purchases.write_text("".join(purchases.read_text().splitlines(keepends=True)[:-1]))
    sweep = ["dataset=tables", "train.epochs=1", f"model.within=mean,{examples}/maximum.py:Maximum"]
    original = f"dataset.path={examples}/bookshop/graph.yaml"
    assert main(["train", "-m", *sweep, original]) == 0
    wanted = {Record.read(path).recipe for path in Path("runs").rglob("record.json")}
    assert main(["train", "-m", *sweep, "dataset.path=edited/graph.yaml"]) == 0

    folder = Path("results/comparison/tables")
    for flags in ([], ["-m"]):
        assert main(["compare", *flags, *sweep, original]) == 0
        assert (list(folder.parent.iterdir()), set(store.read(folder))) == ([folder], wanted)
    assert set(pd.read_csv(folder / "table.csv")["model.within"]) == {"mean", "maximum.py:Maximum"}
    assert not any(str(examples).encode() in path.read_bytes() for path in folder.iterdir())
    assert main(["compare", *sweep, "dataset.path=edited/graph.yaml"]) == 0
    (other,) = folder.parent.glob("tables-*")
    assert (set(store.read(folder)), set(store.read(other)) & wanted) == (wanted, set())
