"""Rules, which change a graph, and patterns, which only look."""

import inspect
import re
import textwrap
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from rgsn.rewrite.engine.effects import Effects
from rgsn.rewrite.engine.evaluation import Evaluator
from rgsn.rewrite.engine.ids import ascending_order, counting, distinct
from rgsn.rewrite.engine.joins import Rows
from rgsn.rewrite.engine.matching import Matcher
from rgsn.rewrite.engine.plans import Plan
from rgsn.rewrite.engine.tables import Table
from rgsn.rewrite.errors import NoMatch, RuleError
from rgsn.rewrite.graph import Change, Graph, common_length
from rgsn.rewrite.language import expressions
from rgsn.rewrite.language.compiler import Compiler
from rgsn.rewrite.language.functions import is_finite
from rgsn.rewrite.language.ir import CALL, EXISTS, FORALL, GROUP, Level, Statement, Variable
from rgsn.rewrite.language.syntax import LABEL, NAME, located, read_lines, unquoted
from rgsn.rewrite.language.typegraph import SCALARS, Attribute, TypeGraph, choices

ONE_CALL: Rows = dict.fromkeys((GROUP, CALL), counting(1))
_HEADER = re.compile(rf"rule\s+(?P<name>{NAME})\s*(?:\((?P<parameters>.*)\))?")
_PARAMETER = re.compile(
    rf"\s*(?:out\s+(?P<out>{NAME})|(?P<name>{NAME})\s*:\s*(?P<type>{LABEL}))\s*(?:,|$)"
)


class Rule:
    """A rewrite rule, written in the notation of docs/rewriting.md. Call it to apply it.

        rule promote(editor: User, out post)
            match post -by-> editor where post.weight < 1
            set post.weight = 1

    Args:
        types: the type graph, against which the text is checked at once.
        text: the rule's header and lines.
        names: the numbers, tensors and functions that the text may use.
    """

    def __init__(self, types: TypeGraph, text: str, /, **names: Any) -> None:
        self.types, self.text = types, textwrap.dedent(text).strip()
        lines = read_lines(text)
        header = _HEADER.fullmatch(lines[0].text) if len(lines) == 1 else None
        if header is None:
            raise RuleError("A rule is one line `rule name(…)`, with all others indented under it.")
        self.name: str = header["name"]
        self.header = lines[0].rest
        self.parameters: dict[str, Variable | Attribute] = {}
        self.root = Level(EXISTS, f"Rule {self.name}")
        compiler = Compiler(types, self.root.place, names)
        with located(self.root.place):
            outs = self._declare(header["parameters"] or "", compiler)
        compiler.block(self.root, lines[0].children)
        with located(self.root.place):
            self.outs = {name: _result(compiler, self.root, name) for name in outs}
        self._plan = Plan(self.root)
        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        self._signature = inspect.Signature([inspect.Parameter(p, kind) for p in self.parameters])

    def __call__(self, graph: Graph, /, *arguments: Any, **named: Any) -> Any:
        """Applies the rule at its first match, or raises `NoMatch`. Returns its `out` values.

        Args:
            graph: the graph to change.
            arguments, named: the header's parameters. With arrays, it applies once for each row.
        """
        return self._apply(None, graph, *arguments, **named)

    def randomly(self, seed: int) -> Callable[..., Any]:
        """Returns a step like this rule, but one that draws each match at random by `seed`."""
        return partial(self._apply, np.random.default_rng(seed))

    def __repr__(self) -> str:
        return self.text

    def _declare(self, text: str, compiler: Compiler) -> list[str]:
        """Reads the header's parameters, and returns the names of the `out` ones."""
        outs, at = [], 0
        while text[at:].strip():
            parameter = _PARAMETER.match(text, at)
            if parameter is None:
                found = text[at:].strip()
                raise RuleError(f"Expected `name: Type` or `out name`, but found `{found:.30}`.")
            at, name, label = parameter.end(), parameter["name"], str(unquoted(parameter["type"]))
            kind = SCALARS.get(label) or compiler.scope.given.get(label)
            if parameter["out"]:
                outs.append(parameter["out"])
            elif isinstance(kind, Attribute):
                self.parameters[name] = kind
                compiler.scope.introduce(name, expressions.argument(name, kind))
            else:
                self.types.attributes(label)
                self.parameters[name] = variable = Variable(name, label)
                compiler.scope.introduce(name, variable)
        return outs

    def _apply(self, random: Generator | None, graph: Graph, /, *args: Any, **kwargs: Any) -> Any:
        with located(self.root.place):
            _check_types(graph, self.types)
            keys, values, single = self._bind(graph, args, kwargs)
        evaluator = Evaluator(graph.store, values)
        table = Matcher(evaluator, random).match(self._plan, keys)
        if len(table) < table.groups:
            which = "" if single else f" for row {table.counts.argmin()} of its arguments"
            raise NoMatch(f"Rule {self.name} has no match{which}.")
        effects = Effects(evaluator, table)
        created = {n: v for n, v in self.outs.items() if isinstance(v, Variable) and v.created}
        read = self.outs.keys() - created.keys()  # from the graph as it was, so before the commit
        results = {name: _column(self.outs[name], evaluator, table) for name in read}
        effects.commit()
        for trace in graph.traces:
            trace.append(Change.of(self.name, effects.log))
        results |= {name: torch.tensor(effects.created[node]) for name, node in created.items()}
        outs = [_one(results[n], out) if single else results[n] for n, out in self.outs.items()]
        return tuple(outs) if len(outs) > 1 else outs[0] if outs else None

    def _bind(
        self, graph: Graph, arguments: tuple[Any, ...], named: dict[str, Any]
    ) -> tuple[Rows, dict[str, Tensor], bool]:
        """Returns the node arguments, the others, and whether all were single values."""
        if not (self.parameters or arguments or named):
            return ONE_CALL, {}, True
        try:
            given = self._signature.bind(*arguments, **named).arguments
        except TypeError as error:
            raise RuleError(f"It takes {self._signature} after the graph: {error}.") from None
        nodes: Rows = {}
        values, single = dict[str, Tensor](), True
        for name, parameter in self.parameters.items():
            if isinstance(parameter, Variable):
                nodes[parameter] = graph.check(parameter.type, given[name])
                single &= np.ndim(given[name]) == 0
            else:
                values[name] = parameter.read(given[name], name)
                single &= np.ndim(given[name]) <= len(parameter.shape)
                if not is_finite(values[name]):
                    raise RuleError(f"{name} is given a value that is not a finite number.")
        count = common_length([*map(len, nodes.values()), *map(len, values.values())])
        for name, parameter in self.parameters.items():
            if isinstance(parameter, Attribute):
                values[name] = parameter.rows(values[name], count, name)
        keys = {v: ids if len(ids) == count else ids.repeat(count) for v, ids in nodes.items()}
        return dict.fromkeys((GROUP, CALL), counting(count)) | keys, values, single


