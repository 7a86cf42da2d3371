"""Times, examples and forecasts from tables, and the commands on them."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import yaml

import rgsn
from rgsn.cli.main import main
from rgsn.errors import DataError, SettingError
from rgsn.temporal.timing import DAY, seeds_of, timing_of
from tests.temporal.databases import TEST, VALID, day, describe, other_future, shop

TABLES = shop(1)
SPLIT = {"valid_from": "2020-05-20", "test_from": "2020-07-09"}


def changed(task, path, value, tables=TABLES):
    """The shop's description with one key set, or with None removed."""
    section = description = describe(tables, task)
    *parents, key = path
    for parent in parents:
        section[parent] = section = section[parent].copy()
    if value is None:
        del section[key]
    else:
        section[key] = value
    return description


def seconds(days):
    return ((pd.to_datetime(days) - pd.Timestamp(0)) / pd.Timedelta(seconds=1)).tolist()


def examples_of(dataset):
    frame = pd.DataFrame({"id": dataset.ids[dataset.target].text().to_pylist()})
    frame["at"] = pd.to_datetime(seeds_of(dataset).at.numpy(), unit="s")
    return frame.assign(label=dataset.labels.numpy(), split=dataset.task.split_names)


def test_rows_take_their_times_from_columns_links_and_first_edges():
    dataset = rgsn.from_tables(describe(TABLES, "nodes"))
    orders, joined = (TABLES[name].set_index("id")["day"] for name in ("order", "customer"))
    assert dataset.times["line"].tolist() == seconds(TABLES["line"]["order"].map(orders))
    assert "product" not in dataset.times
    views = TABLES["view"].assign(joined=TABLES["view"]["customer"].map(joined))
    seen = views[["day", "joined"]].max(axis=1)
    assert sorted(dataset.edge_tables["customer", "viewed", "page"].times) == sorted(seconds(seen))
    assert dataset.times["page"].tolist() == seconds(seen.groupby(views["page"]).min())
    assert dataset.encoders["order"][0]["centre"] == (
        TABLES["order"]["amount"][TABLES["order"]["day"] <= day(VALID)].median()
    )


def test_a_date_joins_its_time_of_day_and_a_blank_time_never_comes():
    paid = TABLES["payment"].assign(hour=["13:05", "1:02:03", r"\N"] * 40)
    paid["day"] = paid["day"].dt.strftime("%d/%m/%Y").mask(paid.index == 3, "")
    description = changed(
        "nodes", ["nodes", "payment", "time"], ["day", "hour"], TABLES | {"payment": paid}
    )
    dataset = rgsn.from_tables(description)
    since_midnight = dataset.times["payment"][:4] - torch.tensor(
        seconds(TABLES["payment"]["day"][:4]), dtype=torch.float64
    )
    assert since_midnight.tolist() == [47_100, 3723, 0, np.inf]
    assert any("1 rows have no time" in note for note in dataset.notes)


@pytest.mark.parametrize("take", ["count", "any", "sum", "mean", "min", "max"])
def test_a_forecast_equals_a_join_and_no_window_leaves_its_split(take):
    forecast = {"of": "order", "take": take, "within": "3 weeks", "every": "10 days"}
    forecast |= {} if take in ("count", "any") else {"column": "amount"}
    found = examples_of(rgsn.from_tables(changed("count", ["predict", "forecast"], forecast)))
    joined, window = TABLES["customer"].set_index("id")["day"], pd.Timedelta(days=21)
    orders = TABLES["order"].assign(day=lambda o: o["day"].clip(o["customer"].map(joined)))
    wanted = {}
    for at in found["at"].unique():
        inside = orders[(orders["day"] > at) & (orders["day"] <= at + window)]
        each = inside.groupby("customer")["amount"].agg(take).reindex(joined.index[joined <= at])
        each = each.fillna(0) if take in ("count", "any", "sum") else each.dropna()
        wanted |= {(name, at): float(value) for name, value in each.items()}
    assert found.set_index(["id", "at"])["label"].to_dict() == pytest.approx(wanted)
    ends = {"train": day(VALID), "valid": day(TEST), "test": orders["day"].max()}
    assert (found["at"] + window <= found["split"].map(ends)).all()
    assert found.groupby("split")["at"].min()[["valid", "test"]].tolist() == [day(VALID), day(TEST)]


@pytest.mark.parametrize("task", ["nodes", "table", "count"])
def test_without_bounds_the_split_still_follows_time(task):
    dataset = rgsn.from_tables(changed(task, ["predict", "split"], None))
    train, valid, test = (seeds_of(dataset).at[rows] for rows in dataset.splits.values())
    horizon = timing_of(dataset).horizon
    assert train.max() + horizon <= valid.min()
    assert valid.max() + horizon <= test.min()
    assert len(train) > len(valid)


