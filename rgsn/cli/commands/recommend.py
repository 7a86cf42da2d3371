"""Recommend posts from your own engagements, with a model made of rewrite rules.

rgsn recommend fit engagements=ratings.csv posts=posts.csv     # writes recommender.pt
rgsn recommend top user=ada count=10                           # out=top.csv saves the list
rgsn recommend add engagements=new.csv posts=new_posts.csv     # retrains the authors affected
rgsn recommend refit                                           # retrains everything
rgsn recommend score engagements=held_out.csv                  # prints RMSE and MAE
rgsn recommend predict pairs=pairs.csv out=scores.csv

Engagements have the columns user, post and strength, on any scale; posts have post and author.
Other names are set like columns.strength=rating. Files are CSV, TSV or Parquet. With a `split`
column only its train rows are learned. model=FILE names the model; `fit` replaces one only with
overwrite=true. rules=literal fits the GReNN paper's own rules. See docs/grenn.md.
"""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd
from filelock import FileLock
from omegaconf import MISSING

from rgsn.cli.options import parse
from rgsn.data.tables.write import format_of, write_table
from rgsn.errors import DataError, SettingError
from rgsn.grenn import Columns, Recommender, Shrinkage


@dataclass
class Saved:
    model: str = "recommender.pt"
    columns: dict[str, str] = field(default_factory=dict)  # those that differ from the model's

    @property
    def path(self) -> Path:
        return Path(self.model).expanduser()

    def load(self) -> Recommender:
        self.check_exists()
        recommender = Recommender.load(self.path)
        recommender.columns = _changed("columns", recommender.columns, self.columns)
        return recommender

    def check_exists(self) -> None:
        if not self.path.is_file():
            raise DataError(f"There is no model {self.path}. Make one with `rgsn recommend fit`.")

    def locked(self) -> FileLock:
        """So that of two updates at once, neither is lost."""
        return FileLock(self.path.with_name(f".{self.path.name}.lock"))


@dataclass
class Fit(Saved):
    engagements: str = MISSING
    posts: str | None = None
    rules: str = "offsets"
    shrinkage: dict[str, float] = field(default_factory=dict)
    overwrite: bool = False

    def run(self) -> None:
        columns = _changed("columns", Columns(), self.columns)
        shrinkage = _changed("shrinkage", Shrinkage(), self.shrinkage) if self.shrinkage else None
        _check_not_input(self.path, self.engagements, self.posts)
        with self.locked():
            if self.path.exists() and not self.overwrite:
                raise SettingError(
                    f"{self.path} exists, and may hold engagements that were added to it. "
                    "Give another model=FILE, or overwrite=true."
                )
            fitted = Recommender.fit(
                self.engagements, self.posts, rules=self.rules, shrinkage=shrinkage, columns=columns
            )
            fitted.save(self.path)
        print(fitted)
        _show(fitted.score(self.engagements).rename(index={"all": "train"}), index=True)
        print(f"Saved: {self.path}")


@dataclass
class Add(Saved):
    engagements: str | None = None
    posts: str | None = None
    users: str | None = None

    def run(self) -> None:
        if not (self.engagements or self.posts or self.users):
            raise SettingError("Give engagements=…, posts=… or users=….")
        self.check_exists()
        with self.locked():
            recommender = Recommender.load(self.path)
            usual = recommender.columns
            recommender.columns = _changed("columns", usual, self.columns)
            added = recommender.add(self.engagements, self.posts, self.users)
            recommender.columns = usual
            recommender.save(self.path)
        print(
            f"New users: {added.users:,}; posts: {added.posts:,}; "
            f"engagements: {added.engagements:,}. Authors retrained: {len(added.retrained):,}."
        )
        if added.left_out:
            print(f"Left out, since their split is not train: {added.left_out:,}.")


@dataclass
class Refit(Saved):
    def run(self) -> None:
        self.check_exists()
        with self.locked():
            recommender = self.load()
            recommender.refit()
            recommender.save(self.path)
        print(recommender)


@dataclass
class Top(Saved):
    user: str = MISSING
    count: int = 10
    out: str | None = None

    def run(self) -> None:
        _deliver(self.load().top(self.user, self.count), self.out)


@dataclass
class Predict(Saved):
    pairs: str = MISSING
    out: str | None = None

    def run(self) -> None:
        if self.out:
            format_of(Path(self.out))
            _check_not_input(Path(self.out).expanduser(), self.pairs)
        _deliver(self.load().predict(self.pairs), self.out)


@dataclass
class Score(Saved):
    engagements: str = MISSING

    def run(self) -> None:
        _show(self.load().score(self.engagements), index=True)


ACTIONS: dict[str, Any] = {
    kind.__name__.lower(): kind for kind in (Fit, Add, Refit, Top, Predict, Score)
}


def main(arguments: list[str]) -> None:
    if not arguments or arguments[0] not in ACTIONS:
        raise SettingError(f"Say what to do first: {', '.join(ACTIONS)}. --help has examples.")
    parse(ACTIONS[arguments[0]], arguments[1:]).run()


def _changed(option: str, usual: Any, changes: dict[str, Any]) -> Any:
    if unknown := changes.keys() - vars(usual).keys():
        known = ", ".join(vars(usual))
        raise SettingError(f"There is no option {option}.{min(unknown)}. Choose from: {known}.")
    return replace(usual, **changes)


def _check_not_input(path: Path, *inputs: str | None) -> None:
    if any(Path(name).expanduser().resolve() == path.resolve() for name in inputs if name):
        raise SettingError(f"{path} is one of the inputs. Write to another file.")


def _deliver(frame: pd.DataFrame, out: str | None) -> None:
    if out is None:
        _show(frame, index=False)
    else:
        write_table(frame, Path(out).expanduser())
        print(f"Saved: {out}")


def _show(frame: pd.DataFrame, index: bool) -> None:
    print(frame.to_string(index=index, float_format="{:.4f}".format) if len(frame) else "No rows.")
