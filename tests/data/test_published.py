import gzip
import os
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from rgsn.data import cache, load_dataset, magnn, ogb
from rgsn.environment import Paths
from rgsn.errors import DataError
from tests import archives

WRITES = "raw/relations/author___writes___paper/edge.csv.gz"
# Read when the tests are collected: each test then gets a data folder of its own.
REAL_DATA = Path(os.environ.get("RGSN_DATA") or Paths().data)


@pytest.fixture(autouse=True)
def small_is_published(monkeypatch):
    monkeypatch.setitem(ogb.CENSUS, "ogbn-mag", archives.MAG.census())
    monkeypatch.setitem(ogb.CENSUS, "ogbn-arxiv", archives.ARXIV.census())
    monkeypatch.setattr(cache, "_latest", {})


@pytest.fixture
def archive(tmp_path, server):
    return archives.zip_up(archives.write_mag(tmp_path / "mag"), server.folder / "mag.zip")


@pytest.fixture
def load(server):
    return lambda name="ogbn-mag", **options: load_dataset(
        name, url=f"{server.url}/mag.zip", **options
    )


def edge_set(graph, relation):
    return set(zip(*(ends.tolist() for ends in graph.edges(etype=relation)), strict=True))


def test_ogb_s_layout_reads_as_ogb_itself_reads_it(load, monkeypatch):
    monkeypatch.setitem(sys.modules, "outdated", None)  # no online version check
    from ogb.io import read_graph_raw

    (mag,) = read_graph_raw.read_csv_heterograph_raw(
        archives.write_mag(Path("data/ogbn-mag")) / "raw"
    )
    dataset = load()
    assert dataset.counts == mag["num_nodes_dict"]
    assert len(dataset.schema.relations) == 7
    for (source, name, target), ends in mag["edge_index_dict"].items():
        forward, back = set(map(tuple, ends.T.tolist())), set(map(tuple, ends[::-1].T.tolist()))
        if source == target:
            assert edge_set(dataset.graph, name) == forward | back
            assert dataset.graph.num_edges(name) == len(forward | back)
        else:
            assert (edge_set(dataset.graph, name), edge_set(dataset.graph, f"rev_{name}")) == (
                forward,
                back,
            )
    assert np.array_equal(dataset.features["paper"], mag["node_feat_dict"]["paper"])
    assert np.array_equal(dataset.labels, archives.MAG.labels)
    assert np.array_equal(dataset.years, archives.MAG.years)
    given = {
        r: set(map(tuple, torch.stack(e).T.tolist())) for r, e in dataset.given_edges().items()
    }
    assert given == {r: set(map(tuple, e.T.tolist())) for r, e in mag["edge_index_dict"].items()}
    assert np.array_equal(dataset.splits["test"], archives.MAG.splits["test"])

    (arxiv,) = read_graph_raw.read_csv_graph_raw(
        archives.write_arxiv(Path("data/ogbn-arxiv")) / "raw", True
    )
    dataset = load("ogbn-arxiv")
    assert edge_set(dataset.graph, "cites") == set(map(tuple, arxiv["edge_index"].T.tolist()))
    assert np.array_equal(dataset.features["paper"], arxiv["node_feat"])
    assert (dataset.task.classes, dataset.origin) == (40, "published")


def test_magnn_s_archive(server, tmp_path):
    archives.zip_up(
        archives.write_imdb(tmp_path / "imdb"), server.folder / "imdb.zip", with_root=False
    )
    dataset = load_dataset("imdb", url=f"{server.url}/imdb.zip", check=False)
    assert edge_set(dataset.graph, "acts_in") == {(0, 0), (2, 0), (1, 3)}
    assert edge_set(dataset.graph, "rev_directs") == {(0, 0), (1, 0), (2, 1), (3, 1)}
    assert {name: rows.shape for name, rows in dataset.features.items()} == {
        "movie": (4, 5),
        "director": (2, 5),
        "actor": (3, 5),
    }
    assert (dataset.splits["valid"].tolist(), dataset.origin) == ([3], "unchecked")
    assert len(list(Path("data/imdb").iterdir())) == 7


@pytest.mark.parametrize(("name", "source"), [("imdb", magnn.IMDB), ("dblp", magnn.DBLP)])
def test_the_real_data_has_the_published_counts(name, source):
    if not (REAL_DATA / name).exists():
        pytest.skip(f"needs {name} in $RGSN_DATA")
    assert source.read(REAL_DATA / name).census() == source.census


@pytest.mark.parametrize(
    "before", ["nothing", "an empty folder", "a cut archive", "a cut archive in the folder"]
)
def test_downloads_once_with_a_progress_bar_and_no_prompt(
    archive, load, server, before, capsys, monkeypatch
):
    monkeypatch.setattr(sys, "stdin", None)
    if before != "nothing":
        Path("data/ogbn-mag").mkdir(parents=True)
    if "cut" in before:
        Path("data", "ogbn-mag" * ("folder" in before), "mag.zip").write_bytes(
            archive.read_bytes()[:5000]
        )
    assert load().counts == load().counts == archives.MAG.counts
    assert server.requests == ["/mag.zip"]
    assert "100%" in capsys.readouterr().err


