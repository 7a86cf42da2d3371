"""One W&B run for each job, however many processes it takes to finish it."""

import os
import shutil
import uuid
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from rgsn.environment import WandbSettings
from rgsn.errors import RgsnError
from rgsn.files import write_text

FINISHED, FAILED, KILLED = 0, 1, 255  # exit codes, as W&B reads them
# By default W&B also logs the git remote, the host, the command line, paths and installed packages.
PRIVATE: dict[str, Any] = {
    "console": "off",
    "disable_git": True,
    "disable_code": True,
    "save_code": False,
    "host": "",
    "x_disable_meta": True,
    "x_disable_machine_info": True,
    "x_disable_stats": True,
    "x_save_requirements": False,
}


@contextmanager
def tracking(
    settings: WandbSettings,
    runs: Path,
    name: str,
    config: dict[str, Any],
    id_file: Path | None = None,
) -> Iterator[Any]:
    """Yields a W&B run that ends as the block does. It continues the one that `id_file` names."""
    if settings.mode == "disabled":  # W&B's own dummy would cost its import, half a second
        yield SimpleNamespace(log=lambda *_, **__: None, summary={})
        return
    run = _start(settings, runs, name, config, id_file)
    # Not `with run`, which would print a traceback for an error that has a short message.
    exit_code = KILLED
    try:
        yield run
        exit_code = FINISHED
    except Exception:
        exit_code = FAILED
        raise
    finally:
        try:
            run.finish(exit_code)
        except Exception as error:  # a log must not cost the run that it describes
            warnings.warn(f"W&B could not end its run: {error}", stacklevel=1)


def _start(
    settings: WandbSettings, runs: Path, name: str, config: dict[str, Any], id_file: Path | None
) -> Any:
    online = settings.mode == "online"
    if not online:  # offline means no connection at all
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    import wandb

    runs.mkdir(parents=True, exist_ok=True)
    own = wandb.Settings(**PRIVATE, silent=not online)
    about: dict[str, Any] = asdict(settings) | {"dir": runs, "name": name, "config": config}
    init = partial(wandb.init, **about, settings=own, reinit="create_new")
    earlier = _earlier_id(id_file, runs) if id_file else None
    try:
        if online and earlier:
            # "must" fails at once for a run that was deleted. "allow" would try to make it again,
            # which the server refuses until W&B's time limit.
            with suppress(wandb.errors.UsageError):
                return init(id=earlier, resume="must")
        run_id = earlier if earlier and not online else uuid.uuid4().hex[:12]
        if id_file and not online:
            write_text(id_file, run_id)
        run = init(id=run_id)
    except wandb.Error as error:
        remedy = "offline" if online else "disabled"
        raise RgsnError(
            f"W&B did not start: {error} To train without it, set wandb.mode={remedy}."
        ) from error
    if id_file and online:  # only now, so that a failed login loses no run that could go on
        write_text(id_file, run_id)
    return run


def _earlier_id(id_file: Path, runs: Path) -> str | None:
    """An earlier attempt's id. An offline run cannot be continued, so its log is dropped."""
    run_id = id_file.read_text(errors="replace") if id_file.exists() else ""
    if not (run_id.isascii() and run_id.isalnum()):
        return None
    for earlier in runs.glob(f"wandb/offline-run-*-{run_id}"):
        shutil.rmtree(earlier)
    return run_id
