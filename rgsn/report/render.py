"""Writes a table's files beside its records."""

from pathlib import Path

from rgsn.files import write_text
from rgsn.report import boxplots, table
from rgsn.report.results import Results
from rgsn.report.spec import TableSpec

WRITERS = {"md": table.markdown, "tex": table.latex, "csv": table.comma_separated}


def render(spec: TableSpec, folder: Path) -> Results:
    results = Results.read(spec, folder)
    for suffix, write in WRITERS.items():
        write_text(folder / f"{spec.name}.{suffix}", write(results))
    if results.records:
        boxplots.draw(results, folder / spec.figure)
    else:
        for suffix in boxplots.FORMATS:
            (folder / f"{spec.figure}.{suffix}").unlink(missing_ok=True)
    return results
