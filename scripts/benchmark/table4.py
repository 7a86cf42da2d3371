"""Table 4 at full size, from the command to its exit, compiling included."""

import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

import rgsn
from scripts.benchmark.harness import OURS, Entry, Suite, Timings, seconds

GRAPH = "synthetic-mag"
# On two cores the whole table would take hours.
WORK = {
    "cuda": ("Table 4, 70 runs", f"table table4 dataset={GRAPH}"),
    "cpu": ("one run of R-GSN(2+)", f"train dataset={GRAPH} row=table4/rgsn2"),
}


def entries(device: torch.device) -> Iterator[Entry]:
    """Yields the one entry."""
    yield Entry(WORK[device.type][0], OURS, time_command)


def time_command(device: torch.device) -> Timings:
    """Times the command in a new folder, with the graph cached and no GPU kernel compiled yet."""
    rgsn.load_dataset(GRAPH)
    work, arguments = WORK[device.type]
    command = [sys.executable, "-m", "rgsn", *arguments.split(), f"device={device}"]
    paths = [str(Path(__file__).parents[2]), *filter(None, [os.environ.get("PYTHONPATH")])]
    with TemporaryDirectory() as folder:
        caches = dict.fromkeys(
            ["TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR"], f"{folder}/compiled"
        )
        variables = (
            os.environ | caches | {"PYTHONPATH": os.pathsep.join(paths), "WANDB_MODE": "offline"}
        )
        spent = seconds(lambda: subprocess.run(command, cwd=folder, env=variables, check=True))
    return {work: {"seconds": spent, "peak_gb": None}}


TABLE4 = Suite("Table 4 on synthetic-mag", entries)
