"""Typed attributed graph rewriting: matched by joins, computed on tensors, committed atomically."""

from typing import TYPE_CHECKING

from rgsn import lazy
from rgsn.rewrite.control import Step, alap, choice, program, repeat, sequence, try_else
from rgsn.rewrite.errors import BudgetError, ConflictError, NoMatch, RuleError
from rgsn.rewrite.exchange import from_dgl, load_graph, save_graph, to_dgl
from rgsn.rewrite.graph import Change, Graph
from rgsn.rewrite.language.syntax import quoted
from rgsn.rewrite.language.typegraph import Attribute, TypeGraph, vector
from rgsn.rewrite.rules import Pattern, Rule

if TYPE_CHECKING:
    from rgsn.rewrite.drawing import draw
    from rgsn.rewrite.relations import types_of, with_relations

__getattr__ = lazy.on_first_use(
    __name__, {"draw": "drawing", "types_of": "relations", "with_relations": "relations"}
)
__all__ = [
    "Attribute",
    "BudgetError",
    "Change",
    "ConflictError",
    "Graph",
    "NoMatch",
    "Pattern",
    "Rule",
    "RuleError",
    "Step",
    "TypeGraph",
    "alap",
    "choice",
    "draw",
    "from_dgl",
    "load_graph",
    "program",
    "quoted",
    "repeat",
    "save_graph",
    "sequence",
    "to_dgl",
    "try_else",
    "types_of",
    "vector",
    "with_relations",
]
