"""Tables are read from SQLite and DuckDB files in place, and the files stay as they are."""

import re
import shutil
import sqlite3
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from random import Random

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml

import rgsn
from rgsn.data import databases
from rgsn.data.tables import values
from rgsn.data.tables.file import File
from rgsn.data.tables.read import Table
from rgsn.errors import DataError
from rgsn.outputs import OverwriteError, check_output

ENGINES = ["sqlite", "duckdb"]
SHOP = """
CREATE TABLE customer (id INTEGER, age DOUBLE, kind TEXT);
CREATE TABLE sale (customer INTEGER, item TEXT);
""" + "".join(
    f"INSERT INTO customer VALUES ({n}, {20 + n % 7}.5, '{'ab'[n % 2]}');"
    f"INSERT INTO sale VALUES ({n}, 'i{n % 5}'), ({n}, 'i{n % 3}');"
    for n in range(30)
)


def run_sql(script, engine="sqlite", path="shop.db"):
    if engine == "duckdb":
        with duckdb.connect(path) as connection:
            connection.execute(script)
    else:
        with closing(sqlite3.connect(path)) as connection:
            connection.executescript(f"PRAGMA synchronous = OFF; {script}")
    return Path(path)


def read(column, path="shop.db", **where):
    return Table.read(File(Path(path), **where), [column])


def cells(column, path="shop.db", **where):
    return read(column, path, **where).text(column).to_pylist()


def describe(customers=None, sales=None, end=None):
    customers = customers or {"file": "shop.db", "table": "customer"}
    sales = sales or {"file": "shop.db", "table": "sale"}
    ends = {
        "source": {"node": "customer", "column": "customer"} | (end or {}),
        "target": {"node": "item", "column": "item"},
    }
    description = {
        "nodes": {"customer": {"id": "id", "numeric": ["age"]} | customers, "item": {}},
        "edges": [sales | {"relation": "bought"} | ends],
        "predict": {"node": "customer", "label": "kind"},
    }
    Path("graph.yaml").write_text(yaml.safe_dump(description))
    return "graph.yaml"


def purchases(dataset):
    relation = "customer", "bought", "item"
    ends = zip(*(end.tolist() for end in dataset.given_edges()[relation]), strict=True)
    customers, items = (dataset.ids[node].text().to_pylist() for node in relation[::2])
    return {(customers[source], items[target]) for source, target in ends}


def refused(message):
    return pytest.raises(DataError, match=re.escape(message))


def contents(folder="."):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir() if path.is_file()}


@pytest.mark.parametrize("engine", ENGINES)
def test_a_database_gives_the_graph_of_the_same_rows_as_text(engine):
    run_sql(SHOP, engine)
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.executescript(SHOP)
        for name in ("customer", "sale"):
            pd.read_sql(f"SELECT * FROM {name}", connection).to_csv(f"{name}.csv", index=False)
    expected = rgsn.from_tables(describe({"file": "customer.csv"}, {"file": "sale.csv"}))
    query = "WITH s AS (SELECT * FROM sale) SELECT item, customer FROM s -- all\n;"
    describe(sales={"file": "shop.db", "query": query})
    before = contents()
    assert rgsn.from_tables("graph.yaml").fingerprint == expected.fingerprint
    assert contents() == before
    with pytest.raises(OverwriteError):
        check_output("shop.db")


@pytest.mark.parametrize("engine", ENGINES)
def test_names_may_hold_anything(engine):
    script = """CREATE TABLE "order ""x""; --" ("select" TEXT, "a.b c" TEXT);
        INSERT INTO "order ""x""; --" VALUES ('s', 'v');
        CREATE VIEW "Größe" AS SELECT "select" AS "it's" FROM "order ""x""; --";"""
    path = run_sql(script, engine, "plain.db").rename("a #1 100%?.data")
    assert cells("a.b c", path, table='ORDER "x"; --') == ["v"]
    assert cells("it's", path, table="Größe") == ["s"]


@pytest.mark.parametrize("engine", ENGINES)
def test_mistakes_are_named(engine):
    run_sql(SHOP, engine)
    with refused("needs `table` or `query`. Choose from: customer, sale."):
        cells("id")
    with refused("shop.db has no table sales. Choose from: customer, sale."):
        cells("id", table="sales")
    with refused("shop.db, table customer has no column ages"):
        cells("ages", table="customer")
    with refused("shop.db, table customer, row 1, column kind: 'a' is not a number"):
        values.numbers(read("kind", table="customer"), "kind")
    before = contents()
    for query in ("DELETE FROM sale RETURNING item", "SELECT 1; DROP TABLE sale", "SELECT nothing"):
        with refused("cannot be read"):
            cells("item", query=query)
    assert contents() == before
    Path("cut.db").write_bytes(Path("shop.db").read_bytes()[:5000])
    with refused("cut.db, table sale cannot be read"):
        cells("item", "cut.db", table="sale")
    Path("t.csv").write_text("a\n1\n")
    with refused("t.csv is not a SQLite or DuckDB file"):
        cells("a", "t.csv", table="t")


