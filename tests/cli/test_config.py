from dataclasses import replace
from functools import reduce

import pytest
import torch

from rgsn.cli.config import CONF, configure, load_table
from rgsn.cli.main import main
from rgsn.data import NAMES, load_dataset, ogb
from rgsn.models import Network
from rgsn.train.build import build_graph, layout_of

ROWS = [
    (spec, row) for spec in map(load_table, ["table3", "table4", "table5"]) for row in spec.rows
]
# The paper's one count for these two rows cannot be derived. These follow from OGB's recipes.
DERIVED = {("table3", "gcn"): 122_717, ("table3", "graphsage"): 244_829}


@pytest.mark.parametrize(("spec", "row"), ROWS, ids=[f"{s.name}-{r.name}" for s, r in ROWS])
def test_each_row_has_its_ticks_and_the_paper_s_parameter_count(spec, row):
    (name,) = spec.datasets
    config = configure([f"dataset={name}", f"row={spec.overlay_of(row)}"])
    values = {
        mark: reduce(getattr, option.split("."), config) for mark, option in spec.marks.items()
    }
    assert [
        mark for mark, value in values.items() if value in (True, "sim_attn", "sim")
    ] == row.marks

    small, census = (
        load_dataset(name.replace("ogbn", "mini")),
        ogb.CENSUS[name],
    )  # of the same schema
    layout = layout_of(small, build_graph(small, config.settings), config.settings)
    layout = replace(
        layout,
        outputs=census["classes"],
        table_rows={name: census[f"{name} nodes"] for name in layout.table_rows},
        appended=layout.appended and (census["paper nodes"], layout.appended[1]),
    )
    with torch.device("meta"):
        count = sum(p.numel() for p in Network(layout, config.model, config.tricks).parameters())
    assert count == DERIVED.get((spec.name, row.name), row.paper.parameters)


def test_only_the_paper_s_rows_on_the_paper_s_data_keep_its_recipe():
    baseline = configure(["dataset=ogbn-mag", "row=table4/rgcn"])
    assert (
        baseline.optimizer.lr,
        baseline.optimizer.weight_decay,
        baseline.train.early_stopping,
    ) == (0.01, 0, False)
    full = configure(["dataset=ogbn-mag", "row=table4/rgsn3"])
    assert (full.optimizer.lr, full.optimizer.eps, full.train.epochs, full.train.patience) == (
        0.004,
        1e-6,
        3,
        1,
    )
    assert configure(["dataset=ogbn-mag", "model=rgsn"]).model.head
    elsewhere = configure(["dataset=imdb", "row=table4/rgcn"])
    assert (elsewhere.model.head, elsewhere.train.early_stopping) == (True, True)


def test_every_data_set_has_a_config():
    assert {path.stem for path in CONF.glob("dataset/*")} == {*NAMES, "tables", "ogb", "relbench"}
    assert all(configure([f"dataset={name}"]).dataset.name == name for name in NAMES)


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("train dataset=dblpp", ["dataset=dblpp", "dblp, imdb"]),
        ("train -m model=rgcn,gcnn", ["model=gcnn", "rgcn, rgsn"]),
        ("train model=gcn sampler.name=walk", ["sampler.name=walk", "full"]),
        ("train model=hgt evaluation.protocol=global", ["evaluation.protocol", "sampled"]),
        ("train model=gat model.width=30", ["model.width", "model.heads"]),
        ("train model=han model.metapaths=[paper/venue]", ["venue", "rev_writes"]),
        ("train model=magnn model.head=false", ["model.head=true"]),
        ("train model=clustergcn sampler.parts=99999", ["sampler.parts"]),
        ("train train.epoch=3", ["train.epoch.", "epochs, early_stopping"]),
        ("train +train.epoch=3", ["train.epoch.", "epochs, early_stopping"]),
        ("train modle=rgsn", ["modle", "model, tricks"]),
        ("train trian.epochs=3", ["trian", "train, evaluation"]),
        ("train train.epochs=many", ["train.epochs", "many"]),
        ("train train.epochs=0", ["train.epochs", "at least 1"]),
        ("train optimizer.lr=nan", ["optimizer.lr"]),
        ("train model.within=max", ["model.within=max", "mean, sum, sim_attn"]),
        ("train model.name=../up", ["model.name"]),
        ("train model.depth=10000", ["model.depth", "1 to 64"]),
        ("train sampler.fanouts=[0]", ["sampler.fanouts"]),
        ("train sampler.fanouts=5", ["sampler.fanouts"]),
        ("train sampler.fanouts=[[5]]", ["sampler.fanouts"]),
        ("train seed=0,1", ["seed=0,1", "multirun"]),
        ("train device=tpu", ["device=tpu", "auto, cpu"]),
        ("train device=cuda:99", ["device=cuda:99"]),
        ("train wandb.mode=on", ["wandb.mode=on", "offline, online"]),
        ("train imdb", ["imdb", "name=value"]),
        ("train row=table4/best", ["best", "rgsn3"]),
        ("table", ["table4"]),
        ("table table9", ["table9", "table4"]),
        ("table table4 seeds=0", ["seeds"]),
        ("table table4 seed=1", ["seeds=N"]),
        ("table table4 tricks.flag=true", ["tricks.flag"]),
        ("table table4 dataset=mini-mag device=tpu", ["device=tpu"]),
        ("table table4 dataset=mini-mag model.width=x", ["model.width"]),
        ("data dataset=imbd", ["imdb"]),
        ("tarin", ["tarin", "train, ", "table"]),
    ],
)
def test_a_bad_option_gets_a_short_error_that_names_it(command, words, capsys):
    assert main(command.split()) != 0
    error = capsys.readouterr().err
    assert all(word in error for word in words), error
    assert len(error.splitlines()) <= 5, error
    assert "Traceback" not in error
