"""A run that is stopped goes on from its saved state, and ends as if it had never been stopped."""

import contextlib
import errno
import itertools
import random
import resource
import shutil
import signal
import time
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
import wandb
from torch.testing import assert_close

import rgsn
from rgsn.cli.config import configure
from rgsn.cli.main import main
from rgsn.environment import WandbSettings
from rgsn.errors import DataError, DivergenceError
from rgsn.runs.folder import claimed
from rgsn.settings import TrainSettings
from rgsn.train import resume
from rgsn.train.evaluation import Evaluator
from rgsn.train.step import Step
from tests import archives
from tests.configs import MODELS
from tests.graphs import random_dataset, small_settings
from tests.processes import Process, command, exit_codes, results, until, wandb_runs

SMALL = ["device=cpu", "model.width=8", "model.input_width=8", "sampler.fanouts=[3]"]
SMALL += ["sampler.batch_size=400", "train.early_stopping=false"]


@pytest.fixture
def dataset():
    return random_dataset(dtype=torch.float32)


def stop_at(patch, owner, method, call, error=KeyboardInterrupt):
    """Returns the counter of calls."""
    calls, original = itertools.count(1), getattr(owner, method)

    def stopping(*arguments):
        if next(calls) == call:
            raise error
        return original(*arguments)

    patch.setattr(owner, method, stopping)
    return calls


@contextlib.contextmanager
def interrupted(owner, method, call, error=KeyboardInterrupt):
    with pytest.MonkeyPatch.context() as patch:
        stop_at(patch, owner, method, call, error)
        with pytest.raises(error):
            yield


def stopped(dataset, settings, step, error=KeyboardInterrupt):
    with interrupted(Step, "__call__", step, error):
        rgsn.run(dataset, settings, save_every=0)


def saved_steps(runs):
    """For each run, how far it has come."""
    steps = {
        path.parent.name: resume.read_state(path)["state"]["progress"]["steps"]
        for path in Path(runs).glob("*/*/resume.pt")
    }
    return steps | {path.parent.name: float("inf") for path in Path(runs).glob("*/*/record.json")}


def kill_at_a_random_moment(process, runs, chance):
    """Anywhere in the start, or else a few steps after something was saved."""

    def stamps():
        return {(entry.name, entry.stat().st_ino) for entry in Path(runs).glob("*/*/resume.pt")}

    if chance.random() < 0.7:
        before = stamps()
        until(lambda: not process.running or stamps() - before)
    time.sleep(chance.uniform(0, 0.25))
    return process.kill()


def test_twenty_kills_at_random_moments_lose_nothing():
    sweep = ["train", "-m", *SMALL, "train.epochs=6", "tricks.flag=true", "seed=0,1"]
    command(*sweep, "paths.runs=whole").succeeds()
    chance, kills, resumed = random.Random(0), 0, 0
    for runs in map("killed{}".format, itertools.count()):
        again = [*sweep, f"paths.runs={runs}", "save_every=0", "wandb.mode=offline"]
        while True:
            before, process = saved_steps(runs), command(*again)
            code = kill_at_a_random_moment(process, runs, chance) if kills < 20 else process.wait()
            after = saved_steps(runs)
            assert all(after[name] >= steps for name, steps in before.items())
            resumed += process.out.count("resumed")
            if code != -signal.SIGKILL:
                break
            kills += 1
        assert code == 0, process.err
        assert results(runs) == results("whole")
        assert not [p for p in Path(runs).glob("mini-mag/*/*") if p.suffix == ".part"]
        assert not [*Path(runs).rglob("resume.pt"), *Path(runs).rglob("wandb-id.txt")]
        logs = wandb_runs(runs)
        assert [exit_codes(log) for log in logs] == [[0], [0]]
        for log in logs:
            assert [row["item"]["epoch"] for row in log["history"]] == [1, 2, 3, 4, 5, 6]
        if kills == 20:
            break
    assert len(results("whole")) == 2
    assert resumed


