"""Sweeps and tables, in turn and through each launcher, with real processes."""

import os
import signal
import subprocess
import sys
from itertools import count
from pathlib import Path
from unittest import mock

import joblib
import psutil
import pytest
import torch

from rgsn.cli import config
from rgsn.cli.commands import table
from rgsn.cli.main import main
from rgsn.cli.sweeps import axes, cluster, dispatch, launchers, pool
from rgsn.cli.sweeps.outcomes import Outcome
from rgsn.cli.sweeps.workers import JobQueue, Worker
from rgsn.data import standins
from rgsn.report import store
from rgsn.train import build, loop
from rgsn.train.gpu import capture
from tests.cli.test_safety import shop
from tests.processes import (
    Process,
    command,
    exit_codes,
    results,
    until,
    wandb_runs,
    with_forked_workers,
)
from tests.train.test_step import padded

SMALL = ["device=cpu", "model.width=8", "model.input_width=8", "sampler.fanouts=[3]"]
LAUNCHERS = {
    "joblib": ["hydra/launcher=joblib", "hydra.launcher.n_jobs=2"],
    "submitit": ["hydra/launcher=submitit_local"],
}


def two_rows_of_table4(*options):
    spec = config.load_table("table4")
    spec.rows, spec.contrasts = [spec.rows[0], spec.rows[-1]], spec.contrasts[-1:]
    table.make(*table.plan(spec, ["dataset=mini-mag", *SMALL, "train.epochs=2", *options]))


@pytest.mark.parametrize(("launcher", "seeds"), [("joblib", 2), ("submitit", 1)])
def test_a_table_made_through_a_launcher_equals_the_serial_one(launcher, seeds):
    common = [f"seeds={seeds}", "checkpoints=all"]
    Process(two_rows_of_table4, *common, "paths.runs=serial", "paths.results=serial").succeeds()
    launched = Process(
        with_forked_workers, two_rows_of_table4, *common, *LAUNCHERS[launcher], "wandb.mode=offline"
    )
    assert f"Launching {2 * seeds} of the jobs" in launched.succeeds().out
    assert len(results("runs")) == 2 * seeds
    assert results("runs") == results("serial")
    for name in ("table4.csv", "table4.md"):
        made = [Path(root, "table4/mini-mag", name).read_text() for root in ("results", "serial")]
        assert made[0] == made[1]
    runs = [(log["run"][0], exit_codes(log)) for log in wandb_runs()]
    assert sorted((run["run_group"], run["job_type"], *code) for run, code in runs) == [
        ("table4", row, 0) for row in ["rgcn"] * seeds + ["rgsn3"] * seeds + ["table"]
    ]
    again = Process(two_rows_of_table4, *common, *LAUNCHERS[launcher]).succeeds()
    assert (again.out.count("(reused)"), "Launching" in again.out) == (2 * seeds, False)


def on_two_cores(*options):
    """Two rows of Table 4. This process takes no job before its helper has finished one."""
    torch.set_num_threads(2)
    joblib.cpu_count, attempt = lambda: 2, launchers.attempt

    def after_the_helper(*arguments):
        until(lambda: any(Path("runs").glob("*/*/record.json")))
        return attempt(*arguments)

    launchers.attempt = after_the_helper
    two_rows_of_table4("seeds=2", "checkpoints=all", *options)
    assert torch.get_num_threads() == 2


def test_small_jobs_run_side_by_side_by_default_with_the_results_of_one_at_a_time():
    Process(on_two_cores, "hydra/launcher=basic", "paths.runs=serial").succeeds()
    shared = Process(with_forked_workers, on_two_cores, "wandb.mode=offline").succeeds()
    assert len(results("runs")) == 4
    assert results("runs") == results("serial")
    assert [line[:5] for line in shared.out.splitlines()[:4]] == [f"[{n}/4]" for n in (1, 2, 3, 4)]
    assert not any(Path("runs/sweeps").iterdir())
    logs = b"".join(path.read_bytes() for path in Path("runs/wandb").glob("*/*.wandb"))
    assert b"table-file" in logs
    assert not any(bytes(place) in logs for place in (Path.home() / ".local", Path.cwd()))


@pytest.mark.parametrize(
    ("options", "processes"),
    [
        ("seed=0,1,2,3,4,5", 3),
        ("seed=range(40)", 4),
        ("seed=0,1,2", 1),
        ("seed=0,1 model=rgsn,gcn", 1),
        ("seed=0,1,2,3 wandb.mode=online", 1),
        ("seed=0,1,2,3 device=cuda", 1),
    ],
)
def test_which_jobs_share_the_cores(options, processes, monkeypatch):
    monkeypatch.setattr(pool, "cores", lambda: 4)
    jobs = [job.config for job in dispatch.expand(axes.read(["device=cpu", *options.split()]))[0]]
    assert pool.processes_for(jobs) == processes
    monkeypatch.setattr(pool, "MOST_EDGES", 1000)
    assert pool.processes_for(jobs) == 1


