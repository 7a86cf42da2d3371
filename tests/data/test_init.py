"""`rgsn init` finds the keys, kinds, times and leaks of databases that were made to have them."""

import re
import shlex
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest
import yaml

import rgsn
from rgsn.cli.datasets import with_description_here
from rgsn.cli.main import main
from rgsn.outputs import write_output

ROOT = Path(__file__).parents[2]
N = 200


def days(numbers):
    return (pd.Timestamp("2023-01-01") + pd.to_timedelta(numbers, "D")).strftime("%Y-%m-%d")


def save(tables, form="csv"):
    """Writes frames in one of the forms that init reads, without declaring any key."""
    if form == "sqlite":
        with closing(sqlite3.connect("data.db")) as connection:
            connection.execute("PRAGMA synchronous = OFF")
            for name, frame in tables.items():
                frame.to_sql(name, connection, index=False)
    elif form == "duckdb":
        with duckdb.connect("data.db") as connection:
            for name, frame in tables.items():
                connection.from_df(frame).create(name)
    elif form == "xlsx":
        with pd.ExcelWriter("data.xlsx") as book:
            for name, frame in tables.items():
                frame.to_excel(book, sheet_name=name, index=False)
        return "data.xlsx"
    else:
        Path("tables").mkdir()
        for name, frame in tables.items():
            getattr(frame, f"to_{form}")(f"tables/{name}.{form}", index=False)
        return "tables"
    return "data.db"


def init(*arguments):
    assert main(["init", *arguments]) == 0
    return yaml.load(Path("graph.yaml").read_text(), yaml.BaseLoader)


def links(draft):
    """Each relation, as its source, its target's column, and its target."""
    return {
        (e["source"]["node"], str(e["target"]["column"]), e["target"]["node"])
        for e in draft["edges"]
    }


def features(entry):
    return {
        c: kind
        for kind in ("numeric", "categorical", "text", "date", "vector")
        for c in entry.get(kind, [])
    }


def shop(seed=0):
    random = np.random.default_rng(seed)
    joined, buyers = random.integers(0, 200, N), random.integers(0, N, 600)
    ordered = joined[buyers] + random.integers(0, 200, 600)
    customers = {
        "id": range(1, N + 1),
        "name": [f"Shop no{n} Ltd" for n in range(N)],
        "email": [f"c{n}@example.com" for n in range(N)],
        "zip": random.choice([1234, 99501, 10001], N),
        "score": random.normal(size=N).round(3),
        "plan": random.choice(["free", "basic", "full"], N),
        "referred_by": pd.array([None, *(random.integers(1, n + 1) for n in range(1, N))], "Int64"),
        "birth_date": days(random.integers(-20_000, -7000, N)),
        "created_at": days(joined),
        "last_login": days(joined + 300),
    }
    orders = {
        "order_id": range(600),
        "customer_id": buyers + 1,
        "ordered_on": days(ordered),
        "shipped_on": days(ordered + 3),
        "quantity": random.integers(1, 40, 600),
    }
    pairs = {"order_id": random.integers(0, 600, 900), "category_id": random.integers(1, 41, 900)}
    return {
        "customers": pd.DataFrame(customers),
        "orders": pd.DataFrame(orders),
        "categories": pd.DataFrame({"id": range(1, 41), "weight": random.uniform(size=40)}),
        "order_categories": pd.DataFrame(pairs).drop_duplicates(),
    }


@pytest.mark.parametrize("form", ["csv", "parquet", "xlsx", "sqlite", "duckdb"])
def test_keys_kinds_and_times_follow_from_the_values(form, capsys):
    draft = init(save(shop(), form), "predict=Customers.PLAN")
    nodes = draft["nodes"]
    assert {name: (entry["id"], entry["time"]) for name, entry in nodes.items()} == {
        "customers": ("id", "created_at"),
        "orders": ("order_id", "ordered_on"),
        "categories": ("id", "static"),
    }
    assert links(draft) == {
        ("customers", "referred_by", "customers"),
        ("orders", "customer_id", "customers"),
        ("orders", "category_id", "categories"),
    }
    junction = next(entry for entry in draft["edges"] if entry["relation"] == "order_categories")
    assert junction["time"] == {"from": "orders"}
    expected = {"name": "text", "zip": "categorical", "score": "numeric", "birth_date": "date"}
    assert features(nodes["customers"]) == expected
    assert features(nodes["orders"]) == {"quantity": "numeric"}
    assert (nodes["customers"]["name"], draft["predict"]["label"]) == ("name", "plan")
    sizes = [len(rows) / N for rows in rgsn.from_tables("graph.yaml").splits.values()]
    assert sizes == pytest.approx([0.6, 0.2, 0.2], abs=0.03)
    assert capsys.readouterr().out.endswith("Next: rgsn train\n")


