"""The training loss of one batch."""

from collections.abc import Mapping

import torch
from torch import Tensor

from rgsn.graph import Batch
from rgsn.models import Network
from rgsn.tasks import Task


def batch_loss(
    network: Network,
    task: Task,
    labels: Tensor,
    batch: Batch,
    table_rows: Mapping[str, Tensor],
    shift: Tensor | None,
) -> Tensor:
    """The task's loss on the batch's seeds. `labels` has a row for every target node."""
    if batch.seeds is not None:
        real = (batch.seeds >= 0).view(-1, *[1] * (labels.dim() - 1))
        labels = torch.where(real, labels[batch.seeds.clamp(min=0)], task.unknown)
    return task.loss(network(batch, table_rows, shift), labels)
