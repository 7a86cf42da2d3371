"""Leaving out of a draft whatever would hand the model the column that it is to predict.

This is stricter than the check that refuses a graph, since a line is easily added to a draft.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow.compute as pc
from numpy.typing import NDArray

from rgsn.data.checks import LEAST_SHARE
from rgsn.data.draft.kinds import Kind
from rgsn.data.draft.source import Link, Source
from rgsn.data.names import canonical
from rgsn.data.tables import values
from rgsn.data.tables.read import Table, is_list

SLIPS = 0.02  # the share of the trivial baseline's errors that a leak may still make
FEWEST = 5  # of the baseline's errors, below which a perfect score may be chance
CORRELATED = 0.99
MOST_ROWS = 200_000  # that are compared


def leave_out_leaks(
    target: Source, label: str, numeric: bool, sources: Sequence[Source]
) -> dict[Source, str]:
    """Searches the target's table and its neighbours. Returns the tables that leak as a whole."""
    truth, why = _Truth(target, label, numeric), f"gives {label} away"
    own, whole = np.arange(len(target.cells)), {}
    views = [(target, own, own)]  # a table, some of its rows, and the target's row for each
    for link in target.links:
        if link.parent and link.parent is not target and link.rows is not None:
            views.append((link.parent, link.rows[link.rows >= 0], own[link.rows >= 0]))
    for child in sources:
        for link in child.links:
            if link.parent is target and child is not target:
                rows, owners = _visible_rows(child, link)
                views.append((child, rows, owners))
                if truth.is_marked_by(np.isin(own, owners)):
                    whole[child] = f"having such a row {why}"
    for source, rows, owners in views:
        chosen = np.random.default_rng(0).permutation(len(rows))[:MOST_ROWS]
        pairs, is_own = (rows[chosen], owners[chosen]), source is target
        for column in source.features():
            if truth.is_given_by(source, column, *pairs, is_own):
                source.kinds[column] = Kind(None, why)
        for link in [link for link in source.links if link.parent is not target or is_own]:
            is_label = is_own and label in link.columns
            if is_label or truth.is_given_by(source, link.columns[-1], *pairs, False, is_own):
                source.links.remove(link)
                source.kinds |= {c: Kind(None, why) for c in link.columns[-1:] if c != label}
    return whole


def _visible_rows(child: Source, link: Link) -> tuple[NDArray, NDArray]:
    """The rows that exist at the time of the target that they name, and those targets."""
    assert link.parent
    assert link.rows is not None
    seen = link.rows >= 0
    if child.times is not None and link.parent.times is not None:
        seen &= child.times <= link.parent.times[link.rows]
    return np.flatnonzero(seen), link.rows[seen]


def _text(source: Source, column: str, rows: NDArray | None = None) -> pd.Series:
    """A column's cells in one spelling, with NaN for a gap."""
    if is_list(source.cells[column]):
        return pd.Series(np.nan, range(len(source.cells) if rows is None else len(rows)))
    cells = source.cells[column] if rows is None else source.cells[column].take(rows)
    text = pc.utf8_lower(canonical(Table("", {column: cells}, np.arange(0)).text(column)))
    return pc.if_else(pc.is_in(text, values.GAPS), None, text).to_pandas()


class _Truth:
    """The column to predict, as text, as classes and, for a `value`, as numbers."""

    def __init__(self, target: Source, label: str, numeric: bool) -> None:
        self.text = _text(target, label)
        self.classes = pd.factorize(self.text)[0]
        self.numbers = values.numbers(target.cells, label) if numeric else None
        self.known = self.classes >= 0

    def is_marked_by(self, marks: NDArray, owners: NDArray | slice = slice(None)) -> bool:
        """Whether the marked rows, or the others, are those of one class."""
        known = self.known[owners]
        classes, marks = self.classes[owners][known], marks[known]
        sizes = np.bincount(classes)
        wrong = sizes + marks.sum() - 2 * np.bincount(classes, marks)
        smaller = np.minimum(sizes, len(classes) - sizes)
        close = np.minimum(wrong, len(classes) - wrong) <= SLIPS * smaller
        return bool((close & (smaller >= FEWEST)).any())

    def is_given_by(
        self,
        source: Source,
        column: str,
        rows: NDArray,
        owners: NDArray,
        strict: bool,
        gaps: bool = False,
    ) -> bool:
        """Whether a column copies the label.

        Args:
            source: the column's table.
            column: the column.
            rows: of that table.
            owners: the target's row that each belongs to.
            strict: it is enough that the label follows from it, as a country does from a city.
            gaps: or from where it is blank. `strict` includes this.
        """
        text = _text(source, column, rows)
        if (strict or gaps) and self.is_marked_by(text.notna().to_numpy(), owners):
            return True
        frame = pd.DataFrame(
            {"cell": pd.factorize(text)[0], "owner": owners, "label": self.classes[owners]}
        )
        is_numeric = source.kinds.get(column, Kind(None)).key == "numeric"
        if is_numeric:
            frame["number"] = values.numbers(source.cells, column)[rows]
        frame = frame[text.notna() & self.known[owners]].drop_duplicates(["cell", "owner"])
        if len(frame) < LEAST_SHARE * min(self.known.sum(), MOST_ROWS) or len(frame) < 2 * FEWEST:
            return False
        if is_numeric and self.numbers is not None:
            both = pd.DataFrame({"a": frame.number, "b": self.numbers[frame.owner]})
            if abs(both.corr("spearman").to_numpy()[0, 1]) >= CORRELATED:
                return True
        if strict and (self._repeats(text, frame) or (is_numeric and _is_binned(frame))):
            return True
        return _determines(frame, one_to_one=not strict)

    def _repeats(self, text: pd.Series, frame: pd.DataFrame) -> bool:
        """Whether most cells spell the label, which has too many values for that to be chance."""
        if frame.label.value_counts(normalize=True).iloc[0] >= 0.1:
            return False
        return (text.to_numpy()[frame.index] == self.text.to_numpy()[frame.owner]).mean() > 0.5


def _baseline_errors(labels: pd.Series) -> int:
    return len(labels) - int(labels.value_counts().to_numpy().max(initial=0))


def _determines(frame: pd.DataFrame, one_to_one: bool) -> bool:
    """Whether rows with the same cell have the same label. Cells that occur once show nothing."""
    repeated = frame[frame.cell.duplicated(keep=False)]
    if len(repeated) < len(frame) / 2 or (baseline := _baseline_errors(repeated.label)) < FEWEST:
        return False
    if one_to_one and repeated.cell.nunique() > repeated.label.nunique() + 1:
        return False
    right = repeated.groupby(["cell", "label"]).size().groupby(level=0).max().sum()
    return bool(len(repeated) - right <= SLIPS * baseline)


def _is_binned(frame: pd.DataFrame) -> bool:
    """Whether each class is a range of the number, as a grade is of a score."""
    ranges = frame.groupby("label").number.agg(["min", "max"]).sort_values("min")
    apart = (ranges["min"].to_numpy()[1:] > ranges["max"].to_numpy()[:-1]).all()
    return bool(apart and _baseline_errors(frame.label) >= FEWEST)
