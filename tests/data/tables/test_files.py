"""No row vanishes, whichever tool saved the file."""

import csv
import gzip
import io
import re
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path
from random import Random
from uuid import UUID

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from rgsn.data.names import positions
from rgsn.data.tables import values
from rgsn.data.tables.file import File
from rgsn.data.tables.read import Table
from rgsn.errors import DataError

PAIRS = [(f"c{n}", str(n % 8)) for n in range(40)]


def read(text, wanted="ab", **options):
    Path("t.csv").write_bytes(text.encode())
    return Table.read(File(Path("t.csv"), **options), list(wanted))


def rows_of(table):
    return list(zip(*(table.text(name).to_pylist() for name in table.columns), strict=True))


def refused(message):
    return pytest.raises(DataError, match=re.escape(message))


@pytest.mark.parametrize("separator", [",", "\t", "::", " "])
@pytest.mark.parametrize("closing", ["ok", '12"shelf', 'shelf12"'])
@pytest.mark.parametrize("last", [11, 30, 39])
def test_a_stray_quote_is_refused_or_read_as_text(separator, closing, last):
    notes = {10: '"Back', last: closing}
    rows = [("a", "b", "note"), *((*pair, notes.get(n, "ok")) for n, pair in enumerate(PAIRS))]
    text = "".join(separator.join(row) + "\n" for row in rows)
    with refused("t.csv, row 12: a quotation mark"):
        read(text)
    assert rows_of(read(text, quote=False)) == PAIRS


@pytest.mark.parametrize("seed", range(3))
def test_quotes_dropped_anywhere_never_cost_a_row(seed):
    random, loaded = Random(seed), 0
    for _ in range(60):
        lines = [f"{a},{b},some text" for a, b in PAIRS[:8]]
        for at in random.choices(range(8), k=random.randint(1, 4)):
            line = lines[at]
            cut = random.choice([0, len(line), line.index(",") + 1, line.rindex(",") + 1, 8])
            lines[at] = f'{line[:cut]}"{line[cut:]}'
        try:
            table = read("a,b,c\n" + "\n".join(lines) + "\n")
        except DataError:
            continue
        assert table.rows.tolist() == list(range(2, 10)), lines
        loaded += 1
    assert loaded


@pytest.mark.parametrize("escape", [None, "\\"])
def test_cells_of_several_lines_and_both_ways_to_escape_a_quote(escape):
    rows = [("1", 'say "hi", then\ngo'), ("2", '12"'), ("3", "C:\\"), ("4", "x\n\n# y\nz")]
    text = io.StringIO()
    options = {"doublequote": not escape, "escapechar": escape, "quoting": csv.QUOTE_ALL}
    csv.writer(text, **options).writerows([("a", "b"), *rows])
    table = read(text.getvalue())
    assert (rows_of(table), table.rows.tolist()) == (rows, [2, 3, 4, 5])


@pytest.mark.parametrize("separator", [",", ";", "\t", " ", "   ", "::", "|", "\x01"])
def test_without_a_header_columns_go_by_number(separator):
    lines = "".join(f"{a}{separator}{b}\n" for a, b in PAIRS)
    table = read(f"# Nodes: 48\n# From{separator}To\n{lines}# end\n", "01", header=False)
    assert (rows_of(table), table.rows[0]) == (PAIRS, 3)
    assert [note.split(":")[0] for note in table.notes] == [f"t.csv, row {n}" for n in (1, 2, 43)]


@pytest.mark.parametrize(
    ("text", "wanted", "message"),
    [
        ("2,4\n3,5\n0,1\n6,7\n", "01", "row 3: '0,1' may be the header or a row of data"),
        ("0,1\n2,4\n", "01", "row 1: '0,1' may be the header or a row of data"),
        ("2,4\n3,5\n", "01", "Without a header row, set `header: false`"),
        ("x,y\nc,d\na,b\ne,f\n", "ab", "row 1: 'x,y' looks like data, but the header seems"),
        ("x,y\n\n" * 9 + "a,b\ne,f\n", "ab", "row 1: 'x,y' looks like data"),
        ("a,b\n1,2\na,b\n3,4\n", "ab", "row 3: the header is repeated"),
        ("a,b\n1,2\n# old, new\n", "ab", "row 3: '# old, new' may be a comment or a row"),
        ("a,b\n#1,2\n#3,4,5\n", "ab", "row 3: 3 cells under a header of 2"),
        ("#1,2\na,b\n#3,4\n", "ab", "row 1: '#1,2' looks like data"),
        ("a,b\n1,2\n3\n", "ab", "row 3: 1 cells under a header of 2"),
    ],
)
def test_a_line_that_may_be_data_is_never_skipped(text, wanted, message):
    with refused(message):
        read(text, wanted)


