"""Tables 3 to 5: a row for each model, with its validation and test accuracy."""

from typing import Any

from rgsn.report.metric import SPLITS, Metric, notes_on_accuracy
from rgsn.report.page import NOT_RUN, OURS, PAPER, TICK, Grid, Page, spread
from rgsn.report.results import Results
from rgsn.report.spec import Row

TESTED = Metric("test_accuracy")
CAPTION = (
    "Accuracy in percent at the best validation epoch: mean ± sample standard deviation over seeds."
)


def page(results: Results) -> Page:
    spec, measures = results.spec, ["Params", *SPLITS.values()]
    columns = [("", ["Method", *spec.marks]), (OURS, [*measures, "Seeds"])]
    columns += [(PAPER, measures)] * results.beside_paper
    alignment = "l" + "c" * len(spec.marks) + "r" * sum(len(names) for _, names in columns[1:])
    setups = {_setup(record.config) for record in results.records}
    return Page(
        spec.heading(results.data_title),
        [Grid(columns, alignment, [_cells(results, row) for row in spec.rows])],
        " ".join([CAPTION, *(setups if len(setups) == 1 else [])]),
        spec.notes * results.beside_paper + notes_on_accuracy(results.records),
        [_data(results, row) for row in spec.rows],
        results.families(TESTED.words, {row: TESTED.scores(r) for row, r in results.runs.items()}),
    )


def _cells(results: Results, row: Row) -> list[str]:
    runs = results.runs[row.name]
    cells = [row.label, *(TICK if mark in row.marks else "" for mark in results.spec.marks)]
    cells.append(f"{runs[0].parameters:,}" if runs else NOT_RUN)
    cells += [
        *(spread(*results.summary(row, f"{split}_accuracy")) for split in SPLITS),
        str(len(runs)),
    ]
    if results.beside_paper and row.paper:
        cells += [f"{row.paper.parameters:,}", spread(*row.paper.valid), spread(*row.paper.test)]
    return cells


def _data(results: Results, row: Row) -> dict[str, Any]:
    runs = results.runs[row.name]
    line: dict[str, Any] = {"method": row.label, "data": results.data_title}
    line |= {mark: int(mark in row.marks) for mark in results.spec.marks}
    line |= {"seeds": len(runs), "parameters": runs[0].parameters if runs else NOT_RUN}
    for split in SPLITS:
        summary = results.summary(row, f"{split}_accuracy") if runs else (NOT_RUN, NOT_RUN)
        line[f"{split}_mean"], line[f"{split}_std"] = summary
    if results.beside_paper and row.paper:
        line["paper_parameters"] = row.paper.parameters
        for split in SPLITS:
            line[f"paper_{split}_mean"], line[f"paper_{split}_std"] = getattr(row.paper, split)
    return line


def _setup(config: dict[str, Any]) -> str:
    model, sampler = config["model"], config["sampler"]
    layers = f"{model['depth']} layer{'s' * (model['depth'] != 1)} of width {model['width']}"
    batches = "full batch" if sampler["name"] == "full" else f"the {sampler['name']} sampler"
    if sampler["name"] == "neighbour":
        fanouts = "/".join(map(str, sampler["fanouts"])) + " per relation" * sampler["per_relation"]
        batches = f"batches of {sampler['batch_size']:,} with fan-outs {fanouts}"
    return (
        f"{layers}{' and a linear head' * model['head']}, {batches}, "
        f"up to {config['train']['epochs']} epochs, {config['evaluation']['protocol']} evaluation."
    )
