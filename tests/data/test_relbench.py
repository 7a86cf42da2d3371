"""Folders in RelBench's format, with each kind of task."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

from rgsn.cli.config import configure
from rgsn.data.relbench import load_relbench
from rgsn.errors import RgsnError
from rgsn.temporal.timing import seeds_of

START, WEEK = pd.Timestamp("2020-01-01"), pd.Timedelta(weeks=1)
VALID, TEST = START + 10 * WEEK, START + 13 * WEEK
FORECAST = {
    "kind": "forecast",
    "task_type": "regression",
    "entity_table": "users",
    "entity_col": "user",
    "target_col": "spent",
    "time_col": "at",
    "timedelta": "7 days",
    "num_eval_timestamps": 2,
    "sql": """SELECT timestamp AS "at", "user", sum(price) AS spent FROM timestamps JOIN sales
        ON date > timestamp AND date <= timestamp + INTERVAL '{timedelta}' GROUP BY ALL""",
}


@pytest.fixture
def sales():
    random = np.random.default_rng(0)
    dates = START + pd.to_timedelta(np.r_[0, np.sort(random.integers(0, 120, 599))], "D")
    sales = pd.DataFrame({"user": random.integers(0, 40, 600), "date": dates})
    sales = sales.assign(item=random.integers(0, 13, 600), price=random.uniform(1, 9, 600))
    frames = {
        "sales": sales.assign(tax=sales.price / 5, extra=[{"a": 1}] * 600),
        "users": pd.DataFrame({"user": range(40), "age": random.integers(20, 70, 40)}),
        "items": pd.DataFrame({"item": range(12), "colour": [*"rgb"] * 4}),  # item 12 dangles
    }
    Path("rel/db").mkdir(parents=True)
    for name, frame in frames.items():
        frame.to_parquet(f"rel/db/{name}.parquet")
    tables = {
        "sales": {"pkey": None, "time_col": "date", "fkeys": {"user": "users", "item": "items"}},
        "users": {"pkey": "user", "time_col": None, "fkeys": {}},
        "items": {"pkey": "item"},
    }
    stamps = {"val_timestamp": str(VALID.date()), "test_timestamp": str(TEST.date())}
    Path("rel/manifest.yaml").write_text(yaml.safe_dump({"name": "rel", "tables": tables} | stamps))
    return sales


def add_task(manifest, name="task", **frames):
    (folder := Path("rel/tasks", name)).mkdir(parents=True, exist_ok=True)
    (folder / "manifest.yaml").write_text(yaml.safe_dump(manifest | {"name": name}))
    for split, frame in frames.items():
        frame.to_parquet(folder / f"{split}.parquet")


def spending(sales):
    """Each split's examples of `FORECAST`, by brute force."""
    weeks = {"train": range(10), "val": (10, 11), "test": (13, 14)}
    return {
        split: pd.concat(
            sales[sales.date.between(at, at + WEEK, "right")]
            .groupby("user", as_index=False)
            .agg(spent=("price", "sum"))
            .assign(at=at)
            for at in (START + week * WEEK for week in own)
        )
        for split, own in weeks.items()
    }


def columns(dataset, node):
    return {encoder["column"] for encoder in dataset.encoders[node]}


@pytest.mark.parametrize("hosted", [True, False])
def test_examples_come_from_their_files_or_else_from_the_sql(sales, hosted):
    expected = spending(sales)
    add_task(FORECAST | {"remove_columns": [["sales", "tax"]]}, **(expected if hosted else {}))
    dataset = load_relbench("rel", "task", frozen=False)
    seeds = seeds_of(dataset)
    for rows, frame in zip(dataset.splits.values(), expected.values(), strict=True):
        assert seeds.nodes[rows].tolist() == frame.user.tolist()
        assert seeds.until[rows].tolist() == [at.timestamp() for at in frame["at"]]
        np.testing.assert_allclose(dataset.labels[rows], frame.spent)
    assert columns(dataset, "sales") == {"price"}
    assert dataset.task.metrics[0].name == "mae"


