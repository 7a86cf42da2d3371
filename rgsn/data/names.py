"""Matching the user's ids, which tools write in several forms: `1`, `1.0` and `1e+00` are one id.

An id keeps the spelling that it came with. Only comparisons use its canonical form.
"""

import re
import unicodedata
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from decimal import Decimal
from functools import cached_property
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Text: TypeAlias = list[str] | pa.Array | pa.ChunkedArray
MANY = 1 / 8  # of the known ids; Arrow hashes them all faster than a dict looks up this share
MANY_USES = 2**16

INVISIBLE = dict.fromkeys(map(ord, "\u00ad\u200b\u200e\u200f\u2060\ufeff"))
# As pandas, R and Spark write a float: 7.0, 1e+05, 1.0E7. `12e3` may be hexadecimal, so it stays.
FLOAT = r"-?(?:(?:0|[1-9]\d*)(?:\.0+|,0)|\d(?:\.\d+[eE]\+?|[eE]\+)\d\d?)"
CASELESS = r"(?i:true|false|[\da-f]{8}(?:-?[\da-f]{4}){3}-?[\da-f]{12})"  # booleans and UUIDs
MIDNIGHT = r"\d{4}-\d\d-\d\d[ T]00:00:00(?:\.0+)?Z?"
FORMS = re.compile(f"({FLOAT})|({CASELESS})|({MIDNIGHT})")
WHOLE = r"^(0|-?[1-9]\d*)\.0+$"  # the commonest of them, which Arrow can rewrite by itself
MAY_CHANGE = f"[^ -~]|^ | $|^(?:{FORMS.pattern})$"


def canonical_id(name: str) -> str:
    """The one form of all the spellings of an id. `007`, `7`, `a` and `A` stay four ids."""
    name = unicodedata.normalize("NFKC", name).translate(INVISIBLE).strip()
    if not (match := FORMS.fullmatch(name)):
        return name
    number, caseless, _ = match.groups()
    if number:
        value = Decimal(number.replace(",", "."))
        return str(int(value)) if value == int(value) else name
    return name.lower().replace("-", "") if caseless else name[:10]


def canonical(text: Text) -> pa.Array:
    """`canonical_id` of each id. Only those in an unusual form pass through Python."""
    ids = _arrow(text)
    unusual = pc.match_substring_regex(ids, MAY_CHANGE)
    if not unusual.true_count:
        return ids
    distinct = ids.filter(unusual).dictionary_encode()
    forms = pc.replace_substring_regex(distinct.dictionary, WHOLE, r"\1")
    others = pc.equal(forms, distinct.dictionary)
    rewritten = _arrow([canonical_id(name) for name in forms.filter(others).to_pylist()])
    forms = pc.replace_with_mask(forms, others, rewritten)
    return pc.replace_with_mask(ids, unusual, forms.take(distinct.indices))


def positions(text: Text, known: Text, dtype: type = np.int64) -> NDArray:
    """Where each id is among `known`, or -1. The same spelling wins over another form of it."""
    ids = text if isinstance(text, pa.ChunkedArray) else _arrow(text)
    ids, known = ids.cast(pa.large_string()), _arrow(known)
    if (own := _small_numbers(known, len(ids))) is not None and (
        wanted := _small_numbers(ids, len(ids))
    ) is not None:
        places = np.full(max(own.max(), wanted.max()) + 1, -1, dtype)
        places[own[::-1]] = np.arange(len(own))[::-1]  # of equal ids, the first
        return places[wanted]
    found = pc.index_in(ids, known).fill_null(-1).to_numpy().astype(dtype)
    if len(known) and len(missed := np.flatnonzero(found < 0)):
        again = pc.index_in(canonical(ids.take(missed)), canonical(known))
        found[missed] = again.fill_null(-1).to_numpy()
    return found


def spellings_of(text: pa.ChunkedArray) -> tuple[pa.Array, NDArray]:
    """The different spellings in any order, and the position of every id among them."""
    if (numbers := _small_numbers(text, len(text))) is None:
        encoded = text.dictionary_encode().combine_chunks()
        return encoded.dictionary, encoded.indices.to_numpy()
    seen = np.zeros(numbers.max() + 1, bool)
    seen[numbers] = True
    return _arrow(pa.array(np.flatnonzero(seen))), (seen.cumsum(dtype=np.int32) - 1)[numbers]


