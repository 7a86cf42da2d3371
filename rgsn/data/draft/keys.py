"""Primary and foreign keys: as the schema declares them, or else from names and values."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rgsn.data.draft.kinds import FEW_VALUES, ID_WORDS, MOSTLY, filled, is_id_name, share, words
from rgsn.data.draft.source import Link, Source
from rgsn.data.names import canonical, positions
from rgsn.data.tables.columns import CompositeKey
from rgsn.data.tables.read import composite, is_list
from rgsn.data.tables.values import GAPS

DECLARED, NAMED, VALUES = "declared", "by name and values", "by values alone: check it"
SUFFIXES = (*ID_WORDS, "no", "nr", "num", "number")
GENERIC = {*SUFFIXES, "name", "title", "index"}
TABLE_WORDS = {"tbl", "dim", "fact", "fct", "stg", "raw", "table", "data", "dataset"}
# Words in the names of columns that point at a row of their own table, or of any.
OWN_ROLES = {"parent", "manager", "mgr", "reports", "boss", "supervisor", "referred", "referrer"}
OWN_ROLES |= {"reply", "mentor", "previous"}
ROLES = {"source", "target", "src", "dst", "from", "to", "by", "citing", "cited", "follower"}
ROLES |= {"followee", "sender", "receiver", "recipient", "buyer", "seller", "author", "owner"}
WHOLE = r"^-?\d+$"
PROBES = 64  # values of a column that are sought in another before all are


def find_keys(sources: Sequence[Source]) -> None:
    """Sets each table's `key` and `links`, and takes their columns out of its `kinds`."""
    spread = Counter(_joined(column) for source in sources for column in source.cells.header)
    for source in sources:
        if not (source.key and _is_unique(source, source.key)):
            source.key = next(
                (k for k in _key_candidates(source, spread) if _is_unique(source, k)), ()
            )
    for source in sources:
        source.links += _declared_links(source, sources)
        for link in filter(None, _guessed_links(source, sources)):
            taken = {column for other in source.links for column in other.columns}
            if not taken.issuperset(link.columns):
                source.links.append(link)
        source.links.sort(key=lambda link: source.cells.header.index(link.columns[0]))
    _link_types_without_tables(sources)
    for source in sources:
        jobs = [column for link in source.links for column in link.columns]
        # A part of a composite key, such as a date or a lap, may tell something as well.
        for column in [*jobs, *(source.key if len(source.key) == 1 else ())]:
            source.kinds.pop(column, None)
    for cached in _ids, _filled, _probes, _probed_ids, _is_unique:
        cached.cache_clear()


def _joined(name: str) -> str:
    return "".join(words(name))


def _stems(table: str) -> set[str]:
    """What one row of a table may be called: `category` for `dim_categories`."""
    parts = words(table.rpartition(".")[2])
    name = "".join([part for part in parts if part not in TABLE_WORDS] or parts)
    endings = {"s$": "", "es$": "", "ies$": "y", "people$": "person"}
    return {name, *(re.sub(old, new, name) for old, new in endings.items())} - {""}


def _own_names(table: str, key: str = "id") -> set[str]:
    """The names, without spaces, of columns that hold a table's ids."""
    names = {stem + suffix for stem in _stems(table) for suffix in (*SUFFIXES, _joined(key))}
    return names | {prefix + stem for stem in _stems(table) for prefix in ("id", "fk")}


@cache
def _ids(source: Source, columns: tuple[str, ...]) -> pa.Array:
    if len(columns) > 1:
        return composite(source.cells, CompositeKey.of(columns)).fill_null("").combine_chunks()
    return source.cells.text(columns[0]).combine_chunks()


@cache
def _filled(source: Source, column: str) -> pa.ChunkedArray:
    return filled(source.cells, column)


@cache
def _probes(source: Source, column: str) -> pa.Array:
    """A few of a column's values, at random."""
    distinct = _filled(source, column).unique()
    return distinct.take(np.random.default_rng(0).permutation(len(distinct))[:PROBES])


@cache
def _probed_ids(parent: Source, key: tuple[str, ...], sources: tuple[Source, ...]) -> pa.Array:
    """The ids that are among any column's probes. One pass over them serves all the columns."""
    probes = pa.concat_arrays([_probes(s, c) for s in sources for c in s.cells.header])
    return _ids(parent, key).filter(pc.is_in(_ids(parent, key), probes)).unique()


def _may_be_key(source: Source, column: str) -> bool:
    cells = source.cells[column]
    return not is_list(cells) and not share(_filled(source, column), r"^-?\d*[.,]\d*[1-9]$")


