"""Write one HTML page of all results, and render every table again from its records.

  rgsn report                                   then open results/report.html
  rgsn report paths.results=my/results paths.runs=my/runs

The page holds the paper's tables beside ours, your comparisons and the runs in runs/, each with
boxplots, learning curves and the command that repeats a run. It is one file and needs no network
or account. Nothing is trained.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rgsn.cli import repeat
from rgsn.cli.config import configure, load_table, session, table_names
from rgsn.outputs import OverwriteError
from rgsn.records import STATISTICS, Statistics
from rgsn.report import render, store
from rgsn.report.comparison import MANIFEST, Comparison
from rgsn.report.results import Results
from rgsn.report.spec import TableSpec
from rgsn.report.web import document, sections
from rgsn.report.web.sections import Section


@contextmanager
def _past_edited_files() -> Iterator[None]:
    """Names a file that the user has edited, which stays as it is, and goes on."""
    try:
        yield
    except OverwriteError as error:
        print(error, file=sys.stderr)


def main(arguments: list[str]) -> None:
    paths = configure(arguments).paths
    results, runs = Path(paths.results).expanduser(), Path(paths.runs).expanduser()
    tables = [table for name in table_names() for table in _tables(load_table(name), results)]
    tables += [_comparison(path.parent) for path in sorted(results.glob(f"*/*/{MANIFEST}"))]
    graphs = [_graph(path.parent) for path in sorted(results.glob(f"schema/*/{STATISTICS}"))]
    page, own = results / "report.html", sections.of_runs(store.read_all(runs))
    with session():
        document.write(page, [*own, *tables, *graphs], repeat.command)
    print(f"Rendered {len(tables)} tables in {results}. To see them, open {page}")


def _tables(spec: TableSpec, results: Path) -> Iterator[Section]:
    found = store.tables_in(results, f"{spec.name}/*")
    found += [path.parent for path in results.glob(f"{spec.name}/*/{STATISTICS}")]
    # The paper's own data sets always have a table, even if it reads "not run".
    for folder in sorted({*found, *(results / spec.name / name for name in spec.datasets)}):
        table = Results.read(spec, folder)
        section = sections.of_table(table)
        with _past_edited_files():
            render.write_table(table, section.page, folder)
        yield section


def _comparison(folder: Path) -> Section:
    comparison = Comparison.read(folder)
    section = sections.of_comparison(folder.parent.name, comparison)
    with _past_edited_files():
        render.write_comparison(comparison, section.page, folder)
    return section


def _graph(folder: Path) -> Section:
    with _past_edited_files():
        render.render_schema(folder)
    picture = (folder / "schema.png").read_bytes()
    return sections.of_schema(folder.name, Statistics.read(folder / STATISTICS), picture)
