"""Aggregators from outside the package, named as `my/file.py:Class` or `my.module:Class`."""

import hashlib
import importlib
import sys
import sysconfig
import uuid
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import TypeVar, cast

from rgsn.errors import SettingError
from rgsn.settings import check_choice

Part = TypeVar("Part")

# The code that was run for each module, which is what a run is credited to.
_digests: dict[ModuleType, str] = {}
_LIBRARIES = [Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib")]


def is_plugin(name: str) -> bool:
    """Whether an aggregator's name is that of a user's class."""
    return ":" in name


def resolve(option: str, name: str, built_in: Mapping[str, type[Part]], base: type) -> type[Part]:
    """The class that an option names: one of `built_in`, or a user's subclass of `base`."""
    if not is_plugin(name):
        check_choice(option, name, [*built_in, "FILE.py:CLASS"])
        return built_in[name]
    found = getattr(_module(name), name.rpartition(":")[2], None)
    if not (isinstance(found, type) and issubclass(found, base)):
        raise SettingError(f"{option}={name} must name a subclass of rgsn.nn.{base.__name__}.")
    return cast(type[Part], found)


def digest(name: str) -> str:
    """A hash of the plug-in's source, and of the user's other modules that it takes names from."""
    modules = [_module(name)]
    for module in modules:
        for value in list(vars(module).values()):
            home = getattr(value, "__module__", None)
            used = value if isinstance(value, ModuleType) else sys.modules.get(str(home))
            if used is not None and used not in modules and _is_the_user_s(used):
                modules.append(used)
    return hashlib.sha256("".join(map(_digest_of, modules)).encode()).hexdigest()


def _module(name: str) -> ModuleType:
    place = name.rpartition(":")[0]
    try:
        return _run_file(Path(place)) if place.endswith(".py") else importlib.import_module(place)
    except (FileNotFoundError, ModuleNotFoundError) as error:
        raise SettingError(f"The plug-in {name} cannot be loaded: {error}.") from error


def _run_file(path: Path) -> ModuleType:
    """Not by `import`, whose caches would miss an edit."""
    source = path.expanduser().read_bytes()
    key = hashlib.sha256(source).hexdigest()
    if (name := f"rgsn_plugin_{key[:16]}") not in sys.modules:
        module = sys.modules[name] = ModuleType(name)
        module.__file__, _digests[module] = str(path.expanduser().resolve()), key
        try:
            exec(compile(source, module.__file__, "exec"), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def _is_the_user_s(module: ModuleType) -> bool:
    path = Path(str(vars(module).get("__file__")))
    libraries = [*_LIBRARIES, Path(__file__).parents[1]]
    installed = "site-packages" in path.parts or any(map(path.is_relative_to, libraries))
    return path.is_file() and not installed


def _digest_of(module: ModuleType) -> str:
    if not Path(path := vars(module).get("__file__") or "").is_file():
        return uuid.uuid4().hex  # a notebook's source is unknown, so its runs are never reused
    if module not in _digests:
        _digests[module] = hashlib.sha256(Path(path).read_bytes()).hexdigest()
    return _digests[module]
