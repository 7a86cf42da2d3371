"""The default and R-GSN on RelBench's rel-f1, beside the best published figures.

python -m experiments.relbench [seeds=10] [rgsn_seeds=10] [paths.data=…] [paths.results=…]

It reads the folder rel-f1 in paths.data. The relbench package scores every test prediction too.
A model with 0 seeds keeps the runs that are stored.
"""

import json
import math
import statistics
import sys
import time
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import relbench
from sklearn.metrics import mean_absolute_error

import rgsn
from rgsn.cli.options import parse
from rgsn.data.relbench import load_relbench
from rgsn.device import choose_device
from rgsn.environment import Paths
from rgsn.outputs import write_output
from rgsn.report.page import Grid, Page, markdown, spread
from rgsn.report.render import write_page
from rgsn.runs import provenance
from rgsn.settings import ModelSettings, SamplerSettings, Settings, TrainSettings, Tricks

FORMAT = 1
TASKS = {"driver-dnf": "roc_auc", "driver-top3": "roc_auc", "driver-position": "mae"}
DATABASES = {False: "up to each example", True: "frozen"}
MODELS = {"auto": "rgsn, the default", "rgsn": "R-GSN, temporal sampling"}
RGSN = Settings(
    ModelSettings(input_width=64, dropout=0.2),
    Tricks(ft_dropout=0.2),
    sampler=SamplerSettings(batch_size=256, fanouts=[10, 5]),
    train=TrainSettings(epochs=10, patience=3, select_by="loss"),
)

Run = dict[str, Any]


class Reference(NamedTuple):
    """Test scores that others report, or that we aim for, in the order of `TASKS`."""

    frozen: bool
    system: str
    scores: tuple[float, float, float]


REFERENCES = [
    Reference(False, "KumoRFM in context, as its makers report", (84.6, 92.2, 2.75)),
    Reference(False, "target", (84.6, 92.5, 2.55)),
    Reference(True, "RelBench's GraphSAGE, as RelArena re-ran it", (71.7, 72.6, 4.01)),
    Reference(True, "the best of RelArena's re-runs, task by task", (73.2, 81.1, 3.76)),
    Reference(True, "target", (73.5, 82.0, 3.75)),
]


@dataclass
class Options:
    """The command's options."""

    seeds: int = 10
    rgsn_seeds: int = 10
    paths: Paths = field(default_factory=Paths)


def main(arguments: list[str]) -> int:
    """Trains, stores the runs, and writes the table."""
    options = parse(Options, arguments)
    folder = Path(options.paths.data).expanduser() / "rel-f1"
    stored = Path(options.paths.results).expanduser() / "relbench" / "runs.json"
    if not folder.is_dir():
        print(f"{folder} is missing. Put RelBench's rel-f1 there.", file=sys.stderr)
        return 1
    seeds, runs = {"auto": options.seeds, "rgsn": options.rgsn_seeds}, list[Run]()
    if stored.exists():
        runs = [run for run in json.loads(stored.read_bytes())["runs"] if not seeds[run["model"]]]
    for model, count in seeds.items():
        for frozen in DATABASES:
            for task in TASKS:
                for seed in range(count):
                    runs.append(train(folder, task, frozen, model, seed, options.paths))
                    print(json.dumps(runs[-1]), file=sys.stderr, flush=True)
    about = {"format": FORMAT, "provenance": provenance.describe(choose_device("auto"))}
    lines = ",\n".join(f"  {json.dumps(run)}" for run in runs)
    write_output(stored, f'{json.dumps(about, indent=1)[:-2]},\n "runs": [\n{lines}\n ]\n}}\n')
    print(markdown(write_page(summary(runs), stored.parent, "relbench")))
    return 0


