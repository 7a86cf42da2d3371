"""Render every table and figure again from its records.

rgsn report
rgsn report paths.results=my/results
"""

from pathlib import Path

from rgsn.cli.config import configure, load_table, table_names
from rgsn.records import STATISTICS
from rgsn.report.render import render, render_schema


def main(arguments: list[str]) -> None:
    results = Path(configure(arguments).paths.results).expanduser()
    for spec in map(load_table, table_names()):
        found = {
            path.parent
            for path in results.glob(f"{spec.name}/*/{'records' if spec.rows else STATISTICS}")
        }
        # The paper's own data sets always have a table, even if it reads "not run".
        for folder in sorted(found | {results / spec.name / name for name in spec.datasets}):
            render(spec, folder)
            print(folder)
    for path in sorted(results.glob(f"schema/*/{STATISTICS}")):
        print(render_schema(path.parent).parent)
