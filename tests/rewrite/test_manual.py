import re
from pathlib import Path

import numpy as np
import yaml
from numpy.testing import assert_allclose

import rgsn
from rgsn.cli.main import main
from rgsn.rewrite import with_relations

ROOT = Path(__file__).parents[2]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


def test_the_tutorial_runs_and_its_pagerank_is_right():
    names = {}
    exec("".join(blocks("rewriting.md", "python")), names)
    links = np.zeros((7, 7))
    links[names["graph"].edges("cites")] = 1
    ranks = np.linalg.solve(np.eye(7) - 0.85 * links.T / links.sum(1).clip(1), np.full(7, 0.15))
    assert_allclose(names["graph"].get("Paper", "rank"), ranks, atol=1e-8)


def test_a_model_trains_on_the_manual_s_relations():
    relations = yaml.safe_load(blocks("rewriting.md", "yaml")[0])["relations"]
    dataset = with_relations(rgsn.load_dataset("mini-mag"), relations)
    assert all(dataset.graph.num_edges(name) for name in relations)
    settings = rgsn.Settings()
    settings.train.epochs = 1
    assert rgsn.run(dataset, settings, "runs").record.metrics["valid_accuracy"] > 0


def test_the_recommender_s_examples_run():
    Path("examples").symlink_to(ROOT / "examples")
    lines = [
        line.partition("#")[0].split() for line in "".join(blocks("grenn.md", "sh")).splitlines()
    ]
    commands = [words[1:] for words in lines if words[:2] == ["rgsn", "recommend"]]
    assert len(commands) >= 4
    assert [main(command) for command in commands] == [0] * len(commands)
    exec("".join(blocks("grenn.md", "python")), {})
