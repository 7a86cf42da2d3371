"""Finding a published data set on disk, or downloading and unpacking it. Never prompts."""

import fnmatch
import zlib
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar
from zipfile import BadZipFile, ZipFile

from filelock import FileLock

from rgsn.data.source import Source
from rgsn.errors import DataError

Loaded = TypeVar("Loaded")

TIMEOUT = 30  # seconds without an answer


def fetch(name: str, source: Source, data: Path, load: Callable[[Path], Loaded]) -> Loaded:
    """Calls `load` on the data set's folder. A download is kept only if `load` accepts it."""
    if folder := find(name, source, data):
        return load(folder)
    data.mkdir(parents=True, exist_ok=True)
    with (
        FileLock(data / f".{name}.lock"),
        TemporaryDirectory(dir=data, prefix=f".{name}.") as scratch,
    ):
        if folder := find(name, source, data):  # another process fetched it meanwhile
            return load(folder)
        unpacked = _obtain(name, source, data, Path(scratch))
        loaded = load(unpacked)
        # Into the folder if the user has put something there, such as the archive.
        home = data / name
        unpacked.replace(home / "unpacked" if any(home.glob("*")) else home)
        return loaded


def find(name: str, source: Source, data: Path) -> Path | None:
    """The folder in `data` that holds the data set, as rgsn, ogb or unzipping by hand left it."""
    names = [name, f"{name}/unpacked", name.replace("-", "_"), Path(source.archive).stem]
    names += [f"{name}/{source.root}"]
    return next((data / folder for folder in names if source.files_in(data / folder)), None)


def _obtain(name: str, source: Source, data: Path, scratch: Path) -> Path:
    """Unpacks the user's copy of the archive, or else a download, into `scratch`."""
    problems = []
    for archive in (data / source.archive, data / name / source.archive):
        if archive.exists():
            try:
                return _unpack(source, archive, scratch / "given")
            except DataError as error:
                problems.append(f"{archive} {error}")
    try:
        return _unpack(source, _download(source, scratch), scratch / "downloaded")
    except (OSError, DataError) as error:  # the errors of `requests` are OSErrors
        problems.append(f"The download {_describe(error)}")
    raise DataError(
        f"{name} is not in {data}. {'. '.join(problems)}.\n"
        f"Get {source.url}\nand save it as {data / source.archive}"
    )


def _describe(error: Exception) -> str:
    """The root cause of a failed download."""
    if isinstance(error, DataError):
        return str(error)
    cause: BaseException = error
    while deeper := cause.__cause__ or cause.__context__:  # the outer ones describe retries
        cause = deeper
    return f"failed ({cause})"


def _download(source: Source, scratch: Path) -> Path:
    import pooch  # slow to import, and rarely needed

    archive = scratch / source.archive
    pooch.HTTPDownloader(progressbar=True, timeout=TIMEOUT, chunk_size=2**20)(
        source.url, str(archive), None
    )
    return archive


def _unpack(source: Source, archive: Path, into: Path) -> Path:
    """Extracts only the files that are read: MAGNN's archives also hold gigabytes of others."""
    patterns = [f"{source.root}/{files}".lstrip("/").replace("**/", "") for files in source.files]
    try:
        with ZipFile(archive) as zipped:
            names = zipped.namelist()
            wanted = [name for pattern in patterns for name in fnmatch.filter(names, pattern)]
            if not wanted:
                raise DataError("does not hold the data set's files")
            zipped.extractall(into, wanted)
    except (BadZipFile, EOFError, zlib.error) as error:
        raise DataError("is not a complete zip archive") from error
    return into / source.root
