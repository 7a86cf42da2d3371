from pathlib import Path

import pytest

from rgsn.cli.main import main
from rgsn.errors import DivergenceError
from rgsn.grenn import case_study, paper
from rgsn.grenn.paper import A, B
from rgsn.rewrite import Graph, NoMatch, alap, sequence
from rgsn.rewrite.engine import matching

P1, P2, P3 = range(3)


def close(*values):
    return pytest.approx(values, abs=1e-12, rel=0)


def inferred(graph):
    return graph.get("Engagement", "strength")[~graph.get("Engagement", "obs")].tolist()


def test_all_the_printed_values_come_out_after_44_and_15_cycles():
    study = case_study.run()
    assert study.cycles == {"middle": 44, "final": 15}
    assert len(case_study.PRINTED) == 15
    assert tuple(map(study.value, case_study.PRINTED)) == close(
        *(p.value for p in case_study.PRINTED)
    )
    assert study.graphs["final"].get("Post", "weight", 3).tolist() == close(1 - 0.91**15)


def test_the_quirks_are_as_in_groove():
    graph = paper.start_graph()
    sequence(paper.training, paper.infer)(graph)
    first = 0.4666654460357101, 0.4666654460357101, 0.29986023132714185, 0.7996272835390449
    assert inferred(graph) == close(*first)
    assert graph.get("User", "upd").tolist() == [False, True, False]  # B has no posts

    graph.set("User", "upd", True)
    paper.infer(graph)
    assert inferred(graph) == close(*first)

    paper.new_engagement(graph, B, P1, strength=0.2, error=0.2)
    sequence(paper.training, paper.infer)(graph)
    assert graph.get("Post", "weight", [P1, P2]).tolist() == close(
        1.0920010939538525, 0.358949262285359
    )
    assert inferred(graph) == close(*first, 0.4001478459981163, 0.4001478459981163)


def test_delta_trains_alike_with_its_pairs_factorized(monkeypatch):
    graph = case_study.run().graphs["final"]
    paper.new_engagement(graph, [B, B, 2], [P1, P3, P1], strength=[0.2, 0.4, 0.8], error=0.2)
    twin, cycles = graph.copy(), paper.training(graph)
    monkeypatch.setattr(matching, "FEWEST_FACTORIZED", 0)
    assert paper.training(twin) == cycles > 10
    assert twin.get("Post", "weight").tolist() == close(*graph.get("Post", "weight").tolist())


def test_an_author_cannot_engage_with_their_own_post():
    with pytest.raises(NoMatch):
        paper.new_engagement(paper.start_graph(), A, P1, 0.4, 0.8)


@pytest.mark.parametrize(("scale", "message"), [(1, "after 1,500 rounds"), (6.25, "would become")])
def test_training_that_diverges_is_undone(scale, message):
    graph = Graph(paper.TYPES)
    graph.add("Error", error=1.0, delta=1.0)
    graph.add("User", 4, upd=True)
    paper.new_post(graph, [0, 0, 0])
    strengths = [scale * x for x in (0.8, 0.2, 0.2, 0.4, 0.8, 0.8, 0.4)]
    paper.new_engagement(graph, [1, 1, 2, 2, 2, 3, 3], [1, 2, 0, 1, 2, 0, 2], strengths, 0.8)
    before = graph.copy()
    with pytest.raises(DivergenceError, match=message):
        alap(paper.error, paper.delta, cap=1500)(graph)
    assert graph == before


def test_the_command_keeps_a_file_that_it_did_not_write(capsys):
    (mine := Path("out/grenn/case-study/values.txt")).parent.mkdir(parents=True)
    mine.write_text("my notes")
    assert main(["grenn", "paths.results=out"]) == 1
    assert "values.txt was not written by rgsn" in capsys.readouterr().err
    assert mine.read_text() == "my notes"


def test_the_command_prints_the_values_and_draws_the_figures(capsys):
    assert main(["grenn", "paths.results=out"]) == 0
    assert "after 44 cycles" in (printed := capsys.readouterr().out)
    committed = Path(__file__).parents[2] / "results/grenn/case-study"
    names = {path.name for path in Path("out/grenn/case-study").iterdir()}
    assert {"types.png", "start.png", "middle.png", "final.png", "rule-error.png"} <= names
    assert names == {path.name for path in committed.iterdir()}
    assert "(A, P4, inferred).strength" in printed
