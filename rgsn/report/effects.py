"""A comparison's page: its cells, their differences and, for a full factorial, its effects."""

import math
from itertools import combinations
from typing import Any

from rgsn.errors import SettingError
from rgsn.report import scores
from rgsn.report.comparison import ALL, FIRST, Comparison
from rgsn.report.differences import (
    BETTER,
    IDENTICAL,
    UNDECIDED,
    WORSE,
    Difference,
    Family,
    judge,
    paired,
)
from rgsn.report.page import NOT_RUN, TICK, Grid, Page, estimate, score_caption, spread
from rgsn.report.scores import Scores

MOST_PAIRS = 5_000
LONGEST_LABEL = 45
MOST_FINDINGS = 12
MAIN_EFFECTS, INTERACTIONS = "Main effects", "Interactions"
EFFECTS = {BETTER: "Helps", WORSE: "Hurts", UNDECIDED: "Undecided", IDENTICAL: "Changes nothing"}


def page(comparison: Comparison) -> Page:
    """The comparison's table, its tests, and their verdicts in words."""
    design, metric, rows = comparison.design, comparison.metric, comparison.series
    by_row = [scores.by_seed(metric, row.runs) for row in rows]
    decimals = scores.decimals(metric, rows)
    main, interactions = _effects(comparison, by_row) if _is_factorial(comparison) else ([], [])
    parts = [
        (MAIN_EFFECTS, "each averaged over all settings of the other factors", main),
        (INTERACTIONS, "the first factor's effect with the second less that without", interactions),
        ("Differences", "the first less the second", _pairs(comparison, by_row)),
    ]
    families = [
        Family(heading, f"{metric.words}, {what}.", judged, metric.percent, decimals)
        for heading, what, found in parts
        if (judged := judge(found, not metric.higher_is_better))
    ]
    grid, data = _grid(comparison, decimals)
    notes = [*design.notes, *design.notes_on.get(comparison.dataset, [])]
    notes += scores.notes(metric, comparison.records) + _warnings(comparison)
    named = zip(rows, _short_labels(comparison), strict=True)
    findings = scores.not_above_baseline(metric, [row._replace(label=n) for row, n in named])
    findings += _findings(families[0]) if families else []
    findings += [line for f in families if f.heading == INTERACTIONS for line in _caveat(f)]
    title, caption = f"{design.title} on {comparison.data_title}", score_caption("Scores", metric)
    return Page(title, [grid], caption, notes, data, families, findings, decimals)


def _grid(comparison: Comparison, decimals: int) -> tuple[Grid, list[dict[str, Any]]]:
    """A row for each cell as it is shown, and its line of the CSV file."""
    factors, marks, names = comparison.factors, comparison.marks, comparison.names
    metrics, words = scores.both_splits(comparison.metric), comparison.design.labels
    rows, data, title = [], [], comparison.data_title
    for number, (levels, runs) in enumerate(comparison.cells, start=1):
        settings = [
            TICK * (level == factors[f][1]) if f in marks else words.get(level, level)
            for f, level in levels.items()
        ]
        summaries = {one.name: scores.summary(one, runs) for one in metrics}
        size = f"{runs[0].parameters:,}" if runs else NOT_RUN
        spreads = [spread(*s, decimals=decimals, ran=bool(runs)) for s in summaries.values()]
        rows.append([str(number), *settings, size, *spreads, str(len(runs))])
        line: dict[str, Any] = {"row": number} | levels | {"data": title, "seeds": len(runs)}
        line["parameters"] = runs[0].parameters if runs else NOT_RUN
        for name, summary in summaries.items():
            line[f"{name}_mean"], line[f"{name}_std"] = summary if runs else (NOT_RUN, NOT_RUN)
        data.append(line)
    trivial = {f"baseline_{m.name}": scores.baseline(m, comparison.records) for m in metrics}
    if None not in trivial.values():
        values = [spread(value, decimals=decimals) for value in trivial.values()]
        rows.append(["", scores.BASELINE, *[""] * len(factors), *values, ""])
        data = [line | trivial for line in data]
    header = ["Row", *names.values(), "Params", *(one.words for one in metrics), "Seeds"]
    alignment = "r" + "".join("c" if f in marks else "l" for f in factors)
    return Grid([("", header)], alignment.ljust(len(header), "r"), rows), data


def _is_factorial(comparison: Comparison) -> bool:
    sizes = [len(levels) for levels in comparison.factors.values()]
    return len(sizes) > 1 and math.prod(sizes) == len(comparison.cells)


