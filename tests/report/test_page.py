"""The HTML page, in a real browser that can reach no host."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from selenium import webdriver
from selenium.webdriver.support.select import Select
from selenium.webdriver.support.wait import WebDriverWait

from rgsn.cli.main import main
from rgsn.records import Record
from rgsn.report import boxplots, store
from tests.report.records import write_runs

CHROMIUM, DRIVER = Path("/usr/bin/chromium"), Path("/usr/bin/chromedriver")
SCORES = [55, 57, 53, 56.5, 70]


@pytest.fixture(scope="module")
def browser():
    if not (CHROMIUM.exists() and DRIVER.exists()):
        pytest.skip("needs Chromium and its driver")
    options = webdriver.ChromeOptions()
    options.binary_location = str(CHROMIUM)
    for flag in ("headless=new", "no-sandbox", "disable-dev-shm-usage", "window-size=1300,2000"):
        options.add_argument(f"--{flag}")
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(str(DRIVER))) as driver:
        yield driver


@pytest.fixture
def visit(browser, monkeypatch):
    """Writes the page, and opens one section by a click on its tile."""
    monkeypatch.setattr(boxplots, "draw", lambda *arguments, **options: None)

    def visit(title):
        assert main(["report"]) == 0
        browser.get(Path("results/report.html").resolve().as_uri())
        browser.find_element("partial link text", title).click()
        shown = "section:not([hidden]):not(#overview)"
        return WebDriverWait(browser, 10, 0.05).until(lambda _: every(browser, shown))[0]

    yield visit
    assert browser.get_log("browser") == []
    assert browser.execute_script("return performance.getEntriesByType('resource').length") == 0


def every(parent, selector):
    return parent.find_elements("css selector", selector)


def texts(parent, selector):
    return [node.get_attribute("textContent") for node in every(parent, selector)]


def test_runs_show_as_boxes_curves_differences_and_provenance(visit):
    write_runs("model=rgcn", [score - 5 - seed / 10 for seed, score in enumerate(SCORES)], "a")
    write_runs("model=rgsn", SCORES, "b")
    section = visit("Runs on mini-mag")

    dots = [float(dot.get_attribute("cx")) for dot in every(section, ".boxes circle")[5:]]
    score_at = np.poly1d(np.polyfit(dots, SCORES, 1))
    assert score_at(dots) == pytest.approx(SCORES)
    box = every(section, ".boxes rect")[1]
    left, width = (float(box.get_attribute(name)) for name in ("x", "width"))
    assert score_at([left, left + width]) == pytest.approx(np.percentile(SCORES, [25, 75]))
    tick = next(node for node in every(section, ".boxes text") if node.text == "60")
    assert score_at(float(tick.get_attribute("x"))) == pytest.approx(60)
    Select(every(section, ".boxes select")[0]).select_by_visible_text("Test loss")
    assert texts(section, ".boxes circle title")[-1] == "seed 4: 0.3"

    assert len(every(section, ".curves polyline")) == 12
    every(section, ".chips button")[0].click()
    lengths = [
        len(line.get_attribute("points").split()) for line in every(section, ".curves polyline")
    ]
    assert lengths == [3, 4, 5, 6, 7, 3]  # each seed, then their mean while all are running

    assert texts(section, ".family td")[:6] == [
        "rgsn − rgcn",
        "+5.20",
        "+5.00 to +5.40",
        "<0.001",
        "5",
        "better",
    ]
    every(section, ".runs input")[0].send_keys("RGSN")
    runs = every(section, ".runs tbody tr")
    assert len(runs) == 5
    runs[4].click()
    facts = dict(zip(texts(section, ".more dt"), texts(section, ".more dd"), strict=True))
    wanted = {
        "commit": "c0ffee" * 6,
        "recipe": "b",
        "Test accuracy (%)": "70",
        "model.within": "sim_attn",
    }
    assert wanted.items() <= facts.items()


@pytest.mark.parametrize(("dataset", "marks"), [("ogbn-mag", 7), ("imdb", 0)])
def test_the_paper_s_numbers_stand_beside_runs_on_its_own_data_alone(visit, dataset, marks):
    write_runs(f"dataset={dataset}", SCORES, "a")
    runs = [Record.read(path) for path in Path("runs").rglob("record.json")]
    store.write(Path("results/table4", dataset), {"rgsn3": runs})
    section = visit(f"Ablation of R-GSN on {dataset}")
    assert ("50.32 ± 0.37" in section.text) == bool(marks)
    assert texts(section, "path.paper title")[-1:] == ["paper: 50.32"] * bool(marks)
    assert len(every(section, "path.paper")) == marks
    assert texts(section, ".boxes text").count("not run") == 6


def test_users_text_stays_text(visit, browser):
    name = """</script><img src=x onerror="document.title='ran'"><!--{{7*7}}&amp;電"""
    write_runs("", SCORES, "a")
    write_runs("", [1, 2, 4], "b", edit=lambda config: config["model"].update(within=name))
    for path in Path("runs").rglob("record.json"):
        record = Record.read(path)
        changes = {"provenance": {"device": name}, "data": {"name": name, "origin": "user"}}
        replace(record, **changes, metrics=record.metrics | {name: float("nan")}).write(path)
    section = visit("Runs on")
    every(section, ".runs tbody tr")[0].click()
    for place in ("h1", "td", ".boxes title", ".chips button", ".runs td", ".more dd"):
        assert any(name in text for text in texts(section, place)), place
    assert (browser.title, every(browser, "img")) == ("rgsn report", [])


def test_the_page_names_no_address_or_folder(tmp_path):
    write_runs("", SCORES, "a")
    assert main(["report"]) == 0
    page = Path("results/report.html").read_text()
    assert re.findall(r"https?://[^\"' ]+", page) == ["http://www.w3.org/2000/svg"]
    assert str(tmp_path) not in page