@cache
def _is_unique(source: Source, columns: tuple[str, ...], required: bool = True) -> bool:
    if not set(columns) <= set(source.cells.header) or any(
        is_list(source.cells[c]) for c in columns
    ):
        return False
    if len(columns) == 1 and len((some := _filled(source, columns[0])).unique()) < len(some):
        return False
    ids = _ids(source, columns)
    given = ids.filter(pc.not_equal(ids, ""))
    return len(canonical(given).unique()) == len(ids if required else given)


def _key_candidates(source: Source, spread: Counter[str]) -> Iterator[tuple[str, ...]]:
    """A column named after its table; the first one; any other id; the first two or three."""
    columns = [c for c in source.cells.header if _may_be_key(source, c)]
    yield from ((c,) for c in columns if _joined(c) in {"id", *_own_names(source.name)})
    if columns and source.kinds[first := columns[0]].key not in ("date", "text"):
        is_shared = spread[_joined(first)] > 1 or _joined(first) in _stems(source.name)
        if is_id_name(first) or is_shared or not source.kinds[first].key:
            yield (first,)
    if not (len(columns) > 1 and all(map(is_id_name, columns[:2]))):  # as a junction table starts
        yield from ((c,) for c in columns if is_id_name(c))
    if columns and is_id_name(columns[0]):
        yield from (tuple(columns[:count]) for count in (2, 3) if count <= len(columns))


def _link(
    source: Source,
    columns: tuple[str, ...],
    parent: Source,
    evidence: str,
    least: float,
    key: tuple[str, ...] = (),
) -> Link | None:
    """A link to the parent's `key`, by default its id, if a share `least` of the ids is there."""
    ids, key = _ids(source, columns), key or parent.key
    rows = np.where(pc.equal(ids, ""), -1, positions(ids, _ids(parent, key)))
    dangling = int((~np.asarray(pc.is_in(pc.utf8_lower(ids.filter(rows < 0)), GAPS))).sum())
    if not (found := int((rows >= 0).sum())) or found < least * (found + dangling):
        return None
    return Link(columns, parent.name, evidence, parent, key, rows, dangling)


def _declared_links(source: Source, sources: Sequence[Source]) -> Iterator[Link]:
    """SQLite checks no foreign key, so one may name a missing table or values that repeat."""
    named = {(other.file.table or "").casefold(): other for other in sources}
    for foreign in dict.fromkeys(source.declared):
        if not (parent := named.get(foreign.table.casefold())):
            continue
        columns = tuple(source.column(name) or "" for name in foreign.columns)
        key = tuple(parent.column(name) or "" for name in foreign.key) or parent.key
        if not (all(columns) and len(key) == len(columns) and _is_unique(parent, key, False)):
            continue
        if set(key) == set(parent.key):  # in the order of the parent's id
            columns, key = tuple(columns[key.index(part)] for part in parent.key), parent.key
        if link := _link(source, columns, parent, DECLARED, 0, key):
            yield link


def _guessed_links(source: Source, sources: Sequence[Source]) -> Iterator[Link | None]:
    declared = {column for link in source.links for column in link.columns}
    for column in source.cells.header:
        is_free = column not in declared and source.kinds[column].key != "date"
        if is_free and _may_be_key(source, column):
            yield _guessed_link(source, column, sources)
    spelt = {_joined(column): column for column in source.cells.header}
    for parent in sources:
        columns = tuple(spelt.get(_joined(part), "") for part in parent.key)
        if len(columns) > 1 and all(columns) and set(columns) != set(source.key):
            yield _link(source, columns, parent, NAMED, MOSTLY)


def _guessed_link(source: Source, column: str, sources: Sequence[Source]) -> Link | None:
    keyed = [parent for parent in sources if len(parent.key) == 1]
    named = [parent for parent in keyed if _name_match(column, parent)]
    # Of tables that share their ids, the one that those are named after owns them.
    named.sort(key=lambda parent: (-_name_match(column, parent), -len(parent.cells)))
    for parent in named:
        if parent is source and (column,) == source.key:
            return None
        if link := _link(source, (column,), parent, NAMED, 0.5):
            return link
    text = _filled(source, column)
    if (column,) == source.key or not len(text):
        return None
    if share(text, WHOLE) < 0.5:
        return None if source.declared else _text_link(source, column, text, sources)
    if source in keyed and OWN_ROLES.intersection(words(column)):
        return _link(source, (column,), source, NAMED, 0.5)
    return _number_link(source, column, text.unique(), [p for p in keyed if p is not source])