def train(folder: Path, task: str, frozen: bool, model: str, seed: int, paths: Paths) -> Run:
    """One run, from reading the graph to the scores."""
    started, metric = time.process_time(), TASKS[task]
    dataset = load_relbench(folder, task, frozen, paths=paths)
    settings = rgsn.auto_settings(dataset) if model == "auto" else RGSN
    predictor = rgsn.Predictor.fit(dataset, replace(settings, seed=seed))
    seconds = time.process_time() - started
    scores = {split: predictor.metrics[f"{split}_{metric}"] for split in ("valid", "test")}
    scores["relbench"] = relbench_score(folder, task, predictor.at("examples").predict())
    if not math.isclose(scores["relbench"], scores["test"], abs_tol=1e-4):
        raise SystemExit(f"On {task}, the relbench package disagrees: {scores}.")
    scores["baseline"] = dataset.task.baseline()[f"test_{metric}"]
    scale = 100 if metric == "roc_auc" else 1
    run = {"model": model, "task": task, "frozen": frozen, "seed": seed}
    run |= {name: round(score * scale, 4) for name, score in scores.items()}
    return run | {"cpu_seconds": round(seconds, 1)}


def relbench_score(folder: Path, name: str, predictions: pd.DataFrame) -> float:
    """The test score by RelBench's own code, on its own test table."""
    task = relbench.load_dataset(folder).load_task(name)
    test = task.get_table("test").df
    wanted = pd.MultiIndex.from_arrays([test[task.entity_col].astype(str), test[task.time_col]])
    rows = predictions[predictions["split"] == "test"].set_index(["id", "at"]).loc[wanted]
    if TASKS[name] == "roc_auc":
        return task.evaluate(rows["probability_1"].to_numpy())["roc_auc"]
    # RelBench 3 divides the MAE by a constant by default; the published figures do not.
    scores = task.evaluate(rows["value"].to_numpy(), metrics=[mean_absolute_error])
    return scores["mean_absolute_error"]


def summary(runs: list[Run]) -> Page:
    """A grid for each kind of database."""
    grids, data = [], list[dict[str, Any]]()
    for frozen, database in DATABASES.items():
        own = [run for run in runs if run["frozen"] == frozen]
        baselines = {run["task"]: run["baseline"] for run in own}
        rows = [["trivial baseline", *(spread(baselines.get(task)) for task in TASKS), ""]]
        means: dict[str, list[float | None]] = {}
        for model, title in MODELS.items():
            cells = []
            for task in TASKS:
                scores = [r["test"] for r in own if (r["model"], r["task"]) == (model, task)]
                mean = statistics.mean(scores) if scores else None
                deviation = statistics.stdev(scores) if scores[1:] else None
                cells.append(spread(mean, deviation))
                means.setdefault(model, []).append(mean)
                cell = {"database": database, "model": model, "task": task, "seeds": len(scores)}
                data.append(cell | {"mean": mean, "deviation": deviation})
            rows.append([title, *cells, str(len(scores))])
        for _, system, figures in (r for r in REFERENCES if r.frozen == frozen):
            cells = [f"{figure:g}" for figure in figures]
            if system == "target":
                cells = list(map(_verdict, means["auto"], figures, TASKS.values()))
            rows.append([system, *cells, ""])
        names = [f"{task}, {'MAE' if metric == 'mae' else 'AUC'}" for task, metric in TASKS.items()]
        columns = [("", ["System", *names, "Seeds"])]
        grids.append(Grid(columns, "lrrrr", rows, f"Database: {database}"))
    caption = (
        "Test scores, as mean ± standard deviation over seeds; a lower MAE is better. Each model "
        "has one recipe for all tasks, chosen on validation data. A test set has about 700 rows, "
        "so a point of AUC is within noise. Never compare across the two kinds of database."
    )
    return Page("RelBench: rel-f1", grids, caption, [], data)


def _verdict(mean: float | None, target: float, metric: str) -> str:
    if mean is None:
        return f"{target:g}"
    is_met = mean <= target if metric == "mae" else mean >= target
    return f"{target:g}, {'met' if is_met else 'missed'}"


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
