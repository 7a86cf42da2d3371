"""The options that choose a data set."""

import functools
import json
from dataclasses import dataclass, field
from typing import Any

from omegaconf import MISSING

import rgsn
from rgsn.errors import SettingError
from rgsn.settings import Paths, check_name


@dataclass
class DatasetChoice:
    name: str = MISSING
    path: str | None = None  # of a graph.yaml
    url: str | None = None
    check: bool = True
    relations: dict[str, Any] = field(default_factory=dict)  # patterns that define more
    # What the files of models and rows look up.
    recipe: str = "${dataset.name}"  # the data set whose published recipes apply
    metapaths: list[str] = field(default_factory=list)
    best_metapath: list[str] = field(default_factory=list)  # for Table 6's GCN and GAT
    walk: str | None = None  # MetaPath2vec's cycle

    def load(self, paths: Paths) -> "rgsn.Dataset":
        check_name("dataset.name", self.name)
        if self.path is None and self.recipe == "tables":
            raise SettingError("dataset=tables needs dataset.path=…, the path of a graph.yaml.")
        if self.path is not None and self.recipe != "tables":
            raise SettingError("dataset.path needs dataset=tables.")
        if self.path is None:
            dataset = rgsn.load_dataset(self.name, paths, self.url, self.check)
        else:
            dataset = rgsn.from_tables(self.path, self.name, paths)
        return _extended(dataset, json.dumps(self.relations)) if self.relations else dataset


@functools.lru_cache(1)  # for the other jobs of a sweep
def _extended(dataset: "rgsn.Dataset", relations: str) -> "rgsn.Dataset":
    from rgsn.rewrite import with_relations

    return with_relations(dataset, json.loads(relations))
