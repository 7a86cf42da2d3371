"""A sweep's command line as a grid: which options it varies, and over which values."""

import argparse
import math
import re
from itertools import islice, product
from typing import NamedTuple

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.types import RunMode
from omegaconf import OmegaConf

from rgsn import settings
from rgsn.cli import config
from rgsn.cli.quoting import protect_paths
from rgsn.errors import SettingError

MOST_JOBS = 100_000
PLUGGABLE = [f"model.{part}" for part in settings.PLUGGABLE]


class Sweep(NamedTuple):
    """The options of a command that may give several values to some."""

    fixed: list[str]  # overrides that every job has
    swept: dict[str, Override]  # by option, as it is typed
    folder: str | None  # of --config-dir
    name: str | None  # of a ready-made sweep
    multirun: bool

    def choices(self, option: str) -> list[str]:
        """The distinct values of a swept option, as an override spells them."""
        override = self.swept[option]
        if not override.is_discrete_sweep():
            raise SettingError(f"List the values of {option}, as in {option}=1,2,3.")
        values = list(islice(override.sweep_string_iterator(), MOST_JOBS + 1))
        _check_size(len(values))
        return list(dict.fromkeys(values))

    def grid(self, options: list[str]) -> list[dict[str, str]]:
        """Every combination of the values of `options`."""
        choices = [self.choices(option) for option in options]
        _check_size(math.prod(map(len, choices)))
        return [dict(zip(options, values, strict=True)) for values in product(*choices)]

    def overrides(self, values: dict[str, str]) -> list[str]:
        """Those of one cell of the grid."""
        return [*self.fixed, *(f"{option}={value}" for option, value in values.items())]

    def configure(self, values: dict[str, str]) -> config.Config:
        """The checked config of one cell of the grid."""
        return config.configure(self.overrides(values))


def read(arguments: list[str]) -> Sweep:
    """The sweep that a command line and its config files describe. The command line wins."""
    parser = argparse.ArgumentParser("rgsn", add_help=False, allow_abbrev=False)
    parser.add_argument("-m", "--multirun", action="store_true")
    parser.add_argument("-cd", "--config-dir")
    flags, typed = parser.parse_known_args(arguments)
    lines = [*config.search_path(flags.config_dir), *protect_paths(typed)]
    with config.session() as hydra:
        grammar = OverridesParser.create(hydra.config_loader)

        def by_option(lines: list[str]) -> dict[str, Override]:
            return {o.get_key_element(): o for o in grammar.parse_overrides(lines)}

        given = by_option(lines)
        name = next((str(o.value()) for o in given.values() if o.key_or_group == "sweep"), None)
        multirun = flags.multirun or bool(name)
        if name or any(option.lstrip("+").startswith("hydra") for option in given):
            filed = hydra.compose_config("config", lines, RunMode.MULTIRUN).hydra
            if not filed.sweeper._target_.endswith("BasicSweeper"):
                raise SettingError("hydra/sweeper must be basic. To search instead, use rgsn tune.")
            multirun |= filed.mode == RunMode.MULTIRUN
            params = OmegaConf.to_container(filed.sweeper.params or OmegaConf.create())
            assert isinstance(params, dict)
            given = by_option(protect_paths([f"{o!s}={v}" for o, v in params.items()])) | given
    fixed = [str(o.input_line) for o in given.values() if not o.is_sweep_override()]
    swept = {option: o for option, o in given.items() if o.is_sweep_override()}
    return Sweep(fixed, swept, flags.config_dir, name, multirun)


def as_recorded(option: str, typed: str) -> str:
    """A value without Hydra's escapes and quotes, and a plug-in's file without its folder."""
    value = re.sub(r"\\(.)", r"\1", typed.strip("'\""))
    return settings.public_name(value) if option in PLUGGABLE else value


def _check_size(size: int) -> None:
    if not 1 <= size <= MOST_JOBS:
        raise SettingError(f"A sweep must have from 1 to {MOST_JOBS:,} jobs.")
