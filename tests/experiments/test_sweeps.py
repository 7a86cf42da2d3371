from dataclasses import asdict
from pathlib import Path

import pandas as pd
import pytest

from rgsn.cli.config import configure
from rgsn.cli.main import main
from rgsn.cli.sweeps import axes
from rgsn.report.cells import flatten

EXPERIMENTS = Path(__file__).parents[2] / "experiments"
CELLS = {"factorial": 32, "controls": 7, "depth": 6, "fanouts": 4, "toggles": 8, "beyond": 3}


def command(name, *overrides):
    return ["--config-dir", str(EXPERIMENTS), f"+sweep={name}", *overrides]


def changes(first, second):
    one, other = (flatten(asdict(config.settings)) for config in (first, second))
    return {name for name in one if one[name] != other[name]}


@pytest.mark.parametrize("name", [path.stem for path in sorted(EXPERIMENTS.glob("sweep/*.yaml"))])
def test_each_sweep_s_cells_are_valid_and_distinct(name):
    sweep = axes.read(command(name, "dataset=mini-mag"))
    configs = [
        sweep.configure(cell) for cell in sweep.grid([o for o in sweep.swept if o != "seed"])
    ]
    assert len({repr(config.settings) for config in configs}) == CELLS[name]
    assert {config.wandb.group for config in configs} == {name}


@pytest.mark.parametrize("dataset", ["dataset=imdb", "dataset=ogbn-mag"])
def test_each_control_changes_one_thing_of_a_row_of_table_4(dataset):
    sweep = axes.read(command("controls", dataset))
    expected = {
        "row1": ("rgcn", set()),
        "row1_adamw": (
            "rgcn",
            {"model.name", "optimizer.lr", "optimizer.eps", "optimizer.weight_decay"},
        ),
        "no_ft": ("rgsn1", set()),
        "ft_without_dropout": ("rgsn2", {"tricks.ft_dropout"}),
        "ft": ("rgsn2", set()),
        "flag_step_0": ("rgsn3", {"tricks.flag_step"}),
        "flag": ("rgsn3", set()),
    }
    for arm, (row, changed) in expected.items():
        paper = configure([dataset, f"row=table4/{row}"])
        assert changes(sweep.configure({"+arm": arm}), paper) == changed


def test_a_sweep_is_trained_and_compared_by_the_same_arguments():
    small = ["dataset=mini-arxiv", "train.epochs=2", "model.width=8", "model.input_width=8"]
    for verb in ("train", "compare"):
        assert main([verb, *command("controls", "seed=0,1", *small)]) == 0
    assert pd.read_csv("results/controls/mini-arxiv/table.csv").seeds.tolist() == [2] * 7
    found = pd.read_csv("results/controls/mini-arxiv/differences.csv", index_col="comparison")
    assert len(found) == 5
    # Every node has features here, as on IMDB, so FT is its dropout alone.
    assert found.verdict["FT's starting values: FT without dropout − R-GSN(1+)"] == "identical"
    assert "generated stand-in" in Path("results/controls/mini-arxiv/table.md").read_text()


def test_the_manual_s_first_example_runs():
    manual = (EXPERIMENTS.parent / "docs/experiments.md").read_text()
    train, *others = (line.split()[1:] for line in manual.split("```")[1].splitlines()[1:])
    assert [main(arguments) for arguments in ([*train, "train.epochs=1"], *others)] == [0] * 3
    assert "rgsn − rgcn" in Path("results/report.html").read_text()
