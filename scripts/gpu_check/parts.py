"""The parts of the check. On a CPU each does the same at a small size, to prove that it runs."""

import functools
import re
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from torch import Tensor

import rgsn
from rgsn.cli.config import configure, load_table
from rgsn.data.catalogue import pending_download
from rgsn.dataset import Dataset
from rgsn.environment import Paths, WandbSettings
from rgsn.train.build import build_graph, build_network, build_step
from rgsn.train.gpu.capture import make_runner
from rgsn.train.loop import torch_state
from scripts.benchmark import graphs, harness, inference, training
from scripts.benchmark.graphs import Job
from scripts.benchmark.harness import CPU, OURS, Entry
from scripts.benchmark.models import FLAG, RGSN, few_walks
from scripts.benchmark.peers.libraries import PYG, SPARSE
from scripts.gpu_check.processes import Report, attempt

TESTS = Path(__file__).parents[2] / "tests"
TABLES = ("table3", "table4", "table5", "table6")
# For each data set of the tables, the name that picks its recipes without a download.
RECIPE_NAMES = {"ogbn-mag": "synthetic-mag", "ogbn-arxiv": "synthetic-arxiv"}
# Six epochs, because a full batch is captured at its fifth and sixth steps.
BRIEFLY = "train.epochs=6 sampler.steps=1 evaluation.repeats=1 metapath2vec.epochs=1"
FEWER_PARTS = {"clustergcn": "sampler.parts=20 sampler.batch_size=5"}
SMALL = "train.epochs=1 model.width=16 metapath2vec.width=8 sampler.hops=1 sampler.batch_size=64"

STEP_VARIANTS = {
    "captured": "",
    "not captured": "train.capture=false",
    "with FLAG": "tricks.flag=true",
    "deterministic": "train.deterministic=true",
}
# Of the loss, which halves during the run. TF32 products keep about three digits.
TOLERANCE = 0.02


class _Listener:
    """A pytest plug-in that reports each test, and each file that cannot be imported."""

    def __init__(self, send: Report) -> None:
        self.send = send

    def pytest_runtest_logreport(self, report: Any) -> None:
        if report.failed:
            self.send({"name": report.nodeid, "error": report.longreprtext[-1000:]})
        elif report.when == "call" and report.passed:
            self.send({"name": report.nodeid})

    pytest_collectreport = pytest_runtest_logreport


def run_tests(device: torch.device, report: Report) -> None:
    """Runs the tests that need a GPU; on a CPU, a few of the sampling kernels' tests."""
    import pytest

    arguments = ["-q", "--tb=short", "-p", "no:cacheprovider"]
    if device.type == "cuda":
        arguments += [*map(str, gpu_test_files()), "-m", "gpu", "--numprocesses", "logical"]
        arguments += ["--maxprocesses", "6"]
    else:
        arguments += [str(TESTS / "ops/test_sampling.py"), "-k", "unique"]
    if (code := pytest.main(arguments, [_Listener(report)])) != 0:
        report({"name": "pytest", "error": f"exit code {int(code)}"})


def gpu_test_files() -> list[Path]:
    """Returns the files that may hold GPU tests. The others need packages that a GPU may lack."""
    needs_one = re.compile(r"mark\.gpu|def test_\w+\([^)]*\b(kernel_|triton_)?device\b")
    return [path for path in sorted(TESTS.rglob("test_*.py")) if needs_one.search(path.read_text())]


def train_rows(device: torch.device, report: Report) -> None:
    """Trains every row of Tables 3 to 6 briefly, with its own recipe, into a run's folder."""
    size = SMALL if device.type == "cpu" else ""
    with TemporaryDirectory() as runs, few_walks(4):
        for spec in map(load_table, TABLES):
            for name in spec.datasets:
                for row in spec.rows:
                    with attempt(f"{spec.name} {row.label} {name}", report) as case:
                        choice = (
                            f"dataset={RECIPE_NAMES.get(name, name)} row={spec.overlay_of(row)}"
                        )
                        options = f"{choice} {BRIEFLY} {size} {FEWER_PARTS.get(row.name, '')}"
                        settings = configure([*options.split(), f"device={device}"]).settings
                        dataset = _graph_for(name, device.type)
                        record = rgsn.run(dataset, settings, runs, WandbSettings("disabled")).record
                        case["graph"] = name if dataset.origin == "published" else "stand-in"
                        case["seconds"] = record.seconds["total"]


