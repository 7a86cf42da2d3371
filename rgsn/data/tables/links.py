"""From the text ids in tables to numbered nodes and edges."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from rgsn.data.tables.read import Table, key_of, quoted
from rgsn.data.tables.spec import Edges, End, File, Spec
from rgsn.graph import Relation

Ends = tuple[NDArray, NDArray]
TOTALS = ("total", "totals", "grand total", "sum")


class Mentions(NamedTuple):
    """One end of the edges in a table."""

    table: Table
    end: End
    ids: pa.ChunkedArray | None  # None: each row's own node
    rows: NDArray


def link(
    spec: Spec, tables: Mapping[File, Table]
) -> tuple[dict[str, pa.Array], dict[Relation, Ends]]:
    """Each type's ids, and each relation's ends as positions among them."""
    ids = {
        name: _own_ids(tables[nodes.file], nodes.id)
        for name, nodes in spec.nodes.items()
        if nodes.file
    }
    mentions = [
        [_mentions(spec, entry, end, tables[entry.file]) for end in entry.ends]
        for entry in spec.edges
    ]
    named = [end for pair in mentions for end in pair if end.ids is not None]
    by_type = {name: [end for end in named if end.end.node == name] for name in spec.nodes}
    numbered: dict[int, NDArray] = {}
    with ThreadPoolExecutor(pa.cpu_count()) as threads:
        found = threads.map(_number, [ids.get(name) for name in by_type], by_type.values())
        for name, (text, numbers) in zip(by_type, found, strict=True):
            ids[name] = text
            numbered |= dict(zip(map(id, by_type[name]), numbers, strict=True))
    parts: dict[Relation, list[Ends]] = {}
    for entry, (source, target) in zip(spec.edges, mentions, strict=True):
        numbers = [numbered.get(id(end), end.rows) for end in (source, target)]
        parts.setdefault(entry.relation, []).append(_pair(source, target, *numbers))
    edges = {
        relation: (np.concatenate([s for s, _ in pairs]), np.concatenate([t for _, t in pairs]))
        for relation, pairs in parts.items()
    }
    for name, nodes in spec.nodes.items():
        if nodes.file and nodes.id:
            _check_last_row(tables[nodes.file], nodes.id, name, ids[name], edges)
    return {name: ids[name] for name in spec.nodes}, edges


def _check_last_row(
    table: Table, column: str, name: str, ids: pa.Array, edges: Mapping[Relation, Ends]
) -> None:
    """A spreadsheet's totals would become a node, and skew the scalers."""
    last = len(ids) - 1
    if last >= 0 and ids[last].as_py().lower().rstrip(":") in TOTALS:
        ends = [e[side] for r, e in edges.items() for side in (0, 1) if r[2 * side] == name]
        if not any((nodes == last).any() for nodes in ends):
            table.refuse(last, column, "this looks like a row of totals. Delete it")


def _own_ids(table: Table, column: str | None) -> pa.Array:
    if column is None:
        return pa.array(np.arange(len(table))).cast(pa.large_string())
    ids = table.text(column, required=True).combine_chunks()
    first = pc.index_in(ids, ids).to_numpy()
    if (repeated := first != np.arange(len(ids))).any():
        index = int(repeated.argmax())
        why = f"the id {quoted(ids[index])} is already in row {table.rows[first[index]]}"
        table.refuse(index, column, why)
    return ids


def _mentions(spec: Spec, entry: Edges, end: End, table: Table) -> Mentions:
    nodes = spec.nodes[end.node]
    own = nodes.file is entry.file and key_of(end.column or "") in ("", key_of(nodes.id or ""))
    if own or end.column is None:
        return Mentions(table, end, None, np.arange(len(table)))
    ids, rows = table.items(end.column, end.separator)
    if all(nodes.file is not entry.file for nodes in spec.nodes.values()):
        filled = np.zeros(len(table), bool)
        filled[rows] = True
        table.check(end.column, filled, lambda _: "an edge's end is blank")
    return Mentions(table, end, ids, rows)


def _number(known: pa.Array | None, ends: list[Mentions]) -> tuple[pa.Array, list[NDArray]]:
    """One pass over all mentions of a type. Without `known` ids, they are all that is mentioned."""
    chunks = [chunk for end in ends if end.ids is not None for chunk in end.ids.chunks]
    text, bounds = (
        pa.chunked_array(chunks, pa.large_string()),
        np.cumsum([len(e.rows) for e in ends]),
    )
    if known is None:
        encoded = pc.utf8_normalize(text, "NFC").dictionary_encode().combine_chunks()
        order = pc.sort_indices(encoded.dictionary).to_numpy()  # so the rows' order does not matter
        numbers = np.argsort(order).astype(np.int32)[encoded.indices.to_numpy()]
        return encoded.dictionary.take(order), np.split(numbers, bounds)[:-1]
    parts = np.split(pc.index_in(text, known).fill_null(-1).to_numpy(), bounds)[:-1]
    for (table, end, ids, rows), numbers in zip(ends, parts, strict=True):
        if ids is not None and (unknown := np.flatnonzero(numbers < 0)).size:
            missing = ids[unknown[0]].as_py()
            others = f", nor {len(unknown) - 1:,} more in this column" * (len(unknown) > 1)
            why = f"no {end.node} has the id {quoted(missing)}{others}{_near(missing, known)}"
            table.refuse(rows[unknown[0]], str(end.column), why)
    return known, parts


def _near(missing: str, known: pa.Array) -> str:
    """Points to an id that a spreadsheet may have changed into `missing`."""
    plain = pc.replace_substring_regex(
        pc.utf8_lower(pc.utf8_normalize(known, "NFKC")), r"^0+|\.0$", ""
    )
    index = pc.index(
        plain, normalize("NFKC", missing).lower().lstrip("0").removesuffix(".0")
    ).as_py()
    return f". Ids are text, and the nearest is {quoted(known[index])}" if index >= 0 else ""


def _pair(source: Mentions, target: Mentions, sources: NDArray, targets: NDArray) -> Ends:
    """A row joins its one source to each of its targets, or each of its sources to its target."""
    table = source.table
    if np.array_equal(source.rows, target.rows) and (source.rows[1:] > source.rows[:-1]).all():
        return sources, targets
    counts = [np.bincount(end.rows, minlength=len(table)) for end in (source, target)]
    single = (counts[0] <= 1) | (counts[1] <= 1)
    table.check(
        str(target.end.column or source.end.column), single, lambda _: "both ends are lists"
    )
    return sources.repeat(counts[1][source.rows]), targets.repeat(counts[0][target.rows])
