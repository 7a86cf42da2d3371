"""What made a run: code, libraries and hardware."""

import functools
import hashlib
import json
import platform
import resource
import subprocess
import sys
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

import dgl
import numba
import numpy
import torch

from rgsn.files import digest_files
from rgsn.nn import plugins
from rgsn.settings import PLUGGABLE, ModelSettings, Settings

PACKAGE = Path(__file__).parents[1]
# Loaders are left out: the data's fingerprint stands for them.
TRAINING_CODE = (
    "settings.py",
    "ops/**/*.py",
    "graph/**/*.py",
    "sampling/*.py",
    "nn/**/*.py",
    "infer/*.py",
    "tasks/*.py",
    "paths/*.py",
    "train/**/*.py",
)
# Taken on import, so that a file edited during a sweep is not credited with what the old code did.
SOURCE_HASH = digest_files(path for files in TRAINING_CODE for path in sorted(PACKAGE.glob(files)))


def plugin_digests(model: ModelSettings) -> dict[str, str]:
    names = {part: getattr(model, part) for part in PLUGGABLE}
    return {part: plugins.digest(name) for part, name in names.items() if plugins.is_plugin(name)}


def source_hash(settings: Settings) -> str:
    """Of the code that trains with these settings, plug-ins included."""
    digests = "".join(plugin_digests(settings.model).values())
    return hashlib.sha256((SOURCE_HASH + digests).encode()).hexdigest() if digests else SOURCE_HASH


def describe(device: torch.device) -> dict[str, Any]:
    versions = {module.__name__: str(module.__version__) for module in (torch, dgl, numba, numpy)}
    return {
        "commit": _commit(),
        "source": SOURCE_HASH,
        "versions": {"python": platform.python_version()} | versions,
        "device": device_name(device),
        "threads": torch.get_num_threads(),
    }


def device_name(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return f"{torch.cpu.get_capabilities().get('cpu_name') or platform.machine()} (CPU)"


def peak_memory(device: torch.device) -> dict[str, int]:
    """Bytes. The host's is the whole process's so far; the GPU's is since its last reset."""
    peaks = {"host": _host_peak()}
    if device.type == "cuda":
        peaks["gpu"] = torch.cuda.max_memory_allocated(device)
    return peaks


def _host_peak() -> int:
    if sys.platform != "linux":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    # On Linux that figure starts from the peak of whichever process launched this one.
    status = Path("/proc/self/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024


@functools.cache
def _commit() -> str | None:
    """Of rgsn itself: its checkout's (with + if it has edits), or the one it was installed from."""
    try:
        if (PACKAGE.parent / ".git").exists():
            edited = _git("status", "--porcelain", "--", "rgsn", "conf")
            return _git("rev-parse", "HEAD") + ("+" if edited else "")
        return json.loads(distribution("rgsn").read_text("direct_url.json") or "{}")["vcs_info"][
            "commit_id"
        ]
    except (OSError, subprocess.CalledProcessError, ImportError, KeyError):
        return None


def _git(*arguments: str) -> str:
    command = ["git", "--no-optional-locks", "-C", str(PACKAGE.parent), *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()
