import csv
import gzip
import io
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rgsn.data.tables import delimited, values
from rgsn.data.tables.file import File
from rgsn.data.tables.read import Table
from rgsn.data.tables.write import FORMATS, write_table
from rgsn.errors import DataError, SettingError

CLEAN = 'id,size,note\n007,1.5,"a, b"\n7,,x\nNA,-2000.25,\n'
SAVED = {
    "clean": CLEAN,
    "semicolons": "id;size;note\n007;1,5;a, b\n7;;x\nNA;-2.000,25;\n",
    "tabs": "id\tsize\tnote\n007\t1.5\ta, b\n7\tN/A\tx\nNA\t−2,000.25\t\n",
    "mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN[:-1],
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,\n  \n"),
    "spaces": ' id , size ,note\n007\u00a0, 1.5 ," a, b"\n 7, ,x \nNA ,-2000.25,\n',
    "titles": "sep=,\nFilms, by id\nExported today,,\n\n" + CLEAN,
    "letter case": CLEAN.replace("id,size,note", "ID,Size,NOTE"),
    "comments": "# Films\n" + CLEAN.replace("\n7", '\n# a 12" note\n#old\n7'),
    "header in a comment": "# " + CLEAN,
    "two colons": "id::size::note\n007::1.5::a, b\n7::::x\nNA::-2000.25::\n",
    "carets": "id^size^note\n007^1.5^a, b\n7^\\N^x\nNA^-2000.25^\\N\n",
    "aligned": 'id   size\tnote\n007  1.5  "a, b"\n  7  NA  x \nNA -2000.25 ""\n',
    "a title with the names": "The id and size and note\n" + CLEAN,
    "spaces before quotes": 'id, size, note\n"007", 1.5, "a, b" \n "7", , "x"\nNA, -2000.25,\n',
    "write.table": '"id" "size" "note"\n"1" "007" 1.5 "a, b"\n"2" "7" NA "x"\n"3" "NA" -2000.25 ""',
    "more columns": ',note,size,id,\n0,"a, b",1.5,007,\n1,x,,7,\n2,,-2000.25,NA,\n',
}


def table_of(text, wanted=("id", "size", "note"), name="t.csv", **options):
    content = text if isinstance(text, bytes) else text.encode()
    Path(name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
    return Table.read(File(Path(name), **options), wanted)


@pytest.mark.parametrize("name", ["t.csv", "t.tsv.gz"])
@pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)
def test_a_table_reads_the_same_however_it_was_saved(text, name):
    table = table_of(text, name=name)
    assert table.text("id").to_pylist() == ["007", "7", "NA"]
    assert table.text("note").to_pylist() == ["a, b", "x", ""]
    np.testing.assert_array_equal(values.numbers(table, "size"), [1.5, np.nan, -2000.25])


CELL = st.text(st.sampled_from('ab7 ,;\t"\né='), max_size=6).map(str.strip)


@given(st.lists(st.tuples(CELL, CELL), max_size=8), st.sampled_from(",;\t|"), st.integers(0, 3))
def test_what_the_csv_module_writes_is_read_back_with_its_row_numbers(rows, separator, titles):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([["Title"]] * titles + [["x", "y"], *rows])
    table = table_of(text.getvalue(), ["x", "y"], quote=True)
    read = zip(table.rows, table.text("x").to_pylist(), table.text("y").to_pylist(), strict=True)
    assert list(read) == [(n, *row) for n, row in enumerate(rows, titles + 2) if any(row)]


def test_rows_are_counted_across_blocks_and_skipped_lines(monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK", 256)
    lines = [" " if n % 7 == 0 else "" if n % 5 == 0 else f"{n},a|b" for n in range(2, 500)]
    table = table_of("\n".join(["n,list", *lines]), ["n", "list"])
    assert table.rows.tolist() == values.numbers(table, "n").tolist()
    assert table.items("list", "|")[1].tolist() == np.arange(len(table)).repeat(2).tolist()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,size,note\n1,2,a\n\n2,big,b\n", "t.csv, row 4, column size: 'big' is not a number"),
        ("id,size,note\n1,inf,a\n", "row 2, column size: 'inf' is not a finite"),
        ('id,size,note\n1,"1,234",a\n', "row 2, column size: '1,234' may hold a decimal mark"),
        ("id;size;note\n1;950;a\n2;1.200;a\n", "row 3, column size: '1.200' may hold a decimal"),
        ("id;size;note\n1;1,5;a\n2;2.5;a\n3;3,5;a\n", "row 3, column size: '2.5' has another"),
        ("id,sizes,note\n1,2,a\n", "no column size in its header row, which holds: id, sizes"),
        ("id,size,size,note\n1,2,3,a\n", "has 2 columns named size"),
        ("id,size,note\n1,2,a\n2,1,5,a\n", "row 3: 4 cells under a header of 3"),
        ('id,size,note\n1,2,"a\n2,3,b\n', "row 2: a quotation mark is opened and never closed"),
        ("", "no column id"),
        ("id,size,note\n1,2,é\n".encode("cp1252"), "is not utf-8 text"),
        (("id,size,note\n" + "1,2,a\n" * 9999 + "1,2,é\n").encode("cp1252"), "is not utf-8 text"),
        (CLEAN.encode("utf-16"), "is not utf-8 text"),
    ],
    ids=range(13),
)
def test_what_cannot_be_read_is_named(text, message):
    with pytest.raises(DataError, match=re.escape(message)):
        values.numbers(table_of(text), "size")


