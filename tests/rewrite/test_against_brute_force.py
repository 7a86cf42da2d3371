import contextlib
from collections import Counter
from random import Random

import pytest

from rgsn.graph import arrays
from rgsn.rewrite import ConflictError, NoMatch, Pattern, Rule
from rgsn.rewrite.engine import ids, matching
from tests.rewrite import brute_force
from tests.rewrite.brute_force import RELATIONS, TYPES, Plain, Writer, random_graph, text_of

THRESHOLDS = [
    (matching, "FEWEST_FACTORIZED"),
    (matching, "LEAST_GROWTH"),
    (ids, "FEWEST_REMEMBERED"),
    (arrays, "FEW"),
]


def treat_as_large(patch):
    for module, name in THRESHOLDS:
        patch.setattr(module, name, 0)


def disturb(graph, random):
    """Changes that a cached table must notice, and one that is taken back."""
    with contextlib.suppress(ZeroDivisionError), graph.transaction():
        relation = random.choice(RELATIONS)
        ends = [random.choice(graph.nodes(t).tolist() or [graph.add(t, 1)]) for t in relation[::2]]
        match random.randrange(4):
            case 0:
                graph.link(relation, *ends)
            case 1:
                graph.set(relation[0], random.choice("xy"), random.randint(0, 2), ends[0])
            case 2:
                graph.add(relation[0], x=1, y=0)
        1 / random.randrange(4)


@pytest.mark.parametrize("seeds", [range(start, start + 100) for start in (0, 100, 200)], ids=str)
def test_random_rules_do_what_trying_every_match_does(seeds, monkeypatch):
    """On twin graphs, of which the second is treated as a large graph would be."""
    outcomes = Counter()
    for seed in seeds:
        random = Random(seed)
        first, level = random_graph(random), Writer(random).level("exists", {})
        graphs, rule = (first, first.copy()), Rule(TYPES, text_of(level))
        for _ in range(4):
            before, error = Plain.of(first), None
            if len(before.nodes) > 12:
                break
            try:
                expected = brute_force.apply(before, level)
            except (NoMatch, ConflictError) as refusal:
                expected, error = before, type(refusal)
            outcomes[error or "changed"] += bool(error) or expected != before
            state = random.getstate()
            for graph in graphs:
                with monkeypatch.context() as patch:
                    if graph is not first:
                        treat_as_large(patch)
                    with pytest.raises(error) if error else contextlib.nullcontext():
                        rule(graph)
                assert Plain.of(graph) == expected, f"seed {seed}\n{rule}"
                random.setstate(state)
                disturb(graph, random)
    assert min(outcomes[kind] for kind in (NoMatch, ConflictError, "changed")) >= 10


def test_random_patterns_find_the_same_matches_and_pairs():
    found = 0
    for seed in range(200):
        random = Random(seed)
        graph, level = random_graph(random), Writer(random).level("forall", {}, changes=False)
        pattern, names = Pattern(TYPES, text_of(level).partition("\n")[2]), list(level.variables)
        matches = brute_force.matches(Plain.of(graph), level, None)
        expected = [tuple(match.nodes[name][1] for name in names) for match in matches]
        columns = pattern.matches(graph)
        assert list(zip(*(columns[name].tolist() for name in names), strict=True)) == expected
        sources, targets = pattern.pairs(graph, names[-1], names[0])
        pairs = sorted({(row[-1], row[0]) for row in expected})
        assert list(zip(sources.tolist(), targets.tolist(), strict=True)) == pairs
        found += bool(expected)
    assert found > 50


def test_long_random_pictures_with_cycles_match_as_by_brute_force(monkeypatch):
    for seed in range(150):
        if seed == 75:
            treat_as_large(monkeypatch)
        random = Random(seed)
        graph = random_graph(random)
        level = brute_force.Level("forall", dict(zip("abcde", "AAABB", strict=True)))
        for _ in range(random.randint(3, 6)):
            source, name, target = random.choice(RELATIONS)
            ends = (random.choice("abc" if t == "A" else "de") for t in (source, target))
            level.edges.append((next(ends), name, next(ends)))
        pattern = Pattern(TYPES, text_of(level).partition("\n")[2])
        rows = [m.nodes for m in brute_force.matches(Plain.of(graph), level, None)]
        assert pattern.matches(graph)["c"].tolist() == [row["c"][1] for row in rows]
        pairs = zip(*(end.tolist() for end in pattern.pairs(graph, "a", "e")), strict=True)
        assert list(pairs) == sorted({(row["a"][1], row["e"][1]) for row in rows})
