"""Logs a finished table and its figure to W&B, beside the runs behind it."""

from dataclasses import replace
from pathlib import Path

from rgsn.cli.config import Config
from rgsn.runs.tracking import tracking

JOB_TYPE = "table"
TABLE, DIFFERENCES, FIGURE = "table", "differences", "figure"


def publish(config: Config, folder: Path) -> None:
    """Logs what was rendered in `folder`, which is results/<table>/<dataset>/."""
    if config.wandb.mode == "disabled":
        return
    import pandas as pd
    import wandb

    name, dataset = folder.parent.name, folder.name
    settings = replace(config.wandb, group=config.wandb.group or name, job_type=JOB_TYPE)
    runs, about = Path(config.paths.runs).expanduser(), {"dataset": {"name": dataset}}
    with tracking(settings, runs, f"{name}-{dataset}", about) as run:
        media = dict[str, object]()
        for path in folder.glob("*.png"):
            media[FIGURE] = wandb.Image(str(path))
        for path in folder.glob("*.csv"):
            cells = pd.read_csv(path, keep_default_na=False, na_values=[""])
            key = DIFFERENCES if path.stem == DIFFERENCES else TABLE
            media[key] = table = wandb.Table(dataframe=cells, allow_mixed_types=True)
            # As a file of the run. Otherwise W&B stages it in the user's home, and logs that path.
            table.bind_to_run(run, key, 0)
        run.log(media)
