"""R-GCN and R-GSN on heterogeneous graphs. The names in `rgsn.api` load on first use."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rgsn.api import Dataset, Settings, build_graph, fit, load_checkpoint, load_dataset, run

__all__ = ["Dataset", "Settings", "build_graph", "fit", "load_checkpoint", "load_dataset", "run"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'rgsn' has no attribute {name!r}")
    return getattr(import_module("rgsn.api"), name)
