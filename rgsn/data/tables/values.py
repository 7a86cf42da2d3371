"""Numbers, vectors and times in a table's cells, however they are spelt. Nothing is guessed."""

import re
import warnings
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pandas.tseries.api import guess_datetime_format

from rgsn.data.tables.columns import quoted
from rgsn.data.tables.read import Table, is_list, parents_of

# In lower case, as R, pandas, databases and people write that a value is missing.
GAPS = pa.array([
    "", "na", "n/a", "n.a.", "#n/a", "#na", "<na>", "nan", "-nan", "nat", "null", "(null)", "none",
    "-", "–", "—", "?",
])  # fmt: skip
COMMON_GAPS = pa.array(["", "NA", "null", "NULL", r"\N"])  # that the fast way takes
SPACES = " \u00a0\u202f'’"  # between thousands
UNIX = "unix"  # the `format` of times that are counted from 1970
# Counts of days, by their value in 1970: Julian (1585 to 2406) and spreadsheets' (1982 to 2064).
DAY_COUNTS = {2_440_587.5: (2.3e6, 2.6e6), 25_569.0: (30_000, 60_000)}
COMPACT_TIME = r"(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d[0-2]\d([0-5]\d){0,2}"


def _spelling(point: str, group: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}([{group}{SPACES}]\d{{2,3}})*[{group}{SPACES}]\d{{3}}"
    return rf"^[+-]?((\d+|{grouped})([{point}]\d*)?|[{point}]\d+)([eE][+-]?\d+)?$"


SPELLINGS = {".": _spelling(".", ","), ",": _spelling(",", ".")}


def numbers(table: Table, column: str, decimal: str | None = None) -> NDArray:
    """A column as float64, with NaN for a gap. `decimal` settles cells such as 1,234."""
    values = _plain_numbers(table, column, decimal)
    if values is None:
        values = _spelt_numbers(table, column, decimal)
    table.check(column, ~np.isinf(values), lambda cell: f"{cell} is not a finite number")
    return values


def _plain_numbers(table: Table, column: str, decimal: str | None) -> NDArray | None:
    """The fast way, for cells that are stored as numbers or hold digits and one decimal mark."""
    cells = table[column]
    if pa.types.is_large_string(cells.type) or pa.types.is_string(cells.type):
        cells = pc.if_else(pc.is_in(cells, COMMON_GAPS), None, cells)
        if decimal == "," or (table.separator == ";" and not decimal):
            if pc.any(pc.match_substring(cells, ".")).as_py():  # 1.234 may be a thousand and more
                return None
            cells = pc.replace_substring(cells, ",", ".")
    with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return cells.cast(pa.float64(), safe=False).to_numpy()
    return None


def _spelt_numbers(table: Table, column: str, decimal: str | None) -> NDArray:
    """The general way, for thousands marks and either decimal mark."""
    encoded = table.text(column).combine_chunks().dictionary_encode()
    text, codes = pc.replace_substring(encoded.dictionary, "−", "-"), encoded.indices.to_numpy()
    text = pc.if_else(pc.is_in(pc.utf8_lower(text), GAPS), None, text)
    fits = {
        point: np.asarray(pc.match_substring_regex(text, pattern).fill_null(True))[codes]
        for point, pattern in SPELLINGS.items()
    }
    table.check(column, fits["."] | fits[","], lambda cell: f"{cell} is not a number")
    readings = {}
    for point, group in (".,", ",."):
        if fits[point].all():
            digits = pc.replace_substring_regex(text, f"[{group}{SPACES}+]", "")
            values = pc.replace_substring(digits, point, ".").cast(pa.float64())
            readings[point] = values.to_numpy(zero_copy_only=False)[codes]
    if not readings:
        usual = max(fits, key=lambda point: fits[point].sum())
        table.check(
            column, fits[usual], lambda cell: f"{cell} has another decimal mark than {usual}"
        )
    if len(readings) == 1:
        return readings.popitem()[1]
    if not decimal and table.separator == ";" and not pc.any(pc.match_substring(text, ".")).as_py():
        decimal = ","  # decimal commas are why a file has semicolons
    if not decimal:
        table.check(
            column,
            (readings["."] == readings[","]) | np.isnan(readings["."]),
            lambda cell: (
                f'{cell} may hold a decimal mark or thousands. Set `decimal` to "." or ","'
            ),
        )
    return readings[decimal or "."]


def vectors(table: Table, column: str) -> NDArray:
    """A float32 matrix, from lists or text such as `[0.1, 0.2]`. A blank cell is a row of NaN."""
    lists = table[column]
    if not is_list(lists):
        text = pc.utf8_trim(table.text(column), "[](){} ")
        text = pc.if_else(pc.is_in(pc.utf8_lower(text), GAPS), None, text)
        text = pc.replace_substring_regex(text, r",\s+|\s+,|[;|]", " ")
        # Where something else parts the numbers, a comma is a decimal one.
        parted = pc.any(pc.match_substring_regex(text, r"\s")).as_py()
        lists = pc.utf8_split_whitespace(pc.replace_substring(text, ",", "." if parted else " "))
    lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
    width = int(np.bincount(lengths[lengths > 0], minlength=1).argmax())
    table.check(
        column, (lengths == width) | (lengths == 0), lambda cell: f"{cell} is not {width} numbers"
    )
    items = pc.list_flatten(lists)
    try:
        values = items.cast(pa.float32(), safe=False).to_numpy()
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        values = pd.to_numeric(items.to_pandas().astype("string"), errors="coerce").to_numpy(float)
    if not (finite := np.isfinite(values)).all():
        at = int(finite.argmin())
        table.refuse(parents_of(lists)[at], column, f"{quoted(items[at])} is not a finite number")
    matrix = np.full((len(table), width), np.nan, np.float32)
    if width:
        matrix[lengths > 0] = values.reshape(-1, width)
    return matrix