def test_options_settle_which_lines_are_data():
    assert rows_of(read("0,1\n2,4\n", "01", header=True)) == [("2", "4")]
    assert rows_of(read("0,1\nc2,4\n", "01")) == [("c2", "4")]
    assert rows_of(read("0,1\n2,4\n", "01", header=False)) == [("0", "1"), ("2", "4")]
    titled = read("Visits, 2024\na,b\n1,2\n", skip=1)
    assert (rows_of(titled), titled.notes) == (
        [("1", "2")],
        ["t.csv, row 1: skipped 'Visits, 2024'"],
    )
    text = "a,b\n#f00,1\n# x,2\n"
    assert rows_of(read(text, comment="")) == [("#f00", "1"), ("# x", "2")]
    assert rows_of(read(text, comment="#")) == []
    assert rows_of(read("a,b\n#f00,1\n")) == [("#f00", "1")]
    with refused("row 1 may be a comment or a row"):
        read("#from,to\n1,2\n", "01", header=False)
    with refused("Set `delimiter`"):
        read("1;2,5\n2;3,5\n", "01", header=False)
    assert rows_of(read("1;2,5\n", "01", header=False, delimiter=";")) == [("1", "2,5")]


@pytest.mark.parametrize("suffix", ["csv", "csv.gz", "snappy.parquet"])
def test_a_folder_of_parts_as_spark_writes_it(suffix):
    frame = pd.DataFrame(PAIRS, columns=["a", "b"])
    for index, year in enumerate(["2023", "2024%2F25", "__HIVE_DEFAULT_PARTITION__"]):
        path = Path(f"in [1]/t/year={year}/part-0.{suffix}")
        path.parent.mkdir(parents=True)
        part = frame[index * 15 :][:15]
        if "csv" in suffix:
            part.to_csv(path, index=False)
        else:
            part.astype({"b": int if index else str}).to_parquet(path)
        path.with_name(f".{path.name}.crc").write_bytes(b"crc\0\xff")
        empty = gzip.compress(b"") if suffix == "csv.gz" else b""
        path.with_name(f"part-1.{suffix}").write_bytes(empty)
    Path("in [1]/t/_SUCCESS").write_text("{}")
    years = ["2023"] * 15 + ["2024/25"] * 15 + [""] * 10
    for source in ("in [1]/t", f"in [1]/t/*/part-0.{suffix}"):
        table = Table.read(source, ["a", "b", "year"])
        assert rows_of(table) == [(year, *pair) for year, pair in zip(years, PAIRS, strict=True)]
    with refused(f"2F25/part-0.{suffix}, row {2 + ('csv' in suffix)}, column a: 'c16' is not"):
        table.check("a", np.arange(40) != 16, lambda cell: f"{cell} is not wanted")
    Path("in [1]/t/_delta_log").mkdir()
    with refused("keeps old rows"):
        Table.read("in [1]/t", ["a"])


def test_a_workbook_and_its_sheets():
    frame = pd.DataFrame({"a": ["007", 7, "x\ny"], "b": [1.234, None, 2], "c": date(2020, 3, 1)})
    with pd.ExcelWriter("t.xlsx") as book:
        pd.DataFrame({"About": ["a"]}).to_excel(book, sheet_name="Notes")
        frame.to_excel(book, sheet_name="Data", index=False, startrow=2, startcol=1)
        book.sheets["Data"]["A1"] = "Title"
        frame[["a"]][:1].to_excel(book, sheet_name="Old", index=False)
    table = Table.read("t.xlsx", ["a", "b", "c"])
    assert (table.text("a").to_pylist(), table.rows.tolist()) == (["007", "7", "x\ny"], [4, 5, 6])
    np.testing.assert_array_equal(values.numbers(table, "b"), [1.234, np.nan, 2])
    assert set(values.times(table, "c") / 86400) == {18322}
    assert table.notes[0].startswith("t.xlsx, sheet Data, row 1: skipped 'Title")
    assert len(Table.read(File(Path("t.xlsx"), sheet="old"), ["a"])) == 1
    with refused("Set `sheet`"):
        Table.read("t.xlsx", ["a"])
    with refused("no sheet New. Choose from: Notes, Data, Old"):
        Table.read(File(Path("t.xlsx"), sheet="New"), ["a"])
    Path("t.xlsx").write_text("a,b")
    with refused("cannot be read as a workbook"):
        Table.read("t.xlsx", ["a"])


