"""Recommend posts from your own engagements, with a model made of rewrite rules.

rgsn recommend fit engagements=ratings.csv posts=posts.csv     # writes recommender.pt
rgsn recommend top user=ada count=10                           # out=top.csv saves the list
rgsn recommend add engagements=new.csv posts=new_posts.csv     # retrains the authors affected
rgsn recommend refit                                           # retrains everything
rgsn recommend score engagements=held_out.csv                  # prints errors and ranking scores
rgsn recommend predict pairs=pairs.csv out=scores.csv

Engagements have the columns user and post (or item), and perhaps a strength on any scale. Posts and
their authors are optional. `top` ranks by likely engagement; by=strength by predicted strength.
Other names are set like columns.strength=rating. Files are delimited text, Parquet or workbooks;
files.engagements.header=false and the like say how one is written. With a `split` column only its
train rows are learned. model=FILE names the model; `fit` replaces one only with overwrite=true.
rules=literal fits the GReNN paper's own rules. See docs/grenn.md.
"""

import hashlib
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from omegaconf import MISSING

from rgsn import grenn
from rgsn.cli.options import parse
from rgsn.environment import Paths
from rgsn.errors import DataError, SettingError
from rgsn.grenn.fitted import Fitted

if TYPE_CHECKING:  # `top` starts without these, and without the readers of tables
    import pandas as pd
    from filelock import BaseFileLock

    from rgsn.grenn.inputs import Engagements

TABLES = "engagements", "posts", "users", "pairs"
ESCAPES = str.maketrans({"\t": r"\t", "\r": r"\r", "\n": r"\n"})


@dataclass
class FileOptions:
    """How one table is written. See `File`."""

    header: bool | None = None
    skip: int | None = None
    delimiter: str | None = None
    comment: str | None = None
    quote: bool | None = None
    encoding: str | None = None  # by default columns.encoding
    sheet: str | None = None
    names: list[str] = field(default_factory=list)


@dataclass
class Action:
    """The options that all the actions have."""

    model: str = "recommender.pt"
    columns: dict[str, str] = field(default_factory=dict)  # those that differ from the model's
    files: dict[str, FileOptions] = field(
        default_factory=lambda: {t: FileOptions() for t in TABLES}
    )

    def __post_init__(self) -> None:
        self.path = Path(self.model).expanduser()
        for name, options in self.files.items():
            if options != FileOptions() and not vars(self).get(name):
                raise SettingError(f"files.{name} is given, but no table {name}=FILE.")

    def table(self, name: str, columns: "grenn.Columns") -> Any:
        """The `File` that the option `name` gives, or None."""
        given = asdict(self.files[name])
        given["encoding"] = given["encoding"] or columns.encoding
        return grenn.File(Path(path), **given) if (path := getattr(self, name)) else None

    def lock(self) -> "BaseFileLock":
        """Keeps one of two updates at once from being lost."""
        from filelock import FileLock

        return FileLock(self.path.with_name(f".{self.path.name}.lock"))

    def check_exists(self) -> None:
        """Refuses a model that is not there."""
        if not self.path.is_file():
            raise DataError(f"There is no model {self.path}. Make one with `rgsn recommend fit`.")

    @contextmanager
    def opened(self, save: bool = False) -> Iterator["grenn.Recommender"]:
        """The saved model, which uses this command's `columns` inside the block."""
        self.check_exists()
        with self.lock() if save else nullcontext():
            model = grenn.Recommender.load(self.path)
            model.cache = _cache_for(self.path)
            usual, model.columns = model.columns, _changed("columns", model.columns, self.columns)
            yield model
            model.columns = usual
            if save:
                model.save(self.path)
        _print_notes(model)


@dataclass
class Fit(Action):
    engagements: str = MISSING
    posts: str | None = None
    rules: str = "offsets"
    shrinkage: dict[str, float] = field(default_factory=dict)
    overwrite: bool = False

    def run(self) -> None:
        columns = _changed("columns", grenn.Columns(), self.columns)
        shrinkage = _changed("shrinkage", grenn.Shrinkage(), self.shrinkage)
        engagements, posts = self.table("engagements", columns), self.table("posts", columns)
        with self.lock():
            if self.path.exists() and not self.overwrite:
                raise SettingError(
                    f"{self.path} exists, and may hold engagements that were added to it. "
                    "Give another model=FILE, or overwrite=true."
                )
            read, given = columns.read_engagements(engagements), self.shrinkage and shrinkage
            model = grenn.Recommender.fit(
                read, posts, rules=self.rules, shrinkage=given or None, columns=columns
            )
            model.save(self.path)
        _print_notes(model)
        print(model)
        model.cache = _cache_for(self.path)
        if model.has_strengths:
            _deliver(model.score(read).rename(index={"all": "train"}), index=True)
        if len(read.splits["train"]) < len(read.table):
            _print_ranking(model, read)
        print(f"Saved: {self.path}")


