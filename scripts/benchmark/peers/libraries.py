"""Each peer by the name that the tables give it."""

import torch

from scripts.benchmark.peers.twin import Library

DGL, STOCK_DGL = "DGL", "DGL, small pages"
PYG, SPARSE, COMPILED = "PyG", "PyG, sparse", "PyG, compiled"


def library_of(name: str) -> Library:
    """Returns the peer of this name. It is imported only now, to spare rgsn's own processes."""
    from scripts.benchmark.peers import stock_dgl, stock_pyg

    pygs = {PYG: stock_pyg.PYG, SPARSE: stock_pyg.PYG_SPARSE, COMPILED: stock_pyg.PYG_COMPILED}
    return stock_dgl.DGL if name in (DGL, STOCK_DGL) else pygs[name]


def available(names: list[str], device: torch.device) -> list[str]:
    """Returns the peers that can run on `device`: on a GPU, PyG stands in for DGL.

    DGL's builds for a GPU need an older torch.
    """
    if device.type == "cpu":
        return names
    return list(dict.fromkeys(PYG if name in (DGL, STOCK_DGL) else name for name in names))
