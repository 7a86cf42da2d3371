"""Many jobs: listing a sweep's, running them whatever becomes of each, and saying which failed."""

import copy
import os
import re
import zlib
from dataclasses import astuple

from hydra import compose
from omegaconf import DictConfig

from rgsn.cli import config
from rgsn.cli.sweeps.axes import PLUGGABLE, Sweep, as_recorded
from rgsn.cli.sweeps.launchers import Launcher
from rgsn.cli.sweeps.outcomes import Job, Outcome, attempt
from rgsn.cli.words import PATH_OPTION
from rgsn.environment import under_torchrun
from rgsn.errors import RgsnError, SettingError

LONGEST_JOB_TYPE = 64  # W&B's limit

Ended = list[tuple[str, Outcome]]  # by the job's label


def expand(sweep: Sweep) -> tuple[list[Job], Ended, list[str]]:
    """A sweep's jobs; those whose values are refused; and the overrides of its first job."""
    if any(option.lstrip("+").startswith("hydra") for option in sweep.swept):
        raise SettingError("Hydra's own options, such as the launcher, take one value in a sweep.")
    jobs, refused, composed = [], Ended(), dict[tuple[str, ...], DictConfig]()
    grid = sweep.grid(list(sweep.swept))
    with config.session():
        for number, values in enumerate(grid):
            swept = [f"{option}={value}" for option, value in values.items()]
            label = f"job {number} ({' '.join(swept or sweep.fixed)})"
            seeds = [option for option in swept if re.fullmatch(r"seed=\d+", option)]
            cell = tuple(option for option in swept if option not in seeds)
            if cell not in composed:  # once for all seeds: composing takes longer than reusing
                composed[cell] = compose("config", [*sweep.fixed, *cell])
            options = copy.deepcopy(composed[cell])
            options.merge_with_dotlist(seeds)
            if options.wandb.job_type is None:
                options.wandb.job_type = _job_type(cell)
            try:
                jobs.append(Job(label, config.validate(options)))
            except SettingError as error:
                refused.append((label, Outcome.of_error(error)))
    return jobs, refused, sweep.overrides(grid[0])


def _job_type(cell: tuple[str, ...]) -> str | None:
    """What W&B groups a sweep's seeds by: the other swept values, with no path among them."""
    words = []
    for option, _, value in (override.partition("=") for override in cell):
        if option in PLUGGABLE:
            value = as_recorded(option, value)
        elif PATH_OPTION.fullmatch(option):
            value = f"{zlib.crc32(os.fsencode(value)):08x}"
        words.append(f"{option.rpartition('.')[2]}={value}")
    name = " ".join(words)
    if len(name) > LONGEST_JOB_TYPE:
        name = f"{name[: LONGEST_JOB_TYPE - 9]}~{zlib.crc32(name.encode()):08x}"
    return name.replace("$", "") or None  # which Hydra would read as a reference


def run(jobs: list[Job], overrides: list[str], folders: bool = False) -> list[Outcome]:
    """Runs `jobs` with the launcher that `overrides` choose, and prints each as it ends.

    Those that another process is training are left until last, so the two share the work.
    """
    if under_torchrun():
        raise SettingError(
            "torchrun is for one large run. To spread many runs, use hydra/launcher=joblib."
        )
    launcher = Launcher.chosen_by(overrides, [job.config for job in jobs])
    outcomes = dict[int, Outcome]()
    for wait in (False, True):
        left = {n: jobs[n].config for n in _by_dataset(jobs) if n not in outcomes}
        if wait and left:
            print(f"Waiting for {len(left)} of the jobs: another process has them.", flush=True)
        in_turn = ((number, attempt(options, wait)) for number, options in left.items())
        for number, outcome in launcher.run(left, wait) if launcher else in_turn:
            if outcome.state != "busy":
                outcomes[number] = outcome
                place = f"\n  {outcome.folder}" if folders and outcome.folder else ""
                count = f"[{len(outcomes)}/{len(jobs)}]"
                print(f"{count} {jobs[number].label}: {_brief(outcome)}{place}", flush=True)
    return [outcomes[number] for number in range(len(jobs))]


def raise_failures(ended: Ended, merge_refusals: bool = False) -> None:
    """Lists the failed jobs, if any. With `merge_refusals`, those of one cause share a line."""
    failed = [(label, outcome) for label, outcome in ended if outcome.state != "finished"]
    labels: dict[tuple[str, str | None], list[str]] = {}
    for label, outcome in failed:
        merged = merge_refusals and outcome.state == "refused"
        labels.setdefault((outcome.text, None if merged else label), []).append(label)
    if failed:
        lines = [f"  {', '.join(names)}: {text}" for (text, _), names in labels.items()]
        raise RgsnError("\n".join([f"{len(failed)} of {len(ended)} jobs failed.", *lines]))


def _by_dataset(jobs: list[Job]) -> list[int]:
    """Their numbers, with each data set's together: a process keeps one in memory."""
    groups: dict[str, list[int]] = {}
    for number, job in enumerate(jobs):
        groups.setdefault(repr(astuple(job.config.dataset)), []).append(number)
    return [number for numbers in groups.values() for number in numbers]


def _brief(outcome: Outcome) -> str:
    if outcome.state == "finished":
        return outcome.text
    return f"failed: {outcome.text.splitlines()[-1]}"
