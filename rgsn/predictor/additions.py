"""The change that leads to newer tables, found without reading those that are as they were.

It covers what happens most: rows are appended to tables, files are added to a folder of parts, and
nodes' columns are edited. For anything else, and for any fault, all the tables are read instead.
That way there is one reader that decides what is refused, and in which words.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from numpy.typing import NDArray
from torch import Tensor

from rgsn.data.tables.build import wanted_columns
from rgsn.data.tables.edges import encode_edges
from rgsn.data.tables.encoders import encode
from rgsn.data.tables.file import File
from rgsn.data.tables.links import link
from rgsn.data.tables.read import Table
from rgsn.data.tables.spec import Edges, End, Spec
from rgsn.data.tables.values import GAPS
from rgsn.data.versions import Gain, read_gain
from rgsn.dataset import Dataset
from rgsn.errors import DataError
from rgsn.graph.editable import Change
from rgsn.predictor.known import KnownNodes

T = TypeVar("T")


class NeedsAllTablesError(DataError):
    """The change may affect how other rows are read."""


def read_additions(
    spec: Spec, changed: Mapping[File, Gain | None], dataset: Dataset, known: KnownNodes
) -> Change:
    """`dataset` is that of training. New ids are numbered in `known`.

    Raises:
        DataError: if all the tables must be read.
    """
    reader = _Reader(spec, changed, dataset)
    ids, edges, rows = link(reader.partial_spec(known), reader.tables)
    numbers = {name: torch.from_numpy(known.ids[name].number(text)) for name, text in ids.items()}
    is_new = {name: known.absent(name, found) for name, found in numbers.items()}
    features = {}
    for name, file in reader.node_files.items():
        _require(len(numbers[name]) and not len(known.missing(name, numbers[name])))
        _check_other_rows(spec, name, ids[name].filter(is_new[name].numpy()), bool(changed[file]))
        if encoders := dataset.encoders.get(name):
            features[name] = numbers[name], encode(reader.tables[file], encoders, spec.decimal)[0]
    added, columns = {}, {}
    for relation, (sources, targets) in edges.items():
        parts = [
            (e, r) for e, r in zip(reader.entries, rows, strict=True) if e.relation == relation
        ]
        fresh = np.concatenate([own >= reader.first_new[entry.file] for entry, own in parts])
        if fresh.any():
            source, target = numbers[relation[0]], numbers[relation[2]]
            added[relation] = torch.stack([source[sources[fresh]], target[targets[fresh]]])
            columns[relation] = reader.edge_columns(*parts[0])
    nodes = {name: numbers[name][new] for name, new in is_new.items()}
    return Change(nodes, {}, features, added, {}, columns)


class _Reader:
    """Reads each changed table of nodes whole, and of any other changed table just the new rows."""

    def __init__(self, spec: Spec, changed: Mapping[File, Gain | None], dataset: Dataset) -> None:
        self.spec, self.dataset, self.wanted = spec, dataset, wanted_columns(spec, dataset)
        self.entries = [entry for entry in spec.edges if entry.file in changed]
        self.ends = [(entry.file, end) for entry in self.entries for end in entry.ends]
        self.node_files = {n: e.file for n, e in spec.nodes.items() if e.file and e.file in changed}
        gains = {entry.file: _require(changed[entry.file]) for entry in self.entries}
        keyed = [spec.nodes[end.node].file for _, end in self.ends if end.key]
        self.whole = {file for file in (*self.node_files.values(), *keyed) if file}
        self.tables = {file: Table.read(file, self.wanted[file]) for file in self.whole}
        self.first_new = dict[File, int]()  # in `tables`
        for file, gain in gains.items():
            table, count = _require(read_gain(file, gain, self.wanted[file]))
            self.tables.setdefault(file, _some_rows(table, slice(len(table) - count, None)))
            self.first_new[file] = len(self.tables[file]) - count

    def partial_spec(self, known: KnownNodes) -> Spec:
        """Describes `tables`. A node table that was not read is cut to the ids that they name."""
        names = *self.node_files, *(end.node for _, end in self.ends)
        nodes = {name: self.spec.nodes[name] for name in names}
        for name, entry in nodes.items():
            if entry.file and entry.file not in self.whole:
                mentions = [(self.tables[file], end) for file, end in self.ends if end.node == name]
                stand_in = File(_mentioned(mentions, name, known).to_pandas().to_frame("id"))
                self.tables[stand_in] = Table.read(stand_in, ["id"])
                nodes[name] = entry._replace(file=stand_in, id="id")
        return self.spec._replace(nodes=nodes, edges=self.entries)

    def edge_columns(self, entry: Edges, rows: NDArray) -> dict[str, Tensor]:
        """The encoded columns of the new edges. `rows` are those of the entry's edges in `tables`.

        A whole column decides how its numbers and dates are spelt, so all of it is read, and its
        earlier rows must read as they did.
        """
        encoders, file = self.dataset.edge_encoders.get(entry.relation), entry.file
        if not (encoders and self.dataset.multigraph):
            return {}
        _require(sum(other.relation == entry.relation for other in self.spec.edges) == 1)

        def encoded(table: Table) -> dict[str, Tensor]:
            parts = [(table, np.arange(len(table)))]
            return encode_edges(parts, entry.relation[1], encoders, self.spec.decimal)[0]

        table = self.tables[file] if file in self.whole else Table.read(file, self.wanted[file])
        shift, first = len(table) - len(self.tables[file]), self.first_new[file]
        before, now = encoded(_some_rows(table, slice(shift + first))), encoded(table)
        _require(all(values.equal(now[name][: len(values)]) for name, values in before.items()))
        return {name: values[shift + rows[rows >= first]] for name, values in now.items()}


def _require(value: T | None) -> T:
    if not value:
        raise NeedsAllTablesError
    return value


def _some_rows(table: Table, rows: slice) -> Table:
    columns = {key: cells[rows] for key, cells in table.columns.items()}
    return replace(table, columns=columns, rows=table.rows[rows])


def _mentioned(mentions: list[tuple[Table, End]], name: str, known: KnownNodes) -> pa.Array:
    """The ids of the present nodes that these columns name."""
    cells = [table.items(end.column or "", end.separator)[0] for table, end in mentions]
    text = pa.chunked_array([chunk for part in cells for chunk in part.chunks], pa.large_string())
    numbers = torch.from_numpy(known.ids[name].find(text.unique())).unique()
    return known.ids[name].text.take(numbers[~known.absent(name, numbers)].numpy())


def _check_other_rows(spec: Spec, name: str, new_ids: pa.Array, is_appended: bool) -> None:
    """Rows that were read earlier must still name the same nodes of this type, or still none."""
    ends = [end for entry in spec.edges for end in entry.ends if end.node == name]
    if any(end.key for end in ends):
        _require(is_appended)
    if len(new_ids):
        is_like_a_gap = pc.any(pc.is_in(pc.utf8_lower(new_ids), GAPS)).as_py()
        _require(not (is_like_a_gap or any(end.lenient or end.key for end in ends)))