@pytest.mark.parametrize("engine", ["sqlite", "duckdb"])
def test_declared_keys_need_no_telling_names(engine):
    script = """
        CREATE TABLE "a b" ("x: y" INTEGER, "no" INTEGER, mail TEXT UNIQUE, "#kind" TEXT,
            PRIMARY KEY ("x: y", "no"));
        CREATE TABLE "c.d" (n INTEGER PRIMARY KEY, p INTEGER, q INTEGER, size DOUBLE,
            m TEXT REFERENCES "a b" (mail), FOREIGN KEY (p, q) REFERENCES "a b" ("x: y", "no"));
        CREATE TABLE unused (n INTEGER);
        CREATE VIEW everything AS SELECT * FROM "a b";
    """
    for n in range(40):
        script += f"""INSERT INTO "a b" VALUES ({n // 5}, {n % 5}, 'm{n}', '{"uv"[n % 7 % 2]}');
            INSERT INTO "c.d" VALUES ({n}, {n // 10}, {n % 5}, {n % 3}.5, 'm{n // 2}');"""
    with closing((sqlite3 if engine == "sqlite" else duckdb).connect("my data.db")) as connection:
        getattr(connection, "executescript", connection.execute)(script)
    draft = init("my data.db", "predict=a b.#kind")
    assert draft["nodes"]["a b"]["id"] == ["x: y", "no"]
    assert [entry["target"] for entry in draft["edges"]] == [
        {"node": "a b", "column": ["p", "q"]},
        {"node": "a b", "column": "m", "key": "mail"},
    ]
    assert "left out: everything (a view)" in Path("graph.yaml").read_text()
    ends = [
        targets.tolist() for _, targets in rgsn.from_tables("graph.yaml").given_edges().values()
    ]
    expected = [[n // 10 * 5 + n % 5 for n in range(40)], [n // 2 for n in range(40)]]
    assert sorted(map(sorted, ends)) == sorted(map(sorted, expected))


def test_keys_without_the_usual_names(capsys):
    random = np.random.default_rng(0)
    codes = [f"{a}{b}X" for a in "ABCDE" for b in "FGHI"]
    legs = pd.DataFrame({"route_id": np.arange(N) // 4, "leg": np.arange(N) % 4})
    tables = {
        "airports": pd.DataFrame({"faa": codes, "height": random.normal(size=20)}),
        "crew": pd.DataFrame({"c_crewkey": range(1, 31), "c_age": random.integers(20, 60, 30)}),
        "legs": legs.assign(
            origin=random.choice([*codes, "ZZZ"], N),
            l_crewkey=random.integers(1, 31, N),
            checked_by=random.integers(1, 31, N),
            seats=random.integers(1, 31, N),
            tags=["|".join(random.choice([*"abcdef"], 2)) for _ in range(N)],
            delay=random.normal(size=N),
        ),
        "meals": legs.sample(300, replace=True, random_state=0).assign(
            price=random.normal(size=300)
        ),
    }
    draft = init(save(tables), "predict=legs.delay")
    assert links(draft) == {
        ("legs", "origin", "airports"),
        ("legs", "l_crewkey", "crew"),
        ("legs", "checked_by", "crew"),
        ("legs", "tags", "tags"),
        ("meals", "['route_id', 'leg']", "legs"),
    }
    assert draft["predict"] == {"node": "legs", "value": "delay"}
    dangling = (tables["legs"].origin == "ZZZ").sum()
    assert f"{dangling} ids in legs.origin are not in airports" in capsys.readouterr().out


def test_whatever_gives_a_class_away_is_left_out():
    tables, random = shop(), np.random.default_rng(1)
    people = tables["customers"].drop(columns=["created_at", "last_login", "birth_date"])
    left = (people.score > 0.5).to_numpy()
    tables["customers"] = people.assign(
        churned=np.where(left, "yes", "no"),
        flag=left.astype(int),
        reason=np.where(left, random.choice(["price", "moved"], N), None),
        state=np.where(
            left, random.choice(["quit", "banned"], N), random.choice(["new", "old"], N)
        ),
        group_id=left + 1,
        hint=left + random.normal(size=N),
    )
    tables["groups"] = pd.DataFrame({"id": [1, 2], "fee": [3, 4]})
    tables["exits"] = pd.DataFrame(
        {"customer_id": people.id[left], "fee": random.normal(size=left.sum())}
    )
    tables["orders"]["account"] = np.where(left[tables["orders"].customer_id - 1], "shut", "open")
    draft = init(save(tables), "predict=customers.churned")
    assert set(draft["nodes"]) == {"customers", "orders", "categories"}
    assert set(features(draft["nodes"]["customers"])) == {"name", "zip", "plan", "hint"}
    assert "account" not in features(draft["nodes"]["orders"])


def test_whatever_gives_a_number_away_is_left_out():
    tables = shop()
    score, noise = tables["customers"].score, np.random.default_rng(1).normal(size=N)
    tables["customers"] = tables["customers"].assign(
        cents=score * 100, rough=score.round(1), hint=score + noise
    )
    draft = init(save(tables), "predict=customers.score")
    assert draft["nodes"]["customers"]["numeric"] == ["hint"]


def test_a_foreign_key_as_the_label_is_no_edge():
    tables, random = shop(), np.random.default_rng(1)
    tables["customers"]["category_id"] = random.integers(1, 5, N)
    draft = init(save(tables), "predict=customers.category_id")
    assert ("customers", "category_id", "categories") not in links(draft)
    assert rgsn.from_tables("graph.yaml").task.class_names == ["1", "2", "3", "4"]


def test_a_forecast_on_unix_times_counts_the_right_rows():
    tables = shop()
    dates = pd.to_datetime(tables["orders"].ordered_on)
    tables["orders"]["ordered_on"] = dates.astype("datetime64[ms]").astype("int64")
    options = "predict=customers", "forecast=orders.quantity", "within=4 weeks"
    start = pd.Timestamp(init(save(tables, "sqlite"), *options)["predict"]["split"]["test_from"])
    dataset = rgsn.from_tables("graph.yaml")
    first = dataset.timing["at"] == start.timestamp()
    inside = (dates > start) & (dates <= start + pd.Timedelta(weeks=4))
    assert dataset.labels[first].sum() == tables["orders"].quantity[inside].sum() > 0


def test_a_forecast_about_ids_that_have_no_table():
    orders = shop()["orders"]
    save({"sales": orders.rename(columns={"customer_id": "buyer"})})
    draft = init("tables/sales.csv", "predict=sales.buyer", "forecast=sales")
    assert (draft["nodes"]["buyer"], draft["predict"]["node"]) == ({}, "buyer")
    assert rgsn.from_tables("graph.yaml").counts["buyer"] == orders.customer_id.nunique()


def test_a_list_of_edges_and_numbered_columns():
    random = np.random.default_rng(0)
    papers = (
        pd.DataFrame(random.integers(0, 2, (N, 12))).add_prefix("word_").reset_index(names="id")
    )
    papers = papers.assign(topic=random.integers(0, 3, N), part=["train", "val", "test", ""] * 50)
    cites = pd.DataFrame(random.integers(0, N, (500, 2)), columns=["a", "b"])
    draft = init(save({"paper": papers, "cites": cites}), "predict=paper.topic")
    assert (links(draft), draft["predict"]["split"]) == ({("paper", "b", "paper")}, "part")
    assert features(draft["nodes"]["paper"]) == {"word_*": "numeric"}
    assert rgsn.from_tables("graph.yaml").features["paper"].shape == (N, 12)


def test_a_year_is_the_time_of_rows_that_follow_their_parent():
    seasons = pd.DataFrame({"customer_id": [*range(1, N + 1)] * 2, "year": [2024, 2025] * N})
    draft = init(save(shop() | {"seasons": seasons}), "predict=customers.plan")
    assert draft["nodes"]["seasons"]["time"] == "year"


def test_dates_that_read_both_ways_never_make_a_table_static(capsys):
    tables = shop()
    tables["orders"]["ordered_on"] = [f"0{n % 9 + 1}/0{n % 7 + 1}/2024" for n in range(600)]
    assert main(["init", save(tables), "predict=customers.plan"]) == 1
    assert "may be day or month first" in capsys.readouterr().err
    assert "time: ordered_on" in Path("graph.yaml").read_text()


def test_one_wide_table_is_linked_by_its_categories():
    save({"people": shop()["customers"][["plan", "zip", "score"]]})
    assert links(init("tables/people.csv", "predict=people.score")) == {
        ("people", "plan", "plan"),
        ("people", "zip", "zip"),
    }


def test_without_a_task_every_suggestion_works(capsys):
    folder = save(shop())
    write_output("tables/predictions.csv", "customer_id,true_label\n1,a\n2,b\n")
    assert "predictions" not in init(folder)["nodes"]
    text, commands = (
        Path("graph.yaml").read_text(),
        re.findall("  rgsn (.*)", capsys.readouterr().out),
    )
    tasks = re.findall("# (predict: .*)", text)
    assert len(tasks) == len(commands) == 3
    for number, (task, command) in enumerate(zip(tasks, commands, strict=True)):
        column = re.search(r"(label|value): (\w+)|$", task)[2]
        Path("graph.yaml").write_text(re.sub(rf"\b{column}\b(, )?", "", text) + task)
        assert len(rgsn.from_tables("graph.yaml").splits["test"])
        assert main([*shlex.split(command), f"out=drafts/{number}.yaml"]) == 0
        assert capsys.readouterr().out.endswith(f"dataset.path=drafts/{number}.yaml\n")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "Give one database or folder"),
        ("nowhere", "nowhere is missing"),
        ("tables predict=client.plan", "Choose from: categories, customers"),
        ("tables predict=customers.plans", "customers has only the columns id, name"),
        ("tables predict=customers.id", "is the table's id"),
        ("tables predict=customers", "Give either predict=customers.COLUMN"),
        ("tables predict=categories forecast=orders", "No column of orders"),
        ("tables predict=customers forecast=orders take=sum", "take=sum needs"),
        ("tables predict=customers forecast=orders within=soon", "within must be"),
        ("tables out=tables/orders.csv", "exists, so it is kept"),
    ],
)
def test_mistakes_write_nothing(arguments, message, capsys):
    before = {path: path.read_bytes() for path in Path(save(shop())).iterdir()}
    assert main(["init", *arguments.split()]) == 1
    assert message in capsys.readouterr().err
    assert {path: path.read_bytes() for path in Path().rglob("*.*")} == before


def test_a_description_here_is_used_unless_other_data_is_chosen():
    assert with_description_here(["seed=1"]) == ["seed=1"]
    Path("graph.yaml").touch()
    for given in (["seed=1"], ["dataset=tables", "seed=1"]):
        assert with_description_here(given) == [
            "dataset=tables",
            "dataset.path=graph.yaml",
            "seed=1",
        ]
    for given in (["dataset=imdb"], ["dataset=tables", "dataset.path=b"], ["row=table4/rgsn3"]):
        assert with_description_here(given) == given


def test_the_manual_s_three_commands_predict():
    shutil.copytree(ROOT / "examples/roastery", "examples/roastery")
    page = (ROOT / "docs/databases.md").read_text()
    for line in re.search(r"```sh\n(.*?)```", page, re.DOTALL)[1].splitlines():
        arguments = shlex.split(line, comments=True)[1:]
        assert main(arguments + ["train.epochs=2"] * (arguments == ["train"])) == 0
    assert Path("graph.yaml").read_text() in page
    assert sorted(pd.read_csv("predictions.csv").id) == list(range(1, 301))
