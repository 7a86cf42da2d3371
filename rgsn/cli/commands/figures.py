"""Draw the paper's figures.

rgsn figures                                  5 and 8 from the data; 6 and 7 from finished tables
rgsn figures dataset=mini-mag
"""

import functools

from rgsn.cli import failures
from rgsn.cli.commands import data, report, table
from rgsn.cli.config import chosen_datasets
from rgsn.cli.options import split_own

SCHEMAS = {"ogbn-mag": "Figure 5", "imdb": "Figure 8", "dblp": "Figure 8"}


def main(arguments: list[str]) -> None:
    _, overrides = split_own(table.Options, arguments)
    steps = {
        f"{SCHEMAS.get(name, 'The schema')} ({name})": functools.partial(
            data.main, [*overrides, f"dataset={name}"]
        )
        for name in chosen_datasets(list(SCHEMAS), overrides)
    }
    failures.run_each(steps | {"Figures 6 and 7": lambda: report.main(overrides)})
