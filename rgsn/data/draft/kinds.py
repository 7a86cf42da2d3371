"""Which kind of feature a column makes, by its name and its cells."""

import re
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from rgsn.data.tables import values
from rgsn.data.tables.read import Table, is_list
from rgsn.errors import DataError

SAMPLE = 50_000  # rows from which a column's variety is judged
FEW_VALUES = 100  # make categories even if they are phrases
MOSTLY = 0.9
ONE_VALUE, IDENTIFIES = "one value", "nearly all different"  # reasons to leave a column out
ID_WORDS = {"id", "key", "fk", "pk", "sk", "uuid", "guid", "ref", "code"}
NO_IDS = ("paid", "valid", "solid", "humid", "rapid", "lipid", "hybrid", "liquid", "fluid", "oid")
CODE_WORDS = {"zip", "zipcode", "postcode", "postal", "isbn", "ean", "sku"}
PRIVATE_WORDS = {"email", "phone", "fax", "password", "url", "ssn", "iban", "token", "hash"}
TIME_WORDS = {"date", "time", "timestamp", "datetime", "ts", "epoch", "at", "on", "dob", "day"}
TIME_WORDS |= {"created", "updated", "modified", "utc", "when", "dt", "since", "joined", "signup"}
TIME_WORDS |= {"registered", "opened", "closed", "placed", "ordered", "posted", "start", "started"}
DATE = r"^(\d{4}[-/.]\d\d?[-/.]\d|\d\d?[-/. ](\d\d?|[A-Za-z]{3,9})[-/. ]\d{4}|\d\d?/\d\d?/\d\d\b"
DATE += r"|[A-Za-z]{3,9} \d\d?,? \d{4})"
TIMES = -2.3e9, 4.2e9  # seconds: numbers may be dates if they fall between about 1900 and 2100


class Kind(NamedTuple):
    """A key such as `numeric` under which a column is listed; or None, and the reason."""

    key: str | None
    why: str = ""


def words(name: str) -> list[str]:
    """The words of a name such as `SupportRepID` or `support_rep_id`, in lower case."""
    spaced = re.sub(r"(?<=[a-z\d])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", name)
    return re.findall(r"[^\W_]+", spaced.lower()) or [name]


def is_id_name(name: str) -> bool:
    """Whether a column is named like `id`, `user_id`, `id_user`, `userid` or `custkey`."""
    parts = words(name)
    joined = re.fullmatch(r"\w{3,}id|\w{4,}key", parts[-1]) and not parts[-1].endswith(NO_IDS)
    return bool(parts[-1] in ID_WORDS or parts[0] in ("id", "fk") or joined)


def is_year(table: Table, column: str) -> bool:
    """Whether a column is named like one of years, and holds them."""
    is_named = {"year", "yearid", "yr", "season"}.intersection(words(column))
    return bool(is_named) and share(filled(table, column), r"^(1[89]|20)\d\d$") == 1


def filled(table: Table, column: str, rows: NDArray | None = None) -> pa.ChunkedArray:
    """The text of a column without its gaps, on an even sample of `rows` or of all."""
    rows = np.arange(len(table)) if rows is None else rows
    if len(rows) > SAMPLE:
        rows = rows[_sample(len(rows))]
    text = Table("", {column: table[column].take(rows)}, rows).items(column, None)[0]
    return text.filter(pc.invert(pc.is_in(pc.utf8_lower(text), values.GAPS)))


@lru_cache(16)
def _sample(count: int) -> NDArray:
    return np.sort(np.random.default_rng(0).choice(count, SAMPLE, replace=False))


def share(text: pa.ChunkedArray, pattern: str) -> float:
    """The share of the cells in which a regular expression is found."""
    return pc.mean(pc.match_substring_regex(text, pattern)).as_py() or 0.0


def kind_of(table: Table, column: str, rows: NDArray | None = None) -> Kind:
    """What to make of a column that is no key.

    Its variety is judged on `rows`, by default all. A column with a cell that cannot be read as
    its kind has no kind, except one of dates: those may have to say when their rows appeared.
    """
    text, stored, named = filled(table, column, rows), table[column].type, set(words(column))
    if (distinct := len(text.unique())) < 2:
        return Kind(None, ONE_VALUE if distinct else "empty")
    if is_list(table[column]):
        is_vector = pa.types.is_floating(stored.value_type)
        return _if_read("vector", table, column) if is_vector else Kind("categorical")
    if pa.types.is_timestamp(stored) or pa.types.is_date(stored) or share(text, DATE) > 0.5:
        return Kind("date")
    is_code = is_id_name(column) or named & CODE_WORDS or share(text, r"^0\d+$") > 0
    if is_year(table, column):
        return Kind("numeric")
    if named & PRIVATE_WORDS and distinct > 2 and distinct > len(text) / 2:
        return Kind(None, IDENTIFIES)
    if share(text, r"^[-+−]?[\d.,'’ \x{a0}\x{202f}]*\d([eE][-+]?\d+)?$") > 0.5 and not is_code:
        if named & TIME_WORDS and _are_times(table, column, text):
            return Kind("date")
        if (kind := _if_read("numeric", table, column)).key or distinct > FEW_VALUES:
            return kind
    if share(text, r"^\[[-+\d.eE, ]+\]$") > MOSTLY:
        return _if_read("vector", table, column)
    if share(text, r"^\+?(\d+:)+\d\d([.,]\d+)?Z?$") > 0.5:
        return Kind(None, "a time of day or a duration")
    is_prose = share(text, r"\pL\PL*\s\PL*\pL|\p{Han}{4}") > 0.3 and not is_code
    if distinct <= len(text) / 2 and (distinct <= FEW_VALUES or not is_prose):
        return Kind("categorical")
    return Kind("text") if is_prose else Kind(None, IDENTIFIES)


def _if_read(key: str, table: Table, column: str) -> Kind:
    try:
        (values.numbers if key == "numeric" else values.vectors)(table, column)
    except DataError as error:
        return Kind(None, str(error).removeprefix(f"{table.title}, ").rstrip("."))
    return Kind(key)


def _are_times(table: Table, column: str, text: pa.ChunkedArray) -> bool:
    """Whether numbers are Unix times, counts of days or such as 20240131, and no durations."""
    days = r"[345]\d{4}(\.|$)|" if {"date", "on", "at"}.intersection(words(column)) else ""
    if (
        share(text, "^(" + days + r"\d{9,}|(19|20)\d{6}$|24\d{5}(\.|$)|\d(\.\d+)?e\+?(09|1\d))")
        < MOSTLY
    ):
        return False
    try:
        seconds = values.times(table, column)
    except DataError:
        return False
    return bool(TIMES[0] < np.nanmedian(seconds) < TIMES[1])
