"""What a quick command imports, which on a small graph is most of its time."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from rgsn import lazy
from rgsn.cli import aside
from rgsn.cli.main import main
from tests.cli.test_safety import shop
from tests.processes import ROOT

SLOW = "dgl hydra matplotlib pandas scipy.stats sklearn sympy torch torch._dynamo wandb"
PROGRAM = f"""
import sys
from rgsn.cli.main import main
for command in sys.argv[1:]:
    sys.argv = ["rgsn", *command.split()]
    assert main() == 0
    print("imported:", *sorted(set({SLOW.split()}) & set(sys.modules)))
"""


def python(*arguments, **options):
    environment = os.environ | {"PYTHONPATH": str(ROOT), "PYTHONUNBUFFERED": ""}
    return subprocess.run([sys.executable, *arguments], env=environment, text=True, **options)


def imported_by(*commands):
    """The slow packages that one new process has imported by the end of each command."""
    lines = python("-c", PROGRAM, *commands, stdout=subprocess.PIPE, check=True).stdout.splitlines()
    return [line.removeprefix("imported: ") for line in lines if line.startswith("imported:")]


def test_using_a_run_needs_no_dgl_hydra_or_scikit_learn():
    tables = ["dataset=tables", shop("."), "train.epochs=1", "device=cpu"]
    assert main(["train", *tables, "paths.runs=auto"]) == 0
    assert main(["train", *tables, "model=rgsn"]) == 0
    uses = "predict run=auto", "predict", "embed", "predict dataset.path=.", "update dataset.path=."
    assert imported_by(*uses) == ["pandas torch"] * len(uses)


def test_data_and_training_need_no_dgl_and_draw_nothing_in_their_own_process():
    shop(".")
    assert imported_by("data", "train train.epochs=1 device=cpu") == ["hydra pandas torch"] * 2
    assert Path("results/schema/tables/schema.png").read_bytes().startswith(b"\x89PNG")
    assert imported_by("compare", "report") == ["hydra matplotlib"] * 2


def test_a_user_s_program_gets_the_whole_of_a_package(monkeypatch):
    Path("extra.py").write_text("")
    Path("whole.py").write_text("try:\n    import extra\nexcept ImportError:\n    extra = None\n")
    monkeypatch.syspath_prepend(Path.cwd())
    for is_command in (True, False):
        monkeypatch.setattr(lazy, "is_command", is_command)
        assert (lazy.import_without("whole", "extra").extra is None) == is_command
        del sys.modules["whole"]
    del sys.modules["extra"]


def test_a_call_that_fails_in_the_other_process_fails_here():
    program = f"""
import os
from {aside.__name__} import prepared
with prepared("os:getpgid") as group, prepared("os:stat") as stat:
    assert group(0) == os.getpgid(0)
    stat("nowhere")
"""
    failure = python("-c", program, stderr=subprocess.PIPE).stderr
    assert failure.count("Traceback") == 1
    assert failure.splitlines()[-1].startswith("FileNotFoundError")


@pytest.mark.parametrize("command", ["--help", "train --cfg job"])
def test_a_reader_that_stops_reading_ends_a_command_quietly(command):
    reading, writing = os.pipe()
    os.close(reading)
    done = python("-m", "rgsn", *command.split(), stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (done.returncode, done.stderr) == (141, "")
