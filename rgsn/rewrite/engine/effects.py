"""Applies a rule's effects: all values are computed on the old graph, then written together."""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from rgsn.errors import DivergenceError
from rgsn.graph import Relation
from rgsn.graph.arrays import Ids, among, group
from rgsn.rewrite.engine.evaluation import Evaluator, Path
from rgsn.rewrite.engine.ids import ascending_order, distinct, join_codes, select
from rgsn.rewrite.engine.joins import Rows, length, take, without_repeats
from rgsn.rewrite.engine.search import Search
from rgsn.rewrite.engine.store import Store
from rgsn.rewrite.engine.tables import Table
from rgsn.rewrite.errors import ConflictError
from rgsn.rewrite.language import functions
from rgsn.rewrite.language.expressions import has
from rgsn.rewrite.language.ir import (
    GROUP,
    Argument,
    Assign,
    Create,
    Delete,
    Edge,
    Level,
    Statement,
    Variable,
)
from rgsn.rewrite.language.typegraph import Slot


class _Write(NamedTuple):
    ids: Ids
    values: Tensor
    place: str


class Effects:
    """Computes the effects of all the matches under `root`, without yet changing the graph."""

    def __init__(self, evaluator: Evaluator, root: Table) -> None:
        self.store, self.evaluator = evaluator.store, evaluator
        self.created: Rows = {}  # new nodes' ids, for each match of their level
        self._writes: dict[Slot, list[_Write]] = defaultdict(list)
        self._unset: dict[Slot, list[Ids]] = defaultdict(list)
        self._creations: list[tuple[Create, Path, list[Tensor]]] = []
        self._node_deletions: dict[str, list[Ids]] = defaultdict(list)
        self._edge_deletions: dict[Relation, list[Ids]] = defaultdict(list)
        self.log: list[tuple[str, Any, Ids | list[Ids]]] = []  # field of a Change, key, ids
        self._collect((root,))
        self._deleted = {
            t: distinct(np.concatenate(ids)) for t, ids in self._node_deletions.items()
        }

    def commit(self) -> None:
        """Makes the changes: all of them, or none if they conflict."""
        with self.store.journal.transaction():
            for effect, path, values in self._creations:
                self._create(effect, path, values)
            for slot, writes in self._writes.items():
                self._write(slot, writes)
            for slot, parts in self._unset.items():
                self.store.unassign(slot, ids := distinct(np.concatenate(parts)))
                self.log.append(("assigned", slot, ids))
            gone = [
                (relation, *self.store.remove_edges(relation, distinct(np.concatenate(rows))))
                for relation, rows in self._edge_deletions.items()
            ]
            for node_type, ids in self._deleted.items():
                gone += self.store.remove_nodes(node_type, ids)
                self.log.append(("deleted", node_type, ids))
            self.log += [("unlinked", relation, ends) for relation, *ends in gone]

    def _collect(self, path: Path) -> None:
        table = path[-1]
        for effect in table.level.effects:
            match effect:
                case Assign(variable, _, None):
                    self._unset[effect.slot].append(table.rows[variable])
                case Assign(variable):
                    ids, values = table.rows[variable], self._values(effect, path)
                    if values.stride(0) == 0:  # one value for all, which cannot conflict
                        ids = distinct(ids)
                        write = _Write(ids, values[: len(ids)], effect.place)
                    else:
                        write = _Write(ids, values, effect.place)
                        if (repeats := table.repeats(variable)) is not None:
                            write = _merged(effect.slot, write, *repeats)
                    self._writes[effect.slot].append(write)
                case Create():
                    given = [self._values(value, path) for value in effect.values]
                    self._creations.append((effect, path, given))
                case Delete(Variable() as variable):
                    self._node_deletions[variable.type].append(table.rows[variable])
                case Delete(Edge() as edge):
                    self._edge_deletions[edge.relation].append(self._edge_rows(edge, table.rows))
        for level in table.level.children:
            if level in table.nested:
                self._collect((*path, table.nested[level].table))

    def _values(self, effect: Assign, path: Path) -> Tensor:
        assert effect.value is not None
        what = ".".join(effect.slot)
        kind = self.store.types.attribute(*effect.slot)
        values = self.evaluator.rows(effect.value, path, kind, what)
        if not functions.is_finite(values):
            found = float(values.detach()[~values.isfinite()][0])
            raise DivergenceError(f"{effect.place}: {what} would become {found}.")
        # The graph may keep the tensor, so it must not be one that the user still holds.
        expression = effect.value.expression
        return values if expression.pure or isinstance(expression, Argument) else values.clone()

    def _edge_rows(self, edge: Edge, rows: Rows) -> Ids:
        """All the edges between each pair of ends, parallel ones included."""
        ends = rows[edge.source], rows[edge.target]
        found = self.store.edge_rows(edge.relation, 0, distinct(ends[0]))
        columns = self.store.edges[edge.relation]
        stored, wanted, _ = join_codes([columns[end].array[found] for end in (0, 1)], ends)
        return found[np.isin(stored, wanted)]

    def _write(self, slot: Slot, writes: list[_Write]) -> None:
        write = writes[0]
        if len(writes) > 1:
            ids, values, places = zip(*writes, strict=True)
            write = _Write(np.concatenate(ids), torch.cat(values), " and ".join(places))
            write = _merged(slot, write, *group([write.ids]))
        self._check_not_deleted(slot[0], write.ids, write.place)
        if any(np.isin(write.ids, unset).any() for unset in self._unset.get(slot, [])):
            raise ConflictError(f"{write.place}: {'.'.join(slot)} is both set and deleted.")
        self.store.assign(slot, write.ids, write.values)
        self.log.append(("assigned", slot, write.ids))

    def _check_not_deleted(self, node_type: str, ids: Ids, place: str) -> None:
        if node_type in self._deleted and (lost := among(ids, self._deleted[node_type])).any():
            node = f"{node_type} {ids[lost][0]}"
            raise ConflictError(f"{place}: {node} is changed or linked, but also deleted.")

    def _ids(self, variable: Variable, path: Path) -> Ids:
        table = path[-1]
        if not variable.created:
            return table.rows[variable]
        if variable.level is table.level:
            return self.created[variable]
        return select(self._ids(variable, path[:-1]), table.rows[GROUP])

    def _create(self, effect: Create, path: Path, values: list[Tensor]) -> None:
        ends = [end for edge in effect.edges for end in (edge.source, edge.target)]
        rows = {end: self._ids(end, path) for end in ends if end not in effect.variables}
        count = len(path[-1])
        if effect.unless_present:
            present = self._present(effect, rows, path[-1].level)
            numbers, first = _group_equal(self.store, effect, present, rows, values, count)
            found, missing = first[first < length(present)], first[first >= length(present)]
            missing -= length(present)
            rows, values, count = take(rows, missing), [x[missing] for x in values], len(missing)
        for variable in effect.variables:
            pairs = zip(effect.values, values, strict=True)
            own = {value.name: x for value, x in pairs if value.variable is variable}
            rows[variable] = self.created[variable] = self.store.add_nodes(
                variable.type, count, own
            )
            self.log.append(("created", variable.type, rows[variable]))
            if effect.unless_present:
                self.created[variable] = np.append(present[variable][found], rows[variable])[
                    numbers
                ]
        for source, relation, target in effect.edges:
            self._check_not_deleted(source.type, rows[source], effect.place)
            self._check_not_deleted(target.type, rows[target], effect.place)
            self.store.add_edges(relation, rows[source], rows[target])
            self.log.append(("linked", relation, [rows[source], rows[target]]))

    def _present(self, effect: Create, anchors: Rows, level: Level) -> Rows:
        """Finds the structures of this shape at the `anchors`, whatever their values."""
        needs = [Statement(has(v.variable, v.name), "", effect.place) for v in effect.values]
        search = Search(self.evaluator, level, needs)
        if anchors:
            search.start_from(without_repeats(anchors))
        search.read(effect.variables, effect.edges)
        rows = search.join([*anchors, *effect.variables])
        return take(rows, ascending_order(list(rows.values())))


