"""Programs over rules. A step is anything that takes a graph and may raise `NoMatch`.

Each of these is all or nothing: if it ends in an error, the graph is as it was before it began.
"""

import functools
from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec, TypeVar

import numpy as np

from rgsn.errors import DivergenceError
from rgsn.rewrite.errors import NoMatch
from rgsn.rewrite.graph import Graph

Step = Callable[[Graph], Any]
Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
CAP = 10_000


def program(
    function: Callable[Concatenate[Graph, Arguments], Result],
) -> Callable[Concatenate[Graph, Arguments], Result]:
    """Makes `function(graph, …)` a step that is all or nothing. Use it as a decorator."""

    @functools.wraps(function)
    def run(graph: Graph, /, *arguments: Arguments.args, **named: Arguments.kwargs) -> Result:
        with graph.transaction():
            return function(graph, *arguments, **named)

    return run


def sequence(*steps: Step) -> Step:
    """A step that runs `steps` in order, and returns a list of their results."""
    return program(lambda graph: [step(graph) for step in steps])


def repeat(times: int, *steps: Step) -> Step:
    """A step that runs `steps` in order, `times` times over."""

    @program
    def run(graph: Graph) -> None:
        for _ in range(times):
            for step in steps:
                step(graph)

    return run


def alap(*steps: Step, cap: int = CAP) -> Step:
    """A step that repeats `steps` as long as possible, and returns the number of whole rounds.

    Args:
        steps: one round. The round in which one of them has no match is undone, and is the last.
        cap: more rounds than this raise `DivergenceError`.
    """
    body = sequence(*steps)

    @program
    def run(graph: Graph) -> int:
        for rounds in range(cap + 1):
            try:
                body(graph)
            except NoMatch:
                return rounds
        names = "; ".join(getattr(step, "name", "…") for step in steps)
        raise DivergenceError(f"alap({names}) has not stopped after {cap:,} rounds.")

    return run


def try_else(first: Step, otherwise: Step | None = None) -> Step:
    """A step that runs `first`; or if that has no match, `otherwise` or nothing."""
    return _first_possible(lambda: [first, otherwise or (lambda graph: None)])


def choice(*steps: Step, seed: int) -> Step:
    """A step that runs one of the `steps` that have a match, drawn anew at each call by `seed`."""
    random = np.random.default_rng(seed)
    return _first_possible(lambda: [steps[place] for place in random.permutation(len(steps))])


def _first_possible(steps: Callable[[], list[Step]]) -> Step:
    def run(graph: Graph) -> Any:
        failure = NoMatch("There is no step to choose.")
        for step in steps():
            try:
                return program(step)(graph)
            except NoMatch as error:
                failure = error
        raise failure

    return run
