"""R-GCN and R-GSN on heterogeneous graphs. The names in `rgsn.api` load on first use."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rgsn.api import (
        Dataset,
        Live,
        Predictor,
        Settings,
        build_graph,
        fit,
        from_dgl,
        from_tables,
        load_checkpoint,
        load_dataset,
        plus_settings,
        run,
    )

# Without this, DGL's first import prints to stdout and writes a file in the user's home.
os.environ.setdefault("DGLBACKEND", "pytorch")

__all__ = [
    "Dataset",
    "Live",
    "Predictor",
    "Settings",
    "build_graph",
    "fit",
    "from_dgl",
    "from_tables",
    "load_checkpoint",
    "load_dataset",
    "plus_settings",
    "run",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'rgsn' has no attribute {name!r}")
    return getattr(import_module("rgsn.api"), name)