def test_a_frozen_database_ends_where_each_split_begins():
    dataset = rgsn.from_tables(changed("table", ["predict", "split"], SPLIT | {"frozen": True}))
    seeds, (train, valid, test) = seeds_of(dataset), dataset.splits.values()
    starts = [seeds.until[rows].unique().item() for rows in (valid, test)]
    assert starts == seconds(pd.Series([day(VALID), day(TEST)]))
    stale = (seeds.at - seeds.until)[train] / DAY
    assert 0 <= stale.min() < 5 < 45 < stale.max() <= TEST - VALID


def test_transductive_shows_the_whole_graph_and_needs_no_times():
    description = changed(
        "nodes", ["predict", "split"], SPLIT | {"by": "day", "transductive": True}
    )
    del description["nodes"]["payment"]["time"]
    dataset = rgsn.from_tables(description)
    assert not dataset.timing
    assert len(dataset.splits["train"]) == (TABLES["order"]["day"] < day(VALID)).sum()


def test_rows_that_follow_the_label_are_no_copy_of_it_unless_they_come_in_time():
    tickets = pd.DataFrame({"id": range(90), "opened": range(90), "urgent": ["no", "yes"] * 45})

    def read(delay):
        replies = tickets.assign(team=["desk", "experts"] * 45, sent=tickets["opened"] + delay)
        ends = {
            "source": {"node": "ticket", "column": "id"},
            "target": {"node": "team", "column": "team"},
        }
        split = {"by": "opened", "valid_from": 50, "test_from": 70}
        return rgsn.from_tables(
            {
                "nodes": {"ticket": {"file": tickets, "id": "id"}, "team": {}},
                "edges": [{"file": replies, "relation": "answered", "time": "sent", **ends}],
                "predict": {"node": "ticket", "label": "urgent", "split": split},
            }
        )

    assert rgsn.Predictor.fit(read(1)).metrics["test_roc_auc"] == 0.5
    with pytest.raises(DataError, match="copied by the relation answered"):
        read(0)


FORECAST = ["predict", "forecast"]
BY_AMOUNT = {"by": "amount", "valid_from": 1, "test_from": 2}


@pytest.mark.parametrize(
    ("task", "path", "value", "message"),
    [
        ("nodes", ["nodes", "payment", "time"], None, "look like dates: day"),
        ("count", ["edges", 4, "time"], None, "viewed under edges"),
        ("nodes", ["nodes", "line", "time"], {"from": "customer"}, "no entry under edges links"),
        ("nodes", ["nodes", "order", "time"], {"from": "order"}, "in a circle"),
        ("nodes", ["nodes", "order", "time"], "static", "split needs `by`"),
        ("nodes", ["nodes", "payment", "time"], "id", "'p0' is not a date"),
        ("nodes", ["predict", "known_after"], "3 months", "such as 30 days, not 3 months"),
        ("nodes", ["predict", "split"], SPLIT | {"frozen": True}, "frozen needs"),
        ("nodes", ["predict", "split"], SPLIT | {"test_from": "2020-01-01"}, "must be before"),
        ("nodes", ["predict", "split"], BY_AMOUNT, "does not follow"),
        ("table", ["predict", "id"], "id", "no customer has the id 'e0'"),
        ("table", ["predict", "at"], None, "at must name"),
        ("table", ["predict", "split"], SPLIT | {"transductive": True}, "Drop transductive"),
        ("count", [*FORECAST, "of"], "payment", "no relation joins payment to customer"),
        ("count", [*FORECAST, "take"], "sum", "needs a column"),
        ("count", [*FORECAST, "within"], "0 days", "must be longer"),
        ("count", [*FORECAST, "within"], "60 days", "no labelled example is in valid"),
        ("count", [*FORECAST, "every"], "1 second", "Lengthen `every`"),
        ("count", ["predict", "label"], "kind", "cannot go with label"),
    ],
)  # fmt: skip
def test_refusals(task, path, value, message):
    with pytest.raises(DataError, match=re.escape(message)):
        rgsn.from_tables(changed(task, path, value))


def saved(tables, task, folder):
    """The path of a graph.yaml for these tables, which are written beside it."""
    Path(folder).mkdir()
    description, names = describe(tables, task), {id(rows): name for name, rows in tables.items()}
    for entry in [*description["nodes"].values(), *description["edges"], description["predict"]]:
        if (rows := entry.get("file")) is not None:
            entry["file"] = f"{names[id(rows)]}.csv"
            rows.to_csv(Path(folder, entry["file"]), index=False)
    Path(folder, "graph.yaml").write_text(yaml.safe_dump(description))
    return folder


