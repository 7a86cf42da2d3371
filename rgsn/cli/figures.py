"""`rgsn figures`: the schemas of Figures 5 and 8, then the boxplots of the runs so far."""

import functools

from rgsn.cli import data, failures, report
from rgsn.cli.config import chosen_datasets, split_own

SCHEMAS = {"ogbn-mag": "Figure 5", "imdb": "Figure 8", "dblp": "Figure 8"}


def main(arguments: list[str]) -> None:
    _, overrides = split_own(arguments)
    steps = {
        f"{SCHEMAS.get(name, 'The schema')} ({name})": functools.partial(
            data.main, [*overrides, f"dataset={name}"]
        )
        for name in chosen_datasets(list(SCHEMAS), overrides)
    }
    failures.run_each(steps | {"Figures 6 and 7": lambda: report.main(overrides)})
