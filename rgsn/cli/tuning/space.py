"""What `rgsn tune` searches, written in Hydra's own sweep syntax."""

from dataclasses import asdict
from typing import Any

from hydra.core.override_parser.types import IntervalSweep
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)

from rgsn.cli.config import Config
from rgsn.cli.sweeps.axes import Sweep
from rgsn.errors import SettingError
from rgsn.report.cells import flatten, shown

Space = dict[str, BaseDistribution]
Value = str | int | float
MOST_CHECKED = 32  # of an option's choices, before the search starts


def given(sweep: Sweep, config: Config) -> Space:
    """The space of the options that have several values. A wrong one is refused at once."""
    if any(option.startswith(("dataset", "paths")) for option in sweep.swept):
        raise SettingError("A search is for one data set. Run rgsn tune once for each.")
    now = flatten(asdict(config))
    space: Space = {}
    for option, override in sweep.swept.items():
        if option == "seed":
            continue
        values = override.value()
        ends: Any
        if isinstance(values, IntervalSweep):
            whole = int in (type(values.start), type(now.get(option)))
            kind = IntDistribution if whole else FloatDistribution
            ends = values.start, values.end
            try:
                space[option] = kind(ends[0], ends[1], log="log" in values.tags)
            except ValueError as error:
                raise SettingError(f"{override.input_line}: {error}") from error
        else:
            ends = sweep.choices(option)
            space[option] = CategoricalDistribution(ends)
        for value in ends[:MOST_CHECKED]:
            sweep.configure({option: typed(value)})
    return space


def around(config: Config, fixed: list[str]) -> tuple[Space, dict[str, Value]]:
    """The default space, which holds the config's own values, and those values."""
    model, optimizer = config.model, config.optimizer
    lr = max(optimizer.lr, 1e-6)
    # Each layer multiplies a sampled batch's size; other samplers are built for their own depth.
    deepest = {"full": 4, "neighbour": 3}.get(config.sampler.name, model.depth)
    candidates: dict[str, tuple[Value, BaseDistribution]] = {
        "optimizer.lr": (lr, FloatDistribution(min(5e-4, lr), max(3e-2, lr), log=True)),
        "optimizer.weight_decay": _among(optimizer.weight_decay, 0.0, 1e-4, 1e-3, 1e-2, 1e-1),
        "model.dropout": (model.dropout, FloatDistribution(0, max(0.8, model.dropout))),
        "model.width": _among(model.width, 32, 64, 128, 256),
        "model.depth": (model.depth, IntDistribution(1, max(deepest, model.depth))),
    }
    held = {line.partition("=")[0].lstrip("+") for line in fixed}
    free = {option: pair for option, pair in candidates.items() if option not in held}
    if not free:
        raise SettingError("Nothing is left to search. Give several values: model.width=32,64.")
    return {o: pair[1] for o, pair in free.items()}, {o: pair[0] for o, pair in free.items()}


def typed(value: Value) -> str:
    """A value as it is trained and shown. A drawn number keeps four digits."""
    return shown(float(f"{value:.4g}")) if isinstance(value, float) else str(value)


def describe(distribution: BaseDistribution) -> str:
    """The values that an option may take, in words."""
    if isinstance(distribution, CategoricalDistribution):
        return ", ".join(map(str, distribution.choices))
    assert isinstance(distribution, FloatDistribution | IntDistribution)
    return f"{distribution.low:g} to {distribution.high:g}" + ", log scale" * distribution.log


def _among(own: float, *usual: float) -> tuple[Value, BaseDistribution]:
    return own, CategoricalDistribution(sorted({own, *usual}))
