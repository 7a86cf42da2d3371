"""`rgsn table`: trains the runs that a table lacks, then renders it."""

from dataclasses import replace
from pathlib import Path

from rgsn.cli import failures, jobs
from rgsn.cli.config import Config, configure, load_table, table_names
from rgsn.errors import RgsnError, SettingError
from rgsn.records import Record
from rgsn.report import results, table
from rgsn.report.render import render
from rgsn.report.spec import TableSpec
from rgsn.settings import check_choice

MOST_SEEDS = 10_000


def main(arguments: list[str]) -> None:
    if not arguments or "=" in arguments[0]:
        raise SettingError(f"Name a table first. Choose from: {', '.join(table_names())}.")
    spec, overrides = load_table(arguments[0]), arguments[1:]
    seeds = _take(overrides, "seeds", str(spec.seeds))
    if not (seeds.isdecimal() and 1 <= int(seeds) <= MOST_SEEDS):
        raise SettingError(f"seeds must be a whole number from 1 to {MOST_SEEDS:,}, not {seeds}.")
    checkpoints = _take(overrides, "checkpoints", "first")
    check_choice("checkpoints", checkpoints, ("first", "all", "none"))
    configs = _configure_rows(spec, overrides)
    shared = configs[spec.rows[0].name]
    jobs.load(shared)  # without the data every run would fail alike

    finished = {row.name: list[Record]() for row in spec.rows}
    plan = [(row, seed) for row in spec.rows for seed in range(int(seeds))]
    for number, (row, seed) in enumerate(plan, start=1):
        keep = checkpoints == "all" or (checkpoints == "first" and seed == 0)
        label = f"[{number}/{len(plan)}] {row.label} seed {seed}"
        try:
            run = jobs.train(replace(configs[row.name], seed=seed, checkpoint=keep))
        except SettingError:
            raise  # as would every other run
        except Exception as error:
            failures.show(error, label)
        else:
            print(f"{label}: {jobs.outcome(run)}", flush=True)
            finished[row.name].append(run.record)

    failed = len(plan) - sum(map(len, finished.values()))
    if failed < len(plan):
        folder = Path(shared.paths.results).expanduser() / spec.name / shared.dataset.name
        results.store(folder, finished)
        print(f"\n{table.markdown(render(spec, folder))}\nWritten to {folder}")
    if failed:
        raise RgsnError(f"{failed} of {len(plan)} runs failed.")


def _take(overrides: list[str], name: str, default: str) -> str:
    """Removes an option that is the table's own, and returns its value."""
    given = [override for override in overrides if override.startswith(f"{name}=")]
    overrides[:] = [override for override in overrides if override not in given]
    return given[-1].partition("=")[2] if given else default


def _configure_rows(spec: TableSpec, overrides: list[str]) -> dict[str, Config]:
    hints = {"seed": " Use seeds=N.", "checkpoint": " Use checkpoints=first, all or none."}
    for override in overrides:
        name = override.partition("=")[0].lstrip("+~")
        if name in {"row", "model", "tricks", *hints, *spec.marks.values()}:
            raise SettingError(f"{spec.name} sets {name} for each run itself.{hints.get(name, '')}")
    return {
        row.name: configure(
            [
                f"dataset={spec.dataset}",
                f"row={spec.name}/{row.name}",
                f"wandb.group={spec.name}",
                f"wandb.job_type={row.name}",
                *overrides,
            ]
        )
        for row in spec.rows
    }
