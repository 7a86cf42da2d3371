"""Tables 3 to 5: a row for each method, with its validation and test score."""

from typing import Any

from rgsn.metric import Metric
from rgsn.report import scores
from rgsn.report.page import NOT_RUN, OURS, PAPER, TICK, Grid, Page, score_caption, spread
from rgsn.report.results import Results
from rgsn.report.spec import Row

MEASURES = ["Params", "Validation", "Test"]
NOTHING_RUN = "No row has been run on this data."


def page(results: Results) -> Page:
    """The table, with the paper's columns if the runs are on the paper's data."""
    spec, metric, records = results.spec, results.metric, results.records
    decimals, splits = scores.decimals(metric, results.series), scores.both_splits(metric)
    columns = [("", ["Method", *spec.marks]), (OURS, [*MEASURES, "Seeds"])]
    if results.beside_paper:
        columns.append((PAPER, MEASURES))
    width = sum(len(names) for _, names in columns)
    rows, data = map(list, zip(*(_row(results, row, decimals) for row in spec.rows), strict=True))
    trivial = {one.split: scores.baseline(one, records) for one in splits}
    if None not in trivial.values():
        cells = [scores.BASELINE, *[""] * len(spec.marks), ""]
        cells += [spread(value, decimals=decimals) for value in trivial.values()]
        rows.append(cells + [""] * (width - len(cells)))
        data = [line | {f"baseline_{s}": value for s, value in trivial.items()} for line in data]
    tested = {row: scores.by_seed(metric, runs) for row, runs in results.runs.items()}
    return Page(
        spec.heading(results.data_title),
        [Grid(columns, ("l" + "c" * len(spec.marks)).ljust(width, "r"), rows)],
        _caption(results, metric),
        (spec.notes if results.beside_paper else []) + scores.notes(metric, records),
        data,
        results.families(metric.words, tested, decimals),
        scores.not_above_baseline(metric, results.series),
        decimals,
    )


def _row(results: Results, row: Row, decimals: int) -> tuple[list[str], dict[str, Any]]:
    """A row's cells as they are shown, and its line of the CSV file."""
    runs, metric = results.runs[row.name], results.metric
    marks = {mark: int(mark in row.marks) for mark in results.spec.marks}
    cells = [row.label, *(TICK if on else "" for on in marks.values())]
    cells.append(f"{runs[0].parameters:,}" if runs else NOT_RUN)
    line: dict[str, Any] = {"method": row.label, "data": results.data_title} | marks
    if metric.name != "test_accuracy":
        line["metric"] = metric.unsplit.name
    line |= {"seeds": len(runs), "parameters": runs[0].parameters if runs else NOT_RUN}
    for one in scores.both_splits(metric):
        summary = scores.summary(one, runs)
        cells.append(spread(*summary, decimals=decimals, ran=bool(runs)))
        line[f"{one.split}_mean"], line[f"{one.split}_std"] = summary if runs else (NOT_RUN,) * 2
    cells.append(str(len(runs)))
    if results.beside_paper and (paper := row.paper):
        cells += [f"{paper.parameters:,}", spread(*paper.valid), spread(*paper.test)]
        line["paper_parameters"] = paper.parameters
        line["paper_valid_mean"], line["paper_valid_std"] = paper.valid
        line["paper_test_mean"], line["paper_test_std"] = paper.test
    return cells, line


def _caption(results: Results, metric: Metric) -> str:
    if not results.records:
        printed = " The paper's columns are its accuracy in percent: mean ± standard deviation."
        return NOTHING_RUN + (printed if results.beside_paper else "")
    caption = score_caption(metric.unsplit.words, metric)
    setups = {_setup(record.config) for record in results.records}
    return f"{caption} {setups.pop()}" if len(setups) == 1 else caption


def _setup(config: dict[str, Any]) -> str:
    model, sampler, epochs = config["model"], config["sampler"], config["train"]["epochs"]
    layers = f"{model['depth']} layer{'s' * (model['depth'] != 1)} of width {model['width']}"
    batches = "full batch" if sampler["name"] == "full" else f"the {sampler['name']} sampler"
    if sampler["name"] == "neighbour":
        fanouts = "/".join(map(str, sampler["fanouts"])) + " per relation" * sampler["per_relation"]
        batches = f"batches of {sampler['batch_size']:,} with fan-outs {fanouts}"
    return (
        f"{layers}{' and a linear head' * model['head']}, {batches}, "
        f"up to {epochs} epoch{'s' * (epochs != 1)}, {config['evaluation']['protocol']} evaluation."
    )
