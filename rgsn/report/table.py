"""A table's results as Markdown, LaTeX and CSV."""

import csv
import io
import re
from typing import Any

from rgsn.report.results import Results
from rgsn.report.spec import Row

NOT_RUN, TICK = "not run", "✓"
SPLITS = {"valid": "Validation", "test": "Test"}
LATEX = {character: "\\" + character for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
    TICK: r"\checkmark",
}


def markdown(results: Results) -> str:
    groups = _columns(results)
    header = [
        f"{name} (paper)" if group == "Paper" else name for group, names in groups for name in names
    ]
    rules = [{"l": ":--", "c": ":-:", "r": "--:"}[side] for side in _alignment(results)]
    rows = [[_markdown_text(cell) for cell in _cells(results, row)] for row in results.spec.rows]
    lines = [f"| {' | '.join(cells)} |" for cells in [header, rules, *rows]]
    title, caption = _markdown_text(_title(results)), _markdown_text(_caption(results))
    return "\n".join([f"# {title}", "", *lines, "", caption, ""])


def latex(results: Results) -> str:
    groups, first, spans, rules = _columns(results), 1, [], []
    for group, names in groups:
        spans.append(rf"\multicolumn{{{len(names)}}}{{c}}{{{group}}}")
        rules += [rf"\cmidrule(lr){{{first}-{first + len(names) - 1}}}"] if group else []
        first += len(names)

    def line(cells: list[str]) -> str:
        return " & ".join(map(_latex_text, cells)) + r" \\"

    return "\n".join(
        [
            r"% Needs \usepackage{amssymb,booktabs,graphicx}",
            r"\begin{table*}",
            r"\centering",
            rf"\caption{{{_latex_text(f'{_subject(results)}. {_caption(results)}')}}}",
            r"\resizebox{\linewidth}{!}{%",
            rf"\begin{{tabular}}{{{_alignment(results)}}}",
            r"\toprule",
            *([" & ".join(spans) + r" \\", " ".join(rules)] if results.beside_paper else []),
            line([name for _, names in groups for name in names]),
            r"\midrule",
            *(line(_cells(results, row)) for row in results.spec.rows),
            r"\bottomrule",
            r"\end{tabular}}",
            r"\end{table*}",
            "",
        ]
    )


def comma_separated(results: Results) -> str:
    """Numbers in columns of their own; accuracies in percent."""
    lines = []
    for row in results.spec.rows:
        runs = results.runs[row.name]
        line: dict[str, Any] = {"method": row.label, "data": results.data_title}
        line |= {mark: int(mark in row.marks) for mark in results.spec.marks}
        line |= {"seeds": len(runs), "parameters": runs[0].parameters if runs else NOT_RUN}
        for split in SPLITS:
            for name, value in zip(("mean", "std"), results.summary(row, split), strict=True):
                absent = "" if runs else NOT_RUN
                line[f"{split}_{name}"] = absent if value is None else f"{value:.4f}"
        if results.beside_paper:
            line["paper_parameters"] = row.paper.parameters
            for split in SPLITS:
                line[f"paper_{split}_mean"], line[f"paper_{split}_std"] = getattr(row.paper, split)
        lines.append({name: _spreadsheet_text(value) for name, value in line.items()})
    text = io.StringIO()
    writer = csv.DictWriter(text, list(lines[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows(lines)
    return text.getvalue()


def _columns(results: Results) -> list[tuple[str, list[str]]]:
    measures = ["Params", *SPLITS.values()]
    groups = [("", ["Method", *results.spec.marks]), ("Ours", [*measures, "Seeds"])]
    return [*groups, ("Paper", measures)] if results.beside_paper else groups


def _alignment(results: Results) -> str:
    return (
        "l"
        + "c" * len(results.spec.marks)
        + "r" * sum(len(names) for _, names in _columns(results)[1:])
    )


def _cells(results: Results, row: Row) -> list[str]:
    runs = results.runs[row.name]
    cells = [row.label, *(TICK if mark in row.marks else "" for mark in results.spec.marks)]
    cells.append(f"{runs[0].parameters:,}" if runs else NOT_RUN)
    cells += [*(_spread(*results.summary(row, split)) for split in SPLITS), str(len(runs))]
    if results.beside_paper:
        cells += [f"{row.paper.parameters:,}", *(_spread(*getattr(row.paper, s)) for s in SPLITS)]
    return cells


def _spread(mean: float | None, deviation: float | None) -> str:
    if mean is None:
        return NOT_RUN
    return f"{mean:.2f}" if deviation is None else f"{mean:.2f} ± {deviation:.2f}"


def _subject(results: Results) -> str:
    return f"{results.spec.title} on {results.data_title}"


def _title(results: Results) -> str:
    return f"{results.spec.name.replace('table', 'Table ')}: {_subject(results)}"


def _caption(results: Results) -> str:
    caption = (
        "Accuracy in percent at the best validation epoch: "
        "mean ± sample standard deviation over seeds."
    )
    setups = dict.fromkeys(_setup(record.config) for record in results.records)
    return " ".join([caption, *setups])


def _setup(config: dict[str, Any]) -> str:
    model, sampler = config["model"], config["sampler"]
    layers = f"{model['depth']} layer{'s' * (model['depth'] != 1)} of width {model['width']}"
    batches = "full batch"
    if sampler["name"] != "full":
        fanouts = "/".join(map(str, sampler["fanouts"])) + " per relation" * sampler["per_relation"]
        batches = f"batches of {sampler['batch_size']:,} with fan-outs {fanouts}"
    return (
        f"{layers}{' and a linear head' * model['head']}, {batches}, "
        f"up to {config['train']['epochs']} epochs, {config['evaluation']['protocol']} evaluation."
    )


def _markdown_text(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&]", r"\\\g<0>", text)


def _latex_text(text: str) -> str:
    return text.translate(str.maketrans(LATEX))


def _spreadsheet_text(value: Any) -> Any:
    is_formula = isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{value}" if is_formula else value
