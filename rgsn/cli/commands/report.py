"""Write one HTML page of all results, and render every table again from its records.

  rgsn report                                   then open results/report.html
  rgsn report paths.results=my/results paths.runs=my/runs

The page holds the paper's tables beside ours, your comparisons and the runs in runs/, each with
boxplots, learning curves and where its runs came from. It is one file and needs no network or
account. Nothing is trained.
"""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rgsn.cli.config import configure, load_table, table_names
from rgsn.records import STATISTICS, Record
from rgsn.report import series, svm
from rgsn.report.cells import find_records
from rgsn.report.comparison import MANIFEST, Comparison
from rgsn.report.page import Page
from rgsn.report.render import render, render_comparison, render_results, render_schema
from rgsn.report.results import Results
from rgsn.report.spec import TableSpec
from rgsn.report.web import document, sections
from rgsn.report.web.sections import Section


@contextmanager
def _seldom_collected() -> Iterator[None]:
    """Each full garbage collection walks every record, and drawing sets off dozens: a second."""
    usual = gc.get_threshold()
    gc.set_threshold(200_000)
    try:
        yield
    finally:
        gc.set_threshold(*usual)


@_seldom_collected()
def main(arguments: list[str]) -> None:
    paths = configure(arguments).paths
    results, runs = Path(paths.results).expanduser(), Path(paths.runs).expanduser()
    tables = [table for name in table_names() for table in _tables(load_table(name), results)]
    comparisons = [_comparison(path.parent) for path in sorted(results.glob(f"*/*/{MANIFEST}"))]
    graphs = [_graph(path.parent) for path in sorted(results.glob(f"schema/*/{STATISTICS}"))]
    records = [Record.read(path) for path in find_records(runs)]
    page = results / "report.html"
    document.write(page, [*sections.of_runs(records), *comparisons, *tables, *graphs])
    print(
        f"Rendered {len(tables) + len(comparisons)} tables in {results}. To see them, open {page}"
    )


def _tables(spec: TableSpec, results: Path) -> Iterator[Section]:
    marker, name = "records" if spec.rows else STATISTICS, spec.name.replace("table", "Table ")
    found = {path.parent for path in results.glob(f"{spec.name}/*/{marker}")}
    # The paper's own data sets always have a table, even if it reads "not run".
    for folder in sorted(found | {results / spec.name / dataset for dataset in spec.datasets}):
        if not spec.rows:
            yield Section(sections.TABLES, name, folder.name, render(spec, folder))
            continue
        table = Results.read(spec, folder)
        page, rows = render_results(table, folder), series.of_table(table)
        section = Section(sections.TABLES, name, folder.name, page, rows)
        yield section._replace(metric=svm.METRICS[0].name) if spec.layout == "svm" else section


def _comparison(folder: Path) -> Section:
    comparison = Comparison.read(folder)
    page = render_comparison(comparison, folder)
    return sections.of_comparison(sections.COMPARISONS, folder.parent.name, comparison, page)


def _graph(folder: Path) -> Section:
    page = Page(f"The schema of {folder.name}", [], "Counted from the loaded graph.", [], [])
    picture = render_schema(folder).read_bytes()
    return Section(sections.GRAPHS, "Schema", folder.name, page, picture=picture)