@dataclass
class Add(Action):
    engagements: str | None = None
    posts: str | None = None
    users: str | None = None

    def run(self) -> None:
        if not (self.engagements or self.posts or self.users):
            raise SettingError("Give engagements=…, posts=… or users=….")
        with self.opened(save=True) as model:
            tables = [self.table(name, model.columns) for name in ("engagements", "posts", "users")]
            added = model.add(*tables)
        print(
            f"New users: {added.users:,}; posts: {added.posts:,}; "
            f"engagements: {added.engagements:,}. Authors retrained: {len(added.retrained):,}."
        )
        if added.left_out:
            print(f"Not learned, since their split is not train: {added.left_out:,}.")


@dataclass
class Refit(Action):
    def run(self) -> None:
        with self.opened(save=True) as model:
            model.refit()
        print(model)


@dataclass
class Top(Action):
    user: str = MISSING
    count: int = 10
    by: str = "engagement"
    out: str | None = None

    def run(self) -> None:
        if self.out is not None:
            with self.opened() as recommender:
                return _deliver(recommender.top(self.user, self.count, self.by), self.out)
        self.check_exists()
        model = Fitted.load(self.path)
        model.cache = _cache_for(self.path)
        ids, scores = model.top_columns(self.user, self.count, self.by)
        printed = [f"{score:.4f}".replace("nan", "NaN") for score in scores]
        print(_aligned(ids | {"score": printed}) if printed else "No rows.")


@dataclass
class Predict(Action):
    pairs: str = MISSING
    out: str | None = None

    def run(self) -> None:
        with self.opened() as model:
            _deliver(model.predict(self.table("pairs", model.columns)), self.out)


@dataclass
class Score(Action):
    engagements: str = MISSING

    def run(self) -> None:
        with self.opened() as model:
            read = model.columns.read_engagements(self.table("engagements", model.columns))
            if model.has_strengths:
                _deliver(model.score(read), index=True)
            _print_ranking(model, read)


ACTIONS: dict[str, Any] = {kind.__name__.lower(): kind for kind in Action.__subclasses__()}


def main(arguments: list[str]) -> None:
    if not arguments or arguments[0] not in ACTIONS:
        raise SettingError(f"Say what to do first: {', '.join(ACTIONS)}. --help has examples.")
    try:
        parse(ACTIONS[arguments[0]], arguments[1:]).run()
    except DataError as error:  # the reader's advice is spelt as in a graph.yaml
        if re.search(rf"header row|`({'|'.join(vars(FileOptions()))})\b", str(error)):
            hint = "A file's options are given like files.engagements.header=false."
            raise DataError(f"{error} {hint}") from None
        raise


def _changed(option: str, usual: Any, changes: dict[str, Any]) -> Any:
    """A copy of the dataclass `usual`, with `changes`."""
    if unknown := changes.keys() - vars(usual).keys():
        known = ", ".join(vars(usual))
        raise SettingError(f"There is no option {option}.{min(unknown)}. Choose from: {known}.")
    return replace(usual, **changes)


def _cache_for(model: Path) -> Path:
    """One file for each model's path, in the folder of built graphs."""
    name = hashlib.sha256(bytes(model.resolve())).hexdigest()[:16]
    return Path(Paths().cache).expanduser() / f"recommender-{name}.pt"


def _print_notes(model: Fitted) -> None:
    for note in model.notes:
        print(note, file=sys.stderr)


def _print_ranking(model: "grenn.Recommender", read: "Engagements") -> None:
    """The metrics of any rows that were not learned."""
    if len(ranking := model.score_ranking(read)):
        _deliver(ranking, index=True)


def _aligned(columns: dict[str, list[str]]) -> str:
    """The columns as pandas prints them."""
    cells = [[name, *(cell.translate(ESCAPES) for cell in of)] for name, of in columns.items()]
    widths = [max(map(len, column)) for column in cells]
    return "\n".join(" ".join(map(str.rjust, row, widths)) for row in zip(*cells, strict=True))


def _deliver(frame: "pd.DataFrame", out: str | None = None, index: bool = False) -> None:
    """Saves the frame as `out`, or else prints it."""
    if out is not None:
        from rgsn.data.tables.write import write_table

        write_table(frame, Path(out).expanduser())
        print(f"Saved: {out}")
    else:
        print(
            frame.to_string(index=index, float_format="{:.4f}".format) if len(frame) else "No rows."
        )
