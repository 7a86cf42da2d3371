"""Users' own graphs, from CSV, TSV or Parquet files or from pandas frames."""
