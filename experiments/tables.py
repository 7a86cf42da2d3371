"""The default on users' tables, beside gradient boosting on joins, on real tables.

python -m experiments.tables [seeds=N] [task=NAME] [paths.data=FOLDER]

`make beyond` runs this too. A task whose folder is not in paths.data reads "not run".
"""

import json
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import rgsn
from experiments import boosting
from experiments.real_tables import TASKS
from rgsn.cli.options import parse
from rgsn.dataset import Dataset
from rgsn.device import choose_device
from rgsn.environment import Paths
from rgsn.files import write_text
from rgsn.metric import Metric
from rgsn.report.differences import paired
from rgsn.report.page import NOT_RUN, Grid, Page, markdown
from rgsn.report.render import write_page
from rgsn.runs.provenance import describe
from rgsn.settings import Settings, check_choice

FORMAT, SCORES = 1, "scores.json"


@dataclass
class Options:
    seeds: int = 5
    task: str | None = None
    paths: Paths = field(default_factory=Paths)


def _fitted(settings_of: Callable[[Dataset], Settings]) -> Callable[[Dataset, int], dict]:
    return lambda dataset, seed: rgsn.fit(dataset, replace(settings_of(dataset), seed=seed)).metrics


SYSTEMS = {
    "boosting": boosting.scores,
    "rgsn-plus": _fitted(rgsn.plus_settings),
    "auto": _fitted(rgsn.auto_settings),
}


def measure(name: str, data: Path, seeds: int) -> dict[str, Any]:
    """Each system's runs on one task. Their seconds of CPU include making the features."""
    dataset = rgsn.from_tables(TASKS[name].describe(data), name)
    runs: dict[str, list[dict[str, float]]] = {system: [] for system in SYSTEMS}
    for seed in range(seeds):
        for system, run in SYSTEMS.items():
            started = time.process_time()
            scores = run(replace(dataset), seed)  # a copy, so that nothing is cached
            runs[system].append(scores | {"seconds": time.process_time() - started})
    about = {"metric": dataset.task.metrics[0], "trivial": dataset.task.baseline()}
    return about | {"runs": runs, "provenance": describe(choose_device("auto"))}


def summary(scores: dict[str, Any]) -> Page:
    """The table, from what `measure` gave for each task."""
    rows, data = [], []
    for name, task in TASKS.items():
        if name not in scores:
            rows.append([task.folder, task.words, *[NOT_RUN] * 7])
            continue
        metric, runs = Metric(*scores[name]["metric"]), scores[name]["runs"]
        test = f"test_{metric.name}"
        values = {system: [run[test] for run in runs[system]] for system in SYSTEMS}
        seconds = {s: statistics.median(run["seconds"] for run in runs[s]) for s in SYSTEMS}
        means = {system: statistics.mean(each) for system, each in values.items()}
        merits = ([dict(enumerate(map(metric.merit, values[s])))] for s in ("auto", "boosting"))
        gain = paired(name, *merits)
        low, high = (gain and gain.interval) or (0, 0)
        verdict = "better" if low > 0 else "worse" if high < 0 else "level"
        shown = map(metric.show, [scores[name]["trivial"][test], *means.values()])
        times = " / ".join(f"{each:.1f}" for each in seconds.values())
        rows.append([task.folder, task.words, metric.words, *shown, verdict, times])
        data.append({"task": name, "metric": metric.name} | means)
    header = ["Data", "Task", "Score", "Trivial", "Boosting", "rgsn-plus", "auto"]
    grid = Grid([("", [*header, "auto against boosting", "CPU seconds"])], "lllrrrrlr", rows)
    seeds = {len(task["runs"]["auto"]) for task in scores.values()}
    caption = (
        f"Test means of {'/'.join(map(str, sorted(seeds))) or 'no'} seeds, on one split. Boosting "
        "is scikit-learn's, on one- and two-hop aggregates and mean labels, stopped on validation. "
        "The verdict is by the 95% interval of the paired difference, which covers the seeds and "
        "not another draw of test rows. Seconds are medians, in the order of the three systems."
    )
    return Page("The default on real tables, beside gradient boosting", [grid], caption, [], data)


def main(arguments: list[str]) -> int:
    options = parse(Options, arguments)
    if options.task:
        check_choice("task", options.task, TASKS)
    data = Path(options.paths.data).expanduser()
    path = Path(options.paths.results).expanduser() / "beyond/real-tables" / SCORES
    scores = json.loads(path.read_bytes())["tasks"] if path.exists() else {}
    for name in [options.task] if options.task else TASKS:
        if not (data / TASKS[name].folder).is_dir():
            print(f"{data / TASKS[name].folder} is missing, so {name} is not run.", file=sys.stderr)
            continue
        scores[name] = measure(name, data, options.seeds)
        write_text(path, json.dumps({"format": FORMAT, "tasks": scores}, indent=1) + "\n")
    print(markdown(write_page(summary(scores), path.parent, "table")))
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
