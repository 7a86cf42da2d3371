"""Which device a job runs on, and why a GPU that is there cannot be used."""

import os
import re
import shutil
import sys
import sysconfig
import warnings
from importlib.util import find_spec
from pathlib import Path
from typing import Literal, NamedTuple

import torch

from rgsn.environment import under_torchrun
from rgsn.errors import SettingError
from rgsn.install import COMMAND, nvidia
from rgsn.settings import check_choice


class Diagnosis(NamedTuple):
    """Whether a GPU can be used, and why."""

    usable: bool
    reason: str
    # What `device=auto` does if not. It refuses where there is a GPU that could be made to work.
    fallback: Literal["cpu", "warn", "refuse"] = "cpu"


def choose_device(name: str) -> torch.device:
    """The device that the option `device` names: auto, cpu, cuda or cuda:N.

    `auto` is a GPU if there is one. It never passes over one in silence.
    """
    if name == "cpu":
        return torch.device(name)
    available = torch.cuda.is_available()
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    if available and name in ("auto", "cuda") and under_torchrun():
        name = f"cuda:{os.environ['LOCAL_RANK']}"
    if available or not name.startswith("cuda"):
        check_choice("device", name, ["auto", "cpu", "cuda", *gpus])
    usable, reason, fallback = diagnose(gpus.index(name) if name in gpus else None)
    if usable:
        return torch.device("cuda" if name == "auto" else name)
    if name != "auto":
        raise SettingError(f"device={name}, but torch sees no GPU that it can use. {reason}")
    if fallback == "refuse":
        raise SettingError(f"{reason}\nTo use the CPU instead, give device=cpu.")
    if fallback == "warn":
        warnings.warn(f"Using the CPU. {reason}", stacklevel=1)
    return torch.device("cpu")


def diagnose(index: int | None = None) -> Diagnosis:
    """Whether jobs can run on the GPU with this index; by default, on the current one."""
    if not torch.cuda.is_available():
        return _why_torch_sees_no_gpu()
    name, capability = torch.cuda.get_device_name(index), torch.cuda.get_device_capability(index)
    if torch.version.cuda:  # AMD's builds number their GPUs in another way
        if capability < nvidia.OLDEST_CAPABILITY:
            return _too_old(name)
        if not _has_kernels_for(capability):
            gpus = [gpu for gpu in nvidia.list_gpus() if gpu.capability == capability]
            return _wrong_build(f"has no kernels for the {name}", gpus)
    if missing := missing_for_triton():
        return Diagnosis(
            False, f"The kernels for the {name} need {' and '.join(missing)}.", "refuse"
        )
    return Diagnosis(True, f"torch {torch.__version__} can use the {name}.")


def missing_for_triton() -> list[str]:
    """What Triton would not find when it builds a kernel, each with a way to get it."""
    compilers = [os.environ["CC"]] if "CC" in os.environ else ["gcc", "clang"]
    scheme = sysconfig.get_default_scheme().replace("posix_local", "posix_prefix")
    python = f"python3.{sys.version_info.minor}"
    needs = {
        "Triton (pip install triton)": find_spec("triton"),
        f"a C compiler (no {' or '.join(compilers)} was found: apt install gcc, or set CC)": any(
            map(shutil.which, compilers)
        ),
        f"Python's headers (apt install {python}-dev)": Path(
            sysconfig.get_path("include", scheme), "Python.h"
        ).exists(),
    }
    return [need for need, found in needs.items() if not found]


def _why_torch_sees_no_gpu() -> Diagnosis:
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    # CUDA stops reading the list at the first entry that is not an index or a UUID.
    if visible is not None and not re.match(r"\s*(\d|GPU-|MIG-)", visible):
        return Diagnosis(False, f"CUDA_VISIBLE_DEVICES={visible!r} hides every GPU.")
    gpus = nvidia.list_gpus()
    if not gpus and nvidia.has_gpu_hardware():
        reason = (
            "This machine has an NVIDIA GPU, but nvidia-smi lists none. Install NVIDIA's driver, "
            "reboot if it was just upgraded, or give this container or job a GPU."
        )
        return Diagnosis(False, reason, "warn")
    if not gpus:
        return Diagnosis(False, "This machine has no NVIDIA GPU.")
    gpu = max(gpus, key=lambda gpu: gpu.capability)
    if gpu.capability < nvidia.OLDEST_CAPABILITY:
        return _too_old(gpu.name)
    if not torch.version.cuda:
        return _wrong_build(f"was built without CUDA, so it cannot use the {gpu.name}", gpus)
    needed = nvidia.OLDEST_DRIVER.get(int(torch.version.cuda.partition(".")[0]), 0)
    if gpu.driver < needed:
        return _wrong_build(
            f"needs NVIDIA's driver {needed}, but the {gpu.name} has {gpu.driver}", gpus
        )
    hint = f"CUDA_VISIBLE_DEVICES={visible!r}" if visible else "that /dev/nvidia* can be opened"
    reason = f"nvidia-smi lists the {gpu.name}, but CUDA does not start. Check {hint}."
    return Diagnosis(False, reason, "refuse")


def _has_kernels_for(capability: tuple[int, int]) -> bool:
    """Machine code (sm) runs on later GPUs of its major version; PTX (compute) on any later."""
    targets = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))
    return any(
        (int(major), int(minor)) <= capability
        and (kind == "compute" or int(major) == capability[0])
        for kind, major, minor in targets
    )


def _too_old(name: str) -> Diagnosis:
    return Diagnosis(False, f"The {name} is too old: Triton needs a V100 or later.", "warn")


def _wrong_build(problem: str, gpus: list[nvidia.GPU]) -> Diagnosis:
    build = nvidia.best_build(gpus)
    remedy = (
        f"Install the build that suits it:\n  {COMMAND} --torch {build}"
        if build
        else f"Upgrade NVIDIA's driver to {max(nvidia.OLDEST_DRIVER.values())} or later, or see "
        "https://pytorch.org/get-started/locally/ for a build that suits it."
    )
    return Diagnosis(False, f"torch {torch.__version__} {problem}. {remedy}", "refuse")
