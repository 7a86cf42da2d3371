import json
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest

import rgsn
from rgsn.cli import jobs
from rgsn.cli.main import main
from rgsn.data import ogb
from rgsn.errors import DataError
from rgsn.metric import Metric
from rgsn.report import store
from rgsn.runs import run
from tests import archives, processes
from tests.processes import exit_codes, wandb_runs


def records(folder="runs"):
    return {path: path.read_bytes() for path in Path(folder).rglob("record.json")}


def fail_from(monkeypatch, call, error):
    calls, fit = [], run.fit

    def failing(*arguments):
        calls.append(None)
        if len(calls) >= call:
            raise error
        return fit(*arguments)

    monkeypatch.setattr(run, "fit", failing)


def test_from_an_archive_in_ogb_s_layout_to_the_table(server, tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(ogb.CENSUS, "ogbn-mag", archives.MAG.census())
    archives.zip_up(archives.write_mag(tmp_path / "mag"), server.folder / "mag.zip")
    command = [
        "table",
        "table4",
        f"dataset.url={server.url}/mag.zip",
        "sampler.batch_size=16",
        "device=cpu",
    ]
    assert main([*command, "seeds=2"]) == 0

    folder, first = Path("results/table4/ogbn-mag"), records()
    table = pd.read_csv(folder / "table4.csv", index_col="method")
    assert table.seeds.tolist() == [2] * 7
    assert table.test_mean.min() > 50  # four classes among 349 logits
    # The tables' rows aside, these are the paper's networks.
    assert (table.paper_parameters - table.parameters == (1_203_354 - 202) * 128).all()
    assert {path.name for path in folder.glob("*.*")} >= {
        "table4.md",
        "table4.tex",
        "table4.csv",
        "figure6.pdf",
        "figure6.png",
    }
    assert (len(first), len(list(Path("runs").rglob("checkpoint.pt")))) == (14, 7)
    assert not any(b"127.0.0.1" in text for text in first.values())

    capsys.readouterr()
    assert main([*command, "seeds=1"]) == 0
    assert capsys.readouterr().out.count("(reused)") == 7
    assert records() == first
    assert sum(map(len, store.read(folder).values())) == 7


def test_a_table_with_failures_shows_them_and_keeps_the_rest(monkeypatch, capsys):
    command = ["table", "table4", "dataset=mini-arxiv", "seeds=1", "train.epochs=1"]
    fail_from(monkeypatch, 3, DataError("planted"))
    assert main(command) == 1
    assert capsys.readouterr().err.count("planted") == 5
    table = Path("results/table4/mini-arxiv/table4.md").read_text()
    assert table.count("| not run | 0 |") == 5
    assert main([*command, "model.width=8"]) == 1  # nothing finishes, so nothing is replaced
    assert Path("results/table4/mini-arxiv/table4.md").read_text() == table


def test_a_sweep_that_is_stopped_and_started_again_keeps_finished_jobs(monkeypatch, capsys):
    command = ["train", "-m", "dataset=mini-arxiv", "train.epochs=1", "model=rgcn,rgsn", "seed=0,1"]
    with monkeypatch.context() as patch:
        fail_from(patch, 3, KeyboardInterrupt())
        assert main(command) == 130
    kept = records()
    assert main(command) == 0
    assert (len(kept), len(records()), capsys.readouterr().out.count("(reused)")) == (2, 4, 2)
    assert kept.items() <= records().items()
    assert {path.name for path in Path().iterdir()} <= {"runs", "cache"}


def test_a_run_logs_to_wandb_offline_by_default(monkeypatch):
    monkeypatch.delenv("WANDB_MODE")
    for words in (["init", "-q"], ["remote", "add", "origin", "/private/remote.git"]):
        subprocess.run(["git", *words], check=True)
    done = processes.command(
        "train", "train.epochs=3", "device=cpu", WANDB_PROJECT="mine"
    ).succeeds()
    assert "a generated stand-in" in done.out
    (log,), (record,) = wandb_runs(), map(json.loads, records().values())
    assert exit_codes(log) == [0]
    assert (log["run"][0]["project"], log["run"][0].get("host", "")) == ("mine", "")
    (folder,) = Path("runs/wandb").glob("offline-run-*")
    uploaded = b"".join(p.read_bytes() for p in [*folder.glob("*.wandb"), *folder.glob("files/*")])
    for private in ("remote.git", str(Path.cwd()), sys.prefix, "train.epochs=3", sys.argv[0]):
        assert private.encode() not in uploaded
    assert log["run"][0]["config"]["update"]["train"]["epochs"] == 3
    nodes = len(rgsn.load_dataset("mini-mag").splits["train"])
    curves = [row["item"] for row in log["history"]]
    for logged, epoch in zip(curves, record["history"], strict=True):
        assert logged["valid_accuracy"] == pytest.approx(epoch["valid_accuracy"])
        assert logged["nodes_per_second"] * logged["train_seconds"] == pytest.approx(nodes)
    summary = {k: v for row in log["summary"] for k, v in row["update"].items()}
    assert summary["test_accuracy"] == record["metrics"]["test_accuracy"]
    stored = rgsn.load_checkpoint(next(Path("runs").rglob("checkpoint.pt")))
    into_papers = stored.network.layout.schema.into("paper")
    weight = stored.weights[1]["paper"][into_papers.index(("author", "writes", "paper"))]
    assert summary["sim/layer2/author.writes.paper"] == pytest.approx(float(weight))
    best = curves[record["best_epoch"] - 1]
    assert best["sim/layer2/author.writes.paper"] == pytest.approx(float(weight))


def test_three_failing_jobs_show_three_errors_and_three_failed_wandb_runs():
    done = processes.command("train", "-m", "model.within=max", "seed=0,1,2", WANDB_MODE="offline")
    assert done.wait() == 1
    assert done.err.count("model.within=max is unknown") == 3
    assert "Traceback" not in done.err
    assert list(map(exit_codes, wandb_runs())) == [[1]] * 3


@pytest.mark.parametrize(
    ("metric", "score", "line"),
    [
        (
            Metric("mae", False, False),
            2.0,
            "MAE  valid 1.0000  test 2.0000 (trivial baseline: 3.0000)",
        ),
        (Metric("mae", False, False), 3.0, "(NO BETTER than the trivial baseline: 3.0000)"),
        (Metric("roc_auc"), 0.5, "test 50.00% (NO BETTER than the trivial baseline: 300.00%)"),
    ],
)
def test_a_score_is_printed_beside_the_trivial_baseline_s(metric, score, line):
    test = f"test_{metric.name}"
    record = SimpleNamespace(metrics={f"valid_{metric.name}": 1, test: score}, baseline={test: 3})
    assert jobs.scores(record, metric).endswith(line)


def test_data_describes_the_graph(capsys):
    assert main(["data", "dataset=mini-mag"]) == 0
    printed = capsys.readouterr().out
    for line in (
        "mini-mag (stand-in)",
        "4,000  paper: 128 features",
        "16,000  author writes paper",
    ):
        assert line in printed


@pytest.mark.parametrize("arguments", [[], ["--help"], ["table", "--help"], ["train", "-h"]])
def test_help_needs_no_heavy_import(arguments):
    blocked = "import sys; sys.modules.update(torch=None, hydra=None)"
    program = f"{blocked}; from rgsn.cli.main import main; main({arguments})"
    assert "rgsn" in subprocess.check_output([sys.executable, "-c", program], text=True)


def test_all_says_what_it_will_do_makes_everything_and_then_goes_on_where_it_stopped(capsys):
    command = ["all", "dataset=mini-arxiv", "seeds=1", "train.epochs=1", "model.width=16"]
    command += ["metapath2vec.epochs=1", "metapath2vec.walks=1", "sampler.steps=1"]
    command += ["sampler.hops=1", "sampler.fanouts=[2]", "evaluation.repeats=1"]
    assert main(command) == 0
    printed = capsys.readouterr().out
    assert printed.startswith("Nothing to download.\nTo train")
    assert printed.index("table6 on mini-arxiv: 8 runs") < printed.index("[1/10]")
    for number in range(1, 7):
        table = Path(f"results/table{number}/mini-arxiv/table{number}.md").read_text()
        assert "stand-in" in table
        assert "not run" not in table
    assert (
        "| paper cites paper | 30,000 |" in Path("results/table2/mini-arxiv/table2.md").read_text()
    )
    assert {path.stem for path in Path("results").rglob("*.pdf")} == {
        "figure6",
        "figure7",
        "schema",
    }
    assert main(command) == 0
    assert capsys.readouterr().out.count("(reused)") == 10 + 7 + 6 + 8


def test_all_names_its_downloads_first_and_goes_on_past_one_that_fails(server, capsys):
    assert main(["all", f"dataset.url={server.url}/gone.zip"]) == 1
    printed, errors = capsys.readouterr()
    assert all(
        f"  {name} from http" in printed for name in ("ogbn-mag", "ogbn-arxiv", "imdb", "dblp")
    )
    assert "table3 on ogbn-mag: 100 runs" in printed
    assert "table6 on dblp: dblp is not in" in errors
    assert "not run" in Path("results/table1/ogbn-mag/table1.md").read_text()
