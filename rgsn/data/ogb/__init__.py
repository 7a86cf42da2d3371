"""The Open Graph Benchmark's node-property format (Hu et al., 2020).

Addresses, splits and class counts come from the ogb package's catalogue. The files are read here:
ogb's data set classes prompt on stdin, and its reader neither checks ids nor names a bad file.
"""

from importlib.metadata import distribution
from pathlib import Path

import pandas as pd

from rgsn.data.ogb.layouts import read_raw
from rgsn.data.raw import RawGraph
from rgsn.data.source import Source
from rgsn.errors import DataError
from rgsn.graph import Relation

FILES = ("raw/**/*.csv.gz", "raw/*.npz", "split/**/*.csv.gz", "split/*/split_dict.pt")
CITES, LINKS = ("paper", "cites", "paper"), ("node", "links", "node")
CENSUS = {
    "ogbn-mag": {
        "author nodes": 1_134_649,
        "field_of_study nodes": 59_965,
        "institution nodes": 8_740,
        "paper nodes": 736_389,
        "affiliated_with edges": 1_043_998,
        "writes edges": 7_145_660,
        "cites edges": 5_416_271,
        "has_topic edges": 7_505_078,
        "paper features": 128,
        "train nodes": 629_571,
        "valid nodes": 64_879,
        "test nodes": 41_939,
        "classes": 349,
    },
    "ogbn-arxiv": {
        "paper nodes": 169_343,
        "cites edges": 1_166_243,
        "paper features": 128,
        "train nodes": 90_941,
        "valid nodes": 29_799,
        "test nodes": 48_603,
        "classes": 40,
    },
}


def source(name: str) -> Source:
    """The source of a data set in OGB's catalogue."""
    # Read as a file: importing ogb starts an online version check.
    catalogue = str(distribution("ogb").locate_file("ogb/nodeproppred/master.csv"))
    entry = pd.read_csv(catalogue, index_col=0, dtype=str)[name]
    relation = CITES if name in ("ogbn-arxiv", "ogbn-papers100M") else LINKS
    metric = "roc_auc" if entry["eval metric"] == "rocauc" else None  # the others use accuracy

    def reader(folder: Path) -> RawGraph:
        raw = read(folder, entry["split"], int(entry["num classes"]), relation)
        return raw._replace(main_metric=metric)

    root = entry["download_name"]
    return Source(entry["url"], f"{root}.zip", root, FILES, reader, CENSUS.get(name, {}))


def local_source(name: str) -> Source:
    """The source of a user's own folder in OGB's format."""
    return Source("", f"{name}.zip", name, FILES, read, {})


def read(
    folder: Path, split: str | None = None, classes: int | None = None, relation: Relation = LINKS
) -> RawGraph:
    """Reads an unpacked folder. By default it has one split, and its labels give `classes`."""
    names = [split] if split else sorted(path.name for path in folder.glob("split/*/"))
    if len(names) != 1:
        raise DataError(f"{folder / 'split'} must hold one folder, not {names}.")
    return read_raw(folder / "raw", relation).to_graph(folder / "split" / names[0], classes)
