"""Sorts runs into cells of one recipe each, and finds the options that tell the cells apart."""

import difflib
import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict
from typing import Any, NamedTuple

from rgsn.errors import SettingError
from rgsn.records import Record
from rgsn.settings import Settings

CODE, MODEL, SELECT_BY = "code", "model.name", "train.select_by"
ALIASES = {"model": MODEL, "dataset": "dataset.name"}
Levels = dict[str, str]  # by factor


class Cell(NamedTuple):
    """One setting of the options that vary, with its runs."""

    levels: Levels
    records: list[Record]  # of one recipe, in order of seed


Found = tuple[list[Cell], list[str]]  # with notes for the reader


def flatten(config: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """A nested config under dotted names, such as `model.depth`."""
    flat: dict[str, Any] = {}
    for name, value in config.items():
        nested = isinstance(value, Mapping)
        flat |= flatten(value, f"{prefix}{name}.") if nested else {prefix + name: value}
    return flat


DEFAULTS = flatten(asdict(Settings()))


def options_of(config: Mapping[str, Any]) -> dict[str, Any]:
    """A run's options, less its seed and data. One that is newer than the run has its default."""
    options = DEFAULTS | flatten(config)
    return {name: value for name, value in options.items() if name not in ("seed", "dataset.name")}


def _settings(config: Mapping[str, Any], record: Record) -> dict[str, Any]:
    """`options_of`, with the metric spelt out that chooses the best epoch on `record`'s task."""
    options = options_of(config)
    return options | {SELECT_BY: options[SELECT_BY] or record.task_metrics[0].name}


def shown(value: Any) -> str:
    """An option's value as it is typed on the command line."""
    if isinstance(value, list):
        return f"[{','.join(map(shown, value))}]"
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    return value if isinstance(value, str) else json.dumps(value)


def choose(records: list[Record], wanted: dict[str, list[str]]) -> list[Record]:
    """The runs in which each option has one of its wanted values."""
    runs = [
        (r, _settings(r.config, r) | {"seed": r.seed, "dataset.name": r.data["name"]})
        for r in records
    ]
    known = {name: None for _, options in runs for name in options}
    for option, values in wanted.items():
        name, allowed = ALIASES.get(option, option), {_rank(value) for value in values}
        if name not in known and runs:
            near = difflib.get_close_matches(option, [*known, *ALIASES], cutoff=0)
            raise SettingError(f"Runs have no option {option}. The nearest: {', '.join(near)}.")
        runs = [(r, options) for r, options in runs if _rank(shown(options.get(name))) in allowed]
    return [record for record, _ in runs]


def by_dataset(records: Iterable[Record]) -> dict[str, list[Record]]:
    """The runs under each data set's name."""
    return dict(sorted(_grouped(records, lambda record: record.data["name"]).items()))


def by_fingerprint(records: Iterable[Record]) -> dict[str, list[Record]]:
    """The runs on each version of the data, latest first. Only those on one are comparable."""
    ordered = sorted(records, key=lambda record: record.finished, reverse=True)
    return _grouped(ordered, lambda record: record.provenance.get("data_fingerprint", ""))


def on_latest_data(records: Iterable[Record]) -> list[Record]:
    """The runs on the version of the data that was trained on last."""
    return next(iter(by_fingerprint(records).values()))


def latest(records: Iterable[Record]) -> list[Record]:
    """The runs of the recipe that finished last, one for each seed, in order of seed."""
    ordered = sorted(records, key=lambda record: (record.finished, record.recipe))
    by_seed = {r.seed: r for r in ordered if r.recipe == ordered[-1].recipe}
    return [by_seed[seed] for seed in sorted(by_seed)]


def fill(wanted: list[tuple[Levels, dict[str, Any]]], records: list[Record]) -> Found | None:
    """A cell for each of a sweep's configs, wherever its runs were trained."""

    def key(config: Mapping[str, Any], record: Record) -> tuple[str, ...]:
        options = _settings(config, record)
        return tuple(shown(options[name]) for name in DEFAULTS if name not in ("seed", "device"))

    if not records:
        return None
    newest = max(records, key=lambda record: record.finished)
    keys = [key(config, newest) for _, config in wanted]
    if len(set(keys)) < len(keys):
        raise SettingError("Two cells of the sweep have the same settings. Compare without -m.")
    every = _grouped(records, lambda record: key(record.config, record))
    matching = [record for k in dict.fromkeys(keys) for record in every[k]]
    if not matching:
        return None
    groups = _grouped(on_latest_data(matching), lambda record: key(record.config, record))
    cells = [Cell(levels, latest(groups[k])) for (levels, _), k in zip(wanted, keys, strict=True)]
    return cells, left_out(matching, cells)


def discover(records: list[Record], by_code: bool = False) -> Found:
    """A cell for each setting of the options, and a note on the options that no column shows."""

    def setting(record: Record) -> tuple[tuple[str, str], ...]:
        code = {CODE: str(record.provenance.get("source"))[:8]} if by_code else {}
        options = _settings(record.config, record) | code
        return tuple(((name, shown(value)) for name, value in options.items()))

    groups = _grouped(records, setting)
    settings = [dict(key) for key in groups]
    names = dict.fromkeys(name for options in settings for name in options)
    columns = {name: [options.get(name, "null") for options in settings] for name in names}
    varied, models = [name for name in names if len(set(columns[name])) > 1], columns[MODEL]
    # A model brings dozens of options. Those that it alone decides need no column.
    implied = [
        name
        for name in varied
        if name != MODEL and len(set(zip(models, columns[name], strict=True))) == len(set(models))
    ]
    factors = [name for name in varied if name not in implied] or [MODEL]
    cells = [
        Cell({name: columns[name][number] for name in factors}, latest(runs))
        for number, runs in enumerate(groups.values())
    ]
    cells.sort(key=lambda cell: [_rank(level) for level in cell.levels.values()])
    return cells, [f"The models also differ in: {', '.join(implied)}."] * bool(implied)


def left_out(records: list[Record], cells: list[Cell]) -> list[str]:
    """A note that counts the runs which are in no cell, if there are any."""
    kept = {cell.records[0].recipe for cell in cells if cell.records}
    count = sum(record.recipe not in kept for record in records)
    note = f"Older runs, with other code, other data or another device, are left out: {count:,}."
    return [note] * bool(count)


def _grouped(records: Iterable[Record], key: Callable[[Record], Any]) -> dict[Any, list[Record]]:
    groups = defaultdict(list)
    for record in records:
        groups[key(record)].append(record)
    return groups


def _rank(level: str) -> tuple[float, str]:
    try:
        return float(level), ""
    except ValueError:
        return float("inf"), level
