"""Importing no more than is used: on a small graph, imports take longer than the work."""

import sys
from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any

is_command = False  # whether this process is rgsn's own, and not a user's program


def on_first_use(package: str, homes: Mapping[str, str]) -> Callable[[str], Any]:
    """A `__getattr__` for `package`, which imports each name from its submodule in `homes`."""

    def find(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(import_module(f"{package}.{homes[name]}"), name)

    return find


def import_without(package: str, optional: str) -> Any:
    """Imports `package`; in a command, as if the slow `optional` one were not installed.

    A user's own program may want the parts of `package` that need it, and so gets them all.
    """
    if not is_command or optional in sys.modules:
        return import_module(package)
    sys.modules[optional] = None  # type: ignore[assignment]
    try:
        return import_module(package)
    finally:
        del sys.modules[optional]