@pytest.mark.parametrize("seed", range(3))
def test_loosely_typed_cells_keep_their_values_across_batches(seed, monkeypatch):
    monkeypatch.setattr(databases, "CELLS", 6)
    random = Random(seed)
    spellings = {1: "1", 2**62 + 1: str(2**62 + 1), 0.1: "0.1", "007": "007", None: "", "": ""}
    spellings |= {b"\x00\xff": "00ff", "é": "é"}
    stored = [
        cell for _ in range(20) for cell in [random.choice([*spellings])] * random.randint(1, 5)
    ]
    amounts = [random.choice([3, 1 / 3, "2.5", "", None]) for _ in stored]
    with closing(sqlite3.connect("shop.db")) as connection, connection:
        connection.execute("CREATE TABLE t (a, b)")
        connection.executemany("INSERT INTO t VALUES (?, ?)", zip(stored, amounts, strict=True))
        connection.execute("CREATE INDEX by_b ON t (b)")
    assert cells("a", table="t") == [spellings[cell] for cell in stored]
    table = read("b", table="t")
    np.testing.assert_array_equal(values.numbers(table, "b"), [float(b or "nan") for b in amounts])
    assert table.rows.tolist() == list(range(1, len(stored) + 1))


@pytest.mark.parametrize("journal", ["delete", "wal"])
def test_a_large_table_read_at_once_has_the_same_cells(journal, monkeypatch):
    kinds = {"whole": 7, "huge": 2**62 + 1, "real": 1 / 3, "text": "é\0 b", "blob": b"\xff\0"}
    kinds |= {"blank": None, "infinite": np.inf}
    pairs = {f"{a}_{b}": [None, kinds[a], kinds[b]] for a in kinds for b in kinds}
    with closing(sqlite3.connect("shop.db")) as connection, connection:
        connection.execute(f"PRAGMA journal_mode = {journal}")
        connection.execute(f"CREATE TABLE t ({', '.join(pairs)}, latin DEFAULT NULL)")
        insert = f"INSERT INTO t VALUES ({'?, ' * len(pairs)} CAST(x'41e9' AS TEXT))"
        connection.executemany(insert, zip(*pairs.values(), strict=True))
    expected = {name: cells(name, table="t") for name in [*pairs, "latin"]}
    monkeypatch.setattr(databases, "MANY_CELLS", 0)
    assert {name: cells(name, table="t") for name in expected} == expected
    monkeypatch.delattr(databases, "_loosely_typed")  # so these cannot have gone through Python
    for name in ("whole_huge", "whole_real", "text_text", "blob_blank", "blank_blank"):
        assert cells(name, table="t") == expected[name]
    assert [path.name for path in Path().glob("shop.db*")] == ["shop.db"]


def test_text_that_is_not_utf_8_stays_distinct():
    run_sql("CREATE TABLE t AS SELECT CAST(x'41e9' AS TEXT) a UNION SELECT CAST(x'41e8' AS TEXT)")
    assert sorted(cells("a", table="t")) == [r"A\xe8", r"A\xe9"]


@pytest.mark.parametrize(
    "spellings",
    [
        ["datetime(t, 'unixepoch')"],
        ["t"],
        ["t / 86400.0 + 25569"],
        ["t * 1000"],
        ["t * 1000000"],
        ["t * 1000000000"],
        ["julianday(t, 'unixepoch')"],
        ["CAST(strftime('%Y%m%d%H%M%S', t, 'unixepoch') AS INTEGER)"],
        ["strftime('%Y-%m-%dT%H:%M:%S+01:00', t + 3600, 'unixepoch')"],
        ["t * 1000", "datetime(t, 'unixepoch')"],
    ],
)
def test_dates_however_sqlite_holds_them(spellings):
    moments = [datetime(year, 3, 9, 13, 5, 7, tzinfo=UTC).timestamp() for year in (1999, 2024)]
    selects = [f"SELECT {s} AS at FROM (SELECT {t:.0f} t)" for s in spellings for t in moments]
    run_sql(
        f"CREATE TABLE t (at); INSERT INTO t {' UNION ALL '.join(selects)} UNION ALL SELECT NULL"
    )
    found = values.times(read("at", table="t"), "at")
    np.testing.assert_allclose(found, [*moments * len(spellings), np.nan], rtol=0, atol=1e-3)


def test_years_are_not_taken_for_seconds_unless_the_format_says_so():
    run_sql("CREATE TABLE t (at); INSERT INTO t VALUES (1970), (1971)")
    assert values.times(read("at", table="t"), "at").tolist() == [0, 365 * 86_400]
    assert values.times(read("at", table="t"), "at", "unix").tolist() == [1970, 1971]


def test_parquet_s_string_views_are_text():
    pq.write_table(
        pa.table({"a": pa.array([" x", None, "y"], pa.string_view()), "b": [1, 2, 3]}), "t.pq"
    )
    assert read("a", "t.pq")["a"].take([0, 2]).to_pylist() == [" x", "y"]


