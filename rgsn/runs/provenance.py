"""What made a run: code, libraries and hardware.

The source hash decides whether a finished run is reused. Everything else only describes a run, so
a fact that this machine cannot give is left out and never raises.
"""

import functools
import hashlib
import json
import platform
import re
import resource
import subprocess
import sys
from collections.abc import Callable, Iterable
from importlib.metadata import distribution
from pathlib import Path
from typing import Any, TypeVar

import torch

from rgsn.nn import plugins
from rgsn.settings import PLUGGABLE, ModelSettings, Settings

Fact = TypeVar("Fact")

PACKAGE = Path(__file__).parents[1]
# Loaders are left out: the data's fingerprint stands for them.
TRAINING_CODE = (
    "settings.py",
    "dataset.py",
    "metric.py",
    "ops/**/*.py",
    "graph/**/*.py",
    "sampling/*.py",
    "nn/**/*.py",
    "models/*.py",
    "infer/*.py",
    "tasks/*.py",
    "links/*.py",
    "ensemble/**/*.py",
    "temporal/**/*.py",
    "data/spans.py",
    "paths/*.py",
    "train/**/*.py",
)
LIBRARIES = ("torch", "dgl", "numba", "numpy")
GIT_TIMEOUT = 10  # seconds

# Not `ast` or `tokenize`: they take a tenth of a second at every start, and differ between Pythons.
_LONG_STRING = r'"""(?:[^"\\]++|\\.|"(?!""))*+"""'
_DOCSTRING = rf"^[ ]*+r?{_LONG_STRING}(?=[ ]*(?:#|$))(?!\s*[)\]}}.%])"
_STRING = "|".join([_LONG_STRING, r'"(?:[^"\\\n]|\\.)*+"', r"'(?:[^'\\\n]|\\.)*+'"])
_PROSE_OR_STRING = re.compile(rf"{_DOCSTRING}|#[^\n]*|({_STRING})", re.MULTILINE | re.DOTALL)


def code_lines(source: str) -> list[str]:
    """Returns the lines of Python source without comments, docstrings or blank lines."""
    lines = _PROSE_OR_STRING.sub(r"\1", source).split("\n")
    return [line.rstrip() for line in lines if line.strip()]


def hash_code(paths: Iterable[Path]) -> str:
    """Hashes the code in Python files. Their comments, docstrings and names do not count."""
    files = [code_lines(path.read_text(encoding="utf-8")) for path in paths]
    return hashlib.sha256(json.dumps(files).encode()).hexdigest()


# Taken on import, so that a file edited during a sweep is not credited with what the old code did.
SOURCE_HASH = hash_code(path for files in TRAINING_CODE for path in sorted(PACKAGE.glob(files)))


def plugin_digests(model: ModelSettings) -> dict[str, str]:
    """Returns a hash of the source of each plug-in that the model uses."""
    names = {part: getattr(model, part) for part in PLUGGABLE}
    return {part: plugins.digest(name) for part, name in names.items() if plugins.is_plugin(name)}


def source_hash(settings: Settings) -> str:
    """Returns a hash of the code that trains with these settings, plug-ins included."""
    digests = "".join(plugin_digests(settings.model).values())
    return hashlib.sha256((SOURCE_HASH + digests).encode()).hexdigest() if digests else SOURCE_HASH


def describe(device: torch.device) -> dict[str, Any]:
    """Returns the commit, source hash, library versions, device name and number of threads."""
    versions = {name: _or_none(_version, name) or "unknown" for name in LIBRARIES}
    return {
        "commit": _or_none(_commit),
        "source": SOURCE_HASH,
        "versions": {"python": platform.python_version()} | versions,
        "device": device_name(device),
        "threads": torch.get_num_threads(),
    }


def device_name(device: torch.device) -> str:
    """Returns the GPU's or the processor's model, as far as it is known."""
    if device.type == "cuda":
        return _or_none(torch.cuda.get_device_name, device) or "GPU"
    name = _or_none(lambda: torch.cpu.get_capabilities()["cpu_name"])
    return f"{name or platform.machine()} (CPU)"


def peak_memory(device: torch.device) -> dict[str, int]:
    """Returns peak bytes: the whole process's as "host", and as "gpu" since torch's last reset."""
    peaks = {"host": _or_none(_host_peak) or _or_none(_max_rss)}
    if device.type == "cuda":
        peaks["gpu"] = _or_none(torch.cuda.max_memory_allocated, device)
    return {name: peak for name, peak in peaks.items() if peak is not None}


def _or_none(find: Callable[..., Fact], *arguments: Any) -> Fact | None:
    try:
        return find(*arguments)
    except Exception:
        return None


def _version(library: str) -> str:
    return distribution(library).version  # importing it would be slow, and may not be needed


def _host_peak() -> int:
    """Linux's own figure, which some sandboxes, such as gVisor, lack."""
    return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) * 1024


def _max_rss() -> int:
    """The second choice, since on Linux it starts from the launching process's peak."""
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


@functools.cache
def _commit() -> str:
    """rgsn's own commit: its checkout's (with + if edited), or the one it was installed from."""
    if (PACKAGE.parent / ".git").exists():
        edited = _git("status", "--porcelain", "--", "rgsn", "conf")
        return _git("rev-parse", "HEAD") + ("+" if edited else "")
    origin = json.loads(distribution("rgsn").read_text("direct_url.json") or "{}")
    return origin["vcs_info"]["commit_id"]


def _git(*arguments: str) -> str:
    command = ["git", "--no-optional-locks", "-C", str(PACKAGE.parent), *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=True, timeout=GIT_TIMEOUT)
    return done.stdout.strip()
