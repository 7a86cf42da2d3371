"""Table 6: a column for each model, and a row for each score and share of training nodes."""

import statistics
from typing import Any

from rgsn.records import Record
from rgsn.report.differences import Scores
from rgsn.report.metric import Metric
from rgsn.report.page import NOT_RUN, OURS, PAPER, Bold, Grid, Page, spread
from rgsn.report.results import Results

SHARES = (20, 40, 60, 80)
LINES = [(average, share) for average in ("macro", "micro") for share in SHARES]
METRICS = [Metric(f"svm_{average}_f1_{share}") for average, share in LINES]
MARKED = 3
CAPTION = (
    "F1 in percent of a linear SVM trained on the stated share of the test nodes' embeddings "
    "and scored on the rest: mean ± sample standard deviation over seeds, each the mean of ten "
    "splits. Each row's top three are bold."
)
Column = list[tuple[float | None, float | None]]  # a mean and a deviation for each of LINES


def page(results: Results) -> Page:
    spec = results.spec
    ours = {row.label: [m.summary(results.runs[row.name]) for m in METRICS] for row in spec.rows}
    seeds = {row.label: len(results.runs[row.name]) for row in spec.rows}
    printed = spec.svm[results.dataset] if results.beside_paper else {}
    grids = [_grid(ours, OURS if printed else "")]
    grids[0].rows.append(["Seeds", "", *map(str, seeds.values())])
    if printed:
        grids.append(
            _grid({label: [(v, None) for v in values] for label, values in printed.items()}, PAPER)
        )

    data: list[dict[str, Any]] = []
    for label, column in ours.items():
        for index, ((average, share), (mean, deviation)) in enumerate(
            zip(LINES, column, strict=True)
        ):
            line = {
                "method": label,
                "data": results.data_title,
                "metric": f"{average}_f1",
                "train_percent": share,
            }
            line |= {
                "seeds": seeds[label],
                "mean": NOT_RUN if mean is None else mean,
                "std": deviation,
            }
            if printed:
                line["paper"] = published(results, label)[index]
            data.append(line)
    families = results.families(
        "Macro-F1, averaged over the four shares",
        {row: _mean_macro_f1(runs) for row, runs in results.runs.items()},
    )
    title = spec.heading(results.data_title)
    return Page(title, grids, CAPTION, spec.notes * bool(printed), data, families)


def published(results: Results, label: str) -> list[float]:
    """The paper's value for each of METRICS."""
    printed = results.spec.svm[results.dataset]
    return printed.get(label) or printed[f"{label} repro"]


def _mean_macro_f1(runs: list[Record]) -> Scores:
    shares = [metric.scores(runs) for metric in METRICS[: len(SHARES)]]
    return {seed: statistics.mean(scores[seed] for scores in shares) for seed in shares[0]}


def _grid(columns: dict[str, Column], heading: str) -> Grid:
    rows = []
    for (average, share), *cells in zip(LINES, *columns.values(), strict=True):
        # Ranked as they are shown, so that two cells that read the same are marked alike.
        best = sorted((round(mean, 2) for mean, _ in cells if mean is not None), reverse=True)[
            :MARKED
        ]
        shown = [
            Bold(spread(*cell))
            if cell[0] is not None and round(cell[0], 2) in best
            else spread(*cell)
            for cell in cells
        ]
        rows.append([f"{average.title()}-F1", f"{share}%", *shown])
    return Grid([("", ["Metric", "Train", *columns])], "lr" + "r" * len(columns), rows, heading)