def _number_link(
    source: Source, column: str, distinct: pa.Array, parents: Sequence[Source]
) -> Link | None:
    """Small whole numbers are among any table's ids, so they must range over most of them."""
    named = [parent for parent in parents if _joined(column) in _stems(parent.name)]
    is_edge_list = len(source.cells.header) == 2 and not source.key
    has_role = is_edge_list or is_id_name(column) or ROLES.intersection(words(column))
    if not named and (source.declared or not has_role or len(distinct) < 10):
        return None
    best = max(named or parents, key=lambda parent: _reach(distinct, parent), default=None)
    if best is None or _reach(distinct, best) < (0.5 if named else 0.8):
        return None
    return _link(source, (column,), best, NAMED if named else VALUES, 0)


def _name_match(column: str, parent: Source) -> int:
    """3 for `user_id` and the table users; 2 for a key's own name; 1 for `from_user_id`."""
    parts, key = words(column), words(parent.key[0])
    own = _own_names(parent.name, parent.key[0])
    same = set() if "".join(key) in GENERIC else {"".join(key)}
    if len(key) > 1 and len(key[0]) <= 2 and "".join(key[1:]) not in GENERIC:
        own.add("".join(key[1:]))  # c_custkey, which another table calls o_custkey
    if "".join(parts) in own | same:
        is_owner = "".join(parts) in own or any(part in parent.name.lower() for part in parts[:-1])
        return 2 + is_owner
    return int(any("".join(parts[start:]) in own | same for start in range(1, len(parts))))


def _reach(distinct: pa.Array, parent: Source) -> float:
    """How far numbers range over a table's ids, from 0 to 1; 0 unless they are all among them."""
    rows = positions(distinct, _ids(parent, parent.key))
    return float(rows.min() >= 0) * (np.ptp(rows) + 1) / len(parent.cells)


def _text_link(
    source: Source, column: str, text: pa.ChunkedArray, sources: Sequence[Source]
) -> Link | None:
    """Text that is nearly all found in another table's unique column can hardly be chance."""
    is_repeated = len(distinct := text.unique()) < len(text)
    for parent in sorted(sources, key=lambda parent: parent is source):
        # Beside a link by id, a match with another column is a copy of that, and no key.
        is_open = is_repeated and all(
            k.parent is not parent or k.key != parent.key for k in source.links
        )
        others = [(c,) for c in parent.cells.header if is_open and not parent.kinds[c].key]
        for key in [parent.key] * (len(parent.key) == 1) + others:
            is_own = parent is source and (key == (column,) or not is_repeated)
            if is_own or is_list(parent.cells[key[0]]):
                continue
            probes = _probes(source, column)
            if 8 * pc.is_in(probes, _probed_ids(parent, key, tuple(sources))).true_count < len(
                probes
            ):
                continue  # far from the half that is needed
            shared = pc.is_in(_ids(parent, key), distinct).true_count
            fits = shared >= max(len(distinct) / 2, 2) and _is_unique(parent, key, False)
            if fits and (link := _link(source, (column,), parent, VALUES, MOSTLY, key)):
                return link
    return None


def _link_types_without_tables(sources: Sequence[Source]) -> None:
    """Categories become a type if they are many, or if they are ids that several tables hold.

    So do the items of cells such as `a|b|c`.
    """
    free = [
        (source, column)
        for source in sources
        for column in source.cells.header
        if all(column not in link.columns for link in source.links)
        and source.kinds[column].key not in ("date", "vector", "numeric")
    ]
    spread = Counter(_joined(column) for _, column in free)
    for source, column in free:
        text = _filled(source, column)
        is_id = (
            is_id_name(column) and "code" not in words(column) and _joined(column) not in GENERIC
        )
        is_shared = is_id and spread[_joined(column)] > 1
        is_many = len(text) > len(text.unique()) > (1 if is_shared else FEW_VALUES)
        if share(text, r"[^|]\|[^|]") > 0.2 and (column,) != source.key:
            source.links.append(link_to_values(column, sources, "|"))
        elif is_many and (is_id or source.kinds[column].key == "categorical"):
            source.links.append(link_to_values(column, sources))


def link_to_values(column: str, sources: Sequence[Source], separator: str | None = None) -> Link:
    """A link to a type without a table, whose ids are a column's values."""
    name = "_".join([part for part in words(column) if part not in ID_WORDS] or words(column))
    name += "_value" * any(source.name.casefold() == name for source in sources)
    return Link((column,), name.replace("/", "_"), "values without a table", separator=separator)
