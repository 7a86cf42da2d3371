"""Reading paths as they are typed, whatever Hydra's grammar would make of them."""

import re
from pathlib import Path
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import ChoiceSweep, Quote, QuotedString
from hydra.errors import HydraException

from rgsn.cli.words import PATH_OPTION, escaped

PLAIN = re.compile(r"[A-Za-z_/][\w/.:-]*", re.ASCII)  # Hydra reads this as text, or as a keyword
KEYWORDS = ("true", "false", "nan", "inf")


def quoted(text: object) -> str:
    """`text` as one value of an override, whatever characters it holds."""
    if PLAIN.fullmatch(str(text)) and str(text).lower() not in KEYWORDS:
        return str(text)
    return QuotedString(escaped(str(text)), Quote.single).with_quotes()


def protect_paths(arguments: list[str]) -> list[str]:
    """Quotes the value of each path option. Doing so twice changes nothing."""
    split = (argument.partition("=") for argument in arguments)
    return [
        f"{name}={_protected(name, value)}"
        if equals and PATH_OPTION.fullmatch(name)
        else name + equals + value
        for name, equals, value in split
    ]


def as_typed(argument: str) -> str:
    """Undoes `protect_paths`, where that leaves the meaning as it is."""
    name, _, value = argument.partition("=")
    found = _hydra_values(value) if PATH_OPTION.fullmatch(name) else []
    if len(found) != 1 or not isinstance(found[0], QuotedString) or _exists(value):
        return argument
    bare = found[0].text.replace(escaped("${"), "${")
    is_same = escaped(bare) == found[0].text and _protected(name, bare) == quoted(bare)
    return f"{name}={bare}" if is_same else argument


def _protected(name: str, value: str) -> str:
    """A path that exists is taken whole. Else it may be quoted already, or list several inputs."""
    if quoted(value) == value or _exists(value):
        return quoted(value)
    found = _hydra_values(value)
    if found and all(isinstance(part, QuotedString) for part in found):
        return value
    if not name.lstrip("+").startswith("paths."):
        texts = [part.text if isinstance(part, QuotedString) else str(part) for part in found]
        are_names = "model." in name and texts and ".py:" not in value
        if are_names or (texts and all(map(_exists, texts))):
            return value if are_names else ",".join(map(quoted, texts))
        if any(map(_exists, value.split(","))):
            return ",".join(_protected(name, part) for part in value.split(","))
    return quoted(value)


def _hydra_values(value: str) -> list[Any]:
    try:
        parsed = OverridesParser.create().parse_override(f"x={value}")._value
    except HydraException:
        return []
    return parsed.list if isinstance(parsed, ChoiceSweep) else [parsed]


def _exists(text: str) -> bool:
    """Of a path, or of the file in a plug-in's `file.py:Class`."""
    try:
        return bool(text) and Path(re.sub(r"(?<=\.py):\w+$", "", text)).expanduser().exists()
    except (OSError, RuntimeError):  # too long a name; an unknown ~user
        return False
