"""A table's content, and its forms as Markdown, LaTeX and CSV. Every name stays text in each."""

import csv
import io
import re
from typing import Any, NamedTuple

NOT_RUN, TICK = "not run", "✓"
OURS, PAPER = "Ours", "Paper"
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


class Bold(str):
    """A cell that stands out."""


class Grid(NamedTuple):
    columns: list[tuple[str, list[str]]]  # in groups: OURS, PAPER, or "" for neither
    alignment: str  # l, c or r for each column
    rows: list[list[str]]
    heading: str = ""


class Page(NamedTuple):
    title: str
    grids: list[Grid]
    caption: str
    notes: list[str]
    data: list[dict[str, Any]]  # the same numbers, a column each


def spread(mean: float | None, deviation: float | None = None) -> str:
    if mean is None:
        return NOT_RUN
    return f"{mean:.2f}" if deviation is None else f"{mean:.2f} ± {deviation:.2f}"


def markdown(page: Page) -> str:
    def text(cell: str) -> str:
        escaped = re.sub(r"[\\`*_\[\]<>|&]", r"\\\g<0>", cell)
        return f"**{escaped}**" if isinstance(cell, Bold) else escaped

    parts = [f"# {text(page.title)}"]
    for grid in page.grids:
        header = [
            text(name) + " (paper)" * (group == PAPER)
            for group, names in grid.columns
            for name in names
        ]
        rules = [{"l": ":--", "c": ":-:", "r": "--:"}[side] for side in grid.alignment]
        rows = [header, rules, *(map(text, row) for row in grid.rows)]
        parts += [f"## {grid.heading}"] * bool(grid.heading)
        parts.append("\n".join(f"| {' | '.join(cells)} |" for cells in rows))
    notes = [f"{number}. {text(note)}" for number, note in enumerate(page.notes, start=1)]
    return "\n\n".join(filter(None, [*parts, text(page.caption), "\n".join(notes)])) + "\n"


def latex(page: Page) -> str:
    caption = f"{page.title.partition(': ')[2]}. {page.caption}"  # LaTeX numbers tables itself
    return "\n".join(
        [
            r"% Needs \usepackage{amssymb,booktabs,graphicx}",
            r"\begin{table*}",
            r"\centering",
            rf"\caption{{{_latex_text(caption)}}}",
            *(line for grid in page.grids for line in _latex_grid(grid)),
            *(rf"{{\footnotesize\raggedright {_latex_text(note)}\par}}" for note in page.notes),
            r"\end{table*}",
            "",
        ]
    )


def comma_separated(page: Page) -> str:
    def guarded(value: Any) -> Any:
        is_formula = isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r"))
        return f"'{value}" if is_formula else round(value, 4) if isinstance(value, float) else value

    text = io.StringIO()
    writer = csv.DictWriter(text, list(page.data[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows({name: guarded(value) for name, value in line.items()} for line in page.data)
    return text.getvalue()


def _latex_grid(grid: Grid) -> list[str]:
    first, spans, rules = 1, [], []
    for group, names in grid.columns:
        spans.append(rf"\multicolumn{{{len(names)}}}{{c}}{{{group}}}")
        rules += [rf"\cmidrule(lr){{{first}-{first + len(names) - 1}}}"] if group else []
        first += len(names)

    def line(cells: list[str]) -> str:
        return " & ".join(map(_latex_text, cells)) + r" \\"

    grouped = any(group == PAPER for group, _ in grid.columns)
    return [
        *[rf"{grid.heading}\par\smallskip"] * bool(grid.heading),
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{grid.alignment}}}",
        r"\toprule",
        *([" & ".join(spans) + r" \\", " ".join(rules)] if grouped else []),
        line([name for _, names in grid.columns for name in names]),
        r"\midrule",
        *map(line, grid.rows),
        r"\bottomrule",
        r"\end{tabular}}\par\medskip",
    ]


def _latex_text(cell: str) -> str:
    escaped = cell.translate(str.maketrans(LATEX))
    return rf"\textbf{{{escaped}}}" if isinstance(cell, Bold) else escaped
