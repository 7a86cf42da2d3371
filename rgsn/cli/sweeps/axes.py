"""A sweep's command line as axes: which options it varies, and over which values."""

import argparse
import math
import re
from itertools import islice, product
from typing import NamedTuple, get_type_hints

from hydra import compose
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override

from rgsn import settings
from rgsn.cli import config, options
from rgsn.errors import SettingError

MOST_CELLS = 10_000
PLUGGABLE = [f"model.{part}" for part in settings.PLUGGABLE]


class Sweep(NamedTuple):
    fixed: list[str]  # overrides that every job has
    swept: dict[str, Override]  # by option, as it is typed
    folder: str | None  # of --config-dir
    name: str | None  # of a ready-made sweep
    multirun: bool

    def choices(self, option: str) -> list[str]:
        override = self.swept[option]
        if not override.is_discrete_sweep():
            raise SettingError(f"List the values of {option}, as in {option}=1,2,3.")
        values = list(islice(override.sweep_string_iterator(), MOST_CELLS + 1))
        if not 1 <= len(values) <= MOST_CELLS:
            raise SettingError(f"{option} must have from 1 to {MOST_CELLS:,} values.")
        return list(dict.fromkeys(values))

    def grid(self, names: list[str]) -> list[dict[str, str]]:
        choices = [self.choices(name) for name in names]
        if math.prod(map(len, choices)) > MOST_CELLS:
            raise SettingError(f"The sweep has over {MOST_CELLS:,} cells.")
        return [dict(zip(names, values, strict=True)) for values in product(*choices)]

    def configure(self, values: dict[str, str]) -> config.Config:
        return config.configure([*self.fixed, *(f"{o}={value}" for o, value in values.items())])


def as_recorded(option: str, typed: str) -> str:
    """A value without Hydra's escapes and quotes, and a plug-in's file without its folder."""
    value = re.sub(r"\\(.)", r"\1", typed.strip("'\""))
    return settings.public_name(value) if option in PLUGGABLE else value


def split_own(
    schema: type[options.Options], arguments: list[str]
) -> tuple[options.Options, list[str]]:
    """The command's own options, which are the fields of `schema`, and the sweep's."""
    names = tuple(f"{name}=" for name in get_type_hints(schema))
    own = [argument for argument in arguments if argument.startswith(names)]
    return options.parse(schema, own), [argument for argument in arguments if argument not in own]


def read(arguments: list[str]) -> Sweep:
    parser = argparse.ArgumentParser("rgsn", add_help=False, allow_abbrev=False)
    parser.add_argument("-m", "--multirun", action="store_true")
    parser.add_argument("-cd", "--config-dir")
    flags, typed = parser.parse_known_args(arguments)
    given = _by_option([*config.search_path(flags.config_dir), *typed])
    name = next((str(o.value()) for o in given.values() if o.key_or_group == "sweep"), None)
    if name:
        fixed = [str(o.input_line) for o in given.values() if not o.is_sweep_override()]
        with config.session():
            params = compose("config", fixed, return_hydra_config=True).hydra.sweeper.params or {}
        given = _by_option([f"{option}={values}" for option, values in params.items()]) | given
    return Sweep(
        [str(o.input_line) for o in given.values() if not o.is_sweep_override()],
        {option: o for option, o in given.items() if o.is_sweep_override()},
        flags.config_dir,
        name,
        flags.multirun or bool(name),
    )


def _by_option(lines: list[str]) -> dict[str, Override]:
    return {o.get_key_element(): o for o in OverridesParser.create().parse_overrides(lines)}
