"""Many jobs: listing a sweep's, running them whatever becomes of each, and saying which failed."""

import copy
import math
import re
import zlib
from dataclasses import astuple
from itertools import islice
from typing import cast

from hydra import compose
from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from rgsn.cli import config
from rgsn.cli.sweeps.launchers import Launcher
from rgsn.cli.sweeps.outcomes import Job, Outcome, attempt
from rgsn.errors import RgsnError, SettingError
from rgsn.settings import under_torchrun

MOST_JOBS = 100_000
LONGEST_JOB_TYPE = 64  # W&B's limit

Ended = list[tuple[str, Outcome]]  # by the job's label


def expand(overrides: list[str]) -> tuple[list[Job], Ended, list[str]]:
    """A sweep's jobs; those whose values are refused; and the overrides of its first job."""
    jobs, refused, composed = [], Ended(), dict[tuple[str, ...], DictConfig]()
    with config.session() as hydra:
        sweep = hydra.compose_config("config", overrides, RunMode.MULTIRUN).hydra
        common = list(sweep.overrides.hydra)
        grid = _grid(sweep, OverridesParser.create(hydra.config_loader))
        fixed = set(grid[0]).intersection(*grid)
        for number, own in enumerate(grid):
            swept = [option for option in own if option not in fixed]
            label = f"job {number} ({' '.join(swept or own)})"
            seeds = [option for option in own if re.fullmatch(r"seed=\d+", option)]
            rest = tuple(option for option in own if option not in seeds)
            if rest not in composed:  # once for all seeds: composing takes longer than reusing
                composed[rest] = compose("config", [*common, *rest])
            options = copy.deepcopy(composed[rest])
            options.merge_with_dotlist(seeds)
            if options.wandb.job_type is None:
                options.wandb.job_type = _cell([option for option in swept if option not in seeds])
            try:
                jobs.append(Job(label, config.validate(options)))
            except SettingError as error:
                refused.append((label, Outcome.of_error(error)))
    return jobs, refused, [*common, *grid[0]]


def _cell(swept: list[str]) -> str | None:
    """What W&B groups a sweep's seeds by, as it does a table's by their row."""
    name = " ".join(re.sub(r"^[\w.]*\.(?=\w+=)", "", option) for option in swept)
    if len(name) > LONGEST_JOB_TYPE:
        name = f"{name[: LONGEST_JOB_TYPE - 9]}~{zlib.crc32(name.encode()):08x}"
    return name.replace("$", "") or None  # which Hydra would read as a reference


def _grid(sweep: DictConfig, parser: OverridesParser) -> list[list[str]]:
    if not sweep.sweeper._target_.endswith(BasicSweeper.__name__):
        raise SettingError("hydra/sweeper must be basic. To search instead, use rgsn tune.")
    filed = [f"{name}={values}" for name, values in (sweep.sweeper.params or {}).items()]
    typed = cast(list[str], OmegaConf.to_container(sweep.overrides.task))
    axes = {axis.get_key_element(): axis for axis in parser.parse_overrides(filed + typed)}
    size = math.prod(
        len(list(islice(axis.sweep_iterator(), MOST_JOBS + 1)))
        for axis in axes.values()
        if axis.is_discrete_sweep()
    )
    if not 1 <= size <= MOST_JOBS:
        raise SettingError(f"A sweep must have from 1 to {MOST_JOBS:,} jobs.")
    return BasicSweeper.split_arguments(list(axes.values()), None)[0]


def run(jobs: list[Job], overrides: list[str], folders: bool = False) -> list[Outcome]:
    """Runs `jobs` with the launcher that `overrides` choose, and prints each as it ends.

    Those that another process is training are left until last, so the two share the work.
    """
    if under_torchrun():
        raise SettingError(
            "torchrun is for one large run. To spread many runs, use hydra/launcher=joblib."
        )
    launcher, outcomes = Launcher.chosen_by(overrides), dict[int, Outcome]()

    def note(number: int, outcome: Outcome) -> None:
        if outcome.state != "busy":
            outcomes[number] = outcome
            place = f"\n  {outcome.folder}" if folders and outcome.folder else ""
            count = f"[{len(outcomes)}/{len(jobs)}]"
            print(f"{count} {jobs[number].label}: {_brief(outcome)}{place}", flush=True)

    for wait in (False, True):
        left = {n: jobs[n].config for n in _by_dataset(jobs) if n not in outcomes}
        if wait and left:
            print(f"Waiting for {len(left)} of the jobs: another process has them.", flush=True)
        if launcher:
            launcher.run(left, wait, note)
        else:
            for number, options in left.items():
                note(number, attempt(options, wait))
    return [outcomes[number] for number in range(len(jobs))]


def raise_failures(ended: Ended, merge_refusals: bool = False) -> None:
    """With `merge_refusals`, a setting that many jobs refuse is explained once."""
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
