"""Data sets in RelBench 3's folder format (Robinson et al., 2024), read as a description of tables.

`manifest.yaml` gives the keys and times of `db/TABLE.parquet`. Each folder in `tasks/` has a
manifest of its own, and its examples as `train.parquet`, `val.parquet` and `test.parquet`.
"""

import hashlib
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import yaml

from rgsn.data.cache import cached
from rgsn.data.databases import offline_duckdb
from rgsn.data.draft.kinds import kind_of
from rgsn.data.source import reading
from rgsn.data.tables import values
from rgsn.data.tables.build import build
from rgsn.data.tables.read import Table
from rgsn.data.tables.spec import KINDS, read_spec
from rgsn.dataset import Dataset
from rgsn.environment import Paths
from rgsn.errors import DataError, SettingError

MANIFEST, VERSION = "manifest.yaml", 1
FILES = {"train": "train.parquet", "valid": "val.parquet", "test": "test.parquet"}
SPLIT = "rgsn_split"  # the column that says which of those an example came from
METRICS = {
    "binary_classification": "roc_auc",
    "regression": "mae",  # RelBench divides it by a constant
    "multiclass_classification": "accuracy",
    "multilabel_classification": None,
    "recommendation": "map",
}


def load_relbench(
    folder: Path | str,
    task: str | None,
    frozen: bool = True,
    name: str = "relbench",
    paths: Paths | None = None,
) -> Dataset:
    """Loads one task of a data set in RelBench's folder format.

    Args:
        folder: holds `manifest.yaml`, `db/` and `tasks/`.
        task: the name of a folder in `tasks/`, or the path of one elsewhere.
        frozen: RelBench's rule, by which no test example sees a row after the test timestamp.
            Otherwise each sees up to its own time.
        name: names the data set in run folders and reports.
        paths: where the built graph is cached.
    """
    source = _Folder(Path(folder).expanduser(), task)

    def make() -> Dataset:
        with reading(source.task_folder / MANIFEST):  # which may lack a key
            description, metric = source.description(frozen), METRICS[source.task["task_type"]]
        spec = read_spec(description)._replace(title=str(source.task_folder))
        dataset = build(spec, name)
        scoring: dict[str, Any] = {"main_metric": metric}
        if metric == "map":
            k = source.task.get("eval_k") or 10
            scoring = {"main_metric": f"map_{k}", "map_k": k}
        return replace(dataset, task=replace(dataset.task, **scoring))

    place = hashlib.sha256(bytes(source.task_folder.resolve())).hexdigest()[:12]
    entry = f"{name}-{place}" + "-frozen" * frozen
    return cached(entry, source.files, Path((paths or Paths()).cache).expanduser(), make)


def _manifest(folder: Path) -> dict[str, Any]:
    with reading(folder / MANIFEST) as path:
        try:
            manifest = yaml.safe_load(path.read_bytes())
        except yaml.YAMLError as error:
            raise DataError(f"{path} is not valid YAML: {error}") from error
    if not isinstance(manifest, dict) or manifest.get("manifest_version", VERSION) != VERSION:
        raise DataError(f"{path} is not a RelBench manifest of version {VERSION}.")
    return manifest


