"""Importing no more than is used: on a small graph, imports take longer than the work."""

import sys
from collections.abc import Callable, Mapping
from importlib import import_module
from types import ModuleType
from typing import Any


def on_first_use(package: str, homes: Mapping[str, str]) -> Callable[[str], Any]:
    """A `__getattr__` for `package`, which imports each name from its submodule in `homes`."""

    def find(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(import_module(f"{package}.{homes[name]}"), name)

    return find


_lean: dict[str, ModuleType] = {}


def import_without(package: str, optional: str) -> Any:
    """Imports `package` as if the slow `optional` one, which it would bring in, were not installed.

    That copy is private: whoever imports `package` later gets the whole of it.
    """
    if package in sys.modules or (optional in sys.modules and package not in _lean):
        return import_module(package)
    if package not in _lean:
        sys.modules[optional] = None  # type: ignore[assignment]
        try:
            _lean[package] = import_module(package)
        finally:
            for name in list(sys.modules):
                if name.partition(".")[0] in (package, optional):
                    del sys.modules[name]
    return _lean[package]
