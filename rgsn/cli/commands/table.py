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
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, NamedTuple

from rgsn.cli import failures, jobs
from rgsn.cli.config import Config, chosen_datasets, configure, load_table, table_names
from rgsn.cli.options import split_own
from rgsn.cli.publish import publish
from rgsn.cli.sweeps import dispatch
from rgsn.cli.sweeps.outcomes import Job
from rgsn.errors import SettingError
from rgsn.records import Record
from rgsn.report import store
from rgsn.report.page import markdown
from rgsn.report.render import render
from rgsn.report.spec import Row, TableSpec
from rgsn.runs.folder import lock
from rgsn.settings import Checked, between, one_of


@dataclass
class Options(Checked):
    """Those of the table itself, and not of its runs."""

    seeds: Annotated[int | None, between(1, 10_000)] = None  # None: as many as the paper's
    checkpoints: Annotated[str, one_of("first", "all", "none")] = "first"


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
    """Checks the options, and plans the table on each of its data sets."""
    own, overrides = split_own(Options, arguments)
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
                [f"row={spec.overlay_of(row)}", f"wandb.job_type={row.name}", *common]
            )
            for row in spec.rows
        }
        plans.append(
            Plan(spec, configure(common), rows, own.seeds or spec.seeds, own.checkpoints, common)
        )
    return plans


def make(plan: Plan) -> None:
    """Trains the runs that are missing, and renders the table from those that finished."""
    spec = plan.spec
    if not spec.rows:
        _render(plan, jobs.store_statistics(plan.shared, spec.name))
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
            folder = plan.shared.results_folder(spec.name)
            store.write(folder, finished)
            _render(plan, folder)
    labels = [job.label for job in listed]
    dispatch.raise_failures(list(zip(labels, outcomes, strict=True)), merge_refusals=True)


def _job(plan: Plan, row: Row, seed: int) -> Job:
    keep = plan.checkpoints == "all" or (plan.checkpoints == "first" and seed == 0)
    return Job(f"{row.label} seed {seed}", replace(plan.rows[row.name], seed=seed, checkpoint=keep))


def _render(plan: Plan, folder: Path) -> None:
    print(f"\n{markdown(render(plan.spec, folder))}\nWritten to {folder}\n")
    publish(plan.shared, folder)
