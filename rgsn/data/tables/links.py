"""From the text ids in tables to numbered nodes and edges."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from rgsn.data.names import canonical, group, lookalikes, positions, spellings_of
from rgsn.data.tables.columns import key_of, quoted
from rgsn.data.tables.file import File
from rgsn.data.tables.read import Table
from rgsn.data.tables.spec import Edges, End, Spec
from rgsn.data.tables.values import GAPS
from rgsn.graph import Relation

Ends = tuple[NDArray, NDArray]
TOTALS = ("total", "totals", "grand total", "sum")
NEVER_IDS = pa.array(["NULL", "null", "NaN", "nan", "N/A", "n/a", "#N/A", "<NA>"])  # NA may be one
ROUNDED = r"^\d[.,]\d{1,5}E\+[1-9]\d$"  # as a spreadsheet shows, and then saves, a long number


@dataclass
class Mentions:
    """One end of the edges in a table."""

    table: Table
    node: str  # its type
    column: str
    ids: pa.ChunkedArray | None  # None: each row's own node
    rows: NDArray  # of the ids
    numbers: NDArray  # of the nodes, once the ids are looked up
    optional: bool = False  # a foreign key in a node's table, which may be missing
    key: str | None = None  # as in `End`
    lenient: bool = False


def link(
    spec: Spec, tables: Mapping[File, Table]
) -> tuple[dict[str, pa.Array], dict[Relation, Ends], list[NDArray]]:
    """Numbers the nodes.

    Returns:
        Each type's ids; each relation's ends as positions among them, entry after entry; and for
        each entry of `spec.edges`, the table row of each of its edges.
    """
    mentions = [
        [_mentions(spec, entry, end, tables[entry.file]) for end in entry.ends]
        for entry in spec.edges
    ]

    def number(name: str) -> pa.Array:
        ends = [
            end for pair in mentions for end in pair if end.node == name and end.ids is not None
        ]
        nodes = spec.nodes[name]
        if nodes.file is None:
            return _collect(ends)
        table = tables[nodes.file]
        for key in dict.fromkeys(end.key for end in ends if end.key):
            _look_up([end for end in ends if end.key == key], _own_ids(table, key, False))
        return _look_up([end for end in ends if not end.key], _own_ids(table, nodes.id))

    with ThreadPoolExecutor(pa.cpu_count()) as threads:
        ids = dict(zip(spec.nodes, threads.map(number, spec.nodes), strict=True))
    parts, rows = dict[Relation, list[Ends]](), []
    for entry, (source, target) in zip(spec.edges, mentions, strict=True):
        ends, own_rows = _pair(source, target)
        parts.setdefault(entry.relation, []).append(ends)
        rows.append(own_rows)
    edges = {
        relation: (np.concatenate([s for s, _ in pairs]), np.concatenate([t for _, t in pairs]))
        if pairs[1:]
        else pairs[0]
        for relation, pairs in parts.items()
    }
    for name, nodes in spec.nodes.items():
        if nodes.file and nodes.id:
            _check_last_row(tables[nodes.file], nodes.id, name, ids[name], edges)
    return ids, edges, rows


def _check_last_row(
    table: Table, column: str, name: str, ids: pa.Array, edges: Mapping[Relation, Ends]
) -> None:
    """A spreadsheet's totals would become a node, and skew the scalers."""
    last = len(ids) - 1
    if last >= 0 and ids[last].as_py().lower().rstrip(":") in TOTALS:
        ends = [e[side] for r, e in edges.items() for side in (0, 1) if r[2 * side] == name]
        if not any((nodes == last).any() for nodes in ends):
            table.refuse(last, column, "this looks like a row of totals. Delete it")


def _own_ids(table: Table, column: str | None, required: bool = True) -> pa.Array:
    """The ids of a type's own table, which must all differ in more than form."""
    if column is None:
        return pa.array(np.arange(len(table))).cast(pa.large_string())
    ids = table.text(column, required).combine_chunks()
    _check_not_rounded(table, column, ids, np.arange(len(ids)))
    forms = canonical(ids)
    first = pc.index_in(forms, forms).to_numpy()
    if (repeated := (first != np.arange(len(ids))) & np.asarray(pc.not_equal(ids, ""))).any():
        index = int(repeated.argmax())
        earlier = table.place(first[index]).removeprefix(f"{table.title}, ")
        spelt = f", as {quoted(ids[first[index]])}" * (ids[first[index]] != ids[index])
        table.refuse(index, column, f"the id {quoted(ids[index])} is already in {earlier}{spelt}")
    return ids


def _check_not_rounded(table: Table, column: str, ids: pa.Array, rows: NDArray) -> None:
    if len(found := np.flatnonzero(pc.match_substring(ids, "E+"))):
        for at in found[np.asarray(pc.match_substring_regex(ids.take(found), ROUNDED))][:1]:
            why = f"a spreadsheet has rounded the id to {ids[at]}. Save the column as text"
            table.refuse(rows[at], column, why)


