"""Train one model, or a sweep of them.

rgsn train dataset=imdb model=rgsn tricks.flag=true seed=0 train.epochs=50
rgsn train -m model=rgcn,rgsn seed=0,1,2      a sweep; finished runs are reused
rgsn train dataset=ogbn-mag row=table4/rgsn3  one row of a table
rgsn train --cfg job                          list every option with its value
"""

import os
import sys

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig

from rgsn.cli import config, failures, jobs
from rgsn.errors import RgsnError


def main(arguments: list[str]) -> None:
    failed: list[Exception] = []

    @hydra.main(str(config.CONF), "config", version_base="1.3")
    def job(composed: DictConfig) -> None:
        state = HydraConfig.get()
        sweeping = state.mode == RunMode.MULTIRUN
        label = f"job {state.job.num} ({' '.join(state.overrides.task)})" if sweeping else ""
        try:
            run = jobs.train(config.validate(composed))
        except Exception as error:
            failed.append(error)
            if not sweeping:
                return  # raised below, where Hydra adds no words of its own
            failures.show(error, label)  # Hydra goes on to the next job, but shows one error alone
            raise
        origin = ", a generated stand-in" if run.record.data["origin"] == "stand-in" else ""
        title = label or f"{run.record.config['model']['name']} on {run.record.data['name']}"
        print(f"{title}{origin}: {jobs.outcome(run)}\n  {run.folder}", flush=True)

    config.register()
    os.environ["HYDRA_FULL_ERROR"] = "1"  # hands errors to us instead of printing them
    sys.argv = ["rgsn train", *arguments]
    try:
        job()
    except Exception as error:
        if failed:
            raise RgsnError(f"{len(failed)} of the sweep's jobs failed.") from error
        raise
    if failed:
        raise failed[0]
