"""TEMPORARY: import these from their new homes."""

from typing import Any

from rgsn.dataset import Dataset as Dataset
from rgsn.graph.attributed import Earlier as Earlier
from rgsn.tasks.classes import MOST_CLASSES as MOST_CLASSES


def labelled(labels: Any) -> Any:
    return (labels if labels.ndim == 1 else labels.max(axis=1)) >= 0
