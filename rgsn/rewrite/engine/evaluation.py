"""Computes expressions over match tables, as gathers and segment reductions in torch."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from rgsn.graph.arrays import Ids, gather
from rgsn.rewrite.engine.ids import is_counting, memo_of
from rgsn.rewrite.engine.store import Store
from rgsn.rewrite.engine.tables import FactorizedTable, Table
from rgsn.rewrite.errors import RuleError
from rgsn.rewrite.language import functions, ir
from rgsn.rewrite.language.ir import (
    CALL,
    GROUP,
    JOIN_KEY,
    Aggregate,
    Expression,
    Level,
    Statement,
    Variable,
)
from rgsn.rewrite.language.typegraph import SCALARS, Attribute

Path = tuple[Table, ...]  # from an outer level down to the one whose matches get values
FEWEST_FOR_PRODUCT = 2**16  # matches, from which a sparse matrix repays its making


class Evaluator:
    """Evaluates expressions during one application of a rule, on the graph as it was."""

    def __init__(self, store: Store, arguments: Mapping[str, Tensor]) -> None:
        self.store, self.arguments = store, arguments
        self._computed: dict[tuple[Expression, Table], Tensor] = {}

    def rows(
        self, statement: Statement, path: Path, kind: Attribute | None = None, what: str = ""
    ) -> Tensor:
        """Returns a value for each match of `path[-1]`, cast to `kind`. Errors name `what`."""
        try:
            values = self._value(statement.expression, path)
            return (kind or Attribute.of(values)).rows(values, len(path[-1]), what)
        except (RuleError, RuntimeError, TypeError) as error:
            cause = None if isinstance(error, RuleError) else error
            raise RuleError(f"{statement.place}: {error}") from cause

    def test(self, guard: Statement, table: Table) -> NDArray[np.bool_]:
        """Returns the mask of the matches that pass a guard."""
        return self.rows(guard, (table,), SCALARS["bool"], "A guard").numpy()

    def _value(self, expression: Expression, path: Path) -> Tensor:
        if not (expression.named or isinstance(expression, Aggregate)):
            return self._compute(expression, path)
        key = expression, path[-1]
        if key not in self._computed:
            self._computed[key] = self._compute(expression, path)
        return self._computed[key]

    def _compute(self, expression: Expression, path: Path) -> Tensor:
        table = path[-1]
        match expression:
            case ir.Call(function):
                if (level := _shared_level(expression, table)) is not None:
                    values = self._value(expression, (*path[:-1], table.by_key(level)))
                    return gather(values, cast(Ids, table.nested[level].groups))
                return function(*[self._value(operand, path) for operand in expression.operands])
            case ir.Read(variable, slot):
                column, ids = self.store.values[slot], table.rows[variable]
                return self._memoized(expression, table.memo, lambda: column.read(ids))
            case Aggregate():
                return self._aggregate(expression, path)
            case ir.Constant(value):
                return value[None] if value.dim() else value
            case ir.Argument(name):
                return _spread(self.arguments[name], table.rows[CALL])
            case ir.Has(variable, slot):
                return self.store.present[slot].read(table.rows[variable])
            case ir.Node(variable):
                return torch.from_numpy(table.rows[variable])
        raise AssertionError(expression)

    def _aggregate(self, aggregate: Aggregate, path: Path) -> Tensor:
        table = path[-1]
        if aggregate.over in table.nested:
            inner, groups = table.nested[aggregate.over]
            values = self._per_group(aggregate, (*path, inner))
            return values if groups is None else gather(values, groups)
        if aggregate.over is not table.level:  # this table's groups are its parent's rows
            return _spread(self._value(aggregate, path[:-1]), table.rows[GROUP])
        values = self._per_group(aggregate, path)
        return values if aggregate.name == "softmax" else _spread(values, table.rows[GROUP])

    def _per_group(self, aggregate: Aggregate, path: Path) -> Tensor:
        table, (operand,) = path[-1], aggregate.operands
        counts = torch.from_numpy(table.counts)
        if aggregate.name == "count":
            return counts

        def reduce() -> Tensor:
            if aggregate.name not in ("sum", "mean"):
                return _reduce(aggregate.name, self._value(operand, path), table)
            total = self._sum(operand, path)
            return total if aggregate.name == "sum" else functions.average(total, counts)

        inside = all(over.within(aggregate.over) for over in aggregate.aggregated)
        if not (aggregate.pure and inside):
            return reduce()
        return self._memoized(aggregate, table.memo, reduce)

    def _sum(self, operand: Expression, path: Path) -> Tensor:
        table = path[-1]
        if isinstance(table, FactorizedTable) and operand.pure and not operand.aggregated:
            near, far = table.near, table.far
            if operand.variables <= far.rows.keys():
                return _gather_sum(self._sum(operand, (far,)), JOIN_KEY, near)
            if operand.variables <= near.rows.keys():
                values = self._value(operand, (near,))
                times = table.partners(torch.promote_types(values.dtype, torch.int64))
                return _reduce("sum", functions.multiply(values, times), near)
        if isinstance(operand, ir.Read):
            column, ids = self.store.values[operand.slot], table.rows[operand.variable]
            if is_counting(ids):
                return _reduce("sum", column.read(ids), table)
            summed = partial(_gather_sum, column.values, operand.variable, table)
            memo = memo_of(table.rows[GROUP], ids)  # another rule may have found this sum
            return self._memoized(operand, memo, summed, key=(operand.slot, table.groups))
        return _reduce("sum", self._value(operand, path), table)

    def _memoized(
        self, expression: Expression, memo: dict, compute: Callable[[], Tensor], key: object = None
    ) -> Tensor:
        """Caches scalars, by `key` or else the expression, until an attribute of it is written."""
        columns = [self.store.values[slot] for slot in expression.slots]
        versions = [column.version for column in columns]
        stamp, values = memo.get(key := key or expression, (None, None))
        if stamp != versions:
            values = compute()
            if values.dim() == 1 and not any(column.buffer.requires_grad for column in columns):
                memo[key] = versions, values
        return values


def _shared_level(call: Expression, table: Table) -> Level | None:
    """The nested level whose aggregates alone decide `call`, if several matches share them."""
    if call.variables or not call.pure or not call.aggregates:
        return None
    level, *others = {aggregate.over for aggregate in call.aggregates}
    shared = not others and level in table.nested and table.nested[level].groups is not None
    return level if shared else None


def _spread(values: Tensor, rows: Ids) -> Tensor:
    """`values[rows]`, which may be `values` itself."""
    return values if len(rows) == len(values) and is_counting(rows) else gather(values, rows)


def _reduce(name: str, values: Tensor, table: Table) -> Tensor:
    groups, counts = torch.from_numpy(table.rows[GROUP]), torch.from_numpy(table.counts)
    return functions.reduce(name, values, groups, counts)


def _gather_sum(values: Tensor, variable: Variable, table: Table) -> Tensor:
    """Each group's sum of `values` at its matches' `variable`."""
    plain = values.dtype == torch.float64 and values.dim() == 2 and not values.requires_grad
    if not plain or len(table) < FEWEST_FOR_PRODUCT:
        return _reduce("sum", _spread(values, table.rows[variable]), table)
    matrix = table.incidence(variable)  # spares a vector for each match
    return torch.from_numpy(matrix @ values[: matrix.shape[1]].numpy())
