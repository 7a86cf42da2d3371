"""The command that the page gives for a run composes that run's very settings."""

import shlex
from dataclasses import replace
from pathlib import Path

import pytest

from rgsn.cli import repeat
from rgsn.cli.config import configure, session
from rgsn.report import store
from rgsn.report.cells import options_of
from rgsn.settings import config_of
from tests.report.records import write_runs

COMMITTED = Path(__file__).parents[2] / "results"


def command(record):
    with session():
        return repeat.command(record)[0]


@pytest.mark.parametrize(
    ("table", "row"),
    [
        ("table3/mini-mag", "metapath2vec"),
        ("table3/mini-mag", "hgt"),
        ("table4/dblp", "rgcn"),
        ("table5/cora", "gat"),
        ("table6/dblp", "gcn"),
        ("table6/imdb", "mgsn_sim_n"),
    ],
)
def test_a_committed_run_s_command_gives_its_settings(table, row):
    record = store.read(COMMITTED / table)[row][0]
    config = configure(shlex.split(command(record))[2:])
    assert config.dataset.name == record.data["name"]
    assert options_of(config_of(config.settings)) == options_of(record.config)


def test_a_command_quotes_lists_and_text_and_names_its_launcher():
    write_runs("sampler.fanouts=[3,4] model.within='a,b$.py:C'", [50], "a")
    (record,) = store.read_all(Path("runs"))
    words = shlex.split(command(replace(record, config=record.config | {"processes": 2})))
    assert words[:6] == ["torchrun", "--nproc-per-node", "2", "-m", "rgsn", "train"]
    config = configure(words[6:])
    assert (config.sampler.fanouts, config.model.within) == ([3, 4], "a,b$.py:C")


def test_options_that_the_data_decides_are_given_without_loading_it():
    def plus(config):
        config["model"].update(name="rgsn-plus", width=77)

    write_runs("dataset=tables", [50], "a", edit=plus, graph="a" * 12)
    words = command(store.read_all(Path("runs"))[0]).split()
    assert words[2:5] == ["dataset=tables", "model=rgsn-plus", "dataset.path=GRAPH"]
    assert "model.width=77" in words
