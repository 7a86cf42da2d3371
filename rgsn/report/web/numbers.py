"""A section's data for the page's scripts: scores, curves, runs, and the text to copy."""

import math
from collections.abc import Callable
from typing import Any

from rgsn.metric import Metric
from rgsn.records import Record
from rgsn.report import cells, scores
from rgsn.report.figure import row_colour
from rgsn.report.page import comma_separated, family_data, latex
from rgsn.report.scores import Series
from rgsn.report.web.sections import Section

# Gives a run's command less its seed, and the options that are not the defaults.
Repeat = Callable[[Record], tuple[str, dict[str, str]]]


def of(section: Section, repeat: Repeat) -> dict[str, Any]:
    """Everything that page.js needs to draw `section`."""
    page, records = section.page, section.records
    kinds = {name: record for record in records for name in record.metrics}
    metrics = {name: record.metric(name) for name, record in kinds.items()}
    logged = {name: r for r in records for epoch in r.history for name in epoch}
    main = [metric.on("valid").name for r in records[:1] for metric in r.task_metrics]
    first = [section.metric.on("valid").name, *main[:1], "valid_loss", "train_loss"]
    curves = {name: logged[name].metric(name) for name in first if name in logged}
    tables = [page._replace(families=())] if page.grids else []
    tables += [page._replace(grids=[], families=[f], data=family_data([f])) for f in page.families]
    return {
        "metric": section.metric.name,
        "decimals": page.decimals,
        "metrics": {name: metric.axis for name, metric in metrics.items()},
        "curves": {name: metric.axis for name, metric in curves.items()},
        "baseline": {name: scores.baseline(metric, records) for name, metric in metrics.items()},
        "rows": [
            _row(row, repeat)
            | {"colour": row_colour(n), "runs": [_run(run, metrics, curves) for run in row.runs]}
            for n, row in enumerate(section.rows)
        ],
        "families": [[one._asdict() for one in family.differences] for family in page.families],
        "copies": [{"LaTeX": latex(t), "CSV": comma_separated(t.data, t.decimals)} for t in tables],
    }


def _row(row: Series, repeat: Repeat) -> dict[str, Any]:
    command, changed = repeat(row.runs[0]) if row.runs else ("", {})
    options = cells.options_of(row.runs[0].config) if row.runs else {}
    return {
        "label": row.label,
        "paper": row.paper,
        "command": command,
        "changed": changed,
        "options": {name: cells.shown(value) for name, value in options.items()},
    }


def _run(record: Record, metrics: dict[str, Metric], curves: dict[str, Metric]) -> dict[str, Any]:
    facts = {"recipe": record.recipe, "finished": record.finished, "data": record.data["origin"]}
    facts |= {"parameters": f"{record.parameters:,}"} | cells.flatten(record.provenance)
    facts |= {f"peak {p} memory": f"{n / 1e6:,.0f} MB" for p, n in record.peak_memory_bytes.items()}
    return {
        "seed": record.seed,
        "best": record.best_epoch,
        "seconds": record.seconds.get("total"),
        "metrics": {name: _scaled(metrics[name], value) for name, value in record.metrics.items()},
        "facts": {name: cells.shown(value) for name, value in facts.items()},
        "epochs": [epoch["epoch"] for epoch in record.history],
        "curves": {
            name: [_scaled(metric, epoch.get(name), 5) for epoch in record.history]
            for name, metric in curves.items()
        },
    }


def _scaled(metric: Metric, value: float | None, digits: int = 12) -> float | None:
    """A value as it is shown, to so many significant `digits`. JSON has no NaN."""
    if value is None or not math.isfinite(value):
        return None
    return float(f"{value * metric.scale:.{digits}g}")