@pytest.mark.parametrize("model", MODELS)
def test_every_model_resumes_to_the_same_bits(model):
    options = [
        "train.epochs=3",
        "metapath2vec.epochs=2",
        "metapath2vec.length=8",
        "sampler.steps=2",
    ]
    settings = configure([f"model={model}", "device=cpu", "dataset=mini-arxiv", *options]).settings
    settings.sampler.batch_size = min(settings.sampler.batch_size, 32)
    dataset = archives.MAG.to_dataset("mag", "stand-in")
    with pytest.MonkeyPatch.context() as patch:
        counter = stop_at(patch, resume.Saver, "offer", None)
        rgsn.run(dataset, settings, "whole")
    offers = next(counter) // 3 + 1
    for _ in range(2):  # a third of the way, and two thirds
        with interrupted(resume.Saver, "offer", offers):
            rgsn.run(dataset, settings, save_every=0)
    assert rgsn.run(dataset, settings).resumed
    assert results("runs") == results("whole")


@pytest.mark.parametrize("step", [2, 5, 7])
def test_no_step_is_taken_twice_and_patience_is_remembered(step, dataset, monkeypatch):
    settings = small_settings(ft=True, dropout=0.5)
    settings.train, settings.optimizer.lr = TrainSettings(epochs=60, patience=2), 0.05
    epochs = len(rgsn.run(dataset, settings, "whole").record.history)
    stopped(dataset, settings, 3 * epochs - step + 2)  # an epoch has three steps
    steps = stop_at(monkeypatch, Step, "__call__", None)
    run = rgsn.run(dataset, settings)
    assert epochs < 60
    assert next(steps) == step
    assert results("runs") == results("whole")
    assert len((run.folder / "log.txt").read_text().splitlines()) == epochs


def test_a_run_resumes_on_either_device(dataset, device):
    settings = small_settings(epochs=5, device=device)
    whole = rgsn.run(dataset, settings, "whole")
    with interrupted(Evaluator, "validate", 3):
        rgsn.run(dataset, settings, save_every=0)
    assert_close(
        rgsn.run(dataset, settings).record.metrics, whole.record.metrics, atol=0.02, rtol=0
    )


@pytest.mark.parametrize(("cost", "size"), [(0.001, 10), (0.5, 10), (8.0, 2 * 10**9)])
def test_saving_is_rare_enough_to_cost_a_fiftieth(cost, size, monkeypatch):
    clock, saves = SimpleNamespace(now=0.0), []

    def save(*_):
        saves.append(clock.now)
        clock.now += cost

    monkeypatch.setattr(resume, "time", SimpleNamespace(perf_counter=lambda: clock.now))
    monkeypatch.setattr(torch, "save", save)
    saver, state = resume.Saver(Path("state")), {"a": torch.empty(1, dtype=torch.int8).expand(size)}
    while len(saves) < 4:
        clock.now += 0.25
        saver.offer("training", lambda: state)
    assert saves[0] == max(2, size / 2e7)
    for earlier, later in itertools.pairwise(saves):
        assert later - earlier - cost == pytest.approx(max(2, 50 * cost), abs=0.26)


@pytest.mark.parametrize("damage", ["empty", "cut", "flipped", "other", "newer"])
def test_a_damaged_state_is_refused_by_name_and_harms_nothing(damage, dataset):
    done = rgsn.run(dataset, replace(small_settings(), seed=1))
    stopped(dataset, small_settings(), 3)
    (path,) = Path("runs").rglob("resume.pt")
    content, stored, before = path.read_bytes(), torch.load(path), results("runs")
    at = content.index(stored["state"]["network"]["head.weight"].numpy().tobytes())
    if damage == "newer":
        torch.save(stored | {"format": 99}, path)
    else:
        spoilt = {
            "empty": b"",
            "cut": content[: len(content) // 2],
            "flipped": content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :],
            "other": (done.folder / "checkpoint.pt").read_bytes(),
        }
        path.write_bytes(spoilt[damage])
    with pytest.raises(DataError, match=r"resume\.pt (is damaged|has format).*Delete it"):
        rgsn.run(dataset, small_settings())
    assert results("runs") == before
    path.unlink()
    assert not rgsn.run(dataset, small_settings()).resumed


def with_little_room(arguments, limit):
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
    return main(arguments)


