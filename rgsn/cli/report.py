"""`rgsn report`: renders every table again from its records."""

from pathlib import Path

from rgsn.cli.config import configure, load_table, table_names
from rgsn.report.render import render


def main(arguments: list[str]) -> None:
    results = Path(configure(arguments).paths.results).expanduser()
    for spec in map(load_table, table_names()):
        # The paper's own data set always has a table, even if it reads "not run".
        found = {records.parent for records in results.glob(f"{spec.name}/*/records")}
        for folder in sorted(found | {results / spec.name / spec.dataset}):
            print(f"{folder}: {len(render(spec, folder).records)} runs")