def test_no_job_waits_for_a_helper_that_is_slow_to_start(monkeypatch):
    never_ready = [sys.executable, "-c", "import time; time.sleep(600)"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    monkeypatch.setattr(Worker, "_start", lambda _: subprocess.Popen(never_ready, **pipes))
    helper = Worker(JobQueue(Path()), False, {})
    ended = pool.share_out(range(3), [helper], lambda number: Outcome("finished", str(number)))
    assert [(number, outcome.text) for number, outcome in ended] == [(0, "0"), (1, "1"), (2, "2")]
    assert helper.child.returncode == -signal.SIGKILL


def descendants(process, word):
    """Those of a process that this test started, by a word of their command line."""
    try:
        return [
            p for p in psutil.Process(process.process.pid).children(True) if word in p.cmdline()
        ]
    except psutil.Error:
        return []


def test_under_joblib_a_job_that_fails_and_one_that_dies_stop_no_other():
    jobs = ["model.depth=1", "train.early_stopping=false", "train.epochs=100000,0,2"]
    jobs += ["optimizer.weight_decay=0", "optimizer.lr=0.01,1e30", "model=rgcn"]
    jobs += ["hydra/launcher=joblib", "hydra.launcher.n_jobs=1"]
    sweep = Process(with_forked_workers, main, ["train", "-m", *SMALL, *jobs])
    until(lambda: any(path.stat().st_size for path in Path("runs").glob("*/*/log.txt")))
    (trainer,) = psutil.Process(sweep.process.pid).children()
    trainer.kill()
    assert sweep.wait() == 1
    summary, *lines = sweep.err.splitlines()
    reasons = {int(line.split()[1]): line.partition("): ")[2] for line in lines}
    assert summary == "rgsn: 5 of 6 jobs failed."
    assert reasons[0].startswith("Its process got SIGKILL")
    assert all("not finite" in reasons[job] for job in (1, 5))
    assert all("train.epochs must be" in reasons[job] for job in (2, 3))
    assert len(results("runs")) == 1


@pytest.mark.skipif(joblib.cpu_count() < 2, reason="needs two workers")
def test_under_submitit_the_end_waits_for_the_jobs_after_one_that_is_lost():
    jobs = ["train.early_stopping=false", "train.epochs=100000,2"]
    sweep = command("train", "-m", *SMALL, *jobs, *LAUNCHERS["submitit"])
    until(lambda: len(descendants(sweep, "rgsn.cli.sweeps.workers")) == 2)
    trainer = next(
        process
        for process in descendants(sweep, "rgsn.cli.sweeps.workers")
        if os.readlink(f"/proc/{process.pid}/fd/2").endswith("from-job-0.log")  # noqa: PTH115
    )
    trainer.parent().kill()  # the whole submitted job, as when a node fails
    assert sweep.wait() == 1
    assert "1 of 2 jobs failed.\n  job 0 " in sweep.err
    assert len(results("runs")) == 1
    until(lambda: not trainer.is_running() or trainer.status() == psutil.STATUS_ZOMBIE)


def own_graph_and_plug_in():
    """Options with relative paths, which a worker's new process must read as they were typed."""
    shop("Bob's ${x}")
    Path("own, mine.py").write_text("from rgsn.nn.within import Mean\nclass Own(Mean): pass\n")
    return ["dataset=tables", "dataset.path=Bob's ${x}", "model.within=own, mine.py:Own", *SMALL]


def test_a_job_that_submitit_queues_again_resumes_with_its_relative_paths():
    job = ["train.early_stopping=false", "train.epochs=80", "model.depth=1", "save_every=0"]
    job += ["paths.runs=my ${runs}", *own_graph_and_plug_in(), *LAUNCHERS["submitit"]]
    sweep = command("train", "-m", *job)
    until(lambda: any(Path("my ${runs}").glob("*/*/resume.pt")) or not sweep.running)
    (trainer,) = descendants(sweep, "rgsn.cli.sweeps.workers")
    for process in (trainer, trainer.parent()):  # Slurm's warning of a pre-emption
        process.send_signal(signal.SIGUSR2)
    assert "of 80  (" in sweep.succeeds().out
    assert "resumed" in sweep.out
    assert "Launching 1" in sweep.out
    assert len(results("my ${runs}")) == 1


def test_relative_paths_of_a_graph_and_a_plug_in_reach_joblib_s_workers():
    sweep = command("train", "-m", *own_graph_and_plug_in(), "train.epochs=1", *LAUNCHERS["joblib"])
    assert "Launching 1" in sweep.succeeds().out
    assert len(results("runs")) == 1


def test_workers_end_with_the_command():
    jobs = ["train.early_stopping=false", "train.epochs=100000", "seed=0,1"]
    sweep = command("train", "-m", *SMALL, *jobs, *LAUNCHERS["joblib"])
    until(lambda: len(descendants(sweep, "rgsn.cli.sweeps.workers")) == 2)
    trainers = descendants(sweep, "rgsn.cli.sweeps.workers")
    os.kill(sweep.process.pid, signal.SIGKILL)
    until(lambda: all(not p.is_running() or p.status() == psutil.STATUS_ZOMBIE for p in trainers))
    assert results("runs") == {}


def test_two_processes_on_one_folder_share_the_jobs_and_repeat_none():
    arguments = ["table", "table4", "dataset=mini-arxiv", "seeds=1", *SMALL, "train.epochs=3"]
    both = [command(*arguments), command(*arguments)]
    printed = [process.succeeds().out for process in both]
    trained = [text.count(" s)") for text in printed]
    assert sum(trained) == 7
    assert [text.count("(reused)") for text in printed] == trained[::-1]
    assert printed[0].partition("\n\n")[2] == printed[1].partition("\n\n")[2]  # the table
    assert list(map(len, store.read(Path("results/table4/mini-arxiv")).values())) == [1] * 7


@pytest.mark.parametrize(
    ("options", "cards", "threads", "given"),
    [
        (["hydra/launcher=joblib"], [], 2, [None] * 5),  # no more workers than jobs
        (["hydra/launcher=joblib", "hydra.launcher.n_jobs=2"], [], 6, [None] * 2),
        (["hydra/launcher=joblib"], ["4", "6", "7"], 4, ["4", "6", "7"]),
        (["hydra/launcher=joblib", "hydra.launcher.n_jobs=4"], ["0", "1"], 3, ["0", "1"] * 2),
        (["hydra/launcher=joblib", "device=cpu"], ["0", "1"], 2, [None] * 5),
        (["hydra/launcher=submitit_local"], ["0", "1"], 6, ["0", "1"]),
    ],
)
def test_workers_share_out_cores_and_cards(options, cards, threads, given, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(joblib, "cpu_count", lambda: 12)
    monkeypatch.setattr(joblib, "effective_n_jobs", lambda wanted: 12 if wanted == -1 else wanted)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: len(cards))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", ",".join(cards))
    jobs = dict.fromkeys(range(5), config.configure(options))
    places = launchers.Launcher.chosen_by(options).environments(jobs)
    assert [place.get("CUDA_VISIBLE_DEVICES") for place in places] == given
    assert {place["OMP_NUM_THREADS"] for place in places} == {str(threads)}


def test_slurm_is_asked_for_an_array_with_a_gpu_for_each_job(tmp_path, monkeypatch, capsys):
    for name in ("srun", "sbatch"):  # a cluster that refuses everything
        Path(name).write_text(f'#!/bin/sh\ncp "$1" {tmp_path}/asked\nexit 1\n')
        Path(name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    launcher = ["hydra/launcher=slurm", "hydra.launcher.partition=big"]
    assert main(["train", "-m", "seed=0,1,2", *launcher]) == 1
    assert "3 of 3 jobs failed" in capsys.readouterr().err
    script = Path("asked").read_text()
    for line in ("--array=0-2", "--gpus-per-node=1", "--partition=big", "--time=240"):
        assert f"#SBATCH {line}" in script


SBATCH = """#!/bin/sh
id=$((100 + $(cat submitted | wc -l)))
last=$(sed -n 's/^#SBATCH --array=0-\\([0-9]*\\).*/\\1/p' "$1")
if [ "$last" ]; then seq -f "${id}_%g" 0 $last; else echo $id; fi | tee -a submitted >> queued
echo "Submitted batch job $id"
"""


def test_slurm_gets_no_job_that_it_has_queued_or_running(tmp_path, monkeypatch, capsys):
    for name, script in {"sbatch": SBATCH, "squeue": "#!/bin/sh\ncat queued", "srun": ""}.items():
        Path(name).write_text(script)
        Path(name).chmod(0o755)
    Path("submitted").touch()
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    sweep = ["train", "-m", *SMALL, "dataset=mini-arxiv", "hydra/launcher=slurm"]

    def submitted_by(seeds):
        with monkeypatch.context() as patch:  # the user leaves once the jobs are in the queue
            patch.setattr(cluster, "follow", mock.Mock(side_effect=KeyboardInterrupt))
            assert main([*sweep, seeds]) == 130
        return Path("submitted").read_text().split()

    assert submitted_by("seed=0,1") == submitted_by("seed=1,0") == ["100_0", "100_1"]
    Path("queued").write_text("100_1\n")  # the first is cancelled
    assert submitted_by("seed=0,1,2")[2:] == ["102_0", "102_1"]

    def end_all_but_seed_2(_):
        for note in Path("runs/sweeps/submitted").glob("*seed[01].json"):
            job = cluster.Submission.load(note)
            job.queue.end(job.number, Outcome("finished", f"done by {job.job.job_id}"))
        Path("queued").write_text("")

    monkeypatch.setattr(
        cluster, "time", mock.Mock(sleep=end_all_but_seed_2, monotonic=count(0, 9).__next__)
    )
    capsys.readouterr()
    assert main([*sweep, "seed=0,1,2"]) == 1
    printed, errors = capsys.readouterr()
    assert all(words in printed for words in ("0): done by 102_0", "1): done by 100_1"))
    assert "(seed=2): No result came back from job 102_1" in errors
    assert len(Path("submitted").read_text().split()) == 4


def test_a_sweep_builds_each_data_set_and_view_once(monkeypatch):
    built, generate, views = [], standins.generate, []
    monkeypatch.setattr(standins, "generate", lambda r: built.append(r) or generate(r))
    graph_of = loop.build_graph

    def noted(*arguments):
        views.append(graph_of(*arguments))
        return views[-1]

    monkeypatch.setattr(loop, "build_graph", noted)
    build._views.clear()
    sweep = ["train", "-m", *SMALL, "train.epochs=1", "seed=0,1", "dataset=mini-mag,mini-arxiv"]
    assert main(sweep) == 0
    assert len(built) <= 2
    sources = {id(next(iter(view.whole.edges.values())).sources) for view in views}
    assert (len(views), len(sources)) == (4, 2)


def test_a_sweep_compiles_once_for_each_kind_of_job_past_torch_s_limit(monkeypatch):
    graphs, compile_ = [], torch.compile

    def backend(graph, _):
        graphs.append(graph)
        return graph

    def counted(function, **options):
        if function is not capture.batch_loss:
            return function
        return compile_(function, backend=backend, **options)

    monkeypatch.setattr(torch, "compile", counted)
    monkeypatch.setattr(loop, "make_runner", lambda *a: padded(*a[:2], compiled=True))
    torch.compiler.reset()
    sweep = ["train", "-m", "dataset=mini-arxiv", "model=rgcn", *SMALL, "model.depth=1"]
    with torch._dynamo.config.patch(recompile_limit=2):  # instead of 8, to save time
        assert main([*sweep, "train.epochs=1", "seed=0,1", "model.width=4,5,6"]) == 0
    assert (len(results("runs")), len(graphs)) == (6, 3)


def test_a_sweep_file_may_choose_the_launcher_and_lie_anywhere():
    folder = Path("it's a, b")
    (folder / "sweep").mkdir(parents=True)
    (folder / "sweep/mine.yaml").write_text(
        "# @package _global_\n"
        "defaults: [{override /hydra/launcher: joblib}]\n"
        "hydra: {mode: MULTIRUN, sweeper: {params: {seed: '3,4', model: 'rgcn,rgsn'}}}\n"
    )
    typed = [*config.search_path(str(folder)), "+sweep=mine", "model=rgcn", "wandb.group=s${seed}"]
    jobs, refused, first = dispatch.expand(axes.read(typed))
    assert [(j.config.model.name, j.config.wandb.group) for j in jobs] == [
        ("rgcn", "s3"),
        ("rgcn", "s4"),
    ]
    assert (refused, launchers.Launcher.chosen_by(first).kind) == ([], launchers.JOBLIB)


def test_wandb_groups_a_sweep_s_jobs_by_all_that_varies_but_the_seed():
    def job_types(*overrides):
        return [job.config.wandb.job_type for job in dispatch.expand(axes.read(list(overrides)))[0]]

    varied = ["train.epochs=3", "tricks.ft=false,true", "seed=0,1"]
    assert job_types(*varied) == ["ft=False"] * 2 + ["ft=True"] * 2
    assert job_types(*varied, "wandb.job_type=mine") == ["mine"] * 4
    first, second = job_types(f"model.name={'x' * 70}a,{'x' * 70}b")
    assert (len(first), first == second) == (64, False)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["seed=range(1000000000)"], "from 1 to 100,000 jobs"),
        (["seed=range(400)", "model.width=range(1,400)"], "from 1 to 100,000 jobs"),
        (["hydra/launcher=slrm"], "joblib, slurm"),
        (["--config-dir", "absent"], "absent is not a folder"),
        (["seed=0,1", "train.epoch=3"], "There is no option train.epoch."),
    ],
)
def test_a_bad_sweep_is_refused_before_any_job(options, words, capsys):
    assert main(["train", "-m", *options]) == 1
    assert words in capsys.readouterr().err
    assert not Path("runs").exists()
