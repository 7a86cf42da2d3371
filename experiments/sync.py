"""Uploads the offline W&B runs that have ended. Needs `wandb login`.

`wandb sync` alone uploads nothing if one log is empty, as a killed run's is, and would mark a
run that is still training as uploaded. Further options, such as --entity, are passed on to it.
"""

import argparse
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

WANDB = (sys.executable, "-m", "wandb")


def has_ended(log: Path) -> bool:
    command = [*WANDB, "leet", "inspect", "--summary", "--json", str(log)]
    done = subprocess.run(command, env=os.environ | {"WANDB_MODE": "offline"}, capture_output=True)
    return done.returncode == 0 and json.loads(done.stdout).get("exit_code") is not None


def is_uploaded(log: Path) -> bool:
    return log.with_suffix(".wandb.synced").exists()


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("make sync", description=__doc__)
    parser.add_argument("--runs", type=Path, default="runs", help="the folder of paths.runs")
    options, passed_on = parser.parse_known_args(arguments)
    logs = sorted(options.runs.glob("wandb/offline-run-*/*.wandb"))
    waiting = [log for log in logs if not is_uploaded(log)]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        ended = [
            log for log, ends in zip(waiting, pool.map(has_ended, waiting), strict=True) if ends
        ]
    print(
        f"Offline runs in {options.runs}: {len(ended)} to upload, {len(logs) - len(waiting)} "
        f"uploaded already, {len(waiting) - len(ended)} left out as still running or killed.",
        flush=True,
    )
    if ended:
        subprocess.run([*WANDB, "sync", *passed_on, *map(str, ended)])
    # Its own exit code is 0 even when it has failed.
    if (left := sum(not is_uploaded(log) for log in ended)) and "--dry-run" not in passed_on:
        raise SystemExit(f"{left} of the runs were not uploaded.")


if __name__ == "__main__":
    main()
