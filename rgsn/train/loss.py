"""The training loss of one batch."""

from collections.abc import Mapping

import torch
import torch.nn.functional as F
from torch import Tensor

from rgsn import ops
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
        real = (batch.seeds >= 0).view(-1, *[1] * (labels.dim() - 1))
        labels = torch.where(real, labels[batch.seeds.clamp(min=0)], NO_LABEL)
    logits = network(batch, table_rows, shift)
    if labels.dim() == 2 and not network.layout.multi_label:  # self-training's probabilities
        taught = labels[:, 0] != NO_LABEL
        each = F.cross_entropy(logits, labels.to(logits), reduction="none")
        return (each * taught).sum() / taught.sum().clamp(min=1)
    return mean_loss(logits, labels)


def mean_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """Cross-entropy, over the labels that are known. A subgraph may hold none."""
    known = labels != NO_LABEL
    if labels.dim() == 2:
        each = F.binary_cross_entropy_with_logits(logits, labels.to(logits), reduction="none")
        total = (each * known).sum()
    else:
        total = ops.cross_entropy(logits, labels)
    return total / known.sum().clamp(min=1)
