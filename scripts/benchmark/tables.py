"""`rgsn train` on a generated shop's CSV files, beside boosted trees on joins.

Both are whole commands that start from the files, with nothing cached. rgsn is told the tables,
and the peer's author has written its aggregates.
"""

import functools
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import torch

from rgsn.records import Record
from scripts.benchmark.harness import OURS, Entry, Suite, Timing, Timings

PEER, CATEGORIES = "DuckDB and LightGBM", 12
SIZES = (20_000, 200_000)  # customers; five orders each, and a product for every twenty
GRAPH = """
nodes:
  customer:
    {file: customers.csv, id: customer, numeric: [age, income], categorical: [plan], time: static}
  order: {file: orders.csv, numeric: [amount, units], time: day}
  product:
    {file: products.csv, id: product, numeric: [price], categorical: [category], time: static}
  city: {}
edges:
  - {file: orders.csv, relation: by,
     source: {node: order}, target: {node: customer, column: customer}}
  - {file: orders.csv, relation: of,
     source: {node: order}, target: {node: product, column: product}}
  - {file: customers.csv, relation: in,
     source: {node: customer}, target: {node: city, column: city}}
"""
TASKS = {
    "churned": ("two classes", "label: churned, split: split"),
    "segment": ("ten classes", "label: segment, split: split"),
    "spend": ("a number", "value: spend, split: split"),
    "forecast": (
        "a forecast",
        "forecast: {of: order, take: any, within: 30 days}, "
        "split: {valid_from: 2024-05-01, test_from: 2024-06-01}",
    ),
}
LARGE = ("churned", "forecast")  # the tasks that are timed at every size


def write_shop(folder: Path, count: int) -> None:
    """Writes the tables and a description for each task.

    Customers have hidden tastes, which steer their orders and, with much noise, their labels.
    """
    rng, products, cities = np.random.default_rng(0), max(count // 20, CATEGORIES), 200
    city, taste = rng.zipf(1.5, count) % cities, rng.integers(CATEGORIES, size=count)
    age, wealth, keen = rng.integers(18, 80, count), *rng.normal(size=(2, count))
    buyer = rng.choice(count, 5 * count, p=np.exp(keen) / np.exp(keen).sum())
    category = np.where(
        rng.random(len(buyer)) < 0.5, taste[buyer], rng.integers(CATEGORIES, size=len(buyer))
    )
    product = category + CATEGORIES * rng.integers(products // CATEGORIES, size=len(buyer))
    price, units = rng.lognormal(3, 0.7, products), rng.geometric(0.4, len(buyer))
    plan, noise = rng.integers(4, size=count), rng.normal(size=(3, count))
    risk = rng.normal(size=cities)[city] / 2 - keen + (age < 30) * (plan == 0) + noise[0]
    tables = {
        "customers": {
            "customer": [f"c{number:07}" for number in range(count)],
            "age": age,
            "income": np.exp(10 + wealth / 2 + noise[1] / 2).round(),
            "plan": np.array(["free", "basic", "plus", "team"])[plan],
            "city": [f"city {number}" for number in city],
            "churned": (risk > 1).astype(int),
            "segment": np.where(noise[2] < 1, taste + (age > 50), rng.integers(10, size=count))
            % 10,
            "spend": np.exp(5 + (keen + wealth) / 2 + noise[2] / 4).round(2),
            "split": rng.choice(["train", "valid", "test"], count, p=[0.6, 0.2, 0.2]),
        },
        "orders": {
            "customer": [f"c{number:07}" for number in buyer],
            "product": product,
            "amount": (price[product] * units * np.exp(wealth[buyer] / 4)).round(2),
            "units": units,
            "day": np.datetime64("2024-01-01") + rng.integers(190, size=len(buyer)),
        },
        "products": {
            "product": np.arange(products),
            "price": price.round(2),
            "category": [f"category {number % CATEGORIES}" for number in range(products)],
        },
    }
    for name, columns in tables.items():
        pd.DataFrame(columns).to_csv(folder / f"{name}.csv", index=False)
    timeless = GRAPH.replace(", time: static", "").replace(", time: day", "")
    for task, (_, predict) in TASKS.items():
        graph = GRAPH if task == "forecast" else timeless
        (folder / f"{task}.yaml").write_text(f"{graph}predict: {{node: customer, {predict}}}\n")


def about(task: str, count: int) -> str:
    """The name of the work."""
    return f"{TASKS[task][0]}, {count:,} customers"


def entries(device: torch.device) -> Iterator[Entry]:
    """Each task on the small shop, and two on the large one; then R-GSN's epochs."""
    for count in SIZES:
        with TemporaryDirectory() as name:
            write_shop(folder := Path(name), count)
            for task in TASKS if count == SIZES[0] else LARGE:
                for system, measure in (OURS, time_default), (PEER, time_peer):
                    timed = functools.partial(measure, folder, task, count)
                    yield Entry(about(task, count), system, timed, False)
            work = f"an epoch of R-GSN, {about('churned', count)}"
            yield Entry(work, OURS, functools.partial(time_rgsn_epoch, work, folder))


def time_default(folder: Path, task: str, count: int, device: torch.device) -> Timings:
    """Times the whole command and, for the first task, an epoch of rgsn-plus within it."""
    spent, record = _train(folder, task, device)
    if count == SIZES[0]:  # the first run may have compiled kernels
        spent, record = _train(folder, task, device)
    metric, work = record.task_metrics[0].on("valid").name, about(task, count)
    timings = {work: {"seconds": spent, "score": record.metrics[metric], "peak_gb": None}}
    if task == "churned" and not record.metrics["rgsn_chosen"]:  # else the history is R-GSN's
        timings[f"an epoch of the default, {work}"] = _epoch(record)
    return timings


def time_rgsn_epoch(work: str, folder: Path, device: torch.device) -> Timings:
    """Times R-GSN's epochs, each with its validation."""
    return {work: _epoch(_train(folder, "churned", device, "model=rgsn", "train.epochs=3")[1])}


def time_peer(folder: Path, task: str, count: int, device: torch.device) -> Timings:
    """Times the peer's script."""
    spent, printed = _run(str(Path(__file__).with_name("joins.py")), str(folder), task)
    return {about(task, count): {"seconds": spent, "score": float(printed), "peak_gb": None}}


def _train(folder: Path, task: str, device: torch.device, *options: str) -> tuple[float, Record]:
    with TemporaryDirectory() as scratch:
        paths = f"dataset.path={folder / task}.yaml", f"paths.cache={scratch}/cache"
        line = "train", "dataset=tables", *paths, f"paths.runs={scratch}/runs", f"device={device}"
        spent, _ = _run("-m", "rgsn", *line, *options)
        return spent, Record.read(next(Path(scratch).glob("runs/**/record.json")))


def _run(*arguments: str) -> tuple[float, str]:
    """The seconds that Python takes with these arguments, and what it prints."""
    started = time.perf_counter()
    printed = subprocess.check_output([sys.executable, *arguments], text=True)
    return time.perf_counter() - started, printed


def _epoch(record: Record) -> Timing:
    each = [epoch["train_seconds"] + epoch["evaluation_seconds"] for epoch in record.history]
    return {"seconds": statistics.median(each), "peak_gb": None}


TABLES = Suite("Training on a shop's tables, from the files", entries)