KEY = UUID("f23e4567-e89b-12d3-a456-426614174000")


@pytest.mark.parametrize(
    ("stored", "typed"),
    [
        (pa.array([KEY.bytes], pa.uuid()), str(KEY).upper()),
        (pa.array([KEY.bytes], pa.binary(16)), str(KEY)),
        (pa.array([b"\x00\x07"]), "0007"),
        (pa.array(["é 1".encode()]), "é 1"),
        (pa.array([Decimal(120)], pa.decimal128(38, 18)), "120"),
        (pa.array([Decimal(0)], pa.decimal128(38, 18)), "0"),
        (pa.array([2**64 - 1], pa.uint64()), str(2**64 - 1)),
        (pa.array([True]), "TRUE"),
        (pa.array([datetime(2020, 1, 2)]), "2020-01-02"),
        (pa.array([7.0]).dictionary_encode(), "7"),
    ],
    ids=lambda value: str(getattr(value, "type", "")),
)
def test_parquet_ids_match_their_text(stored, typed):
    lists = pa.ListArray.from_arrays([0, 1], stored)
    pq.write_table(pa.table({"id": stored, "ids": lists}), "t.parquet")
    table = Table.read("t.parquet", ["id", "ids"])
    assert positions([typed], table.text("id")).tolist() == [0]
    assert positions([typed], table.items("ids", None)[0]).tolist() == [0]


@pytest.mark.parametrize("index", [range(5, 11, 2), [9, 3, 4]])
@pytest.mark.parametrize("name", ["key", None])
def test_a_pandas_index_may_be_the_id(index, name):
    frame = pd.DataFrame({"x": [1.0, 2, 3]}, pd.Index(index, name=name))
    frame.to_parquet("t.parquet")
    frame.to_csv("t.csv")
    for source in ("t.parquet", "t.csv", frame):
        table = Table.read(source, [name or "index", "x"])
        assert table.text(name or "index").to_pylist() == list(map(str, index))
        assert "index" not in Table.read(source, ["*"])


def test_tensors_and_far_dates_are_read_and_nested_fields_refused():
    tensors = np.arange(12, dtype=np.float32).reshape(2, 2, 3)
    columns = {
        "tensor": pa.FixedShapeTensorArray.from_numpy_ndarray(tensors),
        "nested": tensors.tolist(),
        "day": [date(9999, 12, 31), None],
        "moment": pa.array([datetime(9999, 12, 31), None], pa.timestamp("us", "UTC")),
        "text": ["9999-12-31", None],
        "struct": [{"a": 1}, None],
        "structs": [[{"a": 1}], None],
        "map": pa.array([[("a", 1)], []], pa.map_(pa.string(), pa.int8())),
    }
    pq.write_table(pa.table(columns), "t.parquet")
    pq.write_table(pa.table(columns), "spark.parquet", use_deprecated_int96_timestamps=True)
    for path in ("t.parquet", "spark.parquet"):
        table = Table.read(path, list(columns)[:5])
        for name in ("tensor", "nested"):
            np.testing.assert_array_equal(values.vectors(table, name), tensors.reshape(2, 6))
        for name in ("day", "moment", "text"):
            days = (date(9999, 12, 31) - date(1970, 1, 1)).days
            np.testing.assert_array_equal(values.times(table, name), [days * 86400, np.nan])
    for name in ("struct", "structs", "map"):
        with refused(f"t.parquet, column {name}: its cells are"):
            Table.read("t.parquet", [name])
