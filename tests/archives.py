"""Small data sets written in their publishers' layouts."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from rgsn.data.standins import Recipe, Scholars, generate

MAG = generate(Recipe((120, 40, 40), 4, 500, 0.5, 3.0, Scholars(150, 40, 12, 500, 900, 140)))
ARXIV = generate(Recipe((120, 40, 40), 4, 500, 0.5, 3.0))


def write_csv(path, rows, header=False):
    path.parent.mkdir(parents=True, exist_ok=True)
    pd.DataFrame(rows).to_csv(path, header=header, index=False)


def _write_edges(folder, ends):
    write_csv(folder / "edge.csv.gz", np.stack(ends, axis=1))
    write_csv(folder / "num-edge-list.csv.gz", [len(ends[0])])


def write_mag(folder, raw=MAG):
    write_csv(folder / "raw/num-node-dict.csv.gz", [raw.counts], header=True)
    has_label = [{name: name == "paper" for name in raw.counts}]
    write_csv(folder / "raw/nodetype-has-label.csv.gz", has_label, header=True)
    write_csv(folder / "split/time/nodetype-has-split.csv.gz", has_label, header=True)
    write_csv(folder / "raw/triplet-type-list.csv.gz", list(raw.edges))
    for relation, ends in raw.edges.items():
        _write_edges(folder / "raw/relations" / "___".join(relation), ends)
    write_csv(folder / "raw/node-feat/paper/node-feat.csv.gz", raw.features["paper"].numpy())
    write_csv(folder / "raw/node-feat/paper/node_year.csv.gz", raw.years)
    write_csv(folder / "raw/node-label/paper/node-label.csv.gz", raw.labels)
    for split, ids in raw.splits.items():
        write_csv(folder / f"split/time/paper/{split}.csv.gz", ids)
    (folder / "RELEASE_v2.txt").touch()
    return folder


def write_arxiv(folder):
    _write_edges(folder / "raw", *ARXIV.edges.values())
    write_csv(folder / "raw/num-node-list.csv.gz", [ARXIV.counts["paper"]])
    write_csv(folder / "raw/node-feat.csv.gz", ARXIV.features["paper"].numpy())
    write_csv(folder / "raw/node-label.csv.gz", ARXIV.labels)
    for split, ids in ARXIV.splits.items():
        write_csv(folder / f"split/time/{split}.csv.gz", ids)
    return folder


def write_imdb(folder):
    """Movies 0-3, directors 4-5, actors 6-8."""
    folder.mkdir(parents=True)
    adjacency = np.zeros((9, 9), dtype=int)
    adjacency[[0, 1, 2, 3, 0, 0, 3], [4, 4, 5, 5, 6, 8, 7]] = 1
    sparse.save_npz(folder / "adjM.npz", sparse.csr_matrix(adjacency + adjacency.T))
    np.save(folder / "node_types.npy", [0, 0, 0, 0, 1, 1, 2, 2, 2])
    np.save(folder / "labels.npy", [0, 1, 2, 1])
    np.savez(folder / "train_val_test_idx.npz", train_idx=[0, 1], val_idx=[3], test_idx=[2])
    for index, rows in enumerate([4, 2, 3]):
        sparse.save_npz(folder / f"features_{index}.npz", sparse.csr_matrix(np.eye(rows, 5) * 2))
    (folder / "0").mkdir()
    (folder / "0/0-1-0.adjlist").write_text("not needed")
    return folder


def zip_up(folder, archive, with_root=True):
    root, base = (folder.parent, folder.name) if with_root else (folder, None)
    return Path(shutil.make_archive(str(archive.with_suffix("")), "zip", root, base))
