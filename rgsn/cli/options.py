"""`name=value` options of the commands that compose no Hydra config."""

from typing import TypeVar, cast

from omegaconf import OmegaConf

from rgsn.errors import SettingError

Options = TypeVar("Options")


def parse(schema: type[Options], arguments: list[str]) -> Options:
    """Fills the dataclass `schema`. Text is taken as typed, so the id `007` stays `007`."""
    options = OmegaConf.structured(schema)
    for argument in arguments:
        name, equals, value = argument.partition("=")
        if not equals:
            raise SettingError(f"Cannot read {argument!r}. Options look like name=value.")
        if value.startswith("[") and OmegaConf.is_list(OmegaConf.select(options, name)):
            options.merge_with_dotlist([argument])
        else:
            OmegaConf.update(options, name, value.replace("${", r"\${"))
    if missing := sorted(OmegaConf.missing_keys(options)):
        raise SettingError(f"Give {' and '.join(f'{name}=…' for name in missing)}.")
    return cast(Options, OmegaConf.to_object(options))
