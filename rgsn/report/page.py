"""A table's content, and its forms as Markdown, LaTeX and CSV. Every name stays text in each."""

import csv
import io
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from rgsn.metric import Metric
from rgsn.report.differences import BETTER, LEVEL, WORSE, Difference, Family
from rgsn.spreadsheet import as_text

NOT_RUN, TICK = "not run", "✓"
OURS, PAPER = "Ours", "Paper"
LATEX = {character: "\\" + character for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # after a line's end, these two would be read as its options
    "*": "{*}",
    "−": "$-$",
    "×": r"$\times$",
    "±": r"$\pm$",
    "²": r"\textsuperscript{2}",
    TICK: r"\checkmark",
}
METHOD = (
    "Differences are paired by seed, with Student's t. One counts as real if its p-value, "
    f"Holm-corrected within its table, is below {LEVEL}. The intervals are not corrected, so an "
    "undecided one may exclude 0, and undecided does not mean equal. "
    "The tests cover chance in training, on one fixed split."
)


class Bold(str):
    """A cell that stands out."""


class Grid(NamedTuple):
    """Rows of text under column headings."""

    columns: list[tuple[str, list[str]]]  # in groups: OURS, PAPER, or "" for neither
    alignment: str  # l, c or r for each column
    rows: list[list[str]]
    heading: str = ""


class Page(NamedTuple):
    """A table with all that goes with it, ready to be written in any form."""

    title: str
    grids: list[Grid]
    caption: str
    notes: list[str]
    data: list[dict[str, Any]]  # the lines of the CSV file
    families: Sequence[Family] = ()
    findings: Sequence[str] = ()  # the conclusions in words, shown first
    decimals: int = 2  # of the scores


def spread(
    mean: float | None, deviation: float | None = None, *, decimals: int = 2, ran: bool = False
) -> str:
    """A cell that reads "mean ± deviation". Without a mean it says whether anything `ran`."""
    if mean is None:
        return "undefined" if ran else NOT_RUN
    return " ± ".join(f"{value:,.{decimals}f}" for value in (mean, deviation) if value is not None)


def score_caption(subject: str, metric: Metric) -> str:
    """Says how to read a table's cells, which hold `metric`."""
    return (
        f"{subject}{' in percent' if metric.percent else ''} at the best validation epoch: "
        "mean ± sample standard deviation over seeds."
        + ("" if metric.higher_is_better else " Lower is better.")
    )


def estimate(difference: Difference, family: Family) -> str:
    """A difference and its interval, for use in a sentence."""
    mean = _signed(difference.mean, family) + (" points" if family.percent else "")
    return f"{mean}, 95% interval {_interval(difference, family)}" if difference.interval else mean


def family_grid(family: Family) -> Grid:
    """A row for each tested difference."""
    rows = [
        [
            d.label,
            _signed(d.mean, family),
            _interval(d, family),
            "<0.001" if d.holm < 0.001 else f"{d.holm:.3f}",
            str(d.seeds),
            Bold(d.verdict) if d.verdict in (BETTER, WORSE) else d.verdict,
        ]
        for d in family.differences
    ]
    unit = "Points" if family.percent else "Difference"
    header = ["Comparison", unit, "95% interval", "p (Holm)", "Seeds", "Verdict"]
    return Grid([("", header)], "lrrrrl", rows)


def family_data(families: Sequence[Family]) -> list[dict[str, Any]]:
    """The lines of differences.csv."""
    return [
        {"family": family.heading, "comparison": d.label, "seeds": d.seeds, "difference": d.mean}
        | dict(zip(("low", "high"), d.interval or (None, None), strict=True))
        | {"p": d.p, "p_holm": d.holm, "verdict": d.verdict}
        for family in families
        for d in family.differences
    ]


def markdown(page: Page) -> str:
    """The page as Markdown."""
    text = _markdown_text
    parts = [f"# {text(page.title)}", "\n".join(f"- {text(line)}" for line in page.findings)]
    for grid in page.grids:
        parts += [f"## {text(grid.heading)}" * bool(grid.heading), _markdown_grid(grid)]
    notes = [f"{number}. {text(note)}" for number, note in enumerate(page.notes, start=1)]
    parts += [text(page.caption), "\n".join(notes)]
    for family in page.families:
        parts += [f"## {family.heading}", text(family.caption), _markdown_grid(family_grid(family))]
    return "\n\n".join(filter(None, [*parts, METHOD * bool(page.families)])) + "\n"


def latex(page: Page) -> str:
    """The page as LaTeX: a float for the table, and one for each family of differences."""
    title = re.sub(r"^Table \d+: ", "", page.title)  # LaTeX numbers tables itself
    lines = [r"% Needs \usepackage{amssymb,booktabs,graphicx}"]
    if page.grids:
        lines += _latex_table(f"{title}. {page.caption}", page.grids, [*page.findings, *page.notes])
    for family in page.families:
        caption = f"{title}. {family.heading}. {family.caption}"
        lines += _latex_table(caption, [family_grid(family)], [METHOD])
    return "\n".join(lines) + "\n"


def comma_separated(data: list[dict[str, Any]], decimals: int = 2) -> str:
    """The lines as CSV. Numbers keep two more decimals than the table's `decimals`."""
    kept = max(decimals, 2) + 2

    def guarded(value: Any) -> Any:
        if isinstance(value, float):  # a small p-value must not read as 0
            return round(value, kept) if abs(value) >= 10 ** (1 - kept) else float(f"{value:.2g}")
        return as_text(value) if isinstance(value, str) else value

    text, header = io.StringIO(), list(data[0]) if data else []
    lines: list[list[Any]] = [header, *([line.get(name) for name in header] for line in data)]
    csv.writer(text, lineterminator="\n").writerows(map(guarded, line) for line in lines)
    return text.getvalue()


def _signed(value: float, family: Family) -> str:
    return f"{value:+,.{family.decimals}f}".replace("-", "−")


def _interval(difference: Difference, family: Family) -> str:
    return " to ".join(_signed(end, family) for end in difference.interval or ()) or "no spread"


def _markdown_grid(grid: Grid) -> str:
    header = [
        _markdown_text(name) + " (paper)" * (group == PAPER)
        for group, names in grid.columns
        for name in names
    ]
    rules = [{"l": ":--", "c": ":-:", "r": "--:"}[side] for side in grid.alignment]
    rows = [header, rules, *(map(_markdown_text, row) for row in grid.rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in rows)


def _markdown_text(cell: str) -> str:
    escaped = re.sub(r"[\\`*_\[\]<>|&]", r"\\\g<0>", " ".join(cell.split()))
    return f"**{escaped}**" if isinstance(cell, Bold) else escaped


def _latex_table(caption: str, grids: list[Grid], notes: list[str]) -> list[str]:
    return [
        r"\begin{table*}",
        r"\centering",
        rf"\caption{{{_latex_text(caption)}}}",
        *(line for grid in grids for line in _latex_grid(grid)),
        *(rf"{{\footnotesize\raggedright {_latex_text(note)}\par}}" for note in notes),
        r"\end{table*}",
    ]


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
        *[rf"{_latex_text(grid.heading)}\par\smallskip"] * bool(grid.heading),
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
    escaped = " ".join(cell.split()).translate(str.maketrans(LATEX))
    return rf"\textbf{{{escaped}}}" if isinstance(cell, Bold) else escaped
