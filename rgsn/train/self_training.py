"""Self-training: a trained network's confident predictions, as targets for its next stage."""

import torch
from torch import Tensor

from rgsn.train.side import as_rows

SHARPNESS = 2.0  # the logits are multiplied by this


def pseudo_labels(logits: Tensor, labels: Tensor, share: float) -> Tensor:
    """The training `labels` as rows, with predictions for the surest `share` of the other nodes.

    That share is taken of each predicted class, so that easy classes do not crowd out hard ones.
    """
    taught = as_rows(labels, logits.shape[1])
    others = (taught < 0).all(1).nonzero()[:, 0]
    scores = logits.cpu()[others].float()
    if labels.dim() == 2:  # sharpening would wipe out labels that are rarely likelier than not
        chances, groups = scores.sigmoid(), torch.zeros_like(others)
        sureness = (chances - 0.5).abs().mean(1)
    else:
        chances = (SHARPNESS * scores).softmax(1)
        sureness, groups = scores.log_softmax(1).max(1)
    order = sureness.argsort(descending=True, stable=True)
    order = order[groups[order].argsort(stable=True)]
    sizes = groups.bincount()
    ranks = torch.arange(len(order)) - (sizes.cumsum(0) - sizes)[groups[order]]
    chosen = order[ranks < share * sizes[groups[order]]]
    taught[others[chosen]] = chances[chosen].half()
    return taught
