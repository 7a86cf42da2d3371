"""Where a run takes place: its folders, its W&B project, and whether torchrun started it.

None of it affects a result, and the defaults come from environment variables.
"""

import os
from dataclasses import dataclass, field
from typing import Annotated, Any

from platformdirs import user_cache_path

from rgsn.settings import Checked, one_of


def under_torchrun() -> bool:
    """Whether this is one of several processes that torchrun started."""
    return "LOCAL_RANK" in os.environ and int(os.environ.get("WORLD_SIZE", "1")) > 1


def _from_environment(variable: str, default: object) -> Any:
    return field(default_factory=lambda: os.environ.get(variable) or str(default))


@dataclass
class Paths:
    """Where files are kept.

    Args:
        data: downloaded data sets; `$RGSN_DATA`, or else in the user's cache folder.
        cache: built graphs; `$RGSN_CACHE`, or else in the user's cache folder.
        runs: a folder for each run.
        results: tables, figures and reports.
    """

    data: str = _from_environment("RGSN_DATA", user_cache_path("rgsn") / "data")
    cache: str = _from_environment("RGSN_CACHE", user_cache_path("rgsn") / "built")
    runs: str = "runs"
    results: str = "results"


@dataclass
class WandbSettings(Checked):
    """Logging to Weights & Biases.

    Args:
        mode: `offline`, `online` or `disabled`; by default `$WANDB_MODE`, or else offline.
        project: by default `$WANDB_PROJECT`, or else `rgsn`.
        entity: a user or team; None leaves it to W&B.
        group: by default the name of the table, sweep or search.
        job_type: by default the table's row, or the swept values.
    """

    prefix = "wandb."
    mode: Annotated[str, one_of("offline", "online", "disabled")] = _from_environment(
        "WANDB_MODE", "offline"
    )
    project: str = _from_environment("WANDB_PROJECT", "rgsn")
    entity: str | None = None
    group: str | None = None
    job_type: str | None = None
