"""Train one model, or a sweep of them.

  rgsn train dataset=imdb model=rgsn tricks.flag=true seed=0 train.epochs=50
  rgsn train dataset=ogbn-mag row=table4/rgsn3  one row of a table
  rgsn train --cfg job                          list every option with its value

  rgsn train -m model=rgcn,rgsn seed=0,1,2      a sweep: every combination
  rgsn train -m ... hydra/launcher=joblib       a job on each GPU, or else on each core
  rgsn train -m ... hydra/launcher=basic        one job at a time, even on a small graph
  rgsn train -m ... hydra/launcher=slurm        each job on a Slurm cluster
  torchrun --nproc-per-node 2 -m rgsn train ... one large run on two GPUs

Give the same command again to go on after a stop or a crash: finished runs are
reused, and an unfinished one continues from its last saved state.
"""

import os
import sys

import hydra
from hydra._internal.utils import get_args_parser
from omegaconf import DictConfig

from rgsn.cli import config, jobs
from rgsn.cli.quoting import protect_paths
from rgsn.cli.sweeps import axes, dispatch
from rgsn.environment import under_torchrun
from rgsn.errors import SettingError
from rgsn.metric import LOSS
from rgsn.runs.folder import BusyError


def main(arguments: list[str]) -> None:
    arguments = config.with_default_model(arguments)
    flags = get_args_parser().parse_intermixed_args(arguments)
    if flags.config_name or flags.config_path:
        raise SettingError("To add config files of your own, use --config-dir FOLDER.")
    arguments = protect_paths(arguments)
    folder = [f"--config-dir={flags.config_dir}"] if flags.config_dir else []
    sweep = axes.read([*folder, *flags.overrides])
    if (flags.multirun or sweep.multirun) and not (flags.cfg or flags.info):
        listed, refused, first = dispatch.expand(sweep)
        outcomes = dispatch.run(listed, first, folders=True)
        labels = [job.label for job in listed]
        dispatch.raise_failures([*refused, *zip(labels, outcomes, strict=True)])
    else:
        _hand_to_hydra(arguments)


def _hand_to_hydra(arguments: list[str]) -> None:
    """Has Hydra run one job, or answer one of its own flags such as --cfg."""
    failed: list[Exception] = []

    @hydra.main(str(config.CONF), "config", version_base="1.3")
    def job(composed: DictConfig) -> None:
        try:
            _train(config.validate(composed))
        except Exception as error:
            failed.append(error)  # raised below, where Hydra adds no words of its own

    os.environ["HYDRA_FULL_ERROR"] = "1"  # hands errors to us instead of printing them
    sys.argv = ["rgsn train", *arguments]
    job()
    if failed:
        raise failed[0]


def _train(options: config.Config) -> None:
    try:
        run = jobs.train(options, wait=False)
    except BusyError as busy:
        print(f"{busy} Waiting for it.", flush=True)
        run = jobs.train(options)
    if not under_torchrun() or os.environ["RANK"] == "0":
        origin = ", a generated stand-in" if run.record.data["origin"] == "stand-in" else ""
        title = f"{options.model.name} on {run.record.data['name']}{origin}"
        others = [jobs.scores(run.record, m) for m in run.record.task_metrics[1:] if m != LOSS]
        print(f"{title}: {jobs.outcome(run)}", *others, run.folder, sep="\n  ", flush=True)
