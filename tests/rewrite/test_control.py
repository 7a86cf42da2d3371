import pytest

from rgsn.errors import DivergenceError
from rgsn.rewrite import (
    Graph,
    NoMatch,
    Rule,
    TypeGraph,
    alap,
    choice,
    program,
    repeat,
    sequence,
    try_else,
)

TYPES = TypeGraph({"N": {"x": float}}, [("N", "next", "N")])
double = Rule(TYPES, "rule double\n forall n:N\n  set n.x *= 2")
square = Rule(TYPES, "rule square\n forall n:N\n  set n.x *= n.x")
small = Rule(TYPES, "rule small\n match n:N where n.x < 100")
never = Rule(TYPES, "rule never\n match n:N where false")
grow = Rule(
    TYPES, "rule grow(out m)\n match n:N\n unless n -next-> _\n create n -next-> m(x=n.x + 1)"
)


@pytest.fixture
def graph():
    graph = Graph(TYPES)
    graph.add("N", x=3)
    return graph


def values(graph):
    return graph.get("N", "x").tolist()


def test_alap_counts_whole_rounds_and_undoes_the_one_that_fails(graph):
    with graph.trace() as trace:
        assert alap(double, small, cap=5)(graph) == 5
    assert values(graph) == [96]
    assert [change.rule for change in trace] == ["double", "small"] * 5


@pytest.mark.parametrize(
    ("step", "error", "message"),
    [
        (alap(grow, double, cap=50), DivergenceError, r"alap\(grow; double\) .* after 50 rounds"),
        (alap(square), DivergenceError, "N.x would become inf"),
        (sequence(grow, repeat(9, double), never), NoMatch, "never has no match"),
        (try_else(never, sequence(grow, never)), NoMatch, "never"),
        (try_else(alap(square), grow), DivergenceError, "inf"),
    ],
)
def test_a_program_that_fails_or_diverges_leaves_the_graph_as_it_was(graph, step, error, message):
    before = graph.copy()
    with pytest.raises(error, match=message):
        step(graph)
    assert graph == before
    assert sequence(grow, grow)(graph) == [1, 2]
    assert values(graph) == [3, 4, 5]


def test_try_else_undoes_its_first_branch(graph):
    try_else(sequence(grow, never), double)(graph)
    try_else(never)(graph)
    try_else(square, grow)(graph)
    assert values(graph) == [36]


def test_choice_is_seeded_and_passes_over_what_cannot_be_done(graph):
    twin = graph.copy()
    for each in graph, twin:
        repeat(12, choice(never, double, grow, seed=0))(each)
    assert graph == twin
    doublings = 12 - (len(values(graph)) - 1)
    assert 0 < doublings < 12
    assert values(graph)[0] == 3 * 2**doublings


def test_an_interrupted_program_is_undone(graph):
    @program
    def interrupted(graph):
        graph.remove("N", grow(graph) - 1)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupted(graph)
    assert values(graph) == [3]
