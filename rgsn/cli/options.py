"""`name=value` options that fill a dataclass, without Hydra's config files."""

from typing import TypeVar, cast, get_type_hints

from omegaconf import OmegaConf

from rgsn.cli.words import escaped
from rgsn.errors import SettingError

Options = TypeVar("Options")


def parse(schema: type[Options], arguments: list[str]) -> Options:
    """Fills the dataclass `schema`. Text is taken as typed, so the id `007` stays `007`."""
    options = OmegaConf.structured(schema)
    for argument in arguments:
        name, equals, value = _unquoted(argument).partition("=")
        if not equals:
            raise SettingError(f"Cannot read {argument!r}. Options look like name=value.")
        if value.startswith("[") and OmegaConf.is_list(OmegaConf.select(options, name)):
            options.merge_with_dotlist([argument])
        else:
            OmegaConf.update(options, name, escaped(value))
    if missing := sorted(OmegaConf.missing_keys(options)):
        raise SettingError(f"Give {' and '.join(f'{name}=…' for name in missing)}.")
    return cast(Options, OmegaConf.to_object(options))


def _unquoted(argument: str) -> str:
    """Takes off the quotes that a path may have been given for Hydra's sake."""
    if not {"'", '"'} & set(argument):
        return argument
    from rgsn.cli.quoting import as_typed  # brings in Hydra

    return as_typed(argument)


def split_own(schema: type[Options], arguments: list[str]) -> tuple[Options, list[str]]:
    """A command's own options, which are the fields of `schema`, and the rest."""
    names = tuple(f"{name}=" for name in get_type_hints(schema))
    own = [argument for argument in arguments if argument.startswith(names)]
    return parse(schema, own), [argument for argument in arguments if argument not in own]
