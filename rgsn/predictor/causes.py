"""The causes that an explanation weighs, and a node's outputs without each of them."""

from typing import TYPE_CHECKING

import torch
from torch import Tensor

from rgsn.data.spans import spans_of
from rgsn.ensemble.columns import tree_columns
from rgsn.graph.features import column_means, dense, select_rows
from rgsn.graph.summaries import OwnEdges
from rgsn.infer.occlusion import OWN, Omission, occlude
from rgsn.paths.features import path_features
from rgsn.predictor.ablation import ablate, ablate_edges

if TYPE_CHECKING:
    from rgsn.predictor.predictor import Predictor

MOST_COLUMNS = 64  # of the node's own that are tried, the furthest from their means first


def weigh_causes(predictor: "Predictor", node: int) -> tuple[list[Omission], Tensor]:
    """Each omission; and the node's outputs, first as they are and then under each omission."""
    network, graph, dataset = predictor.network, predictor.graph, predictor.dataset
    columns = _without_each_column(predictor, node)
    if not (network.layers[0].local and (graph.schema.relations or graph.paths)):
        return ablate(predictor, node, columns)
    if graph.paths and columns:
        found = path_features(dataset, dataset.target, predictor.settings.tricks)
        rows = found.with_own(node, dataset.target, torch.stack(list(columns.values())))
        columns = dict(zip(columns, rows, strict=True))
    own = OwnEdges(dataset, dataset.target, node) if dataset.target in graph.summaries else None
    omissions, outputs = occlude(network, graph, predictor.weights, node, columns, own)
    outputs = outputs.cpu()
    if predictor.readout.trees:
        omissions, outputs = _with_trees(predictor, node, omissions, outputs)
    if graph.paths:  # which has no edges, so single neighbours are taken out of the data set
        edges, without = ablate_edges(predictor, node, optional=True)
        return omissions + edges, torch.cat([outputs, *without])
    return omissions, outputs


def _without_each_column(predictor: "Predictor", node: int) -> dict[str, Tensor]:
    """The node's row of features, with one of the user's columns set to its mean."""
    dataset = predictor.dataset
    if not dataset.encoders.get(dataset.target):
        return {}
    features = dataset.features[dataset.target]
    row, usual = dense(select_rows(features, torch.tensor([node])))[0], column_means(features)
    found: dict[str, Tensor] = {}
    for column, _, start, stop in spans_of(dataset, dataset.target):
        found.setdefault(f"column {column}", row.clone())[start:stop] = usual[start:stop]
    furthest = sorted(found, key=lambda name: -float((found[name] - row).norm()))[:MOST_COLUMNS]
    return {name: changed for name, changed in found.items() if name in furthest}


def _with_trees(
    predictor: "Predictor", node: int, omissions: list[Omission], outputs: Tensor
) -> tuple[list[Omission], Tensor]:
    """Blends in the trees, for which a cause is taken away by setting its columns to the median."""
    values, causes, *_ = tree_columns(predictor.dataset, predictor.settings.tricks)
    usual = values[:: len(values) // 10_000 + 1].nanmedian(0).values
    known = {omission.what for omission in omissions}
    only_trees = [c for c in dict.fromkeys(causes) if c not in known and not _is_column(c)]
    omissions = omissions + [Omission(cause) for cause in only_trees]
    outputs = torch.cat([outputs, outputs[:1].expand(len(only_trees), -1)])
    rows = values[node].repeat(len(outputs), 1)
    for row, (what, _, _) in zip(rows[1:], omissions, strict=True):
        gone = torch.tensor([c == what or (what == OWN and _is_column(c)) for c in causes])
        row[gone] = usual[gone]
    return omissions, predictor.readout.with_trees(predictor.dataset.task, rows, outputs)


def _is_column(cause: str) -> bool:
    return cause.startswith("column ")
