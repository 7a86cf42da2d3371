"""Every data set that has a name."""

import functools
from collections.abc import Callable
from pathlib import Path

from rgsn.data import magnn, standins
from rgsn.data.cache import cached
from rgsn.data.fetch import fetch, find
from rgsn.data.source import Source
from rgsn.dataset import Dataset
from rgsn.environment import Paths
from rgsn.errors import DataError, SettingError
from rgsn.settings import check_name

OGB = ("ogbn-mag", "ogbn-arxiv", "ogbn-products", "ogbn-proteins", "ogbn-papers100M")


def _ogb_source(name: str) -> Source:
    from rgsn.data import ogb  # brings in pandas, which the other data sets do without

    return ogb.source(name) if name in OGB else ogb.local_source(name)


PUBLISHED: dict[str, Callable[[], Source]] = {
    **{name: functools.partial(_ogb_source, name) for name in OGB},
    "imdb": lambda: magnn.IMDB,
    "dblp": lambda: magnn.DBLP,
}
NAMES = (*PUBLISHED, *standins.RECIPES)


def pending_download(name: str, paths: Paths) -> str | None:
    """The address that loading `name` would download from, or None if it needs no download."""
    if name not in PUBLISHED:
        return None
    source, data = PUBLISHED[name](), Path(paths.data).expanduser()
    return None if find(name, source, data) or (data / source.archive).exists() else source.url


def load_dataset(
    name: str, paths: Paths | None = None, url: str | None = None, check: bool = True
) -> Dataset:
    """Loads a data set by name, and first downloads or generates it if it has to.

    Args:
        name: such as "imdb" or "ogbn-mag", or a folder in `paths.data` in OGB's format.
        paths: where data sets and their caches are kept.
        url: a mirror of the publisher's archive.
        check: refuse a copy whose counts are not the publisher's. Without it, such a copy is
            loaded with the origin "unchecked".
    """
    paths = paths or Paths()
    data, cache = Path(paths.data).expanduser(), Path(paths.cache).expanduser()
    if name in standins.RECIPES:
        recipe = standins.RECIPES[name]
        return cached(
            name, [], cache, lambda: standins.generate(recipe).to_dataset(name, "stand-in")
        )
    check_name("dataset", name)
    source = PUBLISHED[name]() if name in PUBLISHED else _ogb_source(name)
    if name not in PUBLISHED and not (url or find(name, source, data)):
        raise SettingError(
            f"dataset={name} is unknown, and {data / name} is not a folder in OGB's format. "
            f"Choose from: {', '.join(NAMES)}."
        )

    def build(folder: Path) -> Dataset:
        raw = source.read(folder)
        found = raw.census()
        differences = [
            f"{found.get(what, 0):,} {what} instead of {count:,}"
            for what, count in source.census.items()
            if found.get(what) != count
        ]
        if differences and check:
            raise DataError(
                f"The files in {folder} are not {name}: they hold {'; '.join(differences)}. "
                "Set dataset.check=false to use them anyway."
            )
        origin = "unchecked" if differences else "published" if name in PUBLISHED else "user"
        return raw.to_dataset(name, origin)

    def load(folder: Path) -> Dataset:
        entry = name if check else f"{name}-unchecked"
        return cached(entry, source.files_in(folder), cache, lambda: build(folder))

    return fetch(name, source._replace(url=url or source.url), data, load)
