"""Published data sets and generated stand-ins, by name."""

from rgsn.data.catalogue import NAMES, load_dataset, pending_download

__all__ = ["NAMES", "load_dataset", "pending_download"]