def test_columns_that_differ_only_in_case_go_by_their_exact_names():
    table = table_of("w_a,w_A,W_b\n1,2,3\n", ["w_A", "w*"])
    assert values.numbers(table, "w_A").tolist() == [2]
    assert [values.numbers(table, name)[0] for name in table.matching("w*")] == [1, 2, 3]


def test_options_settle_what_is_ambiguous():
    table = table_of("id;size;note\n1;950;é\n2;1.200;a\n".encode("utf-16"), encoding="utf-16")
    assert table.text("note").to_pylist() == ["é", "a"]
    assert values.numbers(table, "size", ",").tolist() == [950, 1200]
    assert values.numbers(table, "size", ".").tolist() == [950, 1.2]
    assert values.numbers(table_of("id;size;note\n1;1,234;a\n"), "size").tolist() == [1.234]


@pytest.mark.parametrize("text", ["id,size,note", "id,size,note\n", "id,size,note\n\n,,\n"])
def test_a_header_alone_is_an_empty_table(text):
    table = table_of(text)
    assert (len(table), len(table.text("id")), len(values.numbers(table, "size"))) == (0, 0, 0)


@pytest.mark.parametrize("stored", [False, True])
def test_frames_and_parquet_keep_their_types(stored):
    frame = pd.DataFrame(
        {
            "key": [7.0, None, None, 2.0**40],
            "kind": pd.Categorical(["a", None, None, "b"]),
            "vector": [np.array([1.0, 2]), None, None, np.array([3.0, 4])],
            "tags": [["x", " y"], None, None, []],
            "unread": ["a", None, "only this", "b"],
        }
    )
    frame.to_parquet("t.parquet")
    table = Table.read("t.parquet" if stored else frame, ["key", "kind", "vector", "tags"])
    assert table.rows.tolist() == [1, 3, 4]
    assert table.text("key").to_pylist() == ["7", "", str(2**40)]
    assert table.text("kind").to_pylist() == ["a", "", "b"]
    np.testing.assert_array_equal(values.vectors(table, "vector"), [[1, 2], [np.nan] * 2, [3, 4]])
    items, rows = table.items("tags", None)
    assert (items.to_pylist(), rows.tolist()) == (["x", "y"], [0, 0])


@pytest.mark.parametrize(
    "cell", ["[0.5, -2]", "0.5 -2", "0.5,-2", "0,5 -2", "0.5|-2", "[ .5 -2. ]"]
)
def test_vectors_in_text(cell):
    table = table_of(f'id,v\n1,"{cell}"\n2,\n', ["v"])
    np.testing.assert_array_equal(values.vectors(table, "v"), [[0.5, -2], [np.nan] * 2])


@pytest.mark.parametrize(("cell", "message"), [("1 2 3", "not 2 numbers"), ("1 x", "'x' is not")])
def test_a_bad_vector_is_named(cell, message):
    with pytest.raises(DataError, match=f"row 4, column v: .*{message}"):
        values.vectors(table_of(f"v\n1 2\n3 4\n{cell}\n", ["v"]), "v")


@pytest.mark.parametrize(
    "cells",
    [
        "2020-03-01,2020-03-25",
        "2020-03-01T01:00+01:00,2020-03-25 00:00:00",
        "01/03/2020,25/03/2020",
        "3/1/2020,3/25/2020",
        "1.3.2020,25.3.2020",
        "2020/03/01,2020/03/25",
        "1 March 2020,25 March 2020",
    ],
)
def test_dates_in_any_usual_spelling(cells):
    table = table_of("day;id\n" + "".join(f"{c};1\n" for c in [*cells.split(","), ""]), ["day"])
    np.testing.assert_array_equal(values.times(table, "day") / 86400, [18322, 18346, np.nan])


def test_dates_that_read_both_ways_need_a_format():
    table = table_of("day\n01/03/2020\n02/03/2020\n", ["day"])
    with pytest.raises(DataError, match="row 2, column day: '01/03/2020' may be day or month"):
        values.times(table, "day")
    assert (values.times(table, "day", "%d/%m/%Y") / 86400).tolist() == [18322, 18323]


@pytest.mark.parametrize("suffix", FORMATS)
def test_written_ids_come_back_and_formulas_stay_text(suffix):
    ids, formulas = ["007", "NA", 'a "b", c', "-5", "@me", "é\tx"], ["=1+1", "+SUM(A1)"]
    write_table(pd.DataFrame({"id": ids + formulas, "p": 0.5}), Path(f"out{suffix}"))
    if suffix == ".parquet":
        assert pd.read_parquet("out.parquet").id.tolist() == ids + formulas
    else:
        options = {"sep": "\t" if "tsv" in suffix else ",", "dtype": str, "na_filter": False}
        assert pd.read_csv(f"out{suffix}", **options).id.tolist() == [*ids, "'=1+1", "'+SUM(A1)"]
    with pytest.raises(SettingError, match="must end in"):
        write_table(pd.DataFrame(), Path("out.xlsx"))
