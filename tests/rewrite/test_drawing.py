import re
from itertools import combinations
from pathlib import Path
from random import Random

import matplotlib
import numpy as np
import pytest

from rgsn.drawing import layout
from rgsn.drawing.diagram import Box, Diagram, Link
from rgsn.errors import SettingError
from rgsn.rewrite import Graph, Pattern, Rule, RuleError, TypeGraph, draw, vector
from tests.rewrite import brute_force

TYPES = TypeGraph(
    {"N": {"x": float, "h": vector(5)}, "$a_$": {}}, [("N", "r", "N"), ("N", "s", "N")]
)


def texts_of(subject, **options):
    """Each text in the picture, with its colour."""
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        draw(subject, "picture.svg", **options)
    found = re.findall(r"<text style=\"(.*?)\".*?>(.*?)</text>", Path("picture.svg").read_text())
    return {(text, "".join(re.findall(r"fill: (#\w+)", style))) for style, text in found}


def test_a_rule_shows_what_it_reads_forbids_creates_and_deletes():
    rule = Rule(
        TYPES,
        """
        rule mend(a: N)
            match a -r-> b where a != b and b.x > 1
            unless b -s-> c
            forall a -r-> d where d.x < a.x
                create d -s-> d
                delete d.x
            delete b
            set a.x = count(d)
        """,
    )
    black, green, blue, red = "#222222", "#00803c", "#1f5fd0", "#d02020"
    assert texts_of(rule) >= {
        ("a: N", black),
        ("x := count(d)", green),
        ("b: N", blue),
        ("x &gt; 1", black),
        ("=", red),
        ("c: N ∄₁", red),
        ("s", red),
        ("s", green),
        ("delete x", blue),
        ("where d.x &lt; a.x", black),
    }


def test_graphs_types_and_patterns_are_drawn_and_names_stay_text():
    graph = Graph(TYPES)
    assert {text for text, _ in texts_of(graph)} == {"Graph"}
    graph.add("N", 2, h=[1, 2, 3, 4, 5])
    graph.link("r", 0, [1, 1, 0])
    shown = {text for text, _ in texts_of(graph, names={"N": ["$x^$", "y"]})}
    assert shown == {"Graph", "$x^$: N", "y: N", "h = [1, 2, 3, …]", "r"}
    assert {"$a_$", "h: float[5]"} <= {text for text, _ in texts_of(TYPES)}
    assert "a: N" in {text for text, _ in texts_of(Pattern(TYPES, "match a -r-> _"))}


@pytest.mark.parametrize("seed", range(4))
def test_any_rule_can_be_drawn(seed):
    text = brute_force.text_of(brute_force.Writer(Random(seed)).level("exists", {}))
    names = {shown.partition(":")[0] for shown, _ in texts_of(Rule(brute_force.TYPES, text))}
    assert names >= set(re.findall(r"v\d+", text))


def test_boxes_do_not_overlap_and_each_link_runs_from_its_source_to_its_target():
    random = np.random.default_rng(0)
    boxes = [Box("x" * random.integers(1, 30), lines=[("", "k")] * (i % 7)) for i in range(15)]
    links = [Link(boxes[i % 15], "link", boxes[(i * i + 1) % 15]) for i in range(20)]
    links += [Link(boxes[0], "loop", boxes[0]), Link(boxes[1], "back", boxes[0])]
    _, centres, routes = layout.arrange(Diagram("", boxes, links))
    for a, b in combinations(boxes, 2):
        assert (abs(centres[a] - centres[b]) > (a.size + b.size) / 2).any()
    for link, (points, _) in zip(links, routes, strict=True):
        for box, end in (link.source, points[0]), (link.target, points[-1]):
            assert (abs(end - centres[box]) - box.size / 2).max() == pytest.approx(0, abs=0.03)


def test_what_cannot_be_drawn_is_refused():
    graph = Graph(TYPES)
    with pytest.raises(SettingError, match="png"):
        draw(graph, "picture.doc")
    graph.add("N", 101)
    with pytest.raises(RuleError, match="holds 100 nodes"):
        draw(graph, "picture.png")
