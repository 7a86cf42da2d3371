"""The HTML page, in a real browser that can reach no host."""

import io
import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from selenium import webdriver
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.select import Select
from selenium.webdriver.support.wait import WebDriverWait

from rgsn.cli.main import main
from rgsn.metric import Metric
from rgsn.records import Record
from rgsn.report import store
from tests.report.records import MAE, write_runs

CHROMIUM, DRIVER = Path("/usr/bin/chromium"), Path("/usr/bin/chromedriver")
COMMITTED = Path(__file__).parents[2] / "results"
SHOWN = "section:not([hidden])"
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
def visit(browser, unfigured):
    """Writes the page, and opens one section by a click on its tile."""

    def visit(title):
        assert main(["report"]) == 0
        browser.get(Path("results/report.html").resolve().as_uri())
        browser.find_element("partial link text", title).click()
        return wait(browser, lambda: every(browser, f"{SHOWN}:not(#overview)"))[0]

    resize(browser, 1280)
    yield visit
    assert browser.get_log("browser") == []
    assert browser.execute_script("return performance.getEntriesByType('resource').length") == 0


@pytest.fixture
def committed(visit):
    """Four of the committed tables, one on each kind of data, and the widest."""
    for table in ("table4/dblp", "table6/imdb", "table1/mini-mag"):
        shutil.copytree(COMMITTED / table, Path("results", table))
    return visit


def wait(browser, condition):
    return WebDriverWait(browser, 10, 0.02).until(lambda _: condition())


def resize(browser, width):
    size = {"width": width, "height": 2400, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)


def open_section(browser, address):
    browser.execute_script("location.hash = arguments[0]; route()", address)
    return every(browser, SHOWN)[0]


def copied(browser, button):
    """What a click on `button` puts on the clipboard."""
    browser.set_permissions("clipboard-read", "granted")
    button.click()
    wait(browser, lambda: "Copied." in button.find_element("xpath", "..").text)
    return browser.execute_script("return navigator.clipboard.readText()")


def every(parent, selector):
    return parent.find_elements("css selector", selector)


def texts(parent, selector):
    script = "return [...arguments[0].querySelectorAll(arguments[1])].map(n => n.textContent)"
    return parent.parent.execute_script(script, parent, selector)


