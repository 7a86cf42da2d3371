"""Writing tables for users, in the format that the file's name asks for."""

from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from rgsn.errors import SettingError
from rgsn.outputs import output_file
from rgsn.spreadsheet import FORMULA, as_text

SEPARATORS = {".csv": ",", ".tsv": "\t", ".csv.gz": ",", ".tsv.gz": "\t"}
FORMATS = (*SEPARATORS, ".parquet")


def format_of(path: Path) -> str:
    """Which of `FORMATS` the name ends in. Any other ending is refused."""
    suffix = "".join(path.suffixes[-2 if path.suffix.lower() == ".gz" else -1 :]).lower()
    if suffix not in FORMATS:
        raise SettingError(f"{path} must end in one of {', '.join(FORMATS)}.")
    return suffix


def write_table(frame: pd.DataFrame, path: Path) -> None:
    """Writes `frame` as an output, which replaces no file of the user's.

    In CSV and TSV, text that a spreadsheet would run as a formula gets a `'` in front.
    """
    suffix, table = format_of(path), pa.Table.from_pandas(frame, preserve_index=False)
    with output_file(path) as file:
        if suffix == ".parquet":
            pyarrow.parquet.write_table(table, file)
            return
        names = [as_text(name) for name in table.column_names]
        table = pa.table([_as_text(column) for column in table.columns], names)
        quoting = "none" if all(name.isidentifier() for name in names) else "needed"
        options = pyarrow.csv.WriteOptions(delimiter=SEPARATORS[suffix], quoting_header=quoting)
        text = pa.BufferOutputStream()
        with pa.output_stream(text, "gzip" if suffix.endswith(".gz") else None) as stream:
            pyarrow.csv.write_csv(table, stream, options)
        file.write(text.getvalue())


def _as_text(column: pa.ChunkedArray) -> pa.ChunkedArray | pa.Array:
    """Only the cells that start like a formula pass through Python."""
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if not (pa.types.is_string(column.type) or pa.types.is_large_string(column.type)):
        return column
    cells = column.combine_chunks()
    suspect = pc.match_substring_regex(cells, FORMULA).fill_null(False)
    guarded = pa.array(map(as_text, cells.filter(suspect).to_pylist()), cells.type)
    return pc.replace_with_mask(cells, suspect, guarded)
