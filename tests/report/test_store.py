"""What is stored with a table: it opens in every layout, and harms nothing of the user's."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

from rgsn.cli.config import load_table
from rgsn.cli.main import main
from rgsn.errors import DataError
from rgsn.outputs import LEDGER, OverwriteError
from rgsn.report import store
from rgsn.report.render import render
from tests.report.records import write_runs

pytestmark = pytest.mark.usefixtures("unfigured")
FOLDER = Path("results/comparison/mini-mag")
RELEASED = Path(__file__).parents[3] / "shared/released/920d656"


def tables(root):
    paths = [path for suffix in ("md", "tex", "csv") for path in root.glob(f"*/*/*.{suffix}")]
    return {path.relative_to(root): path.read_text() for path in paths}


def in_old_layout(folder):
    for row, runs in store.read(folder).items():
        for run in runs:
            path = folder / f"records/{row}/seed{run.seed}.json"
            run.write(path)
            fields = json.loads(path.read_text()) | {"format": 1}
            del fields["task"], fields["baseline"]
            path.write_text(json.dumps(fields))
    (folder / store.RECORDS).unlink()


def test_a_folder_of_an_older_release_opens_and_is_migrated_when_it_is_replaced():
    write_runs("model=rgcn", [50, 53], "a")
    write_runs("model=rgsn", [60, 64], "b")
    assert main(["compare"]) == main(["report"]) == 0
    before, records = tables(Path("results")), store.read(FOLDER)
    in_old_layout(FOLDER)
    for path in Path("results").rglob(LEDGER):
        path.unlink()
    (FOLDER / "table.md").write_text("in older words")
    assert main(["report"]) == 0
    assert (tables(Path("results")), store.read(FOLDER)) == (before, records)
    assert main(["compare", "paths.runs=results/comparison", "name=again"]) == 0
    assert main(["compare"]) == 0
    assert not (FOLDER / "records").exists()
    assert store.read(FOLDER) == records


@pytest.mark.skipif(not RELEASED.exists(), reason="needs the files that releases stored")
def test_the_release_s_results_render_as_they_did():
    shutil.copytree(RELEASED / "results", "results", copy_function=shutil.copyfile)
    before = tables(Path("results"))
    for path in before:
        Path("results", path).unlink()
    assert main(["report"]) == 0
    assert before.items() <= tables(Path("results")).items()


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (lambda text: text[:-20], "records.json is damaged"),
        (lambda text: text.replace('"format": 1', '"format": 9'), "newer rgsn"),
        (lambda text: text.replace('"record_format": ', '"record_format": 9'), "newer rgsn"),
    ],
)
def test_records_that_cannot_be_read_are_named(edit, words):
    write_runs("", [50], "a")
    store.write(FOLDER, {"a": store.read_all(Path("runs"))})
    (FOLDER / store.RECORDS).write_text(edit((FOLDER / store.RECORDS).read_text()))
    with pytest.raises(DataError, match=words):
        store.read(FOLDER)


@pytest.mark.parametrize("name", ["records.json", "table4.md", "table4.csv", "differences.csv"])
def test_a_table_never_replaces_the_user_s_own_file(name):
    write_runs("", [50, 52], "a")
    runs, folder = store.read_all(Path("runs")), Path("results/table4/mine")
    folder.mkdir(parents=True)
    (folder / name).write_text("my own")

    def make():
        store.write(folder, {"rgcn": runs, "rgsn3": runs})
        render(load_table("table4"), folder)

    with pytest.raises(OverwriteError, match=name):
        make()
    assert (folder / name).read_text() == "my own"


def test_report_names_an_edited_file_keeps_it_and_goes_on(capsys):
    write_runs("", [50, 52], "a")
    assert main(["compare"]) == 0
    (FOLDER / "table.md").write_text("my edit")
    (FOLDER / "table.csv").unlink()
    assert main(["report"]) == 0
    assert "table.md was not written by rgsn, or was edited" in capsys.readouterr().err
    assert (FOLDER / "table.md").read_text() == "my edit"
    assert pd.read_csv(FOLDER / "table.csv").test_accuracy_mean.item() == 51
    Path("site").mkdir()
    Path("site/report.html").write_text("my page")
    assert main(["report", "paths.results=site"]) == 1
    assert Path("site/report.html").read_text() == "my page"


@pytest.mark.parametrize("arguments", ["", "-m dataset=tables model=rgsn"])
def test_two_graphs_called_tables_never_share_a_comparison(arguments):
    def means():
        assert main(["compare", *arguments.split()]) == 0
        paths = Path("results/comparison").glob("*/table.csv")
        return {path.parent.name: pd.read_csv(path).test_accuracy_mean.item() for path in paths}

    first, second, own = "a" * 12, "b" * 12, "dataset=tables model=rgsn"
    write_runs(own, [50, 52], "a", "2027-01-01", "A", graph=first)
    assert means() == {"tables": 51}
    write_runs(own, [70, 72], "b", "2027-01-02", "B", graph=second)
    assert means() == {"tables": 51, "tables-bbbbbbbb": 71}
    write_runs(own, [60, 62], "c", "2027-01-03", "A, edited", graph=first)
    assert means() == {"tables": 61, "tables-bbbbbbbb": 71}
