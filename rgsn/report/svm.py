"""Table 6: a column for each model, and a row for each score and share of training nodes."""

import statistics

from rgsn.records import Record
from rgsn.report import scores
from rgsn.report.methods import NOTHING_RUN
from rgsn.report.page import NOT_RUN, OURS, PAPER, Bold, Grid, Page, spread
from rgsn.report.results import Results
from rgsn.report.scores import Scores, Summary
from rgsn.report.spec import SVM_LINES, SVM_METRICS

MARKED = 3
SCORE = (
    "F1 in percent of a linear SVM trained on the stated share of the test nodes' embeddings "
    "and scored on the rest"
)
SPREAD = "mean ± sample standard deviation over seeds, each the mean of ten splits"
BOLD = "Each row's top three are bold."


def page(results: Results) -> Page:
    """Our table and, if the runs are on the paper's data, the paper's below it."""
    spec, rows, title = results.spec, results.series, results.data_title
    ours = {row.label: [scores.summary(m, row.runs) for m in SVM_METRICS] for row in rows}
    printed = spec.svm[results.dataset] if results.beside_paper else {}
    grids = [_grid(ours, OURS if printed else "")]
    grids[0].rows.append(["Seeds", "", *(str(len(row.runs)) for row in rows)])
    if printed:
        grids.append(_grid({name: [(v, None) for v in vs] for name, vs in printed.items()}, PAPER))
    data = [
        {"method": row.label, "data": title, "metric": f"{average}_f1", "train_percent": share}
        | {"seeds": len(row.runs), "mean": NOT_RUN if mean is None else mean, "std": deviation}
        | ({"paper": row.paper[metric.name][0]} if printed else {})
        for row in rows
        for (average, share), metric, (mean, deviation) in zip(
            SVM_LINES, SVM_METRICS, ours[row.label], strict=True
        )
    ]
    families = results.families(
        "Macro-F1, averaged over the four shares",
        {row: _mean_macro_f1(runs) for row, runs in results.runs.items()},
    )
    caption = f"{SCORE}: {SPREAD}." if results.records else f"{NOTHING_RUN} Scores are {SCORE}."
    notes = spec.notes if printed else []
    return Page(spec.heading(title), grids, f"{caption} {BOLD}", notes, data, families)


def _mean_macro_f1(runs: list[Record]) -> Scores:
    shares = [scores.by_seed(metric, runs) for metric in SVM_METRICS if "macro" in metric.name]
    return {seed: statistics.mean(share[seed] for share in shares) for seed in shares[0]}


def _grid(columns: dict[str, list[Summary]], heading: str) -> Grid:
    rows = []
    for (average, share), *cells in zip(SVM_LINES, *columns.values(), strict=True):
        # Ranked as they are shown, so that two cells that read the same are marked alike.
        best = sorted(round(mean, 2) for mean, _ in cells if mean is not None)[-MARKED:]
        shown = [
            Bold(spread(mean, sd)) if mean and round(mean, 2) in best else spread(mean, sd)
            for mean, sd in cells
        ]
        rows.append([f"{average.title()}-F1", f"{share}%", *shown])
    return Grid([("", ["Metric", "Train", *columns])], "lr" + "r" * len(columns), rows, heading)