class Pattern:
    """A query: the lines of a rule, without its header and effects. Arguments as for `Rule`."""

    def __init__(self, types: TypeGraph, text: str, /, **names: Any) -> None:
        self.types, self.text = types, textwrap.dedent(text).strip()
        self.names, self.root = names, Level(FORALL, "The pattern")
        compiler = Compiler(types, self.root.place, names)
        compiler.block(self.root, read_lines(text))
        if changes := [effect for level in self.root.walk() for effect in level.effects]:
            raise RuleError(f"{changes[0].place}: A pattern changes nothing. Make it a Rule.")
        self.variables = {v.name: v for v in self.root.variables if v.name != "_"}
        if not self.variables:
            raise RuleError("A pattern needs a named node on a `match` line.")
        for value in self.root.lets.values():
            with located(value.place):
                compiler.use(self.root, value.expression)
        self._plan = Plan(self.root)
        self.relations = self._plan.relations

    def matches(self, graph: Graph, /, **bound: Any) -> dict[str, Tensor]:
        """Returns a column for each named node and outermost `let`, with a row per match.

        Args:
            graph: the graph to search.
            bound: confines named nodes to an id, or to any of several.
        """
        variables = list(self.variables.values())
        evaluator, table = self._match(graph, variables, False, bound)
        order = ascending_order([table.rows[variable] for variable in variables])
        wanted: dict[str, Variable | Statement] = {**self.variables, **self.root.lets}
        return {name: _column(out, evaluator, table)[order] for name, out in wanted.items()}

    def pairs(self, graph: Graph, source: str, target: str) -> tuple[Tensor, Tensor]:
        """The distinct pairs that two of the nodes take, without listing all the matches."""
        ends = [self.variable(source), self.variable(target)]
        _, table = self._match(graph, ends, True, {})
        keys = distinct(table.rows[ends[0]] << 32 | table.rows[ends[1]])
        return torch.from_numpy(keys >> 32), torch.from_numpy(keys & 0xFFFFFFFF)

    def variable(self, name: str) -> Variable:
        """Looks up a named node."""
        if name not in self.variables:
            raise RuleError(f"The pattern has no node {name}. {choices(self.variables)}")
        return self.variables[name]

    def __repr__(self) -> str:
        return self.text

    def _match(
        self, graph: Graph, kept: list[Variable], deduplicate: bool, bound: dict[str, Any]
    ) -> tuple[Evaluator, Table]:
        _check_types(graph, self.types)
        evaluator, kept = Evaluator(graph.store, {}), list(dict.fromkeys(self._plan.kept + kept))
        nodes = {self.variable(name): ids for name, ids in bound.items()}
        confined = [{node: distinct(graph.check(node.type, ids))} for node, ids in nodes.items()]
        given = [{GROUP: counting(1)}, *confined]
        return evaluator, Matcher(evaluator).fresh(self._plan, given, kept, deduplicate)


def _check_types(graph: Graph, types: TypeGraph) -> None:
    if not isinstance(graph, Graph):
        raise RuleError(f"The first argument must be a Graph, not {type(graph).__name__}.")
    if not graph.types.includes(types):
        raise RuleError(f"It is written for {types}, but the graph has other types or attributes.")


def _result(compiler: Compiler, root: Level, name: str) -> Variable | Statement:
    meaning = compiler.scope.names.get(name)
    if meaning is None or not root.within(meaning.level):
        raise RuleError(f"`out {name}` must be a node or a `let` of the outermost level.")
    if isinstance(meaning, Variable):
        root.kept |= set() if meaning.created else {meaning}
        return meaning
    compiler.use(root, meaning)
    return Statement(meaning, name, root.place)


def _column(out: Variable | Statement, evaluator: Evaluator, table: Table) -> Tensor:
    if isinstance(out, Variable):
        return torch.tensor(table.rows[out])
    return evaluator.rows(out, (table,)).clone()


def _one(column: Tensor, out: Variable | Statement) -> int | Tensor:
    return int(column) if isinstance(out, Variable) else column[0]
