"""The `rgsn train` command that repeats a finished run."""

import functools
import re
import shlex
from typing import Any

from hydra import compose
from omegaconf import OmegaConf

from rgsn.cli.config import CONF, quoted
from rgsn.cli.words import with_ogb_names
from rgsn.records import Record
from rgsn.report.cells import flatten, options_of, shown

OWN_GRAPH = "dataset.path=GRAPH"  # a record holds no path, so the reader fills this in
FROM_DATA = object()  # a default that cannot be known without loading the graph


def command(record: Record) -> tuple[str, dict[str, str]]:
    """The command less its seed, and the options in it that are not the defaults.

    The defaults are those of the run's data set and model. Call this in a Hydra `session`.
    """
    name, origin, model = record.data["name"], record.data["origin"], record.config["model"]["name"]
    is_relbench = name == "relbench"
    is_known = (origin != "user" or is_relbench) and (CONF / "dataset" / f"{name}.yaml").is_file()
    is_own = not (is_known or re.fullmatch(r"ogbn[-_][\w-]+", name))
    groups = [f"dataset={'tables' if is_own else name}"]
    groups += [f"model={model}"] if (CONF / "model" / f"{model}.yaml").is_file() else []
    defaults, options = _defaults(*groups), options_of(record.config)
    changed = {o: options[o] for o in options if o in defaults and options[o] != defaults[o]}
    data = {
        OWN_GRAPH: is_own or is_relbench,
        "dataset.task=TASK": is_relbench,
        f"dataset.name={_typed(name)}": is_own and name != "tables",
        "dataset.check=false": origin == "unchecked",
    }
    words = [*groups, *(word for word in data if data[word])]
    words += [f"{option}={_typed(value)}" for option, value in changed.items()]
    launcher = f"torchrun --nproc-per-node {n} -m " if (n := options.get("processes")) else ""
    return f"{launcher}rgsn train {shlex.join(words)}", {o: shown(v) for o, v in changed.items()}


@functools.cache
def _defaults(*groups: str) -> dict[str, Any]:
    config = compose("config", with_ogb_names(list(groups)))
    defaults = flatten(OmegaConf.to_container(config))  # type: ignore[arg-type]
    for option, value in defaults.items():
        if re.search(r"\$\{rgsn\.(?!on:)", str(value)):
            defaults[option] = FROM_DATA
        elif "${" in str(value):
            defaults[option] = OmegaConf.select(config, option)
    return defaults


def _typed(value: Any) -> str:
    """A value as Hydra reads it back."""
    is_plain = not isinstance(value, str) or re.fullmatch(r"[A-Za-z_][\w./:-]*", value, re.ASCII)
    return shown(value) if is_plain else quoted(value)
