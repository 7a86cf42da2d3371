"""Make every table and figure, after saying what that downloads and trains.

rgsn all                                      run it again to go on where it stopped
rgsn all dataset=mini-mag seeds=2
"""

import functools

from rgsn.cli import failures
from rgsn.cli.commands import figures, table
from rgsn.cli.config import load_table, table_names
from rgsn.data import pending_download


def main(arguments: list[str]) -> None:
    plans = [plan for name in table_names() for plan in table.plan(load_table(name), arguments)]
    downloads = {plan.dataset: pending_download(plan.dataset, plan.shared.paths) for plan in plans}
    print("To download:" if any(downloads.values()) else "Nothing to download.")
    for name, url in downloads.items():
        if url:
            print(f"  {name} from {url}")
    print("To train, less the runs that are already finished:")
    for plan in plans:
        if plan.spec.rows:
            labels = ", ".join(row.label for row in plan.spec.rows)
            print(f"  {plan.title}: {len(plan.spec.rows) * plan.seeds} runs of {labels}")
    print(flush=True)
    steps = {plan.title: functools.partial(table.make, plan) for plan in plans}
    failures.run_each(steps | {"figures": functools.partial(figures.main, arguments)})