def test_runs_show_as_boxes_curves_differences_and_provenance(visit):
    write_runs("model=rgcn", [score - 5 - seed / 10 for seed, score in enumerate(SCORES)], "a")
    write_runs("model=rgsn", SCORES, "b")
    section = visit("Runs on mini-mag")

    dots = [float(dot.get_attribute("cx")) for dot in every(section, ".boxes .seed")[5:]]
    score_at = np.poly1d(np.polyfit(dots, SCORES, 1))
    assert score_at(dots) == pytest.approx(SCORES)
    box = every(section, ".boxes rect")[1]
    left, width = (float(box.get_attribute(name)) for name in ("x", "width"))
    assert score_at([left, left + width]) == pytest.approx(np.percentile(SCORES, [25, 75]))
    tick = next(node for node in every(section, ".boxes text") if node.text == "60")
    assert score_at(float(tick.get_attribute("x"))) == pytest.approx(60)
    Select(every(section, ".boxes select")[0]).select_by_visible_text("Test loss")
    every(section, ".boxes .seed")[-1].click()
    assert texts(section, ".boxes .readout") == ["rgsn, seed 4: 0.3"]

    assert len(every(section, ".curves polyline[stroke]")) == 12
    every(section, ".chips button")[0].click()
    lengths = [
        len(line.get_attribute("points").split())
        for line in every(section, ".curves polyline[stroke]")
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
    for place in ("h1", "td", ".boxes title", ".chips button", ".runs td", ".more dd", ".more pre"):
        assert any(name[:30] in text for text in texts(section, place)), place
    assert name in texts(section, ".more dd")
    assert (browser.title, every(browser, "img")) == ("rgsn report", [])


def test_the_overview_and_captions_say_what_ran_on_which_data(committed, browser):
    section = committed("Ablation of R-GSN on dblp")
    assert "not a reproduction: the paper's Table 4 is on ogbn-mag" in section.text
    for words in ("FT: feature training", "FLAG: free large-scale", "SIM: similarity"):
        assert words in section.text
    overview = open_section(browser, "no/such/table")
    assert "no section at that address" in overview.text
    assert "The Relation-based Graph Similar Network" in overview.text
    groups = {
        texts(group, "h2")[0]: [tile.get_property("hash") for tile in every(group, "a")]
        for group in every(overview, ".group")
    }
    assert "#table4/ogbn-mag" in groups.pop("Not run")
    assert groups == {
        "Run on the paper's data": ["#table6/imdb"],
        "Run on other real data": ["#table4/dblp"],
        "Run on a generated stand-in": ["#table1/mini-mag"],
    }
    assert "Counted from" in open_section(browser, "table1/mini-mag").text
    for address in ("table1/ogbn-mag", "table4/ogbn-mag", "table6/dblp"):
        text = open_section(browser, address).text
        assert not any(words in text for words in ("Counted from", "over seeds"))


def test_names_and_scores_stay_together_in_any_window_and_in_print(committed, browser):
    committed("Table 6")
    cut_off = f"""return [...document.querySelectorAll("{SHOWN} :is(td, svg)")].filter(node =>
        node.getBoundingClientRect().right > node.closest(".card").getBoundingClientRect().right + 1
    ).length + (document.body.scrollWidth > innerWidth)"""
    for media, width in [("screen", 1280), ("screen", 820), ("screen", 390), ("print", 680)]:
        browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": media})
        resize(browser, width)
        for address in ("table4/ogbn-mag", "table4/dblp", "table6/imdb"):
            section = open_section(browser, address)
            assert browser.execute_script(cut_off) == 0, (media, width, address)
        label = "return getComputedStyle(arguments[0], '::before').content"
        shown = browser.execute_script(label, every(section, "td")[9])
        assert shown == ('"M-GSN Sim(N)"' if width in (390, 820) else "none")
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": ""})


def test_a_table_is_copied_as_latex_or_csv(committed, browser):
    section, folder = committed("Ablation of R-GSN on dblp"), COMMITTED / "table4/dblp"
    latex, csv, tests, tests_csv = (copied(browser, b) for b in every(section, ".copy button"))
    assert csv == (folder / "table4.csv").read_text()
    assert tests_csv == (folder / "differences.csv").read_text()
    assert latex + tests.partition("\n")[2] == (folder / "table4.tex").read_text()


def test_a_link_opens_the_same_section_after_more_runs(visit, browser):
    write_runs("dataset=tables", [50, 52], "a", "2027-01-02", "A", graph="a" * 12)
    visit("Runs on tables")
    links = {browser.current_url: "51.00"}
    visit("Table 4")
    links[browser.current_url] = "Table 4: Ablation of R-GSN on ogbn-mag"
    write_runs("dataset=dblp", SCORES, "b")
    write_runs("dataset=tables", [70, 72], "c", "2027-01-01", "B", graph="b" * 12)
    other = visit("Runs on tables-bbbbbbbb").text  # another graph of that name
    assert ("71.00" in other, "51.00" in other) == (True, False)
    for link, words in links.items():
        browser.get("about:blank")
        browser.get(link)
        assert words in every(browser, SHOWN)[0].text


def test_the_list_of_runs_takes_keys_selections_and_filters(visit, browser):
    write_runs("model=rgcn", {3: 50, 30: 51, 13: 52}, "a")
    write_runs("model=rgsn model.depth=3", {3: 60, 4: 63}, "b")
    section = visit("Runs on")
    first, second, *_ = every(section, ".runs tbody tr")
    first.send_keys(Keys.TAB)
    assert browser.switch_to.active_element == second
    device = every(first, "td")[6]
    drag = ActionChains(browser, 0).move_to_element_with_offset(device, -60, 0).click_and_hold()
    drag.move_by_offset(90, 0).release().perform()
    assert browser.execute_script("return getSelection().toString()") in "Abacus (CPU)"
    assert not browser.execute_script("return getSelection().isCollapsed")
    assert every(section, ".more") == []
    cancelled = """return !arguments[0].dispatchEvent(
        new KeyboardEvent("keydown", {key: "c", ctrlKey: true, cancelable: true}))"""
    assert not browser.execute_script(cancelled, first)

    every(section, ".runs tbody tr")[4].send_keys(Keys.ENTER)
    command = copied(browser, every(section, ".more button")[0])
    assert command == "rgsn train dataset=mini-mag model=rgsn model.depth=3 seed=4"
    assert texts(every(section, ".more dl")[0], "dt") == ["model.depth"]

    (search,) = every(section, ".runs input")
    found = {"seed 3": ["3", "3"], "rgcn Seed=3": ["3"], "depth=3": ["3", "4"], "seed 9": []}
    for query, seeds in found.items():
        search.clear()
        search.send_keys(query)
        assert texts(section, ".runs td:nth-child(2)") == seeds
    assert "No run matches “seed 9”" in section.text


def test_curves_name_their_points_stay_within_the_ticks_and_keep_a_row_s_colour(visit, browser):
    write_runs("", SCORES, "a")
    write_runs("model.depth=3", [20, 30], "b")
    runs = store.read_all(Path("runs"))
    store.write(Path("results/table4/imdb"), {"rgcn1": runs[:5], "rgsn3": runs[5:]})
    section = visit("Ablation of R-GSN on imdb")
    (chart,), (readout,) = every(section, ".curves svg"), every(section, ".curves .readout")
    chart.send_keys(Keys.RIGHT, Keys.DOWN, Keys.RIGHT, Keys.RIGHT)
    assert readout.text == "R-GCN(1+), seed 1, epoch 3: 28.5"
    top = """const [x, y] = arguments[0].getAttribute("points").split(" ").at(-1).split(",");
        const frame = arguments[0].ownerSVGElement.getBoundingClientRect();
        return [Number(x) + frame.x, Number(y) + frame.y, Number(y)]"""
    x, y, height = browser.execute_script(top, every(section, ".curves .thin")[4])
    browser.execute_cdp_cmd("Input.dispatchMouseEvent", {"type": "mouseMoved", "x": x, "y": y})
    wait(browser, lambda: readout.text == "R-GCN(1+), seed 4, epoch 7: 81.667")
    assert height >= min(float(tick.get_attribute("y1")) for tick in every(chart, ".grid"))
    chart.send_keys(Keys.HOME)
    for kind, points in {"touchStart": [{"x": x, "y": y}], "touchEnd": []}.items():
        browser.execute_cdp_cmd("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    wait(browser, lambda: "epoch 7" in readout.text)
    boxes = [box.get_attribute("fill") for box in every(section, ".boxes rect")]
    assert [line.get_attribute("stroke") for line in every(chart, ".mean")] == boxes
    assert len(set(boxes)) == 2


@pytest.mark.parametrize(
    ("metric", "size", "axis", "verdict"),
    [
        (MAE, 1e-6, "Test MAE", "worse"),
        (MAE, 1e5, "Test MAE", "worse"),
        (Metric("roc_auc"), 1, "Test ROC-AUC (%)", "better"),
        (Metric("ndcg_20"), 1, "Test NDCG@20 (%)", "better"),
    ],
)
def test_other_tasks_show_their_own_scores_and_baseline(
    visit, browser, metric, size, axis, verdict
):
    write_runs(
        "model=rgcn", np.array([40, 41, 42.5]) * size, "a", metric=metric, baseline=50 * size
    )
    write_runs("model=rgsn", np.array([60, 62, 63]) * size, "b", metric=metric, baseline=50 * size)
    section = visit("Runs on")
    menus = [Select(menu).first_selected_option.text for menu in every(section, "select")]
    assert menus == [axis, axis.replace("Test", "Validation")]
    assert texts(section, ".finding")[0].endswith(": rgsn." if metric == MAE else ": rgcn.")
    assert texts(section, ".family td")[5] == verdict
    dots = [float(dot.get_attribute("cx")) for dot in every(section, ".boxes .seed")]
    trivial = float(every(section, ".boxes .baseline")[0].get_attribute("x1"))
    assert trivial == pytest.approx((dots[0] + dots[3]) / 2)
    assert float(texts(section, ".runs td")[2]) == pytest.approx(40 * size)
    table = pd.read_csv(io.StringIO(copied(browser, every(section, ".copy button")[1])))
    assert table[f"test_{metric.name}_mean"][1] == pytest.approx(185 / 3 * size, rel=1e-4)
    assert "ccuracy" not in section.text


def test_scores_that_equal_the_baseline_are_drawn_on_it(visit):
    long = "model.depth=3 model.width=33 model.dropout=0.25 optimizer.lr=0.125 train.epochs=7"
    for number, options in enumerate(["", long]):
        write_runs(options, [587 / 6] * 2, f"r{number}", metric=Metric("roc_auc"), baseline=587 / 6)
    section = visit("Runs on")
    assert texts(section, ".finding")[0].endswith("97.83%): row 1; row 2.")
    (dot, *_), (trivial,) = every(section, ".boxes .seed"), every(section, ".boxes .baseline")
    assert float(dot.get_attribute("cx")) == pytest.approx(float(trivial.get_attribute("x1")))


def test_the_page_names_no_address_or_folder(tmp_path):
    write_runs("", SCORES, "a")
    assert main(["report"]) == 0
    page = Path("results/report.html").read_text()
    assert re.findall(r"https?://[^\"' ]+", page) == ["http://www.w3.org/2000/svg"]
    assert str(tmp_path) not in page
