"""Writes a table's or a figure's files beside its records."""

from pathlib import Path

from rgsn.files import write_text
from rgsn.records import STATISTICS, Statistics
from rgsn.report import accuracy, boxplots, counts, figure, schema, svm
from rgsn.report.page import Page, comma_separated, latex, markdown
from rgsn.report.results import Results
from rgsn.report.spec import TableSpec

WRITERS = {"md": markdown, "tex": latex, "csv": comma_separated}


def render(spec: TableSpec, folder: Path) -> Page:
    if spec.rows:
        results = Results.read(spec, folder)
        page = (svm if spec.layout == "svm" else accuracy).page(results)
        if spec.figure and results.records:
            boxplots.draw(results, folder / spec.figure)
        elif spec.figure:
            for suffix in figure.FORMATS:
                (folder / f"{spec.figure}.{suffix}").unlink(missing_ok=True)
    else:
        path = folder / STATISTICS
        page = counts.page(spec, folder.name, Statistics.read(path) if path.exists() else None)
    for suffix, write in WRITERS.items():
        write_text(folder / f"{spec.name}.{suffix}", write(page))
    return page


def render_schema(folder: Path) -> Path:
    schema.draw(Statistics.read(folder / STATISTICS), folder / "schema")
    return folder / "schema.png"