@pytest.mark.parametrize("model", ["auto", "rgsn"])
def test_the_commands_work_as_of_a_time(model, capsys):
    old, new = saved(TABLES, "table", "old"), saved(other_future(TABLES, 200, 0), "table", "new")
    assert (
        main(["train", "dataset=tables", f"dataset.path={old}", f"model={model}", "train.epochs=2"])
        == 0
    )

    def run(command, *options):
        assert main([command, "run=runs/tables", "out=out.csv", *options]) == 0
        return pd.read_csv("out.csv", parse_dates=["at"] * (command != "update"))

    customers, examples = TABLES["customer"], TABLES["example"]
    latest, early = run("predict"), run("predict", "at=2020-03-01")
    assert latest["id"].tolist() == customers["id"].tolist()
    assert set(latest["at"]) == {day(239)}
    assert early["id"].tolist() == customers["id"][customers["day"] <= "2020-03-01"].tolist()
    assert run("embed", "at=2020-03-01")["id"].tolist() == early["id"].tolist()
    listed = run("predict", "at=examples")
    assert listed[["id", "at", "true_value"]].to_numpy().tolist() == (
        examples[["customer", "day", "worth"]].to_numpy().tolist()
    )
    one = listed[listed["id"] == "c0"].iloc[-1]
    again = run("predict", f"at={one['at']}").iloc[0]
    assert again["value"] == pytest.approx(one["value"], rel=1e-4)
    assert again["split"] == one["split"]

    assert run("update", f"dataset.path={old}").empty
    followed, fresh = (
        run("update", f"dataset.path={new}", "all=true"),
        run("predict", f"dataset.path={new}"),
    )
    pd.testing.assert_frame_equal(followed[["id", "value"]], fresh[["id", "value"]], atol=1e-5)
    assert run("update", f"dataset.path={new}").empty
    assert main(["explain", "run=runs/tables", "node=c0", "at=2020-06-01"]) == 0
    assert "customer c0 at 2020-06-01: " in capsys.readouterr().out

    predictor = rgsn.Predictor.load("runs/tables")
    with pytest.raises(DataError, match="c13 does not exist yet at 2020-01-01"):
        predictor.at("2020-01-01").predict("c13")
    with pytest.raises(DataError, match="at must be a date"):
        predictor.at("soon")
    with pytest.raises(SettingError, match="Use update_to"):
        predictor.live().update(add_edges={"knows": [("c0", "c1")]})
    assert predictor.at("1999-01-01").predict().empty


@pytest.mark.parametrize("separator", [None, "|"])
def test_a_label_is_a_row_from_when_it_is_known_and_never_its_own_input(separator):
    orders = TABLES["order"].assign(late=["a|b", "A", "NA", "b"] * 40)
    description = describe(TABLES | {"order": orders}, "nodes")
    description["predict"] |= {"known_after": "0 days", "separator": separator, "case": "fold"}
    dataset = rgsn.from_tables(description)
    known = dataset.edge_tables["order outcome", "outcome", "order"]
    assert known.targets.tolist() == orders.index[orders["late"] != "NA"].tolist()
    assert (known.times > dataset.times["order"][known.targets]).all()
    rows = [[1, 1, 0], [1, 0, 0]] if separator else [[0, 1, 0, 0], [1, 0, 0, 0]]
    assert dataset.features["order outcome"][:2].tolist() == rows
    predictor = rgsn.Predictor.fit(dataset)
    pd.testing.assert_frame_equal(predictor.on(description).predict(), predictor.predict())


def test_unix_times_are_dates_where_a_duration_says_so():
    tables = {
        name: rows.assign(day=np.int64(seconds(rows["day"]))) if "day" in rows else rows
        for name, rows in TABLES.items()
    }
    unix, plain = (changed("count", ["predict", "split"], None, each) for each in (tables, TABLES))
    assert rgsn.from_tables(unix).fingerprint == rgsn.from_tables(plain).fingerprint


def test_a_column_that_copies_the_examples_labels_is_refused():
    customers = TABLES["customer"].assign(kind=["a", "b"] * 7)
    kinds = TABLES["example"]["customer"].map(customers.set_index("id")["kind"])
    tables = TABLES | {"customer": customers, "example": TABLES["example"].assign(worth=kinds)}
    description = changed("table", ["predict", "value"], None, tables)
    description["predict"]["label"] = "worth"
    with pytest.raises(DataError, match="copied by the column kind"):
        rgsn.from_tables(description)
