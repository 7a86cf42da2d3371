"""No output replaces what is the user's, and no cell becomes a formula."""

import csv
import shutil
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rgsn import outputs
from rgsn.data.tables.write import write_table
from rgsn.outputs import OverwriteError, write_output
from rgsn.spreadsheet import as_text


@given(st.lists(st.sampled_from(["write", "write", "edit", "read", "delete"]), max_size=12))
def test_an_output_is_replaced_only_while_it_is_untouched(steps):
    shutil.rmtree("place", ignore_errors=True)
    path, theirs, expected = Path("place/out.csv"), False, None
    path.parent.mkdir()
    for number, step in enumerate(steps):
        if step == "write" and theirs:
            with pytest.raises(OverwriteError, match=r"out\.csv"):
                write_output(path, "lost")
        elif step == "write":
            write_output(path, expected := f"ours {number}")
        elif step == "edit":
            path.write_text(expected := f"mine {number}")
            theirs = True
        elif step == "read":
            outputs.mark_as_input(path)
            theirs = expected is not None
        else:
            outputs.remove_output(path)
            expected = expected if theirs else None
        assert (path.read_text() if path.exists() else None) == expected
    assert not list(path.parent.glob("*.part"))


def test_links_are_followed_and_a_moved_folder_keeps_its_outputs():
    write_output("a/ours.csv", "1")
    Path("a/mine.csv").write_text("1")
    for name in ("ours", "mine"):
        Path(f"{name}.csv").symlink_to(f"a/{name}.csv")
    write_output("ours.csv", "2")
    assert (Path("ours.csv").is_symlink(), Path("a/ours.csv").read_text()) == (True, "2")
    for name in ("mine.csv", "a/../a/mine.csv", "a"):
        with pytest.raises(OverwriteError):
            write_output(name, "2")
    Path("a").rename("b")
    write_output("b/ours.csv", "3")
    assert [Path("b", name).read_text() for name in ("ours.csv", "mine.csv")] == ["3", "1"]


def test_only_a_folder_without_a_ledger_is_adopted():
    old, later = Path("old.md"), Path("later.md")
    old.write_text("released")
    outputs.adopt(Path(), [old])
    later.write_text("mine")
    outputs.adopt(Path(), [later])
    write_output(old, "new")
    with pytest.raises(OverwriteError):
        write_output(later, "new")


FORMULAS = ["=A1", "+1+A1", "-1-1", "-A1", "@SUM(1)", "@A1", " =1", "\t+B2", "+ 1", "=", "-5\n+A1"]
TEXTS = ["-5", "+4930", "-1.5e-3", "@ada", "-", "a=b", "1+1", "Bücher"]


@pytest.mark.parametrize(("name", "separator"), [("t.csv", ","), ("t.tsv", "\t")])
def test_formulas_stay_text_in_cells_and_headers(name, separator):
    cells = FORMULAS + TEXTS
    expected = [f"'{cell}" for cell in FORMULAS] + TEXTS
    write_table(pd.DataFrame({"=a,b": cells, "kind": pd.Categorical(cells)}), Path(name))
    with Path(name).open(newline="") as file:
        header, *rows = csv.reader(file, delimiter=separator)
    assert (header, rows) == (["'=a,b", "kind"], [[cell, cell] for cell in expected])
    assert list(map(as_text, cells)) == expected
