"""rgsn-plus against the best published figures, and what each of its ideas gains.

python -m experiments.beyond [dataset=NAME] [seeds=N] [name=value ...]

Cora and arxiv-citations are read from folders of those names in paths.data, as examples/ describes
them. A graph that is not there reads "not run". Without dataset=, experiments/tables.py follows.
"""

import statistics
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import yaml

from experiments import tables
from experiments.real_tables import example
from rgsn.cli.commands.table import Options
from rgsn.cli.config import chosen_datasets, configure, quoted
from rgsn.cli.main import main as command
from rgsn.cli.options import split_own
from rgsn.identity import OWNER
from rgsn.metric import Metric
from rgsn.report.comparison import MANIFEST, Comparison
from rgsn.report.differences import Difference, judge, paired
from rgsn.report.page import NOT_RUN, Grid, Page, markdown, spread
from rgsn.report.render import write_page
from rgsn.report.scores import by_seed

HERE = Path(__file__).parent
TABLES = ("cora", "arxiv-citations")


class Goal(NamedTuple):
    dataset: str
    metric: str
    words: str
    reference: str
    target: float


GOALS = [
    Goal("imdb", "svm_macro_f1_20", "SVM macro-F1 at 20%", "61.5 (OpenHGNN's MAGNN)", 62.5),
    Goal("imdb", "svm_macro_f1_80", "SVM macro-F1 at 80%", "63.9 (OpenHGNN's MAGNN)", 64.0),
    Goal("dblp", "svm_macro_f1_20", "SVM macro-F1 at 20%", "93.9 (GraMI)", 94.8),
    Goal("dblp", "svm_macro_f1_80", "SVM macro-F1 at 80%", "95.0 (GraMI)", 95.2),
    Goal("arxiv-citations", "test_accuracy", "test accuracy", "68.3 (label propagation)", 71.5),
    Goal("cora", "test_accuracy", "test accuracy", "about 83 (GAT)", 84.5),
]


def main(arguments: list[str]) -> int:
    own, overrides = split_own(Options, arguments)
    names = chosen_datasets(list(dict.fromkeys(goal.dataset for goal in GOALS)), overrides)
    overrides = [option for option in overrides if not option.startswith("dataset=")]
    paths = configure([option for option in overrides if option.startswith("paths.")]).paths
    sweep = ["--config-dir", str(HERE), "+sweep=beyond", f"seed=range({own.seeds or 10})"]
    results, failures = Path(paths.results).expanduser() / "beyond", 0
    for name in names:
        folder = Path(paths.data).expanduser() / name
        if name in TABLES and not folder.is_dir():
            print(f"{folder} is missing, so {name} is not run.", file=sys.stderr)
            continue
        metric = next((goal.metric for goal in GOALS if goal.dataset == name), "test_accuracy")
        (results / name / OWNER).unlink(missing_ok=True)  # the name alone decides the folder here
        with TemporaryDirectory() as scratch:
            options = [*_choice(name, folder, Path(scratch)), *overrides]
            other = (
                "no_labels" if configure(["model=rgsn-plus", *options]).tricks.labels else "labels"
            )
            options += [*sweep, f"+arm=plus,no_paths,{other},no_stages"]
            options += ["evaluation.svm=true"] * metric.startswith("svm")
            failures += command(["train", *options]) or command(
                ["compare", *options, f"metric={metric}"]
            )
    print(markdown(write_page(summary(results), results, "beyond")))
    if not any(argument.startswith("dataset=") for argument in arguments):
        places = [option for option in overrides if option.startswith("paths.")]
        failures += tables.main([*places, *[f"seeds={own.seeds}"] * bool(own.seeds)])
    return int(failures > 0)


def _choice(name: str, folder: Path, scratch: Path) -> list[str]:
    if name not in TABLES:
        return [f"dataset={name}"]
    description = example(name, folder.parent)
    (scratch / "graph.yaml").write_text(yaml.safe_dump(description))
    return ["dataset=tables", f"dataset.name={name}", f"dataset.path={quoted(scratch)}"]


def summary(results: Path) -> Page:
    scores, gains, data = [], [], list[dict[str, Any]]()
    ideas = yaml.safe_load((HERE / "compare/beyond.yaml").read_bytes())["contrasts"]
    titles = list(dict.fromkeys(idea["isolates"] for idea in ideas))
    for goal in GOALS:
        arms = _scores(results / goal.dataset, goal.metric)
        values = list(arms.get("plus", {}).values())
        mean = statistics.mean(values) if values else None
        deviation = statistics.stdev(values) if len(values) > 1 else None
        outcome = "" if mean is None else "met" if mean >= goal.target else "missed"
        cells = spread(mean, deviation), str(len(values)), goal.reference, f"{goal.target:.1f}"
        scores.append([goal.dataset, goal.words, *cells, outcome])
        found = judge(
            paired(idea["isolates"], [arms.get(idea["row"], {})], [arms.get(idea["against"], {})])
            for idea in ideas
        )
        texts = {gain.label: _text(gain) for gain in found}
        gains.append([goal.dataset, goal.words, *(texts.get(title, NOT_RUN) for title in titles)])
        means = dict.fromkeys(titles) | {g.label: g.mean for g in found}
        data.append(goal._asdict() | {"mean": mean, "deviation": deviation} | means)
    grids = [
        Grid(
            [("", ["Data", "Score", "rgsn-plus", "Seeds", "Reference", "Target", ""])],
            "llrrlrl",
            scores,
        ),
        Grid(
            [("", ["Data", "Score", *titles])],
            "llrrr",
            gains,
            "Gains",
        ),
    ]
    caption = (
        "Percent, as mean ± standard deviation. A gain is the score with an idea less that without "
        "it, all else as in rgsn-plus, paired by seed, with its 95% interval; verdicts are "
        "Holm-corrected in each row. The intervals cover the seeds, not another draw of test nodes."
    )
    return Page("Beyond the paper: rgsn-plus on four graphs", grids, caption, [], data)


def _text(gain: Difference) -> str:
    interval = " [{:+.2f}, {:+.2f}]".format(*gain.interval) if gain.interval else ""
    return f"{gain.mean:+.2f}{interval}, {gain.verdict}"


def _scores(folder: Path, metric: str) -> dict[str, dict[int, float]]:
    cells = Comparison.read(folder).cells if (folder / MANIFEST).exists() else []
    return {c.levels["arm"]: by_seed(Metric(metric), c.records) for c in cells}


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