def _group_equal(
    store: Store, effect: Create, present: Rows, anchors: Rows, values: list[Tensor], count: int
) -> tuple[Ids, Ids]:
    """Groups the existing structures, then the requested ones, by anchors and values."""
    columns = [np.append(present[variable], ids) for variable, ids in anchors.items()]
    for value, wanted in zip(effect.values, values, strict=True):
        import pandas as pd  # slow to import, and most rules need none

        both = torch.cat([store.values[value.slot].take(present[value.variable]), wanted])
        entries = both.detach()[..., None].flatten(1).T.numpy()
        columns += [pd.factorize(entry)[0] for entry in entries]
    numbers, first = group(columns or [np.zeros(length(present) + count, np.int64)])
    return numbers[length(present) :], first


def _merged(slot: Slot, write: _Write, numbers: Ids, first: Ids) -> _Write:
    """Merges equal writes to one node, and raises `ConflictError` for unequal ones."""
    if len(first) == len(write.ids):
        return write
    values = write.values[first]
    if not (agree := functions.equal(values[numbers], write.values)).all():
        row = int(agree.numpy().argmin())
        one, other = (f"{x.tolist()!s:.40}" for x in (values[numbers[row]], write.values[row]))
        raise ConflictError(
            f"{write.place}: the {slot[1]} of {slot[0]} {write.ids[row]} is set to both "
            f"{one} and {other}. Aggregate the values, or narrow the pattern."
        )
    return _Write(write.ids[first], values, write.place)