def _small_numbers(text: pa.Array | pa.ChunkedArray, uses: int) -> NDArray | None:
    """The ids as numbers, if an array indexed by them is quicker for so many `uses` than hashing.

    Each must be written in plain digits, without a leading zero.
    """
    if uses < MANY_USES or not len(text) or text.null_count:
        return None
    parts = []
    for chunk in text.chunks if isinstance(text, pa.ChunkedArray) else [text]:
        lengths = pc.binary_length(chunk)
        padded = pc.and_(pc.starts_with(chunk, "0"), pc.greater(lengths, 1))
        if pc.ascii_is_decimal(chunk).false_count or padded.true_count:
            return None
        if (pc.max(lengths).as_py() or 0) > 9:
            return None
        parts.append(chunk.cast(pa.int32()).to_numpy())
    numbers = np.concatenate(parts)
    return numbers if numbers.max() < 8 * uses else None


def group(text: Text) -> tuple[pa.Array, NDArray]:
    """The different ids, each as it is first spelt, and the position of every id among them."""
    ids = _arrow(text)
    numbers = canonical(ids).dictionary_encode().indices.to_numpy()
    first = np.diff(np.maximum.accumulate(numbers), prepend=-1) > 0
    return ids.filter(first), numbers


def lookalikes(unknown: Text, known: Text) -> dict[str, str]:
    """For each unknown id, a known one that a spreadsheet or a change of type may have altered.

    They differ only in letter case, spaces or leading zeros. Such ids may really differ, so this
    serves refusals and hints, never matching.
    """

    def loose(text: Text) -> pa.Array:
        return pc.replace_substring_regex(pc.utf8_lower(canonical(text)), r"^[0+']+|\s", "")

    found = pc.index_in(loose(unknown), loose(known))
    pairs = _arrow(unknown).filter(found.is_valid()), _arrow(known).take(found.drop_null())
    return dict(zip(*(ids.to_pylist() for ids in pairs), strict=True))


class Names:
    """A growing list of ids, numbered as they first appear and found in any of their forms."""

    def __init__(self, names: list[str]) -> None:
        self.names = names

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def numbers(self) -> dict[str, int]:
        """Each id's number, under its own spelling and under its canonical form."""
        return _numbered(self.names, 0)

    def find(self, text: Text, missing: int = -1) -> NDArray[np.int64]:
        """Each id's number, or `missing`."""
        if len(text) >= MANY * len(self):
            found = positions(text, self.names)
            return np.where(found < 0, missing, found)
        known, listed = self.numbers, text if isinstance(text, list) else text.to_pylist()
        numbers = [known[n] if n in known else known.get(canonical_id(n), missing) for n in listed]
        return np.array(numbers, np.int64)

    def number(self, text: Text) -> NDArray[np.int64]:
        """As `find`, but an unknown id gets the next number."""
        numbers = self.find(text)
        if len(unknown := np.flatnonzero(numbers < 0)):
            encoded = _arrow(text).take(unknown).dictionary_encode()
            new, places = group(encoded.dictionary)
            numbers[unknown] = len(self) + places[encoded.indices.to_numpy()]
            if "numbers" in vars(self):
                self.numbers |= _numbered(new.to_pylist(), len(self))
            self.names += new.to_pylist()
        return numbers

    def _truncate(self, count: int) -> None:
        if count < len(self):
            vars(self).pop("numbers", None)
            del self.names[count:]


@contextmanager
def forgetting_on_error(*sets: Names) -> Iterator[None]:
    """Takes back the ids that were numbered inside the block if it raises."""
    with ExitStack() as undo:
        for names in sets:
            undo.callback(names._truncate, len(names))
        yield
        undo.pop_all()


def _numbered(names: list[str], start: int) -> dict[str, int]:
    numbers = {name: number for number, name in enumerate(names, start)}
    ids = _arrow(names)
    forms = canonical(ids)
    for index in np.flatnonzero(pc.not_equal(ids, forms)).tolist():
        numbers.setdefault(forms[index].as_py(), start + index)
    return numbers


def _arrow(text: Text) -> pa.Array:
    if isinstance(text, list):
        return pa.array(text, pa.large_string())
    text = text.cast(pa.large_string())
    return text.combine_chunks() if isinstance(text, pa.ChunkedArray) else text
