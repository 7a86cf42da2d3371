"""The page's sections, and the numbers that its charts draw."""

import math
import statistics
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from rgsn.records import Record
from rgsn.report import cells, effects, series
from rgsn.report.comparison import Comparison, Design
from rgsn.report.metric import Metric
from rgsn.report.page import NOT_RUN, Page
from rgsn.report.series import Series

TABLES, COMPARISONS, RUNS, GRAPHS = "The paper's tables", "Comparisons", "Your runs", "Graphs"
CURVES = ("valid_accuracy", "valid_loss", "train_loss")


class Section(NamedTuple):
    group: str
    name: str
    dataset: str
    page: Page
    rows: Sequence[Series] = ()
    metric: str = "test_accuracy"  # the one that is shown first
    picture: bytes = b""  # a PNG

    @property
    def runs(self) -> int:
        return sum(len(row.runs) for row in self.rows)

    @property
    def status(self) -> str:
        if not self.runs:
            return NOT_RUN * any(NOT_RUN in row for grid in self.page.grids for row in grid.rows)
        gaps = [
            statistics.mean(Metric(name).scores(row.runs).values()) - printed[0]
            for row in self.rows
            for name, printed in row.paper.items()
            if row.runs
        ]
        status = f"{self.runs:,} run{'s' * (self.runs > 1)}"
        if gaps:
            status += f", {min(gaps):+.1f} to {max(gaps):+.1f} points from the paper"
        return status.replace("-", "−")

    def numbers(self) -> dict[str, Any]:
        records = [record for row in self.rows for record in row.runs]
        names = dict.fromkeys(name for record in records for name in record.metrics)
        shades = series.shades(list(self.rows))
        return {
            "metric": self.metric,
            "axes": {name: Metric(name).axis for name in (*names, *CURVES)},
            "metrics": list(names),
            "curves": [c for c in CURVES if any(c in e for r in records for e in r.history)],
            "rows": [_row(row) | {"shade": n} for row, n in zip(self.rows, shades, strict=True)],
            "families": [
                [difference._asdict() for difference in family.differences]
                for family in self.page.families
            ],
        }


def of_comparison(group: str, name: str, comparison: Comparison, page: Page) -> Section:
    rows = series.of_comparison(comparison)
    return Section(group, name, comparison.dataset, page, rows, comparison.design.metric)


def of_runs(records: list[Record]) -> Iterator[Section]:
    """A section for each graph. Runs from older code get rows of their own."""
    for runs in cells.by_dataset(records).values():
        for age, version in enumerate(cells.by_fingerprint(runs)):
            rows, notes = cells.discover(version, by_code=True)
            name = "Runs" if age == 0 else "Earlier runs"
            notes += ["The data has changed since these runs."] * bool(age)
            comparison = Comparison(Design(name, notes=notes + cells.left_out(version, rows)), rows)
            yield of_comparison(RUNS, name, comparison, effects.page(comparison))


def _row(row: Series) -> dict[str, Any]:
    config = cells.flatten(row.runs[0].config) if row.runs else {}
    return {
        "label": row.label,
        "paper": row.paper,
        "options": {name: cells.shown(value) for name, value in config.items() if name != "seed"},
        "runs": [_run(record) for record in row.runs],
    }


def _run(record: Record) -> dict[str, Any]:
    memory = {
        f"peak {part} memory": f"{n / 1e6:,.0f} MB" for part, n in record.peak_memory_bytes.items()
    }
    facts = {"recipe": record.recipe, "finished": record.finished, "data": record.data["origin"]}
    facts |= {"parameters": f"{record.parameters:,}"} | cells.flatten(record.provenance) | memory
    return {
        "seed": record.seed,
        "best": record.best_epoch,
        "seconds": record.seconds.get("total"),
        "metrics": {name: _scaled(name, value) for name, value in record.metrics.items()},
        "facts": {name: cells.shown(value) for name, value in facts.items()},
        "epochs": [epoch["epoch"] for epoch in record.history],
        "curves": {c: [_scaled(c, epoch.get(c)) for epoch in record.history] for c in CURVES},
    }


def _scaled(metric: str, value: float | None) -> float | None:
    if value is None or not math.isfinite(value):
        return None
    return round(value, 4) if metric.endswith("loss") else round(100 * value, 3)
