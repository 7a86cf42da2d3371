"""The words of a command line, before any parser sees them. Nothing here needs Hydra."""

import os
import re
import shlex
from pathlib import Path
from typing import Any

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel carries conf/ inside the package; a checkout has it beside the package.
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"
PATH_OPTION = re.compile(r"\+*(dataset\.(path|url)|paths\.\w+|model\.(within|across))")


def escaped(value: Any) -> Any:
    """Plain data with each `${` escaped, so that OmegaConf reads no reference in it."""
    if isinstance(value, dict):
        return {key: escaped(item) for key, item in value.items()}
    if isinstance(value, list):
        return [escaped(item) for item in value]
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", value) if isinstance(value, str) else value


def split_make_arguments(line: str) -> list[str]:
    """Splits `ARGS` before each option or flag, so that a path may hold spaces and apostrophes.

    A word or value that starts with a quote or holds a backslash is read as the shell would.
    """
    start = r"""\s+(?=['"]?(?:[+~]*[A-Za-z_][\w./@]*=|--?[a-z]))"""
    words = list[str]()
    for part in filter(None, re.split(start, line.strip())):
        name, _, value = part.partition("=")
        is_bare = PATH_OPTION.fullmatch(name) and not re.search(r"""^['"]|\\""", value)
        words += [part] if is_bare else shlex.split(part)
    return words


def with_ogb_names(arguments: list[str]) -> list[str]:
    """Adds the words of make's `ARGS`, and spells out a `dataset=ogbn-NAME` that conf/ lacks."""
    arguments = [*arguments, *split_make_arguments(os.environ.pop("RGSN_ARGS", ""))]
    spelt = []
    for argument in arguments:
        found = re.fullmatch(r"dataset=(ogbn[-_][\w-]+)", argument)
        if found and not (CONF / f"dataset/{found[1]}.yaml").exists():
            spelt += ["dataset=ogb", f"dataset.name={found[1]}"]
        else:
            spelt.append(argument)
    return spelt
