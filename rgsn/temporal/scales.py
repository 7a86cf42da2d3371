"""The lengths of time that suit a data set: the unit of ages, and the windows of counts."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from rgsn.graph import AttributedGraph
from rgsn.temporal.timing import ALWAYS, DAY, HOUR, MINUTE, spread, timing_of

CALENDAR = (MINUTE, 10 * MINUTE, HOUR, 6 * HOUR, DAY, 7 * DAY, 30 * DAY, 90 * DAY, 365 * DAY)
WINDOWS = 5
PROBED_TIMES = 10_000  # of each table


class Scales(NamedTuple):
    """Chosen from the times before validation begins."""

    unit: float  # of ages
    windows: list[float]  # in which rows are counted
    summed: list[float]  # those in which their columns are summed too

    @staticmethod
    def fit(graph: AttributedGraph) -> "Scales":
        """Windows between the data's resolution and its span, and the label's own horizon."""
        timing = timing_of(graph)
        parts = [*graph.times.values(), *(table.times for table in graph.edge_tables.values())]
        arrays = (part.numpy() for part in parts if part is not None)
        early = (torch.from_numpy(t[(t < timing.valid_from) & (t > ALWAYS)]) for t in arrays)
        times = torch.cat([spread(part, PROBED_TIMES) for part in early]).unique()
        gaps = times.diff()
        gaps = gaps[gaps > 1e-12 * times[1:].abs()]  # not the step that `known_after: 0` makes
        step = float(gaps.min()) if len(gaps) else 1.0
        span = timing.valid_from - float(times[len(times) // 100]) if len(times) else step
        ladder = CALENDAR if timing.dated else [4.0**power for power in range(-16, 32)]
        windows = [window for window in ladder if step <= window <= span / 2][-WINDOWS:] or [step]
        main = timing.horizon or windows[len(windows) // 2]
        summed = [main, min((w for w in windows if w >= 3 * main), default=4 * main)]
        return Scales(windows[0], sorted({*windows, *summed}), summed)

    def age(self, at: Tensor, times: Tensor) -> Tensor:
        """The logarithm of the time since `times`, as float32; NaN for a static row."""
        return ((at - times) / self.unit).log1p().float().nan_to_num(math.nan, math.nan)
