"""Published data sets and generated stand-ins, by name; and users' own graphs."""

from rgsn.data.catalogue import NAMES, load_dataset, pending_download
from rgsn.data.own import from_dgl, from_pyg, from_tables

__all__ = ["NAMES", "from_dgl", "from_pyg", "from_tables", "load_dataset", "pending_download"]