def test_duckdb_s_own_types():
    run_sql(
        """CREATE SCHEMA sales; CREATE TABLE sales.t AS SELECT
        '00000000-0000-0000-0000-00000000000a'::UUID u, 'b'::ENUM('a', 'b') e,
        1.25::DECIMAL(9, 2) d, 12345678901234567890123::HUGEINT h, INTERVAL 2 MINUTE i,
        [0.5, 2]::FLOAT[2] v, {a: 1} s,
        TIMESTAMPTZ '1970-01-01 02:00:00+01' z, 'infinity'::DATE never""",
        "duckdb",
    )
    table = Table.read(File(Path("shop.db"), table="sales.t"), [*"uedhivz", "never"])
    texts = [table.text(column)[0].as_py() for column in "ueh"]
    assert texts == ["00000000-0000-0000-0000-00000000000a", "b", "12345678901234567890123"]
    assert [values.numbers(table, column)[0] for column in "di"] == [1.25, 120]
    assert values.vectors(table, "v").tolist() == [[0.5, 2]]
    np.testing.assert_equal([values.times(table, c)[0] for c in ("z", "never")], [3600, np.nan])


def test_duckdb_reads_no_other_file_and_fetches_no_extension():
    Path("t.csv").write_text("a\n1\n")
    run_sql("CREATE VIEW outside AS FROM read_csv('t.csv')", "duckdb")
    with refused("may read only the database's own tables"):
        cells("a", table="outside")
    query = "SELECT value FROM duckdb_settings() WHERE name LIKE 'auto%_known_extensions'"
    assert cells("value", query=query) == ["false", "false"]


def test_the_cache_sees_rows_that_are_only_in_the_log():
    run_sql(f"PRAGMA journal_mode = WAL; {SHOP}")
    describe()
    before = contents()
    assert ("0", "new") not in purchases(rgsn.from_tables("graph.yaml"))
    assert contents() == before  # no -wal or -shm is left behind
    with closing(sqlite3.connect("shop.db")) as writer:
        with writer:
            writer.execute("INSERT INTO sale VALUES (0, 'new')")
        writer.execute("INSERT INTO sale VALUES (0, 'not committed')")
        assert Path("shop.db").read_bytes() == before["shop.db"]
        items = {item for _, item in purchases(rgsn.from_tables("graph.yaml"))}
        assert items - {f"i{n}" for n in range(5)} == {"new"}
        Path("backup").mkdir()
        for name in ("shop.db", "shop.db-wal"):
            shutil.copy(name, "backup")
    before = contents("backup")
    assert cells("item", "backup/shop.db", table="sale")[-1] == "new"
    assert contents("backup") == before


def test_duckdb_s_log_is_read_and_watched():
    run_sql(SHOP, "duckdb")
    rgsn.from_tables(describe())
    before = Path("shop.db").read_bytes()
    run_sql("PRAGMA disable_checkpoint_on_shutdown; INSERT INTO sale VALUES (0, 'new')", "duckdb")
    assert Path("shop.db").read_bytes() == before
    assert ("0", "new") in purchases(rgsn.from_tables("graph.yaml"))


def test_a_lock_is_explained(monkeypatch):
    monkeypatch.setattr(databases, "PATIENCE", 0.01)
    with closing(sqlite3.connect(run_sql(SHOP))) as writer:
        writer.execute("BEGIN EXCLUSIVE")
        with refused("Another program is writing to it"):
            cells("id", table="customer")


def test_dangling_keys_are_refused_or_skipped():
    run_sql(SHOP)
    expected = purchases(rgsn.from_tables(describe()))
    run_sql("INSERT INTO sale VALUES (99, 'i0')")
    with refused("table sale, row 61, column customer: no customer has the id '99'"):
        rgsn.from_tables("graph.yaml")
    run_sql("INSERT INTO sale VALUES (NULL, 'i0')")
    dataset = rgsn.from_tables(describe(end={"dangling": "skip"}))
    assert purchases(dataset) == expected
    assert "1 ids name no customer" in dataset.notes[0]


def test_composite_and_other_keys():
    run_sql(
        f"""{SHOP} ALTER TABLE customer ADD a; ALTER TABLE customer ADD b; DELETE FROM sale;
        UPDATE customer SET a = id / 10, b = id % 10;
        UPDATE customer SET a = 'x|y', b = 'z' WHERE id = 0;
        UPDATE customer SET a = 'x', b = 'y|z' WHERE id = 1;
        ALTER TABLE sale ADD p; ALTER TABLE sale ADD q;
        INSERT INTO sale VALUES (1, 'i', 'x', 'y|z'), (23, 'j', 2.0, '3');"""
    )
    by_pair = describe(end={"column": ["p", "q"], "key": ["a", "b"]})
    assert purchases(rgsn.from_tables(by_pair)) == {("1", "i"), ("23", "j")}
    customers = {"file": "shop.db", "table": "customer", "id": ["a", "b"]}
    for end in ({"column": ["p", "q"]}, {"key": "id"}):
        found = purchases(rgsn.from_tables(describe(customers, end=end)))
        assert found == {(r"x|y\|z", "i"), ("2|3", "j")}
