"""A node type's or a relation's features as a narrow dense matrix whose columns have names."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from rgsn.graph import Features, Relation, SparseRows
from rgsn.graph.edges import WEIGHT
from rgsn.graph.features import dense, select_rows, to_matrix
from rgsn.paths.condense import Condenser
from rgsn.temporal.history import History, given_form
from rgsn.temporal.timing import spread, up_to

PROBED_ROWS = 50_000
MOST_VALUES, FEWEST_COLUMNS = 2**27, 8  # a long table gets fewer columns
FEWEST_HOLDERS = 3  # rows that have a category or a word, for it to get a column
FEWEST_EDGES = 20  # at a node without features, for its id to get a column
LEAST_COVER = 0.25  # the share of a type's edges that are at those nodes

Owner = str | Relation  # a node type, or a relation


class Column(NamedTuple):
    """One column of encoded features."""

    name: str
    kind: str  # numeric, date, flag (a category or a gap), word or other
    scaling: tuple[float, ...] = ()  # a number's or a date's centre, spread and scale
    part_of: str = ""  # the user's column, where that is encoded as several

    def unscaled(self, x: Tensor) -> Tensor:
        """The values as the user's table has them."""
        if not self.scaling:
            return x
        centre, spread, scale = self.scaling
        return (x.double() * scale).sinh_() * spread + centre

    def amounts(self, x: Tensor) -> Tensor:
        """Those values in units of a typical one, so that they can be added up."""
        return (
            (self.unscaled(x) / (abs(self.scaling[0]) + self.scaling[1])).float()
            if self.scaling
            else x
        )


class Columns(NamedTuple):
    """The columns chosen from the rows that exist when validation begins.

    Numbers come first, then the commonest categories and words. Text and vectors that do not fit
    are cut to their main directions. A type without features is told apart by its busiest ids.
    """

    owner: Owner
    columns: list[Column]
    kept: list[int]
    condensed: list[int]
    condenser: Condenser | None
    ids: list[str]

    @staticmethod
    def fit(history: History, owner: Owner, width: int) -> "Columns":
        """Keeps up to `width` columns as they are, and adds up to half as many directions."""
        features, times = _rows(history, owner)
        if features is None:
            ids = _busiest(history, owner, width) if isinstance(owner, str) else []
            flags = [Column(f"id={i}", "flag", part_of="id") for i in ids]
            return Columns(owner, flags, [], [], None, ids)
        early = (
            torch.arange(features.shape[0])
            if times is None
            else up_to(times, history.timing.valid_from)
        )
        width = min(width, max(MOST_VALUES // max(len(early), 1), FEWEST_COLUMNS))
        x = sparse.csc_array(to_matrix(select_rows(features, spread(early, PROBED_ROWS))))
        x.eliminate_zeros()
        holders, described = np.diff(x.indptr), _described(history, owner)
        rank = {"numeric": 0, "date": 0, "flag": 1, "word": 2, "other": 3}
        usable = [
            index
            for index, column in enumerate(described)
            if holders[index] >= (FEWEST_HOLDERS if column.kind in ("flag", "word") else 1)
        ]
        usable.sort(
            key=lambda i: (rank[described[i].kind], -holders[i] * (not described[i].scaling))
        )
        kept = sorted(usable[:width])
        condensed = sorted(usable[width:])
        columns, condenser = [described[index] for index in kept], None
        if any(described[index].kind != "flag" for index in condensed):
            condenser = Condenser.fit(SparseRows.of(x[:, condensed]), width // 2)
            count = min(len(condensed), width // 2)
            columns += [Column(f"direction {k + 1}", "other") for k in range(count)]
        return Columns(owner, columns, kept, condensed, condenser, [])

    def matrix(self, history: History) -> Tensor:
        """(rows, columns) for every node or edge of the owner."""
        features, owner = _rows(history, self.owner)[0], self.owner
        if features is None:
            if not isinstance(owner, str):
                return torch.zeros(len(history.edges[owner].sources), 0, device=history.device)
            x = torch.zeros(history.counts[owner], len(self.ids))
            if self.ids:
                import pyarrow as pa
                import pyarrow.compute as pc

                known = history.graph.ids[owner].text()
                nodes = pc.index_in(pa.array(self.ids, known.type), known).fill_null(-1).to_numpy()
                x[nodes[nodes >= 0], np.flatnonzero(nodes >= 0)] = 1
            return x.to(history.device)
        x = dense(_some_columns(features, self.kept)).float()
        if self.condenser is not None:
            rest = SparseRows.of(
                sparse.csr_array(to_matrix(_some_columns(features, self.condensed)))
            )
            x = torch.cat([x, self.condenser(rest)], dim=1)
        return x.to(history.device)


def _some_columns(features: Features, columns: list[int]) -> Features:
    if len(columns) == features.shape[1]:
        return features
    if isinstance(features, Tensor):
        return features[:, columns]
    return SparseRows.of(to_matrix(features)[:, columns])


def _rows(history: History, owner: Owner) -> tuple[Features | None, Tensor | None]:
    """The features and the times of a type's nodes or a relation's edges."""
    if isinstance(owner, str):
        return history.graph.features.get(owner), history.graph.times.get(owner)
    table = history.edges[owner]
    parts = [] if table.weights is None else [table.weights.asinh()[:, None]]
    parts += [] if table.features is None else [table.features]
    return torch.cat(parts, dim=1) if parts else None, table.times


def _described(history: History, owner: Owner) -> list[Column]:
    graph = history.graph
    encoders = (
        graph.encoders[owner] if isinstance(owner, str) else graph.edge_encoders[given_form(owner)]
    )
    return list(_columns_of(encoders))


def _columns_of(encoders: Sequence[dict[str, Any]]) -> Iterator[Column]:
    for encoder in encoders:
        name, kind = encoder["column"], encoder["kind"]
        if kind == WEIGHT:
            yield Column(name, "numeric", (0, 1, 1))
            continue
        if kind in ("numeric", "date"):
            yield Column(name, kind, (encoder["centre"], encoder["spread"], encoder["scale"]))
        elif kind == "vector":
            for i in range(len(encoder["centre"])):
                yield Column(f"{name}[{i}]", "other", part_of=name)
        else:
            sign, sort = ("=", "flag") if kind == "categorical" else (" has ", "word")
            for value in [*encoder["vocabulary"], "other"]:
                yield Column(f"{name}{sign}{value}", sort, part_of=name)
        if encoder.get("gaps"):
            yield Column(f"{name} is blank", "flag", part_of=name)
        for cycle in encoder.get("cycles", []):
            for wave in ("sin", "cos"):
                yield Column(f"{name}, {wave} of {cycle}", "other", part_of=name)


def _busiest(history: History, node_type: str, most: int) -> list[str]:
    """The ids with most edges, if together they have a fair share: categories, and not people."""
    if node_type == history.timing.entity:
        return []
    degrees = torch.zeros(history.counts[node_type])
    for relation, table in history.edges.items():
        if relation[0] == node_type and table.times is not None:
            early = table.sources[table.times <= history.timing.valid_from]
            degrees += early.bincount(minlength=len(degrees))
    nodes = degrees.argsort(descending=True, stable=True)[:most]
    nodes = nodes[degrees[nodes] >= FEWEST_EDGES]
    if degrees[nodes].sum() <= LEAST_COVER * degrees.sum():
        return []
    return history.graph.ids[node_type].text().take(nodes.numpy()).to_pylist()
