"""Trains one trial of a search. Nothing but validation scores leaves this module."""

import statistics
from dataclasses import dataclass, replace
from pathlib import Path

from optuna import Trial, TrialPruned

import rgsn
from rgsn.cli.config import Config
from rgsn.cli.failures import OUT_OF_MEMORY
from rgsn.cli.sweeps.axes import Sweep
from rgsn.cli.tuning.search import JOB_TYPE, UnsuitedError
from rgsn.cli.tuning.space import typed
from rgsn.errors import DivergenceError, SettingError
from rgsn.metric import Metric
from rgsn.runs.tracking import tracking
from rgsn.settings import config_of

LOOKS = 10  # times in a run's epochs at which it may be cut short
SHORTEST_GAP = 5  # evaluations; the first few say little about the end


@dataclass
class Objective:
    """What a search optimises: a trial's validation score, averaged over `seeds`."""

    data: "rgsn.Dataset"
    sweep: Sweep
    seeds: list[int]
    metric: Metric
    name: str  # of the search

    def __call__(self, trial: Trial) -> float:
        try:
            config = self.sweep.configure({o: typed(value) for o, value in trial.params.items()})
            config.evaluation.svm = False  # it scores the test nodes
            return statistics.mean(self._train(trial, replace(config, seed=s)) for s in self.seeds)
        except (DivergenceError, SettingError) as error:
            raise UnsuitedError(str(error)) from error
        except (MemoryError, RuntimeError) as error:
            if isinstance(error, MemoryError) or any(w in str(error) for w in OUT_OF_MEMORY):
                raise UnsuitedError("Out of memory.") from error
            raise

    def _train(self, trial: Trial, config: Config) -> float:
        wandb = replace(config.wandb, group=config.wandb.group or self.name, job_type=JOB_TYPE)
        about = {"dataset": {"name": self.data.name}} | config_of(config.settings)
        title, runs = f"trial{trial.number + 1}-seed{config.seed}", Path(config.paths.runs)
        gap = max(SHORTEST_GAP, config.train.epochs // config.train.evaluate_every // LOOKS)
        scores = list[float]()

        def on_epoch(epoch: dict[str, float]) -> None:
            tracker.log(epoch, step=epoch["epoch"])
            if "valid_loss" not in epoch or config.seed != self.seeds[0]:
                return
            scores.append(epoch[self.metric.name])
            if len(scores) % gap == 0:
                trial.report(max(scores, key=self.metric.merit), len(scores))
                if trial.should_prune():
                    raise TrialPruned

        with tracking(wandb, runs.expanduser(), title, about) as tracker:
            try:
                metrics = rgsn.fit(self.data, config.settings, on_epoch).metrics
            except TrialPruned:
                tracker.summary["pruned"] = True  # which is no failure, so it is raised outside
            else:
                tracker.summary.update({k: v for k, v in metrics.items() if k.startswith("valid_")})
                return metrics[self.metric.name]
        raise TrialPruned
