"""One W&B run for each job."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from rgsn.errors import RgsnError
from rgsn.nn import Network, RelationWeights
from rgsn.settings import WandbSettings


def named_weights(network: Network, weights: RelationWeights) -> dict[str, float]:
    """SIM's β, as `sim/layer1/author.writes.paper` and so on."""
    return {
        f"sim/layer{number}/{'.'.join(relation)}": weight
        for number, layer in enumerate(weights, start=1)
        for name, values in layer.items()
        for relation, weight in zip(network.layout.schema.into(name), values.tolist(), strict=True)
    }


@contextmanager
def tracking(
    settings: WandbSettings, runs: Path, name: str, config: dict[str, Any]
) -> Iterator[Any]:
    """Yields the W&B run, which ends as failed if the block raises."""
    if settings.mode != "online":
        os.environ.setdefault(
            "WANDB_ERROR_REPORTING", "false"
        )  # offline means no connection at all
    import wandb

    runs.mkdir(parents=True, exist_ok=True)
    options = wandb.Settings(console="off", silent=settings.mode != "online")
    try:
        run = wandb.init(
            **asdict(settings),
            dir=runs,
            name=name,
            config=config,
            settings=options,
            reinit="create_new",
        )
    except wandb.Error as error:
        raise RgsnError(
            f"W&B did not start: {error} To train without it, set wandb.mode=offline."
        ) from error
    # Not `with run`, which would print a traceback for an error that has a short message.
    exit_code = 1
    try:
        yield run
        exit_code = 0
    finally:
        run.finish(exit_code)
