"""The labels and the split of the target type's table."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from rgsn.data.checks import has_label
from rgsn.data.names import canonical_id, group
from rgsn.data.splits import complete_splits
from rgsn.data.tables import values
from rgsn.data.tables.columns import quoted
from rgsn.data.tables.read import Table, is_list
from rgsn.data.tables.spec import Split, Task
from rgsn.errors import DataError
from rgsn.tasks import SPLITS
from rgsn.tasks.classes import MOST_CLASSES

MOST_LABEL_CELLS = 2**31  # nodes times classes, of a multi-label task
FEW_CLASSES, FEWEST_PER_CODE = 20, 5  # numbers are classes if they are few, or whole and common
SPREADSHEET_ERRORS = ("#value!", "#ref!", "#div/0!", "#name?", "#num!", "#null!")
# Gaps that may be a class, if all other classes look like this: None beside Mild, NA beside EU.
LOOKS = {"none": r"^\p{Ll}", "None": r"^\p{Lu}\p{Ll}", "NONE": r"^\p{Lu}{2}", "NA": r"^\p{Lu}{2}$"}
SPELLINGS = {
    "train": ("train", "training", "trn", "tr"),
    "valid": ("valid", "val", "validation", "validate", "dev"),
    "test": ("test", "testing", "tst", "te"),
}


def read_labels(
    table: Table, task: Task, decimal: str | None
) -> tuple[NDArray, list[str], list[str]]:
    """Each row's number, class or row of 0s and 1s; the classes' names; and notes on the gaps."""
    if task.numeric:
        return values.numbers(table, task.label, decimal), [], []
    items, rows = table.items(task.label, task.separator)
    items, where = pc.utf8_normalize(items, "NFC"), f"{table.title}, column {task.label}"
    items, rows, notes = _without_gaps(table, task, items, rows)
    if task.case == "fold":
        items = pc.utf8_lower(items)
    spellings, codes = _commonest_first(items)
    distinct, merged = (
        (spellings, np.arange(len(spellings))) if task.case == "keep" else group(spellings)
    )
    if task.case != "keep":
        _check_not_measurements(where, distinct, len(codes))
    if not 2 <= len(distinct) <= MOST_CLASSES:
        raise DataError(
            f"{where}: there are {len(distinct):,} different labels. rgsn predicts classes, "
            f"from 2 to {MOST_CLASSES:,} of them." + "".join(f" {note}." for note in notes)
        )
    if task.case != "keep":
        _check_classes_differ(table, task.label, distinct.to_pylist(), merged[codes], rows)
    names = sorted(distinct.to_pylist(), key=lambda name: (len(name) * name.isdecimal(), name))
    classes = pc.index_in(distinct, pa.array(names, distinct.type)).to_numpy()[merged][codes]
    if not (task.separator or is_list(table[task.label])):
        labels = np.full(len(table), -1)
        labels[rows] = classes
        return labels, names, notes
    if len(table) * len(names) > MOST_LABEL_CELLS:
        raise DataError(
            f"{where}: {len(table):,} nodes times {len(names):,} labels is above the limit of "
            f"{MOST_LABEL_CELLS:,}."
        )
    labels = np.full((len(table), len(names)), -1, np.int8)
    labels[rows] = 0
    labels[rows, classes] = 1
    return labels, names, notes


def _commonest_first(items: pa.ChunkedArray) -> tuple[pa.Array, NDArray]:
    """The different items from the commonest down, and each item's position among them."""
    counts = pa.Table.from_struct_array(pc.value_counts(items))
    ranked = counts.sort_by([("counts", "descending"), ("values", "ascending")])["values"]
    return ranked.combine_chunks(), pc.index_in(items, ranked).to_numpy()


def _without_gaps(
    table: Table, task: Task, items: pa.ChunkedArray, rows: NDArray
) -> tuple[pa.ChunkedArray, NDArray, list[str]]:
    """Drops the labels that spell a gap, and says which they were."""
    usual = pa.array([*values.GAPS.to_pylist(), *SPREADSHEET_ERRORS])
    gaps = (
        usual if task.missing is None else pa.array([g.lower() for g in task.missing], usual.type)
    )
    missing = pc.is_in(pc.utf8_lower(items), gaps).to_numpy()
    if not missing.any():
        return items, rows, []
    spellings, labels = items.filter(missing).unique().to_pylist(), items.filter(~missing)
    for gap in spellings if task.missing is None else []:
        if gap in LOOKS and pc.all(pc.match_substring_regex(labels.unique(), LOOKS[gap])).as_py():
            table.refuse(
                rows[pc.index(items, gap).as_py()],
                task.label,
                f"{gap!r} may be a class or a gap. Under predict, set `missing: []` for a class "
                f"or `missing: [{gap}]` for no label",
            )
    note = f"{missing.sum():,} labels are {' or '.join(map(repr, spellings))}, which means no label"
    return labels, rows[~missing], [f"{table.title}, column {task.label}: {note}"]


