"""The training loss of one batch."""

from collections.abc import Mapping

import torch
import torch.nn.functional as F
from torch import Tensor

from rgsn.graph import Batch
from rgsn.nn import Network

NO_LABEL = -1


def batch_loss(
    network: Network,
    labels: Tensor,
    batch: Batch,
    table_rows: Mapping[str, Tensor],
    shift: Tensor | None,
) -> Tensor:
    if batch.seeds is not None:
        labels = torch.where(batch.seeds >= 0, labels[batch.seeds.clamp(min=0)], NO_LABEL)
    logits = network(batch, table_rows, shift)
    total = F.cross_entropy(logits, labels, ignore_index=NO_LABEL, reduction="sum")
    return total / (labels != NO_LABEL).sum().clamp(min=1)  # a subgraph may hold no training node