@functools.cache
def _graph_for(name: str, device_type: str) -> Dataset:
    """On a GPU, IMDB and DBLP are the real ones if they are on this machine."""
    small = device_type == "cpu"
    if name == "ogbn-mag":
        return graphs.like_mag(0.0005 if small else 0.01)
    if not small and name not in RECIPE_NAMES and pending_download(name, Paths()) is None:
        return rgsn.load_dataset(name)
    return graphs.like(name, 100 if small else 2000)


def compare_with_cpu(device: torch.device, report: Report) -> None:
    """Trains R-GSN from the same weights on the same batches, and compares every step's loss."""
    graph, epochs = ("tiny", 2) if device.type == "cpu" else ("mini-mag", 3)
    common = f"{RGSN} model.dropout=0 tricks.ft_dropout=0"
    for name, options in STEP_VARIANTS.items():
        with attempt(name, report) as case:
            dataset, settings = Job(graph, f"{common} {options}").load()
            expected, found = (_losses(dataset, settings, on, epochs) for on in (CPU, device))
            case["difference"] = difference = float((found / expected - 1).abs().max())
            if not difference <= TOLERANCE:
                raise ValueError(f"a step's loss is {difference:.1%} off the CPU's")
            if settings.train.deterministic and not found.equal(
                _losses(dataset, settings, device, epochs)
            ):
                raise ValueError("a second run gave other bits")


def _losses(dataset: Dataset, settings: rgsn.Settings, device: torch.device, epochs: int) -> Tensor:
    with torch_state(CPU, 0):  # each device's generator would draw other initial weights
        weights = build_network(dataset, build_graph(dataset, settings), settings).state_dict()
    with torch_state(device, 0, settings.train.deterministic):
        step, sampler = build_step(dataset, build_graph(dataset, settings, device), settings)
        step.network.load_state_dict(weights)
        run, shuffler = make_runner(step, sampler, settings.train), torch.Generator()
        requests = [request for _ in range(epochs) for request in sampler.epoch(shuffler)]
        return torch.tensor([float(run(request)) for request in requests])


def build_timed_graph(device: torch.device, report: Report) -> None:
    """Generates and caches the graph that `time_all` needs, while other parts use the GPU."""
    with attempt(_timed_graph(device), report):
        Job(_timed_graph(device)).load()


def time_all(device: torch.device, report: Report) -> None:
    """Times the step, FLAG and evaluation beside stock PyG, with the benchmark's own code."""
    if device.type == "cpu":
        harness.BUDGET = 0
    for entry in _timed_entries(device):
        with attempt(f"{entry.about}: {entry.system}", report) as case:
            case["rows"] = harness.measure_here(entry, str(device))


def _timed_graph(device: torch.device) -> str:
    return "tiny" if device.type == "cpu" else "synthetic-mag"


def _timed_entries(device: torch.device) -> Iterator[Entry]:
    """The most important first, in case time runs out."""
    graph = _timed_graph(device)
    job = Job(graph, RGSN)
    yield from training.against_rgcn({f"R-GSN(2+), {graph}": job}, [PYG, SPARSE], device)
    yield Entry("evaluation", OURS, functools.partial(inference.time_ours, graph, job))
    yield Entry("evaluation", SPARSE, functools.partial(inference.time_peer, graph, job, SPARSE))
    flag = {f"R-GSN(3+), with FLAG, {graph}": Job(graph, FLAG)}
    yield from training.against_rgcn(flag, [PYG, SPARSE], device)
    deterministic = Job(graph, f"{RGSN} train.deterministic=true")
    yield from training.entries(f"R-GSN(2+), deterministic, {graph}", deterministic, [], device)