def _check_not_measurements(where: str, classes: pa.Array, count: int) -> None:
    """Many numbers are measurements if some have a fraction, or if each is rare."""
    numbers = pc.match_substring_regex(
        classes, r"^[-+]?(0|[1-9][\d,. ]*|0?[.,]\d+)([eE][-+]?\d+)?$"
    )
    if len(classes) > FEW_CLASSES and not numbers.false_count:
        fractions = pc.match_substring_regex(classes, r"[.,]\d*[1-9]").true_count
        if fractions or count < FEWEST_PER_CODE * len(classes):
            raise DataError(
                f"{where}: its {len(classes):,} different numbers look like measurements. To "
                "predict a number, write `value:` for `label:`. If they are codes of classes, "
                "set `case: keep`."
            )


def _check_classes_differ(
    table: Table, column: str, names: list[str], classes: NDArray, rows: NDArray
) -> None:
    """Refuses a class that may be a slip for a commoner one."""
    seen: dict[str, str] = {}
    for index, name in enumerate(names):
        plain = " ".join(canonical_id(name).lower().split())
        usual = seen.setdefault(re.sub(r"^(-?\d+\.\d+?)0+$", r"\1", plain), name)
        if usual != name:
            how = "letter case. Under predict, set `case: fold` for one class or"
            if usual.lower() != name.lower():
                how = "form. Spell them alike, or under predict set"
            why = f"{quoted(name)} and {quoted(usual)} differ only in {how} `case: keep` for two"
            table.refuse(rows[(classes == index).argmax()], column, why)


def read_splits(
    table: Table, split: Split, labels: NDArray, decimal: str | None
) -> dict[str, NDArray]:
    """The rows of each split. A row without a label is in none, whatever its cell says."""
    if split.column is None:
        parts = np.zeros(len(table), int)
    elif split.starts is None:
        parts = named_splits(table, split.column)
    else:
        parts = splits_by_time(table, split.column, split.starts, split.format, decimal)
    known = has_label(labels)
    given = {name: np.flatnonzero((parts == index) & known) for index, name in enumerate(SPLITS)}
    for name in SPLITS if split.starts else ["train"]:
        if not len(given[name]):
            raise DataError(f"{table.title}, column {split.column}: no labelled row is in {name}.")
    return complete_splits(given, labels, split.shares, split.seed)


def named_splits(table: Table, column: str) -> NDArray:
    """Each row's index in `SPLITS`, or -1."""
    names = pc.utf8_lower(table.text(column))
    parts = np.where(pc.is_in(names, values.GAPS), -1, -2)
    for index, name in enumerate(SPLITS):
        parts[np.asarray(pc.is_in(names, pa.array(SPELLINGS[name])))] = index
    table.check(column, parts > -2, lambda cell: f"{cell} is not train, valid, test or blank")
    return parts


def splits_by_time(
    table: Table, column: str, starts: tuple[str, str], spelling: str | None, decimal: str | None
) -> NDArray:
    """Each row's index in `SPLITS` by the time in `column`, or -1 if that is blank."""
    bounds = pd.to_numeric(np.array(starts, object), errors="coerce")
    if np.isnan(bounds).any() or spelling or pa.types.is_temporal(table[column].type):
        dates = pd.to_datetime(list(starts), format="ISO8601", errors="coerce", utc=True)
        bounds, times = values.seconds_of(dates), values.times(table, column, spelling)
    else:
        times = values.numbers(table, column, decimal)
    if not bounds[0] < bounds[1]:
        raise DataError(
            "valid_from and test_from must be two numbers or two dates such as 2019-12-31, the "
            f"earlier first, not {starts[0]} and {starts[1]}."
        )
    return np.where(np.isnan(times), -1, np.searchsorted(bounds, times, "right"))
