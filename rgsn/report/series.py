"""What the charts draw: each row's runs, with the paper's values where they are comparable."""

from typing import NamedTuple

from rgsn.records import Record
from rgsn.report import svm
from rgsn.report.comparison import Comparison
from rgsn.report.results import Results
from rgsn.report.spec import Row


class Series(NamedTuple):
    label: str
    runs: list[Record]
    paper: dict[str, list[float]]  # by metric: the mean, and the deviation if it was printed


def of_table(results: Results) -> list[Series]:
    return [
        Series(row.label, results.runs[row.name], _paper(results, row)) for row in results.spec.rows
    ]


def of_comparison(comparison: Comparison) -> list[Series]:
    cells = zip(comparison.labels, comparison.cells, strict=True)
    return [Series(label, cell.records, {}) for label, cell in cells]


def shades(rows: list[Series]) -> list[int]:
    """The rows of one model share a number."""
    models = [row.runs[0].config["model"]["name"] if row.runs else None for row in rows]
    numbers = {model: n for n, model in enumerate(dict.fromkeys(filter(None, models)))}
    return [numbers.get(model, 0) for model in models]


def _paper(results: Results, row: Row) -> dict[str, list[float]]:
    if results.beside_paper and results.spec.layout == "svm":
        printed = zip(svm.METRICS, svm.published(results, row.label), strict=True)
        return {metric.name: [value] for metric, value in printed}
    if not (results.beside_paper and row.paper):
        return {}
    valid, test = row.paper.valid, row.paper.test
    if results.spec.swapped:
        valid, test = test, valid
    return {"valid_accuracy": valid, "test_accuracy": test}
