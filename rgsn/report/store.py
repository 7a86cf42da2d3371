"""The records behind a table or a comparison, kept in one file beside it."""

import json
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from rgsn import records
from rgsn.files import write_text
from rgsn.outputs import adopt, check_output
from rgsn.records import STATISTICS, Record

FORMAT = 1
RECORDS = "records.json"
OLD_LAYOUT = "records/*/seed*.json"  # a file for each run, in a folder for each row
RENDERED = ("table.*", "table?.*", "differences.csv", "figure?.*", "boxplots.*", "schema.*")
SUFFIXES = (".md", ".tex", ".csv", ".pdf", ".png")


def read(folder: Path) -> dict[str, list[Record]]:
    """The records in a table's `folder`, by row."""
    rows, path = defaultdict(list), folder / RECORDS
    for old in sorted(folder.glob(OLD_LAYOUT)):
        rows[old.parent.name].append(Record.read(old))
    if _is_ours(path):
        with records.reading(path, FORMAT, "Run the command that made it again.") as fields:
            records.check_format(path, fields["record_format"], records.FORMAT)
            for row, runs in fields["rows"].items():
                rows[row] += map(Record.of, runs)
    return rows


def write(folder: Path, rows: dict[str, list[Record]]) -> None:
    """Replaces the records in a table's `folder`. Each gets a line, which keeps diffs readable."""
    claim(folder)
    if not _is_ours(folder / RECORDS):
        check_output(folder / RECORDS)
    lists = ",\n".join(
        json.dumps(row) + ": [\n" + ",\n".join(json.dumps(vars(run)) for run in runs) + "\n]"
        for row, runs in rows.items()
    )
    formats = f'"format": {FORMAT}, "record_format": {records.FORMAT}'
    write_text(folder / RECORDS, f'{{{formats}, "rows": {{\n{lists}\n}}}}\n')
    for old in list(folder.glob(OLD_LAYOUT)):
        old.unlink()
        with suppress(OSError):  # a folder that still holds something stays
            old.parent.rmdir()
            old.parents[1].rmdir()


def claim(folder: Path) -> None:
    """Lets the tables and figures that an older release wrote in `folder` be replaced.

    They are known by their names, and by the records or counts that lie beside them.
    """
    is_ours = holds_records(folder) or (folder / STATISTICS).exists()
    files = [path for name in RENDERED for path in folder.glob(name) if path.suffix in SUFFIXES]
    adopt(folder, files if is_ours else [])


def holds_records(folder: Path) -> bool:
    """Whether `folder` is a table's or a comparison's."""
    return _is_ours(folder / RECORDS) or any(folder.glob(OLD_LAYOUT))


def tables_in(root: Path, pattern: str) -> list[Path]:
    """The folders below `root` that match `pattern` and hold a table's records."""
    old = {path.parents[2] for path in root.glob(f"{pattern}/{OLD_LAYOUT}")}
    return sorted(
        old | {path.parent for path in root.glob(f"{pattern}/{RECORDS}") if _is_ours(path)}
    )


def read_all(root: Path) -> list[Record]:
    """The records of every run and every table below `root`."""
    runs = [Record.read(path) for path in sorted(root.glob("**/record.json"))]
    return runs + [
        r for table in tables_in(root, "**") for row in read(table).values() for r in row
    ]


def _is_ours(path: Path) -> bool:
    """Tells a file that `write` made from a user's own of the same, common name."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return b'"record_format"' in file.read(100)
