"""Times and sizes the rows of a table, each in a process of its own.

python -m scripts.baselines table6    an epoch on one CPU thread, beside DGL's HAN
python -m scripts.baselines table3    the peak memory on synthetic-mag
"""

import argparse
import statistics
from typing import Any
from unittest import mock

import torch

from rgsn.cli import jobs
from rgsn.cli.config import chosen_datasets, configure, load_table
from rgsn.report.results import ORIGINS
from rgsn.sampling.base import shuffled
from rgsn.train import provenance
from rgsn.train.build import build_graph, build_step, choose_device
from rgsn.train.capture import make_runner
from rgsn.train.evaluation import Evaluator
from rgsn.train.loop import torch_state
from scripts import peers
from scripts.timing import apart, origin_of, peak_gb, publish, seconds

REPEATS = 3  # timed epochs, after one that is not


def measure_row(overrides: list[str], timed: bool) -> dict[str, float]:
    """Some epochs or, untimed, two steps; then an evaluation, so that the peak includes it."""
    config = configure(overrides)
    data, settings, device = jobs.load(config), config.settings, choose_device(config.device)
    few_walks = mock.patch("rgsn.train.metapath2vec.shuffled", lambda *a: shuffled(*a)[:1])
    with torch_state(device, 0), few_walks:
        graph = build_graph(data, settings, device)
        step, sampler = build_step(data, graph, settings)
        run_step = make_runner(step, sampler, settings.train)
        requests = sampler.epoch(torch.Generator())[: None if timed else 1]
        rounds = REPEATS + 1 if timed else 2
        times = [seconds(lambda: [run_step(r) for r in requests], device) for _ in range(rounds)]
        step.optimizer.catch_up()
        evaluator = Evaluator(data, graph, sampler, settings)
        if settings.evaluation.protocol == "sampled":  # its batches all take the same memory
            evaluator.valid = evaluator.valid[: settings.evaluation.batch_size]
        evaluator.validate(step.network)
    return {"peak_gb": peak_gb(device)} | (
        {"train_s": statistics.median(times[1:])} if timed else {}
    )


def time_dgl_han(overrides: list[str]) -> dict[str, float]:
    config, device = configure(overrides), torch.device("cpu")
    step = peers.stock_dgl_han(jobs.load(config), config.settings)
    times = [seconds(step, device) for _ in range(REPEATS + 1)]
    return {"train_s": statistics.median(times[1:]), "peak_gb": peak_gb(device)}


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("table", choices=["table3", "table6"])
    parser.add_argument("overrides", nargs="*", help="options of `rgsn train`")
    arguments = parser.parse_args(argv)
    spec, epochs = load_table(arguments.table), arguments.table == "table6"
    threads = 1 if epochs else torch.get_num_threads()
    for dataset in chosen_datasets(
        spec.datasets if epochs else ["synthetic-mag"], arguments.overrides
    ):
        common = [f"dataset={dataset}", *["device=cpu"] * epochs, *arguments.overrides]
        config, rows = configure(common), list[dict[str, Any]]()
        origin = apart(origin_of, config)
        with mock.patch.dict("os.environ", OMP_NUM_THREADS=str(threads)):
            for row in spec.rows:
                overrides = [f"row={spec.overlay_of(row)}", *common]
                rows.append({"system": row.label} | apart(measure_row, overrides, epochs))
                if row.name == "han":
                    rows.append({"system": "HAN in stock DGL"} | apart(time_dgl_han, overrides))
                print(rows[-1], flush=True)
        columns = {"train_s": "Seconds for a training epoch"} if epochs else {}
        columns["peak_gb"], device = "Peak memory (GB)", choose_device(config.device)
        table = [["Model", *columns.values()]]
        table += [[row["system"], *(f"{row[name]:.2f}" for name in columns)] for row in rows]
        title = (
            f"{spec.name.replace('table', 'Table ')}'s models on {dataset}{ORIGINS.get(origin, '')}"
        )
        about = provenance.describe(device) | {"threads": threads}
        publish(
            config.results_folder("benchmark") / f"{spec.name}-{device.type}",
            title,
            table,
            rows,
            about,
        )


if __name__ == "__main__":
    main()
