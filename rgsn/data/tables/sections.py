"""Reading the values of `graph.yaml`, with errors that say where in it they are."""

from collections import Counter
from collections.abc import Collection, Mapping
from typing import Any, NoReturn

import pandas as pd
import yaml

from rgsn.data.tables.columns import CompositeKey
from rgsn.errors import DataError

YES, NO = ("true", "yes", "on"), ("false", "no", "off")


class TextLoader(yaml.BaseLoader):
    """Every scalar stays text, so a column may be named `no` or `007`."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        for key, count in Counter(str(key.value) for key, _ in node.value).items():
            if count > 1:
                raise yaml.MarkedYAMLError(None, None, f"{key} is given twice", node.start_mark)
        return super().construct_mapping(node, deep)


class Section:
    """A mapping of the file that knows where it is."""

    def __init__(self, place: str, values: Any, keys: Collection[str] | None = None) -> None:
        self.place, self.values = place, {} if _absent(values) else values
        if not isinstance(self.values, Mapping):
            self.refuse("expected lines of the form `key: value`")
        for key in self.values if keys else []:
            if keys and key not in keys:
                self.refuse(f"there is no key {key}. Choose from: {', '.join(keys)}")

    def refuse(self, why: str) -> NoReturn:
        """Raises an error about this section."""
        raise DataError(f"{self.place}: {why}.")

    def section(self, key: str, keys: Collection[str] | None = None) -> "Section":
        """The mapping under `key`, which may hold only `keys`."""
        return Section(f"{self.place}, {key}", self.values.get(key), keys)

    def optional(self, key: str, choices: Collection[str] = ()) -> str | None:
        """The text under `key`. One of `choices` may be in any letter case."""
        value = self.values.get(key)
        if isinstance(value, Mapping | list | tuple):
            self.refuse(f"{key} must be one value")
        if _absent(value):
            return None
        if choices and str(value).lower() not in choices:
            self.refuse(f"{key} must be one of {', '.join(map(repr, choices))}, not {value}")
        return str(value).lower() if choices else str(value)

    def required(self, key: str) -> str:
        """The text under `key`, which must be there."""
        return self.optional(key) or self.refuse(f"{key} is missing")

    def columns(self, key: str) -> str | None:
        """One column, or a list of those that make an id together."""
        names = [str(name) for name in self.listed(key)]
        return CompositeKey.of(names) if names else None

    def number(self, key: str, default: float, low: float, high: float) -> float:
        """The number under `key`, from `low` to `high`."""
        value = pd.to_numeric(self.optional(key) or default, errors="coerce")
        if not low <= value <= high:
            self.refuse(f"{key} must be a number from {low:,} to {high:,}")
        return float(value)

    def flag(self, key: str) -> bool | None:
        """The truth value under `key`."""
        value = self.optional(key, YES + NO)
        return None if value is None else value in YES

    def listed(self, key: str) -> list[Any]:
        """The list under `key`. One value is a list of one."""
        value = self.values.get(key)
        return [] if _absent(value) else list(value) if isinstance(value, list | tuple) else [value]


def _absent(value: Any) -> bool:
    return value is None or (isinstance(value, str) and value in ("", "null", "~"))
