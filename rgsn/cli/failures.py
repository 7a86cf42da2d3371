"""Short messages for the errors that a user can put right."""

import sys
import traceback
from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass

from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from omegaconf.errors import ConfigAttributeError, ConfigKeyError, OmegaConfBaseException

from rgsn.cli.words import CONF
from rgsn.errors import RgsnError
from rgsn.files import NO_ROOM

GROUPS = ("row",)  # options that are not fields of the schema
OUT_OF_MEMORY = ("out of memory", "can't allocate memory")  # torch's words on a GPU and on a CPU


def show(error: Exception, prefix: str = "rgsn") -> None:
    """Prints `describe(error)` on stderr."""
    print(f"{prefix}: {describe(error)}", file=sys.stderr)


def describe(error: Exception) -> str:
    """A short message for a known kind of error. Any other is a bug, and keeps its traceback."""
    return _explain(error) or "".join(traceback.format_exception(error)).rstrip()


def run_each(steps: Mapping[str, Callable[[], object]]) -> None:
    """Runs every step, even after one fails, and then names those that did."""
    failed = []
    for title, step in steps.items():
        try:
            step()
        except Exception as error:
            if len(steps) == 1 or isinstance(error, BrokenPipeError):
                raise
            show(error, title)
            failed.append(title)
    if failed:
        raise RgsnError(f"Not finished: {'; '.join(failed)}.")


def _explain(error: BaseException) -> str | None:
    if isinstance(error, MissingConfigException) and error.missing_cfg_file:
        group, _, name = error.missing_cfg_file.partition("/")
        if group == "hydra":  # whose choices come from plug-ins
            group, _, name = error.missing_cfg_file.rpartition("/")
            return f"{group}={name} is unknown. Choose from: {', '.join(error.options or [])}."
        files = sorted((CONF / group).rglob("*.yaml"))
        names = [path.relative_to(CONF / group).with_suffix("").as_posix() for path in files]
        if names:
            return f"{group}={name} is unknown. Choose from: {', '.join(names)}."
    if isinstance(error, MemoryError) or any(words in str(error) for words in OUT_OF_MEMORY):
        return "Out of memory. Try sampler.name=neighbour, a smaller batch or a narrower model."
    if isinstance(error, OSError) and error.errno in NO_ROOM:
        return (
            f"There is no room on the disk for {error.filename or 'a file'} ({error.strerror}). "
            "Finished runs are unharmed: free some space, and run the same command to go on."
        )
    if isinstance(error, OverrideParseException):
        return f"Cannot read {error.override!r}. Options look like name=value or name=[1,2]."
    if isinstance(error, HydraException):
        cause = error.__cause__
        if isinstance(cause, OmegaConfBaseException):
            return _explain(cause)
        return str(error).partition("\nConfig search path")[0].strip()
    if isinstance(error, OmegaConfBaseException):
        section = error.object_type
        if isinstance(error, ConfigAttributeError | ConfigKeyError) and is_dataclass(section):
            names = [part.name for part in fields(section)]
            names += [] if "." in str(error.full_key) else GROUPS
            return f"There is no option {error.full_key}. Choose from: {', '.join(names)}."
        return f"{error.full_key}: {str(error).splitlines()[0]}"
    return str(error) if isinstance(error, RgsnError | OSError) else None
