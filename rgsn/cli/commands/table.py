"""Train the runs that a table of the paper lacks, then render it.

  rgsn table table4                             on the paper's data, with 10 seeds
  rgsn table table4 dataset=mini-mag seeds=3    on a small generated graph
  rgsn table table6 dataset=imdb                table1 to table6 work alike
  rgsn table table4 hydra/launcher=joblib       a run on each GPU, or else on each core

The options of `rgsn train` apply to every run. checkpoints=first|all|none says
which seeds keep their weights. If it is stopped, give the same command again
to go on from there.
"""

import functools
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from rgsn.cli import failures, jobs
from rgsn.cli.config import Config, chosen_datasets, configure, load_table, split_own, table_names
from rgsn.cli.publish import publish
from rgsn.cli.sweeps import dispatch
from rgsn.cli.sweeps.outcomes import Job
from rgsn.errors import SettingError
from rgsn.records import Record
from rgsn.report import results
from rgsn.report.page import markdown
from rgsn.report.render import render
from rgsn.report.spec import Row, TableSpec
from rgsn.runs.folder import lock
from rgsn.settings import check_choice

MOST_SEEDS = 10_000


class Plan(NamedTuple):
    """One table on one data set, with every option checked."""

    spec: TableSpec
    shared: Config
    rows: dict[str, Config]
    seeds: int
    checkpoints: str
    overrides: list[str]  # that all rows share

    @property
    def dataset(self) -> str:
        return self.shared.dataset.name

    @property
    def title(self) -> str:
        return f"{self.spec.name} on {self.dataset}"


def main(arguments: list[str]) -> None:
    if not arguments or "=" in arguments[0]:
        raise SettingError(f"Name a table first. Choose from: {', '.join(table_names())}.")
    plans = plan(load_table(arguments[0]), arguments[1:])
    failures.run_each({plan.title: functools.partial(make, plan) for plan in plans})


def plan(spec: TableSpec, arguments: list[str]) -> list[Plan]:
    own, overrides = split_own(arguments)
    seeds, checkpoints = own.get("seeds", str(spec.seeds)), own.get("checkpoints", "first")
    if not (seeds.isdecimal() and 1 <= int(seeds) <= MOST_SEEDS):
        raise SettingError(f"seeds must be a whole number from 1 to {MOST_SEEDS:,}, not {seeds}.")
    check_choice("checkpoints", checkpoints, ("first", "all", "none"))
    hints = {"seed": " Use seeds=N.", "checkpoint": " Use checkpoints=first, all or none."}
    fixed = {"row", "model", "model.name", "model.family", "tricks", *hints, *spec.marks.values()}
    for name in (override.partition("=")[0].lstrip("+~") for override in overrides):
        if name in fixed or (name == "evaluation.svm" and spec.layout == "svm"):
            raise SettingError(f"{spec.name} sets {name} for each run itself.{hints.get(name, '')}")
    plans = []
    for dataset in chosen_datasets(spec.datasets, overrides):
        common = [f"dataset={dataset}", f"wandb.group={spec.name}", *overrides]
        rows = {
            row.name: configure(
                [
                    f"row={spec.overlay_of(row)}",
                    f"wandb.job_type={row.name}",
                    *common,
                ]
            )
            for row in spec.rows
        }
        plans.append(Plan(spec, configure(common), rows, int(seeds), checkpoints, common))
    return plans


def make(plan: Plan) -> None:
    spec, folder = plan.spec, plan.shared.results_folder(plan.spec.name)
    if not spec.rows:
        jobs.store_statistics(plan.shared, folder)
        _render(plan, folder)
        return
    jobs.load(plan.shared)  # without the data every run would fail alike
    runs = [(row, seed) for row in spec.rows for seed in range(plan.seeds)]
    listed = [_job(plan, row, seed) for row, seed in runs]
    outcomes = dispatch.run(listed, plan.overrides)
    finished = {row.name: list[Record]() for row in spec.rows}
    for (row, _), outcome in zip(runs, outcomes, strict=True):
        if outcome.state == "finished":
            finished[row.name].append(outcome.record)
    if any(finished.values()):
        with lock(Path(plan.shared.paths.runs).expanduser(), f"{spec.name}-{plan.dataset}"):
            results.store(folder, finished)
            _render(plan, folder)
    labels = [job.label for job in listed]
    dispatch.raise_failures(list(zip(labels, outcomes, strict=True)), merge_refusals=True)


def _job(plan: Plan, row: Row, seed: int) -> Job:
    keep = plan.checkpoints == "all" or (plan.checkpoints == "first" and seed == 0)
    return Job(f"{row.label} seed {seed}", replace(plan.rows[row.name], seed=seed, checkpoint=keep))


def _render(plan: Plan, folder: Path) -> None:
    print(f"\n{markdown(render(plan.spec, folder))}\nWritten to {folder}\n")
    publish(plan.shared, folder)
