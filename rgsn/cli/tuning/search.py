"""An Optuna study that is kept on disk, and ends the same however often it is stopped."""

import json
import math
import random
from collections.abc import Callable, Iterator
from itertools import product
from pathlib import Path
from typing import Any

import optuna
from optuna.distributions import CategoricalDistribution
from optuna.trial import FrozenTrial, Trial, TrialState

from rgsn.cli.tuning.space import Space
from rgsn.errors import DataError
from rgsn.files import write_text
from rgsn.records import check_format

FORMAT = 1
STARTUP = 8  # trials that are drawn at random and never cut short
FAILURE = "failure"
JOB_TYPE = "trial"  # of its W&B runs


class UnsuitedError(Exception):
    """A trial's values cannot be trained."""


class Search:
    """A study and its file, which holds ended trials alone, so a kill leaves nothing half done."""

    def __init__(self, path: Path, space: Space, minimise: bool, prune: bool) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self.path, self.space = path, space
        self.study = optuna.create_study(
            direction="minimize" if minimise else "maximize",
            pruner=optuna.pruners.MedianPruner(STARTUP) if prune else optuna.pruners.NopPruner(),
        )
        if path.exists():
            self._load()

    @property
    def trials(self) -> list[FrozenTrial]:
        """All so far, in order."""
        return self.study.get_trials(deepcopy=False)

    def run(
        self, count: int, first: dict[str, Any], score: Callable[[Trial], float]
    ) -> Iterator[FrozenTrial]:
        """Yields each new trial as it ends, until there are `count` or nothing is left to try."""
        while (number := len(self.trials)) < count:
            earlier, untried = list(self.trials), self._untried(count)
            if untried == []:
                return
            if untried or (first and number == 0):
                self.study.enqueue_trial(untried[0] if untried else first)
            # Seeded by its place, so that a trial that was cut off is drawn again as it was.
            seed = random.Random(number).getrandbits(32)
            self.study.sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=STARTUP)
            trial = self.study.ask(self.space)
            twin = next((other for other in earlier if other.params == trial.params), None)
            try:
                if twin and twin.state == TrialState.PRUNED:
                    raise optuna.TrialPruned
                self.study.tell(trial, twin.value if twin else score(trial))
            except (optuna.TrialPruned, UnsuitedError) as error:
                if isinstance(error, UnsuitedError):
                    trial.set_user_attr(FAILURE, str(error))
                # Not FAIL, which the sampler ignores: it should keep away from such values.
                self.study.tell(trial, state=TrialState.PRUNED)
            self._save()
            yield self.trials[-1]

    def _untried(self, count: int) -> list[dict[str, Any]] | None:
        """The points left of a grid that is no larger than `count`. None for any other space."""
        lists = [d.choices for d in self.space.values() if isinstance(d, CategoricalDistribution)]
        if len(lists) < len(self.space) or math.prod(map(len, lists)) > count:
            return None
        tried = [trial.params for trial in self.trials]
        points = (dict(zip(self.space, values, strict=True)) for values in product(*lists))
        return [point for point in points if point not in tried]

    def _save(self) -> None:
        trials = [
            {"params": t.params, "state": t.state.name, "value": t.value, "notes": t.user_attrs}
            | {"curve": list(t.intermediate_values.items())}
            for t in self.trials
        ]
        write_text(self.path, json.dumps({"format": FORMAT, "trials": trials}) + "\n")

    def _load(self) -> None:
        try:
            stored = json.loads(self.path.read_bytes())
            check_format(self.path, stored["format"], FORMAT)
            self.study.add_trials(
                optuna.create_trial(
                    state=TrialState[trial["state"]],
                    value=trial["value"],
                    params=trial["params"],
                    distributions=self.space,
                    user_attrs=trial["notes"],
                    intermediate_values=dict(trial["curve"]),
                )
                for trial in stored["trials"]
            )
        except (ValueError, TypeError, KeyError) as error:
            message = f"{self.path} is damaged ({error!r}). Delete it to search afresh."
            raise DataError(message) from error
