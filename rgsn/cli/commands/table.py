"""Train the runs that a table of the paper lacks, then render it.

  rgsn table table4                             on the paper's data, with 10 seeds
  rgsn table table4 dataset=mini-mag seeds=3    on a small generated graph
  rgsn table table6 dataset=imdb                table1 to table6 work alike

The options of `rgsn train` apply to every run. checkpoints=first|all|none says
which seeds keep their weights.
"""

import functools
from dataclasses import replace
from typing import NamedTuple

from rgsn.cli import failures, jobs
from rgsn.cli.config import Config, chosen_datasets, configure, load_table, split_own, table_names
from rgsn.errors import RgsnError, SettingError
from rgsn.records import Record
from rgsn.report import results
from rgsn.report.page import markdown
from rgsn.report.render import render
from rgsn.report.spec import TableSpec
from rgsn.settings import check_choice

MOST_SEEDS = 10_000


class Plan(NamedTuple):
    """One table on one data set, with every option checked."""

    spec: TableSpec
    shared: Config
    rows: dict[str, Config]
    seeds: int
    checkpoints: str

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
        plans.append(Plan(spec, configure(common), rows, int(seeds), checkpoints))
    return plans


def make(plan: Plan) -> None:
    spec, folder = plan.spec, plan.shared.results_folder(plan.spec.name)
    finished, wanted = dict[str, list[Record]](), len(spec.rows) * plan.seeds
    if spec.rows:
        jobs.load(plan.shared)  # without the data every run would fail alike
        finished = _train(plan)
    else:
        jobs.store_statistics(plan.shared, folder)
    done = sum(map(len, finished.values()))
    if done:
        results.store(folder, finished)
    if done or not wanted:
        print(f"\n{markdown(render(spec, folder))}\nWritten to {folder}\n")
    if done < wanted:
        raise RgsnError(f"{wanted - done} of {wanted} runs failed.")


def _train(plan: Plan) -> dict[str, list[Record]]:
    finished, unsuited = {row.name: list[Record]() for row in plan.spec.rows}, set()
    runs = [(row, seed) for row in plan.spec.rows for seed in range(plan.seeds)]
    for number, (row, seed) in enumerate(runs, start=1):
        keep = plan.checkpoints == "all" or (plan.checkpoints == "first" and seed == 0)
        label = f"[{number}/{len(runs)}] {row.label} seed {seed}"
        if row.name in unsuited:
            continue
        try:
            run = jobs.train(replace(plan.rows[row.name], seed=seed, checkpoint=keep))
        except Exception as error:
            if isinstance(error, SettingError):  # no other seed would fare better
                if number == 1:
                    raise
                unsuited.add(row.name)
            failures.show(error, label)
        else:
            print(f"{label}: {jobs.outcome(run)}", flush=True)
            finished[row.name].append(run.record)
    return finished
