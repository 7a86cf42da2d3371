"""The as-of columns of one meta-path: counts, recency, and means, sums and extremes of its rows."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from rgsn import ops
from rgsn.ops import temporal
from rgsn.ops.temporal import Span, Timeline
from rgsn.temporal.columns import Columns, Owner
from rgsn.temporal.history import History, take
from rgsn.temporal.plan import Path
from rgsn.temporal.scales import Scales
from rgsn.temporal.timing import DAY, Seeds

# Each mean's name, and the weight that a row keeps for every later time with a row.
NEAR_MEANS = {
    "last": 0.0,
    **{f"half-life {rows:g}": 0.5 ** (1 / rows) for rows in (1.5, 6, 24)},
    "mean": 1.0,
}
FAR_MEANS = {name: NEAR_MEANS[name] for name in ("half-life 1.5", "half-life 24")}
CYCLES = {"year": 365.2425 * DAY, "week": 7 * DAY, "day": DAY}
OWN_WIDTH, NEAR_WIDTH, FAR_WIDTH = 128, 32, 16  # the columns that are taken of one table
PART, GPU_PART = 2**17, 2**24  # instances and examples that are summarised at once

Name = tuple[str, str]  # what a column is about, and which statistic of that it is
Block = tuple[list[Name], Tensor]  # some columns, and their values for each example


class Reader:
    """Computes columns for any examples of one graph.

    Args:
        columns: those that were fitted so far. Any that are missing are fitted and added.
    """

    def __init__(
        self, history: History, scales: Scales, columns: dict[tuple[Owner, int], Columns]
    ) -> None:
        self.history, self.scales, self.columns = history, scales, columns
        self.matrices: dict[tuple[Owner, int], Tensor] = {}

    def read(self, path: Path, seeds: Seeds) -> Iterator[Block]:
        """The columns of `path` for these examples. NaN stands where there is nothing to see."""
        history, nodes, rows, linked = self.history, seeds.nodes, seeds.nodes, seeds.until
        for relation in path.anchor:
            line = history.timeline(relation)
            last = line.until(nodes, seeds.until).last
            nodes, rows = (take(part, last, -1).long() for part in (line.sources, line.rows))
            linked = take(line.times, last)
        if path.steps:
            yield self._in_parts(path, nodes, seeds.until)
            return
        node_type = path.anchor[-1][0] if path.anchor else history.timing.entity
        yield [("exists", "")], (nodes >= 0).float()[:, None]
        if (times := history.graph.times.get(node_type)) is not None:
            ages = self.scales.age(seeds.at, take(times.to(nodes.device), nodes))
            yield [("age", "")], ages[:, None]
        width = OWN_WIDTH if not path.anchor else FAR_WIDTH if path.rank else NEAR_WIDTH
        yield from self._own(node_type, width, nodes, seeds.at)
        if path.anchor:
            yield [("age", "of the link")], self.scales.age(seeds.at, linked)[:, None]
            yield from self._own(path.anchor[-1], width, rows, seeds.at)
        else:
            yield from self._moment(seeds)

    def _table(self, owner: Owner, width: int) -> tuple[Columns, Tensor]:
        if (owner, width) not in self.columns:
            self.columns[owner, width] = Columns.fit(self.history, owner, width)
        if (owner, width) not in self.matrices:
            self.matrices[owner, width] = self.columns[owner, width].matrix(self.history)
        return self.columns[owner, width], self.matrices[owner, width]

    def _own(self, owner: Owner, width: int, rows: Tensor, at: Tensor) -> Iterator[Block]:
        """One row's columns, and how far each of its dates lies before the example's time."""
        fitted, x = self._table(owner, width)
        x = take(x, rows)
        yield [(column.name, "") for column in fitted.columns], x
        for index, column in enumerate(fitted.columns):
            if column.kind == "date" and self.history.timing.dated:
                since = (at - column.unscaled(x[:, index])) / self.scales.summed[0]
                yield (
                    [(column.name, "time since")],
                    since.asinh().nan_to_num(math.nan, math.nan, math.nan).float()[:, None],
                )

    def _moment(self, seeds: Seeds) -> Iterator[Block]:
        """The example's place in the calendar, and the age of a frozen database."""
        yield [("age of the data", "")], self.scales.age(seeds.at, seeds.until)[:, None]
        for cycle, length in CYCLES.items() if self.history.timing.dated else []:
            if length <= 2 * self.scales.windows[-1]:
                angles = seeds.at % length * (2 * math.pi / length)
                waves = torch.stack([angles.sin(), angles.cos()], dim=1).float()
                yield [(f"time of {cycle}", "sin"), (f"time of {cycle}", "cos")], waves

    def _in_parts(self, path: Path, nodes: Tensor, until: Tensor) -> Block:
        """All of a path's summaries. A part at a time, so that the passes over it stay in cache."""
        out, size = None, PART if nodes.is_cpu else GPU_PART
        for queries, line, span in self.history.timeline(*path.steps).in_parts(nodes, until, size):
            found = self._summaries(path, line, span, nodes[queries] < 0, until[queries])
            names, blocks = zip(*found, strict=True)
            rows = torch.cat(blocks, dim=1)
            out = ops.empty(rows, len(nodes), rows.shape[1]) if out is None else out
            out.index_copy_(0, queries, rows)
        assert out is not None
        return [name for part in names for name in part], out

    def _summaries(
        self, path: Path, line: Timeline, span: Span, absent: Tensor, until: Tensor
    ) -> Iterator[Block]:
        scales, near = self.scales, path.rank <= 1
        windows = scales.windows if near else scales.summed
        before = {window: line.cut(span, until - window) for window in windows}
        counts = torch.stack([span.counts, *(span.ends - old.ends for old in before.values())], 1)
        names = [("count", ""), *(("count", self._within(window)) for window in windows)]
        yield names, counts.float().log1p_().masked_fill_(absent[:, None], math.nan)
        ends = torch.stack([span.last, span.starts.where(span.counts > 0, -1)], dim=1)
        ages = scales.age(until[:, None], take(line.times, ends))
        yield [("age", "of the last"), ("age", "of the first")], ages
        for owner, rows in (path.steps[-1][0], line.sources), (path.steps[-1], line.rows):
            fitted, x = self._table(owner, NEAR_WIDTH if near else FAR_WIDTH)
            if not fitted.columns:
                continue
            if near and len(rows) <= len(x):  # one gather for all the passes
                x, rows = x.index_select(0, rows), torch.arange(len(rows), device=x.device).int()
            means = NEAR_MEANS if near else FAR_MEANS
            values = temporal.running_means(x, rows, line.times, span, list(means.values()))
            yield [(c.name, mean) for mean in means for c in fitted.columns], values.flatten(1)
            if near:
                yield from self._totals(fitted, x, rows, line, span, before)

    def _totals(
        self,
        fitted: Columns,
        x: Tensor,
        rows: Tensor,
        line: Timeline,
        span: Span,
        before: dict[float, Span],
    ) -> Iterator[Block]:
        """The extremes of the numbers, and the sums of the numbers and the flags."""
        columns = list(enumerate(fitted.columns))
        if numbers := {i: c.name for i, c in columns if c.kind == "numeric"}:
            for word, sign in ("max", 1), ("min", -1):
                extremes = temporal.running_maxima(x[:, list(numbers)].mul_(sign), rows, span)
                yield [(name, word) for name in numbers.values()], extremes.mul_(sign)
        if not (added := {i: c for i, c in columns if c.kind in ("numeric", "flag")}):
            return
        amounts = torch.stack([c.amounts(x[:, index]) for index, c in added.items()], dim=1)
        totals = temporal.running_sums(amounts, rows, line.times, span)
        yield [(column.name, "sum") for column in added.values()], totals.float().asinh_()
        for window in self.scales.summed:
            recent = totals - temporal.running_sums(amounts, rows, line.times, before[window])
            names = [(column.name, f"sum {self._within(window)}") for column in added.values()]
            yield names, recent.float().asinh_()

    def _within(self, window: float) -> str:
        return f"in the last {self.history.timing.show_duration(window)}"