@pytest.mark.parametrize(
    "place", ["ogbn-mag", "ogbn_mag", "mag", "ogbn-mag/mag", "mag.zip", "ogbn-mag/mag.zip"]
)
def test_a_copy_in_any_usual_place_is_used(archive, load, server, place):
    path = Path("data", place)
    if path.suffix:
        path.parent.mkdir(parents=True)
        archive.rename(path)
    else:
        archives.write_mag(path)
    before = set(Path("data").rglob("*"))
    assert load().counts == archives.MAG.counts
    assert not server.requests
    assert path.exists()
    assert path.suffix or set(Path("data").rglob("*")) == before  # so it may be read-only


@pytest.mark.parametrize("fault", ["no server", "not found", "cut", "a web page"])
def test_a_failed_download_says_what_to_get_and_where_to_put_it(archive, server, fault, tmp_path):
    url = f"{server.url}/{'gone' if fault == 'not found' else 'mag'}.zip"
    archive.write_bytes(archive.read_bytes()[:5000] if fault == "cut" else b"<html>")
    if fault == "no server":
        server.shutdown()
        server.server_close()
    with pytest.raises(DataError) as error:
        load_dataset("ogbn-mag", url=url)
    assert f"Get {url}\nand save it as {tmp_path / 'data/mag.zip'}" in str(error.value)
    assert not [path for path in Path("data").iterdir() if path.suffix != ".lock"]


def test_a_download_with_other_counts_is_refused_and_not_kept(archive, load):
    ogb.CENSUS["ogbn-mag"]["writes edges"] = 501
    with pytest.raises(DataError, match="500 writes edges instead of 501"):
        load()
    assert not Path("data/ogbn-mag").exists()
    assert load(check=False).origin == "unchecked"
    with pytest.raises(DataError, match="500 writes edges instead of 501"):
        load()


def rewrite(path, edit):
    lines = gzip.decompress(path.read_bytes()).decode().splitlines()
    path.write_bytes(gzip.compress("\n".join(edit(lines)).encode()))


@pytest.mark.parametrize("row", [",7", "", "-1,7", "1.5,7", "x,7", "3,200", "3"])
def test_a_bad_edge_is_refused_by_file_and_row(load, row):
    rewrite(
        archives.write_mag(Path("data/ogbn-mag")) / WRITES,
        lambda lines: [*lines[:4], row, *lines[5:]],
    )
    with pytest.raises(DataError, match=f"{WRITES}(, row 5| cannot be read: .* Row #5): "):
        load()


@pytest.mark.parametrize("damage", ["missing", "cut", "empty", "text"])
@pytest.mark.parametrize("name", ["ogbn-mag", "imdb"])
def test_damage_to_any_file_that_is_read_names_it(load, name, damage):
    folder = {"ogbn-mag": archives.write_mag, "imdb": archives.write_imdb}[name](Path("data", name))
    unread = (
        "num-edge-list.csv.gz",
        "nodetype-has-split.csv.gz",
        *["node_year.csv.gz"] * (damage == "missing"),
    )
    for path in [
        p
        for p in folder.rglob("*.*")
        if p.suffix in (".gz", ".npz", ".npy") and p.name not in unread
    ]:
        content = path.read_bytes()
        if damage == "missing":
            path.unlink()
        else:
            path.write_bytes(
                {"cut": content[: len(content) - 12], "empty": b"", "text": b"oops"}[damage]
            )
        optional = damage == "missing" and path.name == "node-feat.csv.gz"
        with pytest.raises(DataError, match="0 paper features" if optional else path.name):
            load(name)
        path.write_bytes(content)


def test_dates_are_not_read_as_numbers(load):
    path = archives.write_mag(Path("data/ogbn-mag")) / "raw/node-feat/paper/node_year.csv.gz"
    rewrite(path, lambda lines: ["1975-01-01"] * len(lines))
    with pytest.raises(DataError, match=r"node_year\.csv\.gz, row 1: "):
        load()


def test_the_cache_follows_edits_and_survives_damage(load, monkeypatch):
    folder = archives.write_mag(Path("data/ogbn-mag"))
    first = load()

    labels = folder / "raw/node-label/paper/node-label.csv.gz"
    stamp = labels.stat()
    rewrite(labels, reversed)
    os.utime(labels, ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
    edited = load()
    assert torch.equal(edited.labels, first.labels.flip(0))
    assert edited.fingerprint != first.fingerprint

    stored = Path("cache/ogbn-mag.pt")
    content = stored.read_bytes()
    at = content.index(edited.features["paper"].numpy().tobytes())
    for damaged in (content[:999], content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]):
        stored.write_bytes(damaged)
        cache._latest.clear()
        assert load().fingerprint == edited.fingerprint

    cache._latest.clear()
    monkeypatch.setattr(ogb, "read_raw", None)  # so this one can come from the cache alone
    assert load().fingerprint == edited.fingerprint
