import inspect
import re
import shlex
import shutil
import subprocess
from dataclasses import asdict
from pathlib import Path

import pandas as pd
import pytest

import rgsn
from rgsn.cli.main import main
from rgsn.models import families
from rgsn.settings import Settings
from scripts import api_docs

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def anchors(page):
    """The names that GitHub gives the headings."""
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.fixture
def checkout():
    shutil.copytree(ROOT / "examples", "examples")


def test_the_walk_through_runs(checkout):
    assert blocks("tables.md", "yaml")[0] == Path("examples/bookshop/graph.yaml").read_text()
    for page in ("tables.md", "predict.md", "library.md"):
        for line in "".join(blocks(page, "sh")).splitlines():
            program, *arguments = shlex.split(line, comments=True)
            if program == "rgsn":
                assert main(arguments) == 0, line
            else:
                subprocess.run(line, shell=True, check=True)
    assert pd.read_csv("changed.csv").id.tolist() == ["b240"]
    assert pd.read_csv("predictions.csv").id.tolist()[-1] == "b240"


def test_the_tutorial_runs_and_shows_what_is_printed(checkout, capsys):
    commands = [shlex.split(line)[1:] for line in blocks("tutorial.md", "sh")]
    readme = [
        shlex.split(line, comments=True)[1:]
        for line in blocks("../README.md", "sh")[1].splitlines()
    ]
    assert readme == commands[:3]
    printed = []
    for arguments in commands:
        assert main(arguments) == 0, arguments
        printed.append(capsys.readouterr().out)
    drafted, trained, explained = blocks("tutorial.md", "text")
    assert printed[0] == drafted
    # The model's own scores depend on the processor; the baseline's do not.
    baselines = re.compile(r"trivial baseline: [\d.]+%")
    assert baselines.findall(printed[1]) == baselines.findall(trained)
    assert printed[3].startswith(explained.partition(",")[0])
    assert len(pd.read_csv("predictions.csv").probability_yes) == 300


def test_the_python_reference_is_current():
    assert api_docs.PAGE.read_text() == api_docs.render(), "Run `make docs`."
    assert {f"rgsn.{name}" for name in rgsn.__all__} <= {name for _, name in api_docs.entries()}


def test_a_docstring_s_arguments_become_a_list():
    def example(first, *rest):
        """Does a thing.

        Args:
            first: goes on
                over two lines.
            rest: the others.
        """

    listed = "Does a thing.\n\n- `first`: goes on over two lines.\n- `rest`: the others."
    assert api_docs.describe(example) == listed


def test_the_library_s_examples_run(checkout):
    names = {}
    for example in blocks("library.md", "python"):
        exec(example, names)
    assert names["predictor"].metrics["test_accuracy"] > 0.5
    assert "b900" in names["update"].predictions.id.tolist()
    assert names["logits"].shape[1] == 4
    assert names["run"].folder.exists()
    assert (
        inspect.cleandoc(blocks("library.md", "python")[-1])
        in Path("examples/maximum.py").read_text()
    )


def test_every_option_is_documented():
    sections = {name: part for name, part in asdict(Settings()).items() if isinstance(part, dict)}
    text = "".join(page.read_text() for page in PAGES)
    options = {f"{name}.{option}" for name, part in sections.items() for option in part}
    assert {option for option in options if f"`{option}`" not in text} == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    broken = []
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", prose(page)):
        path = page.parent / target if target else page
        if not path.exists() or (anchor and anchor not in anchors(path)):
            broken.append(f"{target}#{anchor}")
    assert broken == []


def test_the_ready_made_sweep_runs():
    command = ["train", "--config-dir", str(ROOT / "experiments"), "+sweep=toggles"]
    assert main([*command, "dataset=mini-arxiv", "train.epochs=1"]) == 0
    assert len(list(Path("runs").rglob("record.json"))) == 24


def test_the_developer_s_examples_run(checkout, monkeypatch):
    monkeypatch.setitem(families.FAMILIES, "gin", None)  # so that it is taken out again
    names = {"__name__": "__main__"}
    for example in blocks("development.md", "python"):
        exec(example, names)
    record = names["run"].record
    assert record.metrics["test_error"] < record.baseline["test_error"]
    assert "b240" in names["predictor"].predict().id.tolist()
