"""Writes a table's or a figure's files beside its records, never over a file of the user's."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from rgsn.outputs import OverwriteError, adopt, remove_output, write_output
from rgsn.records import STATISTICS, Statistics
from rgsn.report import boxplots, counts, figure, methods, schema, store, svm
from rgsn.report.comparison import Comparison
from rgsn.report.page import NOT_RUN, Page, comma_separated, family_data, latex, markdown
from rgsn.report.results import Results
from rgsn.report.spec import TableSpec

LAYOUTS = {"methods": methods.page, "svm": svm.page, "nodes": counts.page, "edges": counts.page}
DIFFERENCES = "differences.csv"


def render(spec: TableSpec, folder: Path) -> Page:
    """Writes one of the paper's tables from the records or counts in `folder`."""
    results = Results.read(spec, folder)
    return write_table(results, table_page(results), folder)


def table_page(results: Results) -> Page:
    """Lays one of the paper's tables out."""
    return LAYOUTS[results.spec.layout](results)


def write_table(results: Results, page: Page, folder: Path) -> Page:
    """Writes one of the paper's tables, and its figure if it has one."""
    spec = results.spec

    def draw(stem: Path) -> None:
        if results.records:
            title = f"{spec.title} on {results.data_title}"
            boxplots.draw(title, results.series, results.metric, stem)
        else:
            for suffix in figure.FORMATS:
                remove_output(stem.with_suffix(f".{suffix}"))

    return write_page(
        page, folder, spec.name, partial(draw, folder / spec.figure) if spec.figure else None
    )


def write_comparison(comparison: Comparison, page: Page, folder: Path) -> Page:
    """Writes a comparison's table and boxplots."""
    rows, stem = comparison.series, folder / "boxplots"
    draw = partial(boxplots.draw, page.title, rows, comparison.metric, stem, upright=False)
    return write_page(page, folder, "table", draw)


def render_schema(folder: Path) -> Path:
    """Draws the graph whose counts are in `folder`, and returns the picture's path."""
    store.claim(folder)
    schema.draw(Statistics.read(folder / STATISTICS), folder / "schema")
    return folder / "schema.png"


def write_page(page: Page, folder: Path, name: str, draw: Callable[[], None] | None = None) -> Page:
    """Writes `name`.md, .tex and .csv, differences.csv if any were tested, and calls `draw`.

    Raises:
        OverwriteError: if some of those files are the user's. All others are written first.
    """
    table = comma_separated(page.data, page.decimals)
    texts = {f"{name}.md": markdown(page), f"{name}.tex": latex(page), f"{name}.csv": table}
    if _holds_empty_table(folder / f"{name}.md", page):
        adopt(folder, [folder / file for file in texts])
    store.claim(folder)
    if page.families:
        texts[DIFFERENCES] = comma_separated(family_data(page.families), page.decimals)
    else:
        remove_output(folder / DIFFERENCES)
    steps: list[Callable[[], None]] = [
        partial(write_output, folder / file, text) for file, text in texts.items()
    ]
    refusals = []
    for step in [*steps, draw] if draw else steps:
        try:
            step()
        except OverwriteError as error:
            refusals.append(str(error))
    if refusals:
        raise OverwriteError("\n".join(refusals))
    return page


def _holds_empty_table(path: Path, page: Page) -> bool:
    """Whether `path` is this table as an older release wrote it while nothing had been run."""
    text = path.read_text("utf-8", "replace") if path.is_file() else ""
    return text.startswith(markdown(page).partition("\n")[0]) and NOT_RUN in text