class _Folder:
    """A data set's folder, and one of its tasks."""

    def __init__(self, folder: Path, task: str | None) -> None:
        self.folder, manifest = folder, _manifest(folder)
        with reading(folder / MANIFEST):
            self.tables: dict[str, dict[str, Any]] = manifest["tables"]
            self.starts = [pd.Timestamp(manifest[f"{part}_timestamp"]) for part in ("val", "test")]
        places = [folder / "tasks" / task, Path(task).expanduser()] if task else []
        if not (found := [place for place in places if (place / MANIFEST).exists()]):
            names = sorted(path.parent.name for path in folder.glob(f"tasks/*/{MANIFEST}"))
            why = f"dataset.task={task} is unknown" if task else "Give dataset.task=…"
            raise SettingError(f"{why}. Choose from: {', '.join(names) or 'nothing'}.")
        self.task_folder, self.task = found[0], _manifest(found[0])

    @property
    def files(self) -> list[Path]:
        """Every file that is read."""
        own = [self.task_folder / name for name in (MANIFEST, *FILES.values())]
        paths = [self.folder / MANIFEST, *map(self._file, self.tables), *own]
        return [path for path in paths if path.exists()]

    def description(self, frozen: bool) -> dict[str, Any]:
        """The data set in the keys of a `graph.yaml`."""
        task = self.task
        hidden = {tuple(pair) for pair in task.get("remove_columns") or []}
        if task["kind"] == "autocomplete":
            hidden.add((task["entity_table"], task["target_col"]))
        nodes = {name: self._nodes(name, hidden) for name in self.tables}
        edges = [
            {
                "file": self._file(name),
                "relation": f"{name}_{column}",
                "source": {"node": name},
                "target": {"node": parent, "column": column, "dangling": "skip"},
            }
            for name, table in self.tables.items()
            for column, parent in (table.get("fkeys") or {}).items()
            if (name, column) not in hidden
        ]
        if task["task_type"] == "recommendation":
            return {"nodes": nodes, "edges": edges, "predict": self._links(frozen)}
        # The publisher has said which columns give the label away.
        predict = {"node": task["entity_table"], "allow": [*nodes, *(e["relation"] for e in edges)]}
        is_number = task["task_type"] == "regression"
        predict |= {"value" if is_number else "label": task["target_col"]}
        predict |= {} if is_number else {"case": "keep", "missing": []}
        if task["kind"] == "autocomplete":  # whose splits include their ends, and not their starts
            predict["split"] = self._bounds(pd.Timedelta(1, "us"))
        elif task.get("time_col"):
            predict |= {"id": task["entity_col"]} | self._timed_examples(frozen)
        else:
            self._label_the_nodes(nodes, edges)
            predict["split"] = {"by": SPLIT, "transductive": True}
        return {"nodes": nodes, "edges": edges, "predict": predict}

    def _file(self, table: str) -> Path:
        return self.folder / "db" / f"{table}.parquet"

    def _nodes(self, name: str, hidden: set[tuple[str, ...]]) -> dict[str, Any]:
        """A table's entry. Its columns' kinds follow from the rows before validation."""
        table, file = self.tables[name], self._file(name)
        time, key = table.get("time_col"), table.get("pkey")
        jobs = {key, time, *(table.get("fkeys") or {}), *(c for t, c in hidden if t == name)}
        cells, rows = Table.read(file, [time] if time else []), None
        if time:
            rows = np.flatnonzero(values.times(cells, time) <= self.starts[0].timestamp())
        entry: dict[str, Any] = {kind: [] for kind in KINDS}
        for column in (column for column in cells.header if column and column not in jobs):
            try:
                cells = Table.read(file, [column])
                kind = kind_of(cells, column, rows).key
                if kind == "date":
                    values.times(cells, column)
            except DataError:  # a struct, or dates that cannot be read
                continue
            entry.get(kind or "", []).append(column)
        return entry | {"file": file, "id": key, "time": time or "static"}

    def _bounds(self, later: pd.Timedelta | None = None) -> dict[str, Any]:
        starts = [start + later if later else start for start in self.starts]
        return {"valid_from": starts[0].isoformat(), "test_from": starts[1].isoformat()}

    def _timed_examples(self, frozen: bool) -> dict[str, Any]:
        """The keys of a table of examples. Each must land in the split whose file it is in."""
        examples, at = self._examples(), self.task["time_col"]
        window = pd.Timedelta(self.task.get("timedelta") or 0)
        parts = np.searchsorted(np.array(self.starts, "datetime64[us]"), examples[at], "right")
        follows = (np.array(list(FILES))[parts] == examples[SPLIT]).all()
        bounds = self._bounds() if follows else {"by": SPLIT}
        split = bounds | {"frozen": frozen} if follows or frozen else SPLIT
        known_after = f"{window.total_seconds():f} seconds" if window else None
        return {"file": examples, "at": at, "known_after": known_after, "split": split}

    def _links(self, frozen: bool) -> dict[str, Any]:
        ends = {
            side: {
                "node": self.task[f"{end}_entity_table"],
                "column": self.task[f"{end}_entity_col"],
            }
            for side, end in (("source", "src"), ("target", "dst"))
        }
        return {"link": self.task["name"]} | ends | self._timed_examples(frozen)

    def _label_the_nodes(self, nodes: dict[str, Any], edges: list[dict[str, Any]]) -> None:
        """Examples without times become two more columns of their entities' table."""
        name, label = self.task["entity_table"], self.task["target_col"]
        examples = self._examples().set_index(self.task["entity_col"])[[label, SPLIT]]
        if not examples.index.is_unique:
            raise DataError(f"{self.task_folder} lists an entity twice, and gives no times.")
        frame = pd.read_parquet(self._file(name)).drop(columns=label, errors="ignore")
        key = self.tables[name].get("pkey")
        nodes[name]["file"] = frame.join(examples.convert_dtypes(), on=key)
        for entry in (entry for entry in edges if entry["source"]["node"] == name):
            entry["file"] = nodes[name]["file"]
        for kind in KINDS:
            nodes[name][kind] = [column for column in nodes[name][kind] if column != label]

    def _examples(self) -> pd.DataFrame:
        """The three splits' rows, one after another."""
        parts, label = [], self.task.get("target_col") or self.task["dst_entity_col"]
        for split, name in FILES.items():
            with reading(self.task_folder / name) as path:
                is_made = self.task.get("sql") and not path.exists()
                parts.append(self._made(split) if is_made else pd.read_parquet(path))
            if label not in parts[-1]:
                raise DataError(f"{path} has no column {label}, so it cannot be scored.")
            parts[-1][SPLIT] = split
        examples = pd.concat(parts, ignore_index=True)
        if self.task["task_type"] == "multilabel_classification":
            rows = examples[label].tolist()
            if len(set(map(len, rows))) == 1 and np.isin(np.stack(rows), (0, 1)).all():
                examples[label] = pd.Series(list(map(np.flatnonzero, rows)))
        return examples

    def _made(self, split: str) -> pd.DataFrame:
        """The examples that the task's SQL makes, at the times at which RelBench asks for them."""
        import duckdb

        (valid, test), window = self.starts, pd.Timedelta(self.task["timedelta"])
        whole = {name: pd.read_parquet(self._file(name)) for name in self.tables}
        columns = {
            n: table["time_col"] for n, table in self.tables.items() if table.get("time_col")
        }
        early = whole | {n: whole[n][whole[n][column] <= test] for n, column in columns.items()}
        times = pd.concat([whole[name][column] for name, column in columns.items()])
        span = window * (self.task.get("num_eval_timestamps", 1) - 1)
        start, end, step = {
            "train": (valid - window, times.min(), -window),
            "valid": (valid, min(valid + span, test - window), window),
            "test": (test, min(test + span, times.max() - window), window),
        }[split]
        stamps = pd.DataFrame({"timestamp": pd.date_range(start, end, freq=step)})
        try:
            with offline_duckdb() as connection:
                for name, frame in (
                    (whole if split == "test" else early) | {"timestamps": stamps}
                ).items():
                    connection.register(name, frame)
                made = connection.sql(self.task["sql"].replace("{timedelta}", str(window))).df()
        except duckdb.Error as error:
            raise DataError(f"The SQL in {self.task_folder / MANIFEST} fails: {error}") from error
        entity = "entity" if self.task.get("entity_col") else "src_entity"
        column, count = self.task[f"{entity}_col"], len(early[self.task[f"{entity}_table"]])
        return made[made[column] < count].sort_values([self.task["time_col"], column])
