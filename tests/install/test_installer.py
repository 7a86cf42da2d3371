import os
import platform
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
import torch

from rgsn.install import __main__ as installer
from rgsn.install import nvidia
from tests.install.machines import A10, GTX_1080, H100, RTX_5090, V100

ROOT = Path(__file__).parents[2]
TORCH = f"torch=={installer.TORCH_VERSION}"


class Pip:
    """Notes each call, and fails those that mention anything in `lacks`."""

    def __init__(self):
        self.calls, self.lacks, self.installed = [], [], {"dgl": "1.1.3"}

    def __call__(self, *arguments, check=True):
        self.calls.append(call := " ".join(arguments))
        failed = any(word in call for word in self.lacks)
        if failed and check:
            raise subprocess.CalledProcessError(
                1, ["python", "-m", "pip", call], output="No wheel\n"
            )
        return not failed


@pytest.fixture
def pip(machine, monkeypatch):
    monkeypatch.setattr(installer, "pip", pip := Pip())
    monkeypatch.setattr(installer, "installed", pip.installed.get)
    monkeypatch.setattr(sys, "platform", "linux")
    monkeypatch.setenv("RGSN_TORCH_INDEX", "file:///mirror")
    return pip


@pytest.mark.parametrize(
    ("driver", "gpus", "build"),
    [
        ("580.65.06", [], None),
        ("580.65.06", [H100], "cu130"),
        ("575.57.08", [H100], "cu126"),
        ("580.65.06", [V100], "cu126"),
        ("580.65.06", [H100, V100], "cu126"),
        ("580.65.06", [GTX_1080, H100], "cu130"),
        ("570.86", [RTX_5090], "cu129"),
        ("580.65.06", [GTX_1080], None),
        ("515.43.04", [A10], None),
    ],
)
def test_the_build_suits_the_driver_and_the_gpus(machine, driver, gpus, build):
    machine.driver(driver, *gpus)
    assert nvidia.best_build(nvidia.list_gpus()) == build


def test_a_driver_that_cannot_tell_the_capability_still_shows_its_gpu(machine):
    machine.program(
        "nvidia-smi",
        """case $1 in *compute_cap) echo 'Field "compute_cap" is not a valid field.'; exit 2;; esac
        echo 'Tesla T4, 470.82.01'""",
    )
    assert [gpu[:2] for gpu in nvidia.list_gpus()] == [("Tesla T4", 470)]


@pytest.mark.skipif(
    not torch.__version__.startswith(installer.TORCH_VERSION) or platform.machine() != "x86_64",
    reason="the builds are those of the pinned torch",
)
def test_the_builds_agree_with_torch_s_own_list():
    for name, build in nvidia.BUILDS.items():
        compiled = torch.cuda.PYTORCH_RELEASES_CODE_CC[f"{name[2:4]}.{name[4:]}"]["x86_64"]
        for capability in (70, 75, 80, 86, 89, 90, 100, 103, 120, 121):
            runs = any(capability in torch.cuda.DEVICE_REQUIREMENT[code] for code in compiled)
            assert build.runs_on(nvidia.GPU("", 580, divmod(capability, 10))) == runs


def test_the_versions_are_the_tested_ones():
    pins = (ROOT / "constraints.txt").read_text().splitlines()
    assert {TORCH, f"dgl=={installer.DGL_VERSION}"} <= set(pins)


def test_without_a_gpu_no_cuda_is_fetched(pip):
    pip.lacks = [f"--no-deps {TORCH}"]  # pip's own sources
    installer.main(["--editable", "."])
    assert pip.calls[1].endswith(f"--index-url file:///mirror/cpu {TORCH}+cpu")
    assert pip.calls[2:] == [f"install --editable . {TORCH}+cpu"]


def test_pytorch_s_index_is_not_asked_if_pip_has_the_build(pip):
    installer.main([])
    assert pip.calls == [f"install --no-deps {TORCH}+cpu", f"install {TORCH}+cpu"]


def test_a_new_gpu_takes_pypi_s_build(pip, machine):
    machine.driver("580.65.06", H100)
    installer.main([])
    assert pip.calls == [f"install {TORCH}"]


def test_pypi_s_build_stands_in_for_a_cpu_build_out_of_reach(pip, capsys):
    pip.lacks = ["+cpu"]
    installer.main([])
    assert pip.calls[-1] == f"install {TORCH}"
    assert "3 GB" in capsys.readouterr().out
    with pytest.raises(SystemExit, match="No wheel"):
        installer.main(["--torch", "cpu"])


def test_it_does_not_stand_in_on_a_gpu_that_it_cannot_use(pip, machine):
    machine.driver("580.65.06", V100)
    pip.lacks = ["+cu126"]
    with pytest.raises(SystemExit, match="mirror/cu126"):
        installer.main([])


def test_an_installed_torch_is_replaced_only_on_request(pip, machine):
    machine.driver("580.65.06", H100)
    pip.installed["torch"] = f"{installer.TORCH_VERSION}+cpu"
    installer.main([])
    assert pip.calls == []
    installer.main(["--torch", "cu130"])
    assert pip.calls[0].endswith(f"--force-reinstall torch==={installer.TORCH_VERSION}")


@pytest.mark.parametrize("found", [None, "0.1.3", "2.1.0"])
def test_dgl_s_wheel_for_3_11_replaces_a_missing_or_broken_one(pip, found):
    pip.installed |= {"torch": "2.11.0", "dgl": found}
    installer.main([])
    *before, last = pip.calls
    assert before == (["uninstall --yes dgl"] if found else [])
    assert "--python-version 3.11" in last
    assert last.endswith(f"--target {sysconfig.get_path('platlib')} dgl==1.1.3")


WITHOUT_DGL = """
import importlib, sys
from importlib.machinery import PathFinder
find = PathFinder.find_spec
PathFinder.find_spec = lambda name, *rest: None if name == "dgl" else find(name, *rest)
import rgsn
from rgsn.cli.main import main
for use in ["import dgl", "rgsn.load_dataset('mini-mag').graph"]:
    try:
        exec(use)
    except ModuleNotFoundError as error:
        print(error)
for command in ["train model=graphsaint", "doctor device=cpu"]:
    assert main(command.split()) == 1, command
"""


def test_the_first_use_without_dgl_names_the_command():
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    done = subprocess.run(
        [sys.executable, "-c", WITHOUT_DGL], env=environment, capture_output=True, text=True
    )
    assert "Traceback" not in done.stderr
    assert done.stdout.count(" -m rgsn.install\n") == done.stderr.count(" -m rgsn.install\n") == 2
