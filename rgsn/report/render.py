"""Writes a table's or a figure's files beside its records."""

from pathlib import Path

from rgsn.files import write_text
from rgsn.records import STATISTICS, Statistics
from rgsn.report import accuracy, boxplots, counts, effects, figure, schema, series, svm
from rgsn.report.comparison import Comparison
from rgsn.report.metric import Metric
from rgsn.report.page import Page, comma_separated, family_data, latex, markdown
from rgsn.report.results import Results
from rgsn.report.spec import TableSpec


def render(spec: TableSpec, folder: Path) -> Page:
    if spec.rows:
        return render_results(Results.read(spec, folder), folder)
    path = folder / STATISTICS
    page = counts.page(spec, folder.name, Statistics.read(path) if path.exists() else None)
    return write_page(page, folder, spec.name)


def render_results(results: Results, folder: Path) -> Page:
    spec = results.spec
    if spec.figure and results.records:
        title = f"{spec.title} on {results.data_title}"
        boxplots.draw(title, series.of_table(results), accuracy.TESTED, folder / spec.figure)
    elif spec.figure:
        for suffix in figure.FORMATS:
            (folder / f"{spec.figure}.{suffix}").unlink(missing_ok=True)
    return write_page((svm if spec.layout == "svm" else accuracy).page(results), folder, spec.name)


def render_comparison(comparison: Comparison, folder: Path) -> Page:
    page, metric = effects.page(comparison), Metric(comparison.design.metric)
    rows = series.of_comparison(comparison)
    boxplots.draw(page.title, rows, metric, folder / "boxplots", upright=False)
    return write_page(page, folder, "table")


def render_schema(folder: Path) -> Path:
    schema.draw(Statistics.read(folder / STATISTICS), folder / "schema")
    return folder / "schema.png"


def write_page(page: Page, folder: Path, name: str) -> Page:
    write_text(folder / f"{name}.md", markdown(page))
    write_text(folder / f"{name}.tex", latex(page))
    write_text(folder / f"{name}.csv", comma_separated(page.data))
    if page.families:
        write_text(folder / "differences.csv", comma_separated(family_data(page.families)))
    else:
        (folder / "differences.csv").unlink(missing_ok=True)
    return page
