"""The options that choose a data set."""

import functools
import json
from dataclasses import dataclass, field
from typing import Any

from omegaconf import MISSING

import rgsn
from rgsn.errors import SettingError
from rgsn.identity import id_of_path
from rgsn.settings import Paths, check_name


@dataclass
class DatasetChoice:
    """The `dataset.` options. The files of models and rows in conf/ look up the last four.

    Args:
        name: a known data set's, or the name of your graph's folder of runs.
        path: of a graph.yaml.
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
        return self.name if self.path is None else id_of_path(self.path)

    def load(self, paths: Paths) -> "rgsn.Dataset":
        """Fetches or builds the data set, or takes it from the cache."""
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