def _mentions(spec: Spec, entry: Edges, end: End, table: Table) -> Mentions:
    nodes = spec.nodes[end.node]
    own = nodes.file is entry.file and key_of(end.column or "") in ("", key_of(nodes.id or ""))
    if (own and not end.key) or end.column is None:
        rows = np.arange(len(table))
        return Mentions(table, end.node, end.column or "", None, rows, rows)
    ids, rows = table.items(end.column, end.separator)
    optional = end.lenient or any(nodes.file is entry.file for nodes in spec.nodes.values())
    if optional and nodes.file is None:  # with a table, that says which ids exist
        kept = ~pc.is_in(ids, NEVER_IDS).to_numpy()
        ids, rows = ids.filter(kept), rows[kept]
    if not optional:
        filled = np.zeros(len(table), bool)
        filled[rows] = True
        table.check(end.column, filled, lambda _: "an edge's end is blank")
    return Mentions(table, end.node, end.column, ids, rows, rows, optional, end.key, end.lenient)


def _joined(ends: list[Mentions]) -> tuple[pa.ChunkedArray, NDArray]:
    """All the ids that mention a type, to be hashed in one pass; and where each column starts."""
    chunks = [chunk for end in ends if end.ids is not None for chunk in end.ids.chunks]
    return pa.chunked_array(chunks, pa.large_string()), np.cumsum([len(e.rows) for e in ends])[:-1]


def _collect(ends: list[Mentions]) -> pa.Array:
    """Numbers the mentions of a type without a table, and returns its ids.

    They are sorted, so the order of the rows does not matter. Of an id's spellings, the shortest
    is kept: `7` and not `7.0`.
    """
    text, bounds = _joined(ends)
    distinct, indices = spellings_of(text)
    spellings = pc.utf8_normalize(distinct, "NFC")
    if pc.any(pc.match_substring(spellings, "E+")).as_py():
        for end in ends:
            _check_not_rounded(end.table, end.column, end.ids, end.rows)
    by_length = pa.table({"length": pc.binary_length(spellings), "text": spellings})
    shortest = pc.sort_indices(by_length, [("length", "ascending"), ("text", "ascending")])
    ids, groups = group(spellings.take(shortest))
    order = pc.sort_indices(ids).to_numpy()
    numbers = np.empty(len(spellings), np.int32)
    numbers[shortest.to_numpy()] = np.argsort(order)[groups]
    for end, part in zip(ends, np.split(numbers[indices], bounds), strict=True):
        end.numbers = part
    return ids.take(order)


def _look_up(ends: list[Mentions], known: pa.Array) -> pa.Array:
    """Numbers the mentions of a type that has a table. A foreign key may spell a gap."""
    text, bounds = _joined(ends)
    for end, numbers in zip(ends, np.split(positions(text, known, np.int32), bounds), strict=False):
        end.numbers = numbers
        if end.ids is None or not len(unknown := np.flatnonzero(numbers < 0)):
            continue
        if end.optional:
            gaps = pc.is_in(pc.utf8_lower(end.ids.take(unknown)), GAPS).to_numpy()
            unknown = unknown[~gaps]
        if len(unknown) and end.lenient and (numbers >= 0).any():
            note = f"{len(unknown):,} ids name no {end.node}, and give no edge"
            end.table.notes.append(f"{end.table.title}, column {end.column}: {note}")
        elif len(unknown):
            missing = end.ids[unknown[0]].as_py()
            why = f"no {end.node} has the id {quoted(missing)}"
            why += f", nor {len(unknown) - 1:,} more in this column" * (len(unknown) > 1)
            for near in lookalikes([missing], known).values():
                why += f". Ids are text, and the nearest is {quoted(near)}"
            if (numbers >= 0).any():
                why += ". To leave such edges out, set `dangling: skip` beside the column"
            end.table.refuse(end.rows[unknown[0]], end.column, why)
        end.rows, end.numbers = end.rows[numbers >= 0], numbers[numbers >= 0]
    return known


def _pair(source: Mentions, target: Mentions) -> tuple[Ends, NDArray]:
    """The edges and their rows. One end of a row may be a list, which gives an edge for each."""
    table = source.table
    if np.array_equal(source.rows, target.rows) and (source.rows[1:] > source.rows[:-1]).all():
        return (source.numbers, target.numbers), source.rows
    sources, targets = (np.bincount(end.rows, minlength=len(table)) for end in (source, target))
    single = (sources <= 1) | (targets <= 1)
    table.check(target.column or source.column, single, lambda _: "both ends are lists")
    ends = source.numbers.repeat(targets[source.rows]), target.numbers.repeat(sources[target.rows])
    return ends, source.rows.repeat(targets[source.rows])