@pytest.mark.parametrize(("every", "name"), [(0, "resume.pt"), (999, ".pt")])
def test_a_full_disk_is_a_clear_error_and_the_run_goes_on_afterwards(every, name):
    sweep = ["train", "-m", *SMALL, "train.epochs=3", f"save_every={every}"]
    command(*sweep, "seed=0,1", "paths.runs=whole").succeeds()
    command(*sweep, "seed=0").succeeds()
    before, full = results("runs"), Process(with_little_room, [*sweep, "seed=0,1"], 50_000)
    assert full.wait() == 1
    assert "There is no room on the disk for runs/mini-mag/" in full.err
    assert name in full.err
    assert len(full.err.splitlines()) == 2
    assert results("runs") == before
    assert not list(Path("runs").rglob("*.part"))
    command(*sweep, "seed=0,1").succeeds()
    assert results("runs") == results("whole")


def test_a_save_that_finds_no_room_keeps_the_one_before(dataset, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(OSError, match=r"resume\.pt"):  # noqa: PT012
        stop_at(patch, torch, "save", 3, OSError(errno.ENOSPC, "No space left on device"))
        rgsn.run(dataset, small_settings(), save_every=0)
    assert list(saved_steps("runs").values()) == [2]


def test_states_do_not_pile_up(dataset):
    def seeds_with_states():
        return sorted(int(name[-1]) for name in saved_steps("runs"))

    for seed, error in enumerate([KeyboardInterrupt, *[MemoryError] * 4, DivergenceError]):
        stopped(dataset, replace(small_settings(), seed=seed), 2, error)
        time.sleep(0.02)  # a tick of the file system's clock
    assert seeds_with_states() == [0, 3, 4]  # the stopped one, and the last two that failed
    (state,) = Path("runs").rglob("*seed0/resume.pt")
    content = state.read_bytes()
    run = rgsn.run(dataset, small_settings())
    assert not state.exists()
    state.write_bytes(content)  # as after a kill just after the record was written
    (run.folder / "record.json").touch()
    assert rgsn.run(dataset, small_settings()).reused
    assert not state.exists()


def test_stopped_runs_lose_their_states_only_when_these_crowd_the_disk(dataset, monkeypatch):
    for seed in range(5):
        stopped(dataset, replace(small_settings(), seed=seed), 2)
        time.sleep(0.02)
    states = sorted(Path("runs").rglob("resume.pt"))
    draft = states[4].with_name(".resume.pt.0.part")
    draft.touch()
    room = SimpleNamespace(free=3.5 * states[0].stat().st_size)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: room)
    with claimed(states[0].parent, wait=False):  # as if it were being trained
        rgsn.run(dataset, replace(small_settings(), seed=9))
    assert [path.exists() for path in [*states, draft]] == [True, False, False, True, True, False]


def test_online_a_resumed_run_continues_and_logs_no_epoch_twice(dataset, monkeypatch):
    server = {}

    def init(id, resume=None, **_):
        assert resume == ("must" if id in server else None)
        rows = server.setdefault(id, [])
        return SimpleNamespace(
            step=max(rows, default=-1) + 1,
            log=lambda _, step, commit: rows.append(step),
            summary={},
            finish=lambda code: None,
        )

    monkeypatch.setattr(wandb, "init", init)
    arguments = dataset, small_settings(epochs=4), "runs", WandbSettings("online")
    with interrupted(Step, "__call__", 8):
        rgsn.run(*arguments, save_every=0)
    rgsn.run(*arguments)
    assert list(server.values()) == [[1, 2, 3, 4]]


def test_a_stopped_run_shows_as_killed_in_wandb_and_then_finishes_under_the_same_id():
    arguments = ["train", *SMALL, "save_every=0", "wandb.mode=offline", "train.epochs=12"]
    process = command(*arguments)
    until(lambda: any(path.stat().st_size for path in Path("runs").glob("*/*/log.txt")))
    assert process.kill(signal.SIGINT) == 130
    (first,) = wandb_runs()
    command(*arguments).succeeds()
    (second,) = wandb_runs()
    assert (exit_codes(first), exit_codes(second)) == ([255], [0])
    assert first["run"][0]["run_id"] == second["run"][0]["run_id"]
    assert len(second["history"]) == 12
