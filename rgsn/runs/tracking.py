"""One W&B run for each job, however many processes it takes to finish it."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from rgsn.errors import RgsnError
from rgsn.files import write_text
from rgsn.settings import WandbSettings


FINISHED, FAILED, KILLED = 0, 1, 255  # exit codes, as W&B reads them


@contextmanager
def tracking(
    settings: WandbSettings,
    runs: Path,
    name: str,
    config: dict[str, Any],
    id_file: Path | None = None,
) -> Iterator[Any]:
    """Yields a W&B run that ends as the block does. It continues the one that `id_file` names."""
    run_id = _run_id(id_file, runs) if id_file and settings.mode != "disabled" else None
    run = _start(settings, runs, name, config, run_id)
    # Not `with run`, which would print a traceback for an error that has a short message.
    exit_code = KILLED
    try:
        yield run
        exit_code = FINISHED
    except Exception:
        exit_code = FAILED
        raise
    finally:
        run.finish(exit_code)


def _run_id(id_file: Path, runs: Path) -> str:
    """An offline run cannot be continued, so an earlier attempt's is dropped and logged again."""
    run_id = id_file.read_text(errors="replace") if id_file.exists() else ""
    if not (run_id.isascii() and run_id.isalnum()):
        run_id = uuid.uuid4().hex[:12]
        write_text(id_file, run_id)
    for earlier in runs.glob(f"wandb/offline-run-*-{run_id}"):
        shutil.rmtree(earlier)
    return run_id


def _start(
    settings: WandbSettings, runs: Path, name: str, config: dict[str, Any], run_id: str | None
) -> Any:
    online = settings.mode == "online"
    if not online:  # offline means no connection at all
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    import wandb

    runs.mkdir(parents=True, exist_ok=True)
    try:
        return wandb.init(
            **asdict(settings),
            dir=runs,
            id=run_id,
            resume="allow" if online else None,
            name=name,
            config=config,
            settings=wandb.Settings(console="off", silent=not online),
            reinit="create_new",
        )
    except wandb.Error as error:
        remedy = "offline" if online else "disabled"
        raise RgsnError(
            f"W&B did not start: {error} To train without it, set wandb.mode={remedy}."
        ) from error