def times(table: Table, column: str, date_format: str | None = None) -> NDArray:
    """A column as seconds since 1970 in UTC, with NaN for a gap.

    Without `date_format`, the dates must read in only one way. Numbers that spell no date are
    Unix times or counts of days, which is how SQLite and spreadsheets keep dates.
    """
    cells = table[column]
    if pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type):
        return _seconds(cells.to_numpy())
    if date_format == UNIX:
        return _from_unix(numbers(table, column))
    if not date_format and (plain := _plain_times(table, column)) is not None:
        return plain
    encoded = table.text(column).combine_chunks().dictionary_encode()
    codes, spellings = encoded.indices.to_numpy(), np.asarray(encoded.dictionary)
    gaps = np.asarray(pc.is_in(pc.utf8_lower(encoded.dictionary), GAPS))
    gaps = gaps | np.asarray(pc.starts_with(encoded.dictionary, "0000-00-00"))  # MySQL's gap
    formats = [date_format or "ISO8601"]
    with warnings.catch_warnings(action="ignore"):  # about the order that was not asked for
        for example in [] if date_format else spellings[~gaps][:20]:
            if not example[:4].isdigit() or "-" not in example:
                orders = [False] if example[:4].isdigit() else [False, True]
                formats += filter(None, (guess_datetime_format(example, day) for day in orders))
    readings = [
        seconds_of(pd.to_datetime(spellings, format=spelling, errors="coerce", utc=True))[codes]
        for spelling in dict.fromkeys(formats)
    ]
    counts = pc.match_substring_regex(encoded.dictionary, r"^-?\d+(\.\d+)?$")
    if not date_format and counts.true_count:  # among dates as text
        counted = pc.if_else(counts, encoded.dictionary, None).cast(pa.float64())
        if _are_counts(counted := counted.to_numpy(zero_copy_only=False)):
            is_count, seconds = np.asarray(counts)[codes], _counted_seconds(counted)[codes]
            readings = [np.where(is_count, seconds, reading) for reading in readings]
    readings.sort(key=lambda reading: np.isnan(reading).sum())
    best, hint = readings[0], "Give a `format`, such as %d/%m/%Y"
    table.check(column, ~np.isnan(best) | gaps[codes], lambda cell: f"{cell} is not a date. {hint}")
    for other in readings[1:]:
        if np.isnan(other).sum() == np.isnan(best).sum():
            same = (other == best) | np.isnan(best)
            table.check(column, same, lambda cell: f"{cell} may be day or month first. {hint}")
    return best


def _plain_times(table: Table, column: str) -> NDArray | None:
    """The fast way, for cells that are all ISO 8601 without a zone, or all Unix times."""
    cells = table[column]
    if pa.types.is_large_string(cells.type) or pa.types.is_string(cells.type):
        with suppress(pa.ArrowInvalid):
            text = pc.if_else(pc.is_in(cells, COMMON_GAPS), None, cells)
            return _seconds(text.cast(pa.timestamp("us")).to_numpy())
    counts = _plain_numbers(table, column, ".")
    return _counted_seconds(counts) if counts is not None and _are_counts(counts) else None


def _are_counts(values: NDArray) -> bool:
    """Whether numbers count time, and do not spell it as 2024, 20240131 or 202401311200 do."""
    known = _known(values)
    if not len(known) or np.median(abs(known)) < 1e8:
        return bool(_first_day(known))
    digits = [f"{value:.0f}" for value in known[:: len(known) // 100 + 1]]
    return not all(re.fullmatch(COMPACT_TIME, spelt) for spelt in digits)


def _first_day(known: NDArray) -> float | None:
    """1970-01-01, in the count of days that these numbers are."""
    fitting = [
        day for day, (low, high) in DAY_COUNTS.items() if ((low < known) & (known < high)).all()
    ]
    return fitting[0] if len(known) and fitting else None


def _counted_seconds(values: NDArray) -> NDArray:
    first = _first_day(_known(values))
    return ((values - first) * 86_400).round(3) if first else _from_unix(values)


def _known(values: NDArray) -> NDArray:
    """Without gaps, and without the zeros that often stand for them."""
    return values[np.isfinite(values) & (values != 0)]


def _from_unix(values: NDArray) -> NDArray:
    """Seconds, from the unit that puts most of the times before the year 5000."""
    known = _known(values)
    typical = np.median(abs(known)) if len(known) else 0
    return values / 1000 ** np.searchsorted([1e11, 1e14, 1e17], typical)


def seconds_of(moments: pd.DatetimeIndex) -> NDArray:
    """Seconds since 1970, with NaN for NaT."""
    return _seconds(moments.tz_convert(None).to_numpy())


def _seconds(moments: NDArray) -> NDArray:
    """Counted in microseconds, since 9999-12-31 is beyond the range of nanoseconds."""
    return (moments.astype("datetime64[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "s")
