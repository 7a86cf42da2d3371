"""Users' own graphs as data sets: from tables, from DGL or from PyTorch Geometric.

The readers are imported on first use, since they bring in pandas and Arrow, which load slowly.
"""

import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rgsn.data.cache import cached
from rgsn.dataset import Dataset
from rgsn.environment import Paths

if TYPE_CHECKING:
    from dgl import DGLGraph

Description = Path | str | Mapping[str, Any]


def from_tables(
    description: Description, name: str = "tables", paths: Paths | None = None
) -> Dataset:
    """Builds a data set from tables.

    Args:
        description: the path of a `graph.yaml` or of its folder; or a mapping with the same keys,
            whose files may be pandas frames.
        name: names the data set in run folders and reports.
        paths: where the built graph is cached. A mapping's is not.
    """
    from rgsn.data.tables.spec import read_spec

    def build() -> Dataset:
        from rgsn.data.tables import build  # which a cached graph does without

        return build.build(spec, name)

    spec = read_spec(description)
    if isinstance(description, Mapping):
        return build()
    path = Path(spec.title)
    entry = f"{name}-{hashlib.sha256(bytes(path.resolve())).hexdigest()[:12]}"
    cache = Path((paths or Paths()).cache).expanduser()
    return cached(entry, [path, *spec.paths], cache, build)


def from_dgl(
    graph: "DGLGraph",
    target: str | None = None,
    label: str = "label",
    features: str | Sequence[str] | None = "feat",
    class_names: Sequence[str] = (),
    name: str = "dgl",
    *,
    value: str | None = None,
    scale: bool = True,
    directed: bool = True,
    allow: Sequence[str] = (),
    weight: str | None = "weight",
    edge_features: str | Sequence[str] | None = "feat",
) -> Dataset:
    """Builds a data set from a DGL graph, which is left as it is.

    The split comes from `train_mask`, `val_mask` and `test_mask`; those that are missing are
    drawn. The nodes of a subgraph keep the ids in `dgl.NID`. Data that is not used is named in a
    warning, and in the data set's `notes`.

    Args:
        graph: has one node type or several.
        target: the node type to predict, if several have the field `label`.
        label: the node data that holds each node's class as a whole number, negative or NaN where
            unknown; or, for several labels, a row of 0s and 1s.
        features: the node data that holds features, dense or sparse: one name or several. A type
            with none of them learns a vector for each node.
        class_names: what predictions call the classes 0, 1, 2 and so on.
        name: names the data set in run folders and reports.
        value: in place of `label`, the node data that holds a number to predict; NaN where unknown.
        scale: scale each feature as a table's numeric column is, with NaN as a gap. Otherwise
            they are used as they are.
        directed: a relation within one type that is not symmetric is also given backwards and
            both ways, so a model may tell senders from receivers. Otherwise it is made symmetric.
        allow: relations, and node types with features, that match the label one to one and yet
            are known before it. Any other such copy of the label is refused.
        weight: the edge data that says how much each edge counts, in the relations that have it.
        edge_features: the edge data that holds features: one name or several.
    """
    from rgsn.data.graphs.build import build

    options = value, scale, directed, allow, weight, edge_features
    return build(graph, target, label, features, class_names, name, *options)


def from_pyg(
    graph: Any,
    target: str | None = None,
    label: str = "y",
    features: str | Sequence[str] | None = "x",
    class_names: Sequence[str] = (),
    name: str = "pyg",
    *,
    value: str | None = None,
    scale: bool = True,
    directed: bool = True,
    allow: Sequence[str] = (),
    weight: str | None = "edge_weight",
    edge_features: str | Sequence[str] | None = "edge_attr",
) -> Dataset:
    """Builds a data set from PyTorch Geometric's `HeteroData` or `Data`.

    The arguments are those of `from_dgl`. Original ids are read from `n_id`. A `Data` object gets
    the node type `node` and the relation `links`.
    """
    from rgsn.data.graphs.build import build

    options = value, scale, directed, allow, weight, edge_features
    return build(graph, target, label, features, class_names, name, *options)
