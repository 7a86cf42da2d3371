import os
import shutil
import subprocess
from pathlib import Path

import pytest

MAKEFILE = Path(__file__).parents[2] / "Makefile"
MAKE = shutil.which("make")
pytestmark = pytest.mark.skipif(not MAKE, reason="needs make")


def program(path, script):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(f"#!/bin/sh\n{script}\n")
    Path(path).chmod(0o755)


def make(*arguments, path=os.defpath):
    """Runs the Makefile in the test's folder, with nothing inherited from an outer make."""
    command = [MAKE, "--silent", "--file", MAKEFILE, *arguments]
    return subprocess.run(command, env={"PATH": path}, capture_output=True, text=True)


@pytest.fixture(autouse=True)
def project():
    for name in ("pyproject.toml", "constraints.txt"):
        Path(name).touch()


@pytest.fixture
def calls():
    """An environment whose programs only note how they were called."""
    for name in ("pip", "python", "rgsn"):
        program(f".venv/bin/{name}", f'printf "%s\\n" "{name} $* [$RGSN_ARGS]" >>calls')
    return lambda: Path("calls").read_text().splitlines()


def test_args_reach_the_table_as_typed_and_nothing_else(calls):
    typed = "dataset.path=Bob's shop (copy) $HOME"
    assert make("quickstart", f"ARGS={typed}").returncode == 0
    install, warm_up, table = calls()
    assert install.startswith("python -m rgsn.install --torch auto")
    assert warm_up.endswith("[]")
    options = "paths.results=results/quickstart dataset=mini-mag seeds=3"
    assert table == f"rgsn table table4 {options} [{typed}]"


def test_it_installs_again_only_for_another_build_of_torch(calls):
    for choice in ([], [], ["TORCH=cu126"], ["TORCH=cu126"], [], ["TORCH=cpu"]):
        for path in [*Path().glob("*.t*"), *Path(".venv").glob(".*")]:  # some clocks are coarse
            os.utime(path, (0, path.stat().st_mtime - 10))
        assert make("setup", *choice).returncode == 0
    assert [call.split()[4] for call in calls() if "--torch" in call] == ["auto", "cu126", "cpu"]


def test_the_first_python_that_suits_is_taken():
    program("bin/python3", "exit 1")
    assert "Python 3.11 to 3.13 is needed" in make("-n", "setup", path="bin").stderr
    program("bin/python3.12", "exit 0")
    assert make("-n", "setup", path="bin").stdout.startswith("python3.12 -m venv .venv\n")
