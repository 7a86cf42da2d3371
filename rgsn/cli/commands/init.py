"""Draft a graph.yaml for a database or a folder of tables.

  rgsn init shop.sqlite predict=products.category       a column's classes or numbers
  rgsn init shop.duckdb predict=customers forecast=orders          any order in the next 30 days?
  rgsn init tables/ predict=customers forecast=orders.amount take=sum within="90 days"
  rgsn init sales.csv predict=sales.buyer forecast=sales           where buyers have no table
  rgsn init tables/ out=shop.yaml                       the graph alone, with examples of tasks

The path is a SQLite or DuckDB file, a workbook, a table, or a folder of tables. It is only read.
take is any or count; for a column it is sum, mean, min or max. No file is ever replaced.
Then `rgsn train` finds the graph.yaml in the current folder.
"""

import shlex
from dataclasses import dataclass
from pathlib import Path

import rgsn
from rgsn.cli import options
from rgsn.cli.datasets import DESCRIPTION
from rgsn.data.draft import text
from rgsn.data.draft.plan import make_plan
from rgsn.data.draft.task import Wish
from rgsn.errors import DataError, SettingError
from rgsn.files import blamed_on
from rgsn.outputs import OverwriteError


@dataclass
class Options(Wish):
    out: str = DESCRIPTION


def main(arguments: list[str]) -> None:
    paths = [word for word in arguments if "=" not in word or Path(word).exists()]
    chosen = options.parse(Options, [word for word in arguments if word not in paths])
    if len(paths) != 1:
        raise SettingError("Give one database or folder, as in: rgsn init shop.sqlite")
    out = Path(chosen.out).expanduser()
    out = out / DESCRIPTION if out.is_dir() else out
    if out.exists() or out.is_symlink():
        raise OverwriteError(f"{out} exists, so it is kept. Move it away, or give out=FILE.")
    plan = make_plan(Path(paths[0]).expanduser(), chosen)
    out.parent.mkdir(parents=True, exist_ok=True)
    draft = text.as_yaml(plan, out.parent)
    with blamed_on(out), out.open("x", encoding="utf-8") as file:
        file.write(draft)
    print(f"Wrote {out}", text.summary(plan), sep="\n", flush=True)
    if not plan.task:
        print(f"Next: add `predict:` at the end of {out}; or delete it, and give a task such as")
        for _, words in text.hints(plan):
            print(f"  {shlex.join(['rgsn', 'init', *arguments, *words])}")
        return
    try:
        rgsn.from_tables(out)  # which training then finds in the cache
    except DataError as error:
        raise DataError(f"{out} needs an edit before training: {error}") from error
    is_found = out.resolve() == Path(DESCRIPTION).resolve()
    where = [] if is_found else ["dataset=tables", f"dataset.path={out}"]
    print(f"Next: {shlex.join(['rgsn', 'train', *where])}")
