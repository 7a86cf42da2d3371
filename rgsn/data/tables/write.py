"""Tables for users, in the format that the file's name asks for."""

from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from rgsn.errors import SettingError
from rgsn.files import atomic_write

SEPARATORS = {".csv": ",", ".tsv": "\t", ".csv.gz": ",", ".tsv.gz": "\t"}
FORMATS = (*SEPARATORS, ".parquet")
# What a spreadsheet would run. Ids such as -5, +4930 and @name are left as they are.
FORMULA = r"^(\s*(=|[-+@](?s:.*)[(|!]))"


def format_of(path: Path) -> str:
    suffix = "".join(path.suffixes[-2 if path.suffix.lower() == ".gz" else -1 :]).lower()
    if suffix not in FORMATS:
        raise SettingError(f"{path} must end in one of {', '.join(FORMATS)}.")
    return suffix


def write_table(frame: pd.DataFrame, path: Path) -> None:
    """In CSV and TSV, text that a spreadsheet would run as a formula gets a `'` in front."""
    suffix, table = format_of(path), pa.Table.from_pandas(frame, preserve_index=False)
    with atomic_write(path) as file:
        if suffix == ".parquet":
            pyarrow.parquet.write_table(table, file)
            return
        table = pa.table([_defused(column) for column in table.columns], table.column_names)
        options = pyarrow.csv.WriteOptions(delimiter=SEPARATORS[suffix], quoting_header="none")
        text = pa.BufferOutputStream()
        with pa.output_stream(text, "gzip" if suffix.endswith(".gz") else None) as stream:
            pyarrow.csv.write_csv(table, stream, options)
        file.write(text.getvalue())


def _defused(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
        return pc.replace_substring_regex(column, FORMULA, r"'\1", max_replacements=1)
    return column
