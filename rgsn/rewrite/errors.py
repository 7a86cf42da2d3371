"""What can go wrong with a rule. After any of these, the graph is as it was."""

from rgsn.errors import RgsnError


class RuleError(RgsnError, ValueError):
    """A rule, or a value given to a rule or a graph, is malformed or ill-typed."""


class NoMatch(RgsnError):
    """The rule does not apply to this graph. `alap` and `try_else` catch it."""


class ConflictError(RgsnError):
    """Two matches of one rule ask for things that exclude each other."""


class BudgetError(RgsnError):
    """A join would have more rows than the graph's `row_budget`."""
