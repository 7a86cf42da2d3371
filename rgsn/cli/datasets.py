"""The options that choose a data set."""

from dataclasses import dataclass, field

from omegaconf import MISSING

import rgsn
from rgsn.settings import Paths


@dataclass
class DatasetChoice:
    name: str = MISSING
    url: str | None = None
    check: bool = True
    # What the files of models and rows look up.
    recipe: str = "${dataset.name}"  # the data set whose published recipes apply
    metapaths: list[str] = field(default_factory=list)
    best_metapath: list[str] = field(default_factory=list)  # for Table 6's GCN and GAT
    walk: str | None = None  # MetaPath2vec's cycle

    def load(self, paths: Paths) -> "rgsn.Dataset":
        return rgsn.load_dataset(self.name, paths, self.url, self.check)
