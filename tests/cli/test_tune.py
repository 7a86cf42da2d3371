import json
import os
import shlex
import shutil
import signal
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import rgsn
from rgsn.cli import jobs
from rgsn.cli.main import main
from rgsn.errors import DivergenceError
from tests import processes
from tests.graphs import with_task

SMALL = ["dataset=mini-arxiv", "train.epochs=2", "model.width=8", "model.input_width=8"]


def trials():
    (path,) = Path("runs").rglob("study.json")
    return json.loads(path.read_text())["trials"]


@pytest.fixture
def fitted(monkeypatch):
    """Stands in for training: validation is best at a rate of 0.01, and test is worst there."""
    seen = []

    def fit(data, settings, on_epoch):
        seen.append(SimpleNamespace(settings=settings, epochs=0))
        if settings.optimizer.lr > 1:
            raise DivergenceError("planted")
        valid = 0.9 - abs(np.log10(settings.optimizer.lr) + 2) / 10 + settings.seed / 100
        scores = {"valid_accuracy": valid, "valid_loss": 1 - valid}
        for epoch in range(1, settings.train.epochs + 1):
            seen[-1].epochs = epoch
            on_epoch({"epoch": epoch} | scores)
        return SimpleNamespace(metrics=scores | {"test_accuracy": 1 - valid})

    monkeypatch.setattr(rgsn, "fit", fit, raising=False)
    return seen


def test_test_labels_change_nothing_and_the_printed_command_trains_the_best(monkeypatch, capsys):
    command = ["tune", *SMALL, "trials=3", "paths.runs=runs/"]
    assert main(command) == 0
    honest, printed = trials(), capsys.readouterr().out
    assert honest[0]["params"] == {
        "optimizer.lr": 0.004,
        "optimizer.weight_decay": 0.01,
        "model.dropout": 0.5,
        "model.depth": 2,
    }
    assert not any("test" in path.read_text() for path in Path("runs").rglob("*.*"))
    assert main(shlex.split(printed.splitlines()[-1])[1:]) == 0
    (record,) = Path("runs").rglob("record.json")
    metrics = json.loads(record.read_text())["metrics"]
    assert metrics["valid_accuracy"] == max(trial["value"] for trial in honest)

    def scrambled(config, load=jobs.load):
        data = load(config)
        test = data.splits["test"]
        return with_task(data, labels=data.labels.index_put((test,), data.labels[test].roll(1)))

    shutil.rmtree("runs")
    monkeypatch.setattr(jobs, "load", scrambled)
    assert main(command) == 0
    assert trials() == honest


def test_a_killed_search_goes_on_and_keeps_out_a_second_process(capsys, threads):
    threads(1)  # as in the child
    command = ["tune", *SMALL, "trials=4"]
    child = processes.command(*command)
    processes.until(lambda: "[2/4]" in child.out)
    os.kill(child.process.pid, signal.SIGSTOP)
    refused = main(command)
    child.kill()
    assert (refused, "Another process" in capsys.readouterr().err) == (1, True)
    kept = len(trials())
    assert main(command) == 0
    assert capsys.readouterr().out.count("/4] ") == 4 - kept < 4
    resumed = trials()
    shutil.rmtree("runs")
    assert main(command) == 0
    assert trials() == resumed


def test_a_given_interval_is_searched_past_failures_and_laggards(fitted, capsys):
    command = ["tune", *SMALL, "train.epochs=20", "optimizer.lr=tag(log,interval(1e-5,50))"]
    command.append("metric=valid_loss")
    assert main([*command, "trials=20"]) == 0
    printed, whole = capsys.readouterr().out, trials()
    assert 0.004 < float(printed.rpartition("=")[2]) < 0.025
    assert "failed: planted" in printed
    assert {fit.epochs for fit in fitted} == {0, 5, 20}

    shutil.rmtree("runs")
    for count in (11, 20):
        assert main([*command, f"trials={count}"]) == 0
    assert trials() == whole


def test_a_small_grid_is_tried_once_on_each_seed(fitted):
    assert main(["tune", *SMALL, "model=rgcn,rgsn", "sampler.fanouts=[1,2],[3]", "seeds=2"]) == 0
    tried = [(f.settings.model.name, f.settings.sampler.fanouts, f.settings.seed) for f in fitted]
    assert tried == [(m, f, s) for m in ("rgcn", "rgsn") for f in ([1, 2], [3]) for s in (0, 1)]
    assert trials()[0]["value"] == pytest.approx(0.905 - np.log10(2.5) / 10)


def test_an_interval_of_a_whole_option_gives_whole_numbers(fitted):
    assert main(["tune", *SMALL, "model.depth=interval(3,4)", "trials=6"]) == 0
    assert sorted(fit.settings.model.depth for fit in fitted) == [3, 4]  # and none twice


@pytest.mark.parametrize(
    ("option", "words"),
    [
        ("metric=test_accuracy", "validation scores alone"),
        ("metric=valid_f1", "Choose from: valid_accuracy"),
        ("model.widht=1,2", "no option model.widht"),
        ("model.dropout=interval(0,1)", "from 0 to 0.99"),
        ("optimizer.lr=tag(log,interval(0,1))", "optimizer.lr=tag"),
        ("optimizer.lr=2,3", "No trial finished"),
        ("dataset=imdb,dblp", "one data set"),
        ("trials=0", "trials must be"),
    ],
)
def test_a_wrong_search_is_explained(fitted, capsys, option, words):
    assert main(["tune", *SMALL, option]) == 1
    assert words in capsys.readouterr().err


def test_a_damaged_study_is_named_and_left_alone(fitted, capsys):
    assert main(["tune", *SMALL, "trials=1"]) == 0
    (path,) = Path("runs").rglob("study.json")
    path.write_text("{")
    assert main(["tune", *SMALL, "trials=2"]) == 1
    assert (f"{path} is damaged" in capsys.readouterr().err, path.read_text()) == (True, "{")
