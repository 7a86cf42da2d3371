"""Search for good hyper-parameters with Optuna, by validation scores alone.

  rgsn tune dataset=imdb                        learning rate, weight decay, dropout, width, depth
  rgsn tune dataset=imdb model.depth=2          an option with one value is held fixed
  rgsn tune model.width=32,64,128 'optimizer.lr=tag(log,interval(1e-4,1e-1))'
                                                options with several values are searched instead

It ends with the `rgsn train` command for the best values, and never shows a test score.
Run the same command again to go on after a stop, or with more trials.

  trials=30               how many settings to try
  seeds=1                 runs for each; more are slower, but less often fooled by luck
  metric=valid_loss       any validation score; by default the task's main one
  prune=true              cut short the trials that lag behind
"""

import hashlib
import json
import shlex
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated

from filelock import FileLock, Timeout
from optuna.trial import FrozenTrial, Trial, TrialState

from rgsn.cli import jobs
from rgsn.cli.options import split_own
from rgsn.cli.quoting import as_typed
from rgsn.cli.sweeps import axes
from rgsn.cli.tuning import space
from rgsn.cli.tuning.search import FAILURE, Search
from rgsn.errors import RgsnError, SettingError
from rgsn.metric import Metric
from rgsn.outputs import write_output
from rgsn.report.page import comma_separated
from rgsn.settings import Checked, between, check_choice, check_name


@dataclass
class Options(Checked):
    """Those of the search itself, and not of its trials."""

    trials: Annotated[int, between(1, 10_000)] = 30
    seeds: Annotated[int, between(1, 10_000)] = 1
    metric: str | None = None
    prune: bool = True


def main(arguments: list[str]) -> None:
    own, rest = split_own(Options, arguments)
    if own.metric and not own.metric.startswith("valid_"):
        raise SettingError("A search may use validation scores alone, such as valid_loss.")
    sweep = axes.read(rest)
    config = sweep.configure({})
    searched, first = space.given(sweep, config), dict[str, space.Value]()
    if not searched:
        searched, first = space.around(config, sweep.fixed)
    seeds = list(range(config.seed, config.seed + own.seeds))
    if "seed" in sweep.swept:
        seeds = [sweep.configure({"seed": seed}).seed for seed in sweep.choices("seed")]
    data = jobs.load(config)
    check_name("The data set's name", data.name)
    metrics = {m.on("valid").name: m.on("valid") for m in data.task.metrics}
    check_choice("metric", chosen := own.metric or next(iter(metrics)), metrics)
    metric = metrics[chosen]

    # These bring in torch, which a wrong option is spared.
    from rgsn.cli.tuning.trial import Objective
    from rgsn.runs.provenance import source_hash

    # A model or a plug-in that is searched brings settings and code of its own.
    parts = [o for o in sweep.swept if o != "seed" and ("." not in o or o in axes.PLUGGABLE)]
    configs = [config, *(sweep.configure({o: name}) for o in parts for name in sweep.choices(o))]
    inputs = data.fingerprint, [(asdict(c.settings), source_hash(c.settings)) for c in configs]
    key = json.dumps([inputs, repr(searched), seeds, metric.name, own.prune], sort_keys=True)
    name = f"tune-{hashlib.sha256(key.encode()).hexdigest()[:12]}"
    folder = Path(config.paths.runs).expanduser() / data.name / name
    objective = Objective(data, sweep, seeds, metric, name)

    def score(trial: Trial) -> float:
        print(f"[{trial.number + 1}/{own.trials}]", *_overrides(trial.params), flush=True)
        return objective(trial)

    origin = ", a generated stand-in" * (data.origin == "stand-in")
    print(f"Searching on {data.name}{origin}, in {folder}")
    print(*(f"  {o}: {space.describe(d)}" for o, d in searched.items()), sep="\n")
    try:
        with FileLock(folder / ".lock", timeout=0):
            search = Search(folder / "study.json", searched, not metric.higher_is_better, own.prune)
            if search.trials:
                print(f"Going on after {len(search.trials)} trials.")
            for trial in search.run(own.trials, first, score):
                print(f"  trial {trial.number + 1}: {_outcome(trial, metric)}", flush=True)
            write_output(folder / "trials.csv", comma_separated(_lines(search, metric)))
    except Timeout:
        raise RgsnError(f"Another process is running the search in {folder}.") from None
    _conclude(search, sweep, metric, bool(first))


def _conclude(search: Search, sweep: axes.Sweep, metric: Metric, had_own_values: bool) -> None:
    if not any(trial.state == TrialState.COMPLETE for trial in search.trials):
        raise RgsnError(f"No trial finished. The first {_outcome(search.trials[0], metric)}")
    best = search.study.best_trial
    print(f"\nBest of {len(search.trials)}: trial {best.number + 1}, {_outcome(best, metric)}")
    if had_own_values:
        print(f"Without tuning: {_outcome(search.trials[0], metric)}")
    print("The best of many scores flatters itself. To train that model and test it:\n")
    print(
        "  "
        + shlex.join(["rgsn", "train", *map(as_typed, [*sweep.fixed, *_overrides(best.params)])])
    )


def _overrides(params: dict[str, space.Value]) -> list[str]:
    return [f"{option}={space.typed(value)}" for option, value in params.items()]


def _outcome(trial: FrozenTrial, metric: Metric) -> str:
    if trial.state == TrialState.COMPLETE:
        return f"{metric.name} {metric.show(trial.values[0])}"
    return f"failed: {trial.user_attrs[FAILURE]}" if FAILURE in trial.user_attrs else "cut short"


def _lines(search: Search, metric: Metric) -> list[dict[str, object]]:
    return [
        {"trial": trial.number + 1, "outcome": _outcome(trial, metric)}
        | {metric.name: trial.value if trial.state == TrialState.COMPLETE else None}
        | {option: space.typed(trial.params[option]) for option in search.space}
        for trial in search.trials
    ]