def test_a_frozen_database_ends_at_the_test_timestamp(sales):
    frames = {k: f.assign(spent=(f.spent > 6).astype(int)) for k, f in spending(sales).items()}
    frames["test"] = frames["test"][frames["test"]["at"] > TEST]  # so that none is at the start
    add_task(FORECAST | {"task_type": "binary_classification"}, **frames)
    options = ["dataset=relbench", "dataset.path=rel", "dataset.task=task"]
    frozen, moving = configure(options), configure([*options, "dataset.frozen=false"])
    assert frozen.dataset.graph_id != moving.dataset.graph_id
    for config, end in ((frozen, TEST), (moving, TEST + WEEK)):
        dataset = config.dataset.load(config.paths)
        assert set(seeds_of(dataset).until[dataset.splits["test"]].tolist()) == {end.timestamp()}
        assert dataset.labels[dataset.splits["test"]].tolist() == frames["test"].spent.tolist()
        assert dataset.task.metrics[0].name == "roc_auc"


def test_a_column_to_complete_is_split_with_the_ends_included(sales):
    task = {"kind": "autocomplete", "task_type": "regression", "entity_table": "sales"}
    add_task(task | {"target_col": "price"})
    dataset = load_relbench("rel", "task")
    parts = sales.date <= VALID, sales.date.between(VALID, TEST, "right"), sales.date > TEST
    assert {VALID, TEST} <= set(sales.date)
    for rows, part in zip(dataset.splits.values(), parts, strict=True):
        assert rows.tolist() == np.flatnonzero(part).tolist()
    assert columns(dataset, "sales") == {"tax"}


@pytest.mark.parametrize("several", [False, True])
def test_labels_without_times(sales, several):
    marks = np.random.default_rng(1).integers(0, 3, 36)
    labels = list(np.eye(3, dtype=int)[marks]) if several else marks
    frame = pd.DataFrame({"user": range(39, 3, -1), "y": labels})
    kind = f"multi{'label' if several else 'class'}_classification"
    task = {"kind": "external", "task_type": kind, "entity_table": "users", "entity_col": "user"}
    add_task(task | {"target_col": "y"}, train=frame[:20], val=frame[20:28], test=frame[28:])
    dataset = load_relbench("rel", "task")
    assert sorted(dataset.splits["test"].tolist()) == list(range(4, 12))
    found = dataset.labels[frame.user.tolist()]
    assert (found.argmax(1) if several else found).tolist() == marks.tolist()


def test_links_are_scored_at_the_task_s_own_k(sales):
    ends = {"src_entity_table": "users", "src_entity_col": "user"}
    ends |= {"dst_entity_table": "items", "dst_entity_col": "item"}
    frames = {
        split: frame.assign(item=[[user % 12, (user + 1) % 12] for user in frame.user])
        for split, frame in spending(sales).items()
    }
    for split, at in (("val", VALID), ("test", TEST)):  # RelBench ranks at one time in each
        frames[split] = frames[split][frames[split]["at"] == at]
    task = {"kind": "external", "task_type": "recommendation", "time_col": "at", "eval_k": 3}
    add_task(task | ends | {"timedelta": "7 days"}, **frames)
    dataset = load_relbench("rel", "task")
    assert dataset.task.metrics[0].name == "map_3"
    assert len(dataset.splits["test"]) == 2 * len(frames["test"])


def test_a_changed_file_is_read_again(sales):
    add_task(FORECAST, **(frames := spending(sales)))
    before = load_relbench("rel", "task").labels.max()
    add_task(FORECAST, test=frames["test"].assign(spent=before.item() + 1))
    assert load_relbench("rel", "task").labels.max() == before + 1


def test_mistakes_are_named(sales):
    frames = spending(sales)
    add_task(FORECAST, "masked", **frames | {"test": frames["test"].drop(columns="spent")})
    add_task(FORECAST | {"manifest_version": 2}, "newer")
    add_task({"kind": "forecast", "task_type": "regression"}, "short")
    for task, message in {
        None: "Give dataset.task=…. Choose from: masked, newer, short.",
        "masked": "test.parquet has no column spent",
        "newer": "is not a RelBench manifest of version 1",
        "short": "'entity_table'",
    }.items():
        with pytest.raises(RgsnError, match=re.escape(message)):
            load_relbench("rel", task)
