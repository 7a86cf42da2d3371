"""Say which device will be used and why, and check a kernel on it.

rgsn doctor                 what device=auto does on this machine
rgsn doctor device=cuda:1   check another device

The exit status is 1 if training would not start, or if the kernel is wrong.
"""

import platform
import warnings
from dataclasses import dataclass
from importlib import import_module

import torch

from rgsn import ops
from rgsn.cli import failures
from rgsn.cli.options import parse
from rgsn.device import choose_device, diagnose, missing_for_triton
from rgsn.errors import RgsnError
from rgsn.install import COMMAND, nvidia

TOLERANCE = 1e-4  # float32 sums of a few dozen terms differ from float64's by about 1e-6


@dataclass
class Options:
    device: str = "auto"


def main(arguments: list[str]) -> None:
    name = parse(Options, arguments).device
    _show("Python", platform.python_version())
    cuda = f"CUDA {torch.version.cuda}" if torch.version.cuda else "no CUDA"
    _show("torch", f"{torch.__version__}, built with {cuda}")
    gpus = nvidia.list_gpus()
    for gpu_name, driver, (major, minor) in gpus:
        _show("GPU", f"{gpu_name}, compute capability {major}.{minor}, driver {driver}")
    if gpus:
        missing = " and ".join(missing_for_triton())
        _show("Triton", f"needs {missing}" if missing else "has a C compiler and Python's headers")
    failures.run_each({"DGL check": _check_dgl, "Device check": lambda: _check_device(name)})


def kernel_error(device: torch.device) -> float:
    """How far a weighted sum of neighbours and its gradient are from a dense float64 product's."""
    generator = torch.Generator().manual_seed(0)
    matrix, x, grad = (
        torch.randn(shape, generator=generator) for shape in [(50, 70), (70, 33), (50, 33)]
    )
    matrix[matrix < 0.5] = 0
    offsets = torch.nn.functional.pad(matrix.count_nonzero(1).cumsum(0), (1, 0))
    edges = ops.Adjacency.of_offsets(offsets, matrix.nonzero()[:, 1], matrix[matrix != 0])
    rows = x.to(device, copy=True).requires_grad_()
    (sums,) = ops.spmm(rows, [edges.to(device)], mean=False)
    (gradient,) = torch.autograd.grad(sums, rows, grad.to(device))
    expected = torch.cat([matrix.double() @ x.double(), matrix.T.double() @ grad.double()])
    return float((torch.cat([sums.detach(), gradient]).cpu() - expected).abs().max())


def _check_dgl() -> None:
    try:
        dgl = import_module("dgl")
        dgl.graph(([0], [1])).in_degrees()
    except RgsnError:
        raise
    except Exception as error:
        raise RgsnError(f"It does not work ({error}). Run:\n  {COMMAND}") from error
    _show("DGL", dgl.__version__)


def _check_device(name: str) -> None:
    with warnings.catch_warnings(action="ignore"):  # the reason is shown below
        device = choose_device(name)
    _show("Device", f"{device}. {diagnose().reason if name == 'auto' else 'It was asked for.'}")
    error, library = kernel_error(device), "Triton" if device.type == "cuda" else "Numba"
    if not error < TOLERANCE:
        raise RgsnError(f"{library}'s kernel is wrong on {device}: it is off by {error:.1e}.")
    _show("Kernel", f"{library}'s neighbour sum and its gradient are right to {error:.0e}")


def _show(subject: str, finding: str) -> None:
    print(f"{subject + ':':8}{finding}", flush=True)