def _effects(
    comparison: Comparison, by_row: list[Scores]
) -> tuple[list[Difference | None], list[Difference | None]]:
    """The main effects and the two-way interactions of a full factorial."""
    factors, names, marks = comparison.factors, comparison.names, comparison.marks

    def at(wanted: dict[str, str]) -> list[Scores]:
        cells = zip(comparison.cells, by_row, strict=True)
        return [of for cell, of in cells if wanted.items() <= cell.levels.items()]

    main = [
        paired(marks.get(f, f"{names[f]}={level} against {base}"), at({f: level}), at({f: base}))
        for f, (base, *others) in factors.items()
        for level in others
    ]
    interactions = []
    switches = {f: levels for f, levels in factors.items() if len(levels) == 2}
    for (f, (f_off, f_on)), (g, (g_off, g_on)) in combinations(switches.items(), 2):
        alike = at({f: f_on, g: g_on}) + at({f: f_off, g: g_off})
        unlike = at({f: f_on, g: g_off}) + at({f: f_off, g: g_on})
        # Each side is a mean of two corners, and the difference of two effects needs their sums.
        sides = ([{n: 2 * v for n, v in of.items()} for of in side] for side in (alike, unlike))
        label = " × ".join(marks.get(h, f"{names[h]}={on}") for h, on in ((f, f_on), (g, g_on)))
        interactions.append(paired(label, *sides))
    return main, interactions


def _pairs(comparison: Comparison, by_row: list[Scores]) -> list[Difference | None]:
    """The differences between rows that the design asks for."""
    design, labels, count = comparison.design, _short_labels(comparison), len(by_row)
    if design.contrasts:
        rows = {",".join(cell.levels.values()): n for n, cell in enumerate(comparison.cells)}
        return [
            paired(one.label(labels[a], labels[b]), [by_row[a]], [by_row[b]])
            for one in design.contrasts
            if (a := rows.get(one.row)) is not None and (b := rows.get(one.against)) is not None
        ]
    choices = {FIRST: 0} | {str(number + 1): number for number in range(count)}
    if design.against in choices:
        pairs = [(choices[design.against], n) for n in range(count) if n != choices[design.against]]
    elif design.against != ALL:
        raise SettingError(f"against must be {FIRST}, {ALL} or a row's number from 1 to {count}.")
    elif math.comb(count, 2) > MOST_PAIRS:
        raise SettingError(f"{count:,} rows make over {MOST_PAIRS:,} pairs. Use against=ROW.")
    else:
        pairs = list(combinations(range(count), 2))
    return [paired(f"{labels[a]} − {labels[b]}", [by_row[a]], [by_row[b]]) for b, a in pairs]


def _short_labels(comparison: Comparison) -> list[str]:
    """The rows' names for use in a sentence: their numbers, if any label is too long."""
    labels = comparison.labels
    if max(map(len, labels)) > LONGEST_LABEL:
        return [f"row {number + 1}" for number in range(len(labels))]
    return labels


def _findings(family: Family) -> list[str]:
    """A sentence for each verdict that occurs in the family."""
    findings = []
    for verdict, effect in EFFECTS.items():
        found = [d for d in family.differences if d.verdict == verdict]
        word = effect if family.heading == MAIN_EFFECTS else verdict.title()
        findings += [f"{word}: {_listed(found, family)}."] * bool(found)
    return findings


def _caveat(interactions: Family) -> list[str]:
    real = [d for d in interactions.differences if d.verdict in (BETTER, WORSE)]
    words = "Those are averages. In these pairs, one's effect depends on the other"
    return [f"{words}: {_listed(real, interactions)}."] * bool(real)


def _listed(found: list[Difference], family: Family) -> str:
    if len(found) > MOST_FINDINGS:
        return f"{len(found):,} of the {len(family.differences):,} below"
    return "; ".join(f"{d.label} ({estimate(d, family)})" for d in found)


def _warnings(comparison: Comparison) -> list[str]:
    records = comparison.records
    sources = {record.provenance.get("source") for record in records}
    seeds = {tuple(record.seed for record in cell.records) for cell in comparison.cells}
    warnings = {
        f"The rows were trained by {len(sources)} versions of the code.": len(sources) > 1,
        "The rows' seeds differ. Each difference uses the seeds that its rows share, "
        "and is left out if there are fewer than two.": len(seeds) > 1,
        "Testing a difference takes two seeds or more.": len(comparison.cells) > 1
        and max(map(len, seeds)) < 2,
    }
    return [text for text, applies in warnings.items() if applies]
