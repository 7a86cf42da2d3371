"""What each of OGB's layouts holds, and the graph that it stands for."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import torch
from numpy.typing import NDArray
from pyarrow import csv

from rgsn.data.raw import RawGraph
from rgsn.data.source import reading
from rgsn.errors import DataError
from rgsn.graph import Features, Relation, check_ids
from rgsn.tasks import SPLITS
from rgsn.tasks.classes import MOST_CLASSES

KEEP_BLANK_LINES = csv.ParseOptions(ignore_empty_lines=False)  # a row's position is its node's id


class Rows(NamedTuple):
    """A matrix, and the file to name if it is wrong."""

    values: NDArray
    path: Path

    @staticmethod
    def of_csv(path: Path) -> "Rows":
        """Reads a CSV file without a header. A cell that is not a number becomes NaN."""
        with reading(path):
            table = _read_csv(path)
        cells = (c.cast(pa.string()) if pa.types.is_temporal(c.type) else c for c in table.columns)
        return Rows(np.stack([pd.to_numeric(c.to_numpy(), errors="coerce") for c in cells]).T, path)

    @staticmethod
    def of_features(path: Path) -> "Rows":
        """As `of_csv`, as float32. Each block is converted while the next is being unzipped."""
        options = csv.ReadOptions(autogenerate_column_names=True)
        with reading(path), suppress(pa.ArrowInvalid, pa.ArrowTypeError):  # `of_csv` says why
            with csv.open_csv(path, options, KEEP_BLANK_LINES) as first:
                numbers = csv.ConvertOptions(column_types=dict.fromkeys(first.schema.names, "f8"))
            with csv.open_csv(path, options, KEEP_BLANK_LINES, numbers) as batches:
                parts = [b.to_tensor(True).to_numpy().astype(np.float32) for b in batches]
            return Rows(np.concatenate(parts), path)
        return Rows.of_csv(path)

    def ids(self, *bounds: int) -> list[NDArray]:
        """Each column as whole numbers, from 0 to below its bound."""
        if self.values.shape[1] != len(bounds):
            raise DataError(f"{self.path} has {self.values.shape[1]} columns, not {len(bounds)}.")
        columns = zip(self.values.T, bounds, strict=True)
        return [check_ids(ids, bound, str(self.path)) for ids, bound in columns]

    def features(self) -> torch.Tensor:
        """The matrix as float32, if all of it is finite."""
        values = torch.from_numpy(np.require(self.values, np.float32, ["C", "W"]))
        finite = np.isfinite(values.numpy()).all(axis=1)
        if not finite.all():
            raise DataError(
                f"{self.path}, row {finite.argmin() + 1}: a value is blank or infinite."
            )
        return values


def _read_csv(path: Path) -> pa.Table:
    def read(threads: bool) -> pa.Table:
        options = csv.ReadOptions(use_threads=threads, autogenerate_column_names=True)
        return csv.read_csv(path, options, KEEP_BLANK_LINES)

    try:
        return read(threads=True)
    except pa.ArrowInvalid:
        return read(threads=False)  # fails again, but now the error names the row


class Stored(NamedTuple):
    """The contents of a `raw` folder, not yet checked."""

    counts: dict[str, int]
    edges: dict[Relation, Rows]
    features: dict[str, Rows]
    target: str
    labels: Rows
    years: Rows | None = None
    edge_features: Rows | None = None  # of a graph with one relation and no node features

    def to_graph(self, split_folder: Path, classes: int | None) -> RawGraph:
        """Checks the contents, and adds the split in `split_folder`."""
        counts, target, edges = self.counts, self.target, {}
        for relation, rows in self.edges.items():
            sources, targets = rows.ids(counts[relation[0]], counts[relation[2]])
            edges[relation] = sources, targets
        features: dict[str, Features] = {n: rows.features() for n, rows in self.features.items()}
        if self.edge_features:
            (ends,) = edges.values()
            features[target] = _edge_means(self.edge_features.features(), ends, counts[target])
        splits = _splits(split_folder, target, counts[target])
        labels = self._labels(np.concatenate(list(splits.values())), classes or MOST_CLASSES)
        classes = labels.shape[1] if labels.ndim == 2 else classes or int(labels.max()) + 1
        years = self.years and self.years.ids(10_000)[0]
        return RawGraph(counts, edges, features, target, classes, labels, splits, years)

    def _labels(self, in_splits: NDArray, classes: int) -> NDArray:
        values, path = self.labels
        if len(values) != self.counts[self.target]:
            raise DataError(
                f"{path} has {len(values):,} rows for {self.counts[self.target]:,} nodes."
            )
        unknown = np.isnan(values) | (values == -1)
        if values.shape[1] == 1:
            unknown[in_splits] = False
        bounds = [classes] if values.shape[1] == 1 else [2] * values.shape[1]
        known = np.stack(Rows(np.where(unknown, 0, values), path).ids(*bounds), axis=1)
        labels = np.where(unknown, -1, known)
        return labels[:, 0] if values.shape[1] == 1 else labels


def _edge_means(values: torch.Tensor, ends: tuple[NDArray, NDArray], count: int) -> torch.Tensor:
    """As in OGB's examples for ogbn-proteins: a node's features are the mean of its edges'."""
    sums, degrees = values.new_zeros(count, values.shape[1]), values.new_zeros(count)
    for nodes in (torch.tensor(part) for part in ends):
        sums.index_add_(0, nodes, values)
        degrees += nodes.bincount(minlength=count)
    return sums / degrees.clamp(min=1)[:, None]


def _splits(folder: Path, target: str, count: int) -> dict[str, NDArray]:
    if not (path := folder / "split_dict.pt").exists():
        folder = folder / target if (folder / target).is_dir() else folder
        return {split: Rows.of_csv(folder / f"{split}.csv.gz").ids(count)[0] for split in SPLITS}
    # The file is a pickle. Of all that it could call, only what builds arrays is allowed.
    rebuild = np.zeros(0).__reduce__()[0]
    arrays = [rebuild, (rebuild, "numpy.core.multiarray._reconstruct"), np.ndarray, np.dtype]
    arrays += [np.dtypes.Int32DType, np.dtypes.Int64DType]
    with reading(path), torch.serialization.safe_globals(arrays):  # type: ignore[arg-type]
        stored = torch.load(path, weights_only=True)
        parts = {s: stored[s][target] if isinstance(stored[s], dict) else stored[s] for s in SPLITS}
    return {split: check_ids(ids, count, f"{path}, {split}") for split, ids in parts.items()}
