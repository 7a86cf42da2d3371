import re
from dataclasses import asdict
from pathlib import Path

import pytest

from rgsn.cli.main import main
from rgsn.settings import Settings

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
USAGE = (ROOT / "docs/usage.md").read_text()


def test_the_python_example_runs():
    (example,) = re.findall(r"```python\n(.*?)```", USAGE, re.DOTALL)
    names = {}
    exec(example, names)
    dataset = names["dataset"]
    right = (names["logits"].argmax(1) == dataset.labels)[dataset.splits["test"]]
    assert right.double().mean() == pytest.approx(names["run"].record.metrics["test_accuracy"])


def test_every_option_is_documented():
    sections = {name: part for name, part in asdict(Settings()).items() if isinstance(part, dict)}
    text = "".join(page.read_text() for page in PAGES)
    options = {f"{name}.{option}" for name, part in sections.items() for option in part}
    assert {option for option in options if f"`{option}`" not in text} == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_ready_made_sweep_runs():
    command = ["train", "--config-dir", str(ROOT / "experiments"), "+sweep=toggles"]
    assert main([*command, "dataset=mini-arxiv", "train.epochs=1"]) == 0
    assert len(list(Path("runs").rglob("record.json"))) == 24
