"""The options that choose a data set."""

import functools
import hashlib
import json
import re
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from omegaconf import MISSING

import rgsn
from rgsn.environment import Paths
from rgsn.errors import SettingError
from rgsn.identity import id_of_path
from rgsn.settings import check_name

DESCRIPTION = "graph.yaml"
# Options that choose the data, or that bring in a config file which may.
CHOOSES_DATA = re.compile(r"[+~]*(dataset(\.(path|url))?|row|sweep)=|-cd|--config-dir")


@dataclass
class DatasetChoice:
    """The `dataset.` options. The files of models and rows in conf/ look up the last four.

    Args:
        name: a known data set's, or the name of your graph's folder of runs.
        path: of a graph.yaml, or of a folder in RelBench's format.
        task: one of such a folder's tasks.
        frozen: RelBench's rule, by which no test example sees a row after the test timestamp.
        url: a mirror of the publisher's archive.
        check: refuse a copy whose counts are not the publisher's.
        relations: patterns that define more relations, by name.
        recipe: the data set whose published recipes apply.
        metapaths: those that the meta-path models follow.
        best_metapath: the one that Table 6's GCN and GAT follow.
        walk: MetaPath2vec's cycle.
    """

    name: str = MISSING
    path: str | None = None
    task: str | None = None
    frozen: bool = True
    url: str | None = None
    check: bool = True
    relations: dict[str, Any] = field(default_factory=dict)
    recipe: str = "${dataset.name}"
    metapaths: list[str] = field(default_factory=list)
    best_metapath: list[str] = field(default_factory=list)
    walk: str | None = None

    @property
    def graph_id(self) -> str:
        """What tells this graph from others of the same name."""
        if self.recipe == "relbench" and self.path is not None:
            protocol = f"{id_of_path(self.path)} {self.task} {self.frozen}"
            return hashlib.sha256(protocol.encode()).hexdigest()[:12]
        return self.name if self.path is None else id_of_path(self.path)

    def load(self, paths: Paths) -> "rgsn.Dataset":
        """Fetches or builds the data set, or takes it from the cache."""
        check_name("dataset.name", self.name)
        what = {"tables": "a graph.yaml", "relbench": "its folder"}.get(self.recipe)
        if self.path is None and what:
            raise SettingError(f"dataset={self.recipe} needs dataset.path=…, the path of {what}.")
        if self.path is not None and not what:
            raise SettingError("dataset.path needs dataset=tables or dataset=relbench.")
        if (self.task is not None or not self.frozen) and self.recipe != "relbench":
            raise SettingError("dataset.task and dataset.frozen need dataset=relbench.")
        if self.path is None:
            dataset = rgsn.load_dataset(self.name, paths, self.url, self.check)
        elif self.recipe == "relbench":
            from rgsn.data.relbench import load_relbench

            dataset = load_relbench(self.path, self.task, self.frozen, self.name, paths)
        else:
            dataset = rgsn.from_tables(self.path, self.name, paths)
        return _extended(dataset, json.dumps(self.relations)) if self.relations else dataset


def with_description_here(arguments: list[str]) -> list[str]:
    """Where the options choose no data, a graph.yaml in the current folder is the data."""
    others = [argument for argument in arguments if argument != "dataset=tables"]
    if any(map(CHOOSES_DATA.match, others)) or not Path(DESCRIPTION).is_file():
        return arguments
    print(f"Using {DESCRIPTION}", file=sys.stderr)
    return ["dataset=tables", f"dataset.path={DESCRIPTION}", *others]


@functools.lru_cache(1)  # for the other jobs of a sweep
def _extended(dataset: "rgsn.Dataset", relations: str) -> "rgsn.Dataset":
    from rgsn.rewrite import with_relations

    return with_relations(dataset, json.loads(relations))
